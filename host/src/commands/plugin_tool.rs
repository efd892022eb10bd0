//! `/plugin call` and `/plugin key`.

use std::sync::Arc;

use anyhow::Result;
use context_language::{Context as _, bail, looked_up, message, tr};
use tokio_util::sync::CancellationToken;

use super::{Context, Dialog, View};
use crate::agent::Toolbox;
use crate::conversation::{Events, ToolCall};
use crate::plugins::{Key, Plugin, ToolSpec};

fn find(context: &Context, name: &str) -> Result<Arc<Plugin<ToolSpec>>> {
    let tools = &context.engine.host.plugins.usable().tools;
    let found = tools.iter().find(|plugin| plugin.manifest.name == name).cloned();
    found.with_context(|| message!("there is no tool plugin '{name}' that is on. `plugin list` shows them"))
}

/// It runs under the rules, just as if the model had called it.
pub fn call(context: &Context, name: &str, arguments: String) -> Result<View> {
    find(context, name)?;
    let plugins = context.engine.host.plugins.clone();
    plugins.overhear()?;
    let toolbox = Toolbox::new(context.engine, Events::unheard())?;
    let call = ToolCall { id: String::new(), name: name.into(), arguments, replay: None };
    let work = async move { toolbox.run(call, CancellationToken::new()).await };
    Ok(View::wait(tr!("Running"), work, move |context, output| {
        let masker = context.engine.permissions.masker();
        let logged = plugins.overhear()?.iter().map(|line| tr!("log: {}", masker.mask(line))).collect::<Vec<_>>();
        if output.failure.is_some() {
            bail!("{}", [vec![output.text], logged].concat().join("\n"));
        }
        Ok(View::warnings(logged).and(View::text(output.text)))
    }))
}

pub fn set_key(context: &Context, name: &str, is_on_stdin: bool, removes: bool) -> Result<View> {
    let plugin = find(context, name)?;
    let help = plugin.manifest.spec.key.as_ref().with_context(|| message!("{name} takes no key"))?.help.clone();
    if removes {
        context.engine.host.plugins.set_tool_key(name, None)?;
        return Ok(View::text(tr!("Deleted the key of {name}.")));
    }
    let save = move |context: &Context, typed: String| {
        let name = &plugin.manifest.name;
        let rule = plugin.manifest.spec.key.as_ref().context("it takes no key")?;
        let key = rule.read(&typed)?;
        Key::new(rule, key.into())?;
        context.engine.host.plugins.set_tool_key(name, Some(key))?;
        Ok(View::text(tr!("Saved the key of {name}.")))
    };
    match (is_on_stdin, context.can_ask) {
        (true, _) => save(context, context.key_from_stdin()?),
        (false, true) => {
            Ok(View::text(looked_up(&help)).and(View::Dialog(Dialog::text(tr!("Key for {name}"), "", true, save))))
        }
        (false, false) => bail!("a key cannot be asked for here. Pipe it to `context plugin key {name} --key-stdin`"),
    }
}
