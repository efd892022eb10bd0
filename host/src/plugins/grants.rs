//! What a manifest asks for, in plain words. These sentences are what the user grants, and what an update is compared by.

use context_language::{Message, message};
use url::Url;

use super::{Manifest, PluginKind, PluginLimits};

fn origin(address: &str) -> String {
    Url::parse(address).map_or(address.into(), |url| url.origin().ascii_serialization())
}

impl Manifest<PluginKind> {
    pub fn capabilities(&self) -> Vec<Message> {
        let origins: Vec<_> = self.spec.origins().iter().map(|address| origin(address)).collect();
        let mut capabilities: Vec<_> = origins.iter().map(|origin| message!("Connect to {origin}")).collect();
        if let (Some(key), Some(origin)) = (self.spec.key(), origins.first()) {
            capabilities.extend(
                key.variable
                    .iter()
                    .chain(&key.token_variable)
                    .map(|name| message!("Have the value of {name} sent to {origin}, without seeing it")),
            );
        }
        match &self.spec {
            PluginKind::Provider(provider) => {
                capabilities.push(message!("See your conversations, whenever it is the chosen provider"));
                capabilities.extend(
                    provider
                        .base_url_variable
                        .iter()
                        .map(|name| message!("See the variable {name}, and take it as its address")),
                );
                for name in provider.header_variables.values() {
                    capabilities.push(message!("Have the value of {name} sent to its address, without seeing it"));
                }
                if let Some(region) = &provider.region {
                    capabilities.push(message!("See the variable {}, and put it in its address", region.variable));
                }
                for (name, preset) in &provider.presets {
                    let key = preset.key_variable.as_ref().map(|variable| message!(", which is sent {variable}"));
                    capabilities.push(message!(
                        "Serve as {name}, at {}{}",
                        origin(&preset.base_url),
                        key.unwrap_or_default()
                    ));
                }
                capabilities.extend(provider.sign_in.iter().map(|sign_in| {
                    message!("Have you sign in at {}, and the token sent to its address", sign_in.issuer)
                }));
                capabilities
                    .extend(provider.discover.then(|| message!("Be chosen by itself, if no other provider is set up")));
                capabilities.extend(
                    provider
                        .model_prefixes
                        .iter()
                        .map(|start| message!("Be chosen for models whose names start with '{start}'")),
                );
            }
            PluginKind::Policy(_) => {
                capabilities.push(message!("Choose among your agents, whenever it is the chosen policy"))
            }
            PluginKind::Bridge(bridge) => {
                capabilities.push(message!(
                    "See your prompts and the answers, and give the agent prompts, whenever it is switched on"
                ));
                capabilities.extend(bridge.approvals.then(|| message!("Answer the agent's requests for approval")));
            }
            PluginKind::Tool(tool) => {
                let files = |glob: &String| {
                    if glob == "**" {
                        message!("any project file that holds no secrets")
                    } else {
                        message!("project files that match {glob}")
                    }
                };
                capabilities.extend(tool.read.iter().map(|glob| message!("Read {}", files(glob))));
                capabilities.extend(
                    tool.write
                        .iter()
                        .map(|glob| message!("Read and change {}, under your permission mode", files(glob))),
                );
                capabilities.extend(tool.stored_output.then(|| message!("Read the stored output of commands")));
                capabilities.extend(tool.variables.iter().map(|name| message!("See the value of {name}")));
            }
        }
        let PluginLimits { memory_mib, cpu_seconds } = self.limits;
        let usual = PluginLimits::default();
        capabilities.extend((memory_mib > usual.memory_mib).then(|| message!("Use {memory_mib} MiB of memory")));
        capabilities
            .extend((cpu_seconds > usual.cpu_seconds).then(|| message!("Compute for {cpu_seconds} s at a time")));
        capabilities
    }
}
