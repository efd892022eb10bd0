//! JavaScript, as Boa implements it, with the little of Node that scripts over data use.

use std::cell::RefCell;
use std::rc::Rc;

use boa_engine::builtins::promise::PromiseState;
use boa_engine::context::time::{Clock, JsInstant};
use boa_engine::object::builtins::JsArray;
use boa_engine::{Context, JsArgs, JsNativeError, JsResult, JsString, JsValue, Module, NativeFunction, Source};
use context_sdk::system;
use context_sdk::tool::{self, Callable};
use serde::Deserialize;

const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// Boa's own `split` takes quadratic time, so ours serves the usual case.
const PRELUDE: &str = r#"{
    const plain = (_, value) => value instanceof Map ? Object.fromEntries(value) : value instanceof Set ? [...value] : typeof value === 'bigint' ? `${value}` : value;
    const shown = value => typeof value === 'object' && !(value instanceof Error) ? JSON.stringify(value, plain) : String(value);
    const log = (...values) => write(values.map(shown).join(' ') + '\n');
    globalThis.console = { log, info: log, warn: log, error: log, table: log };
    globalThis.process = { stdout: { write }, env: {}, argv: [] };
    const fs = { readFileSync: readFile, existsSync: path => { try { readFile(path); return true } catch { return false } } };
    globalThis.require = name => { if (/^(node:)?fs$/.test(name)) return fs; throw new Error(`This is not Node, and has no '${name}'. Use readFile and findFiles`) };
    const split = String.prototype.split;
    Object.defineProperty(String.prototype, 'split', { value(at, most) {
        const isLines = at instanceof RegExp && at.source === '\\r?\\n';
        if (most !== undefined || !isLines && (typeof at !== 'string' || !at) || !this.isWellFormed()) return split.call(this, at, most);
        return isLines ? splitAt(splitAt(this, '\r\n').join('\n'), '\n') : splitAt(this, at);
    } });
}"#;

thread_local!(static OUTPUT: RefCell<String> = const { RefCell::new(String::new()) });

struct JavaScript;

context_sdk::export_tool!(JavaScript);
context_sdk::provide_getrandom!();

#[derive(Deserialize)]
struct Arguments {
    code: String,
    path: Option<String>,
}

struct HostClock;

impl Clock for HostClock {
    fn now(&self) -> JsInstant {
        let now = system::now_ms();
        JsInstant::new(now / 1000, (now % 1000) as u32 * 1_000_000)
    }

    fn system_time_millis(&self) -> i64 {
        system::now_ms() as i64
    }
}

impl Callable for JavaScript {
    type Arguments = Arguments;

    fn call(arguments: Arguments) -> Result<String, String> {
        let mut context = Context::builder().clock(Rc::new(HostClock)).build().map_err(|error| error.to_string())?;
        match run(arguments, &mut context) {
            Ok(()) => Ok(OUTPUT.take()),
            Err(error) => {
                Err(OUTPUT.take()
                    + &error.try_native(&mut context).map_or(error.to_string(), |native| native.to_string()))
            }
        }
    }
}

fn run(Arguments { code, path }: Arguments, context: &mut Context) -> JsResult<()> {
    type Native = fn(&JsValue, &[JsValue], &mut Context) -> JsResult<JsValue>;
    for (name, function) in
        [("write", write as Native), ("readFile", read_file), ("findFiles", find_files), ("splitAt", split_at)]
    {
        context.register_global_builtin_callable(name.into(), 1, NativeFunction::from_fn_ptr(function))?;
    }
    context.eval(Source::from_bytes(PRELUDE))?;
    if let Some(path) = path.filter(|path| !path.is_empty()).map(|path| JsValue::from(JsString::from(path))) {
        let content = read_file(&JsValue::undefined(), std::slice::from_ref(&path), context)?;
        for (name, value) in [("FILE_PATH", path), ("FILE_CONTENT", content)] {
            context.global_object().set(JsString::from(name), value, true, context)?;
        }
    }
    // Only a module may await at its top level, and only a script may be sloppy.
    if !code.contains("await ") {
        context.eval(Source::from_bytes(&code))?;
        return context.run_jobs();
    }
    let promise = Module::parse(Source::from_bytes(&code), None, context)?.load_link_evaluate(context);
    context.run_jobs()?;
    if let PromiseState::Rejected(error) = promise.state() {
        Err(boa_engine::JsError::from_opaque(error))
    } else {
        Ok(())
    }
}

fn text(arguments: &[JsValue], index: usize, context: &mut Context) -> JsResult<String> {
    Ok(arguments.get_or_undefined(index).to_string(context)?.to_std_string_lossy())
}

fn thrown(message: String) -> JsNativeError {
    JsNativeError::error().with_message(message)
}

fn array<'a>(items: impl Iterator<Item = &'a str>, context: &mut Context) -> JsResult<JsValue> {
    Ok(JsArray::from_iter(items.map(|item| JsString::from(item).into()), context).into())
}

fn write(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let text = text(arguments, 0, context)?;
    if OUTPUT.with_borrow(String::len) + text.len() > MAX_OUTPUT_BYTES {
        return Err(thrown(format!("The output is over {} MiB. Print less", MAX_OUTPUT_BYTES >> 20)).into());
    }
    OUTPUT.with_borrow_mut(|output| *output += &text);
    Ok(JsValue::undefined())
}

fn read_file(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let bytes = tool::read(&text(arguments, 0, context)?).map_err(thrown)?;
    Ok(JsString::from(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')).into())
}

fn find_files(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let paths = tool::find(&text(arguments, 0, context)?).map_err(thrown)?;
    array(paths.iter().map(String::as_str), context)
}

fn split_at(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let whole = text(arguments, 0, context)?;
    let separator = text(arguments, 1, context)?;
    array(whole.split(&separator), context)
}
