//! jq, as jaq implements it.

use std::fmt::Write;

use context_sdk::tool::{self, Callable};
use jaq_core::load::{Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Vars, data, unwrap_valr};
use jaq_json::{Val, read};
use serde::Deserialize;

const MAX_OUTPUT_BYTES: usize = 16 << 20;

struct Jq;

context_sdk::export_tool!(Jq);

#[derive(Deserialize)]
struct Arguments {
    filter: String,
    path: Option<String>,
    input: Option<String>,
    raw: Option<bool>,
    slurp: Option<bool>,
}

impl Callable for Jq {
    type Arguments = Arguments;

    fn call(Arguments { filter, path, input, raw, slurp }: Arguments) -> Result<String, String> {
        let arena = Arena::default();
        let further = jaq_core::load::parse(include_str!("further.jq"), |parser| parser.defs()).unwrap_or_default();
        let loader = Loader::new(jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()).chain(further));
        let modules = loader
            .load(&arena, File { code: &filter, path: () })
            .map_err(|_| "The filter does not parse. Check its brackets and quotes.")?;
        let functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
        let filter = Compiler::default().with_funs(functions).compile(modules).map_err(|errors| {
            let names: Vec<_> = errors.iter().flat_map(|(_, undefined)| undefined).map(|(name, _)| *name).collect();
            format!("Not defined, or not with that many arguments: {}", names.join(", "))
        })?;

        let bytes = match path.filter(|path| !path.is_empty()) {
            Some(path) => tool::read(&path)?,
            None => input.unwrap_or("null".into()).into_bytes(),
        };
        let values = read::parse_many(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        let values: Box<dyn Iterator<Item = _>> =
            if slurp == Some(true) { Box::new([values.collect()].into_iter()) } else { Box::new(values) };
        let mut output = String::new();
        for value in values {
            let value: Val = value.map_err(|error| format!("The input is not JSON: {error}"))?;
            for result in
                filter.id.run((Ctx::<data::JustLut<Val>>::new(&filter.lut, Vars::new([])), value)).map(unwrap_valr)
            {
                match result.map_err(|error| format!("{output}jq: {error}"))? {
                    Val::TStr(text) if raw == Some(true) => writeln!(output, "{}", String::from_utf8_lossy(&text)),
                    value => writeln!(output, "{value}"),
                }
                .ok();
                if output.len() > MAX_OUTPUT_BYTES {
                    return Err(format!("The output is over {} MiB. Select less.", MAX_OUTPUT_BYTES >> 20));
                }
            }
        }
        Ok(output)
    }
}
