//! Every bundled provider, in each format that it speaks.

use super::routes::VERTEX_PATH;
use super::{KEY, Running, Service, Wire, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setup {
    pub profile: &'static str,
    pub wire: Wire,
    pub model: &'static str,
}

const fn setup(profile: &'static str, wire: Wire, model: &'static str) -> Setup {
    Setup { profile, wire, model }
}

pub const PROVIDERS: [Setup; 18] = [
    setup("claude/main", Wire::Messages, "claude-sonnet-5-6"),
    setup("openai/main", Wire::Responses, "gpt-6.2-sol"),
    setup("openrouter/main", Wire::Chat, "openrouter/auto"),
    setup("ollama/main", Wire::Ollama, "local"),
    setup("ollama-cloud/main", Wire::Ollama, "hosted"),
    setup("zai/main", Wire::Chat, "glm-5.4"),
    setup("minimax/main", Wire::Messages, "MiniMax-M3"),
    setup("openai-compatible/main", Wire::Chat, "beta"),
    setup("openai-compatible/gemini", Wire::Chat, "gemini-3.8-flash"),
    setup("deepseek/main", Wire::Chat, "deepseek-v4-pro"),
    setup("mistral/main", Wire::Chat, "mistral-medium-latest"),
    setup("gemini/main", Wire::Gemini, "gemini-3.8-flash"),
    setup("vertex/gemini", Wire::Gemini, "gemini-3.8-flash"),
    setup("vertex/claude", Wire::Messages, "claude-haiku-4-5@20251001"),
    setup("bedrock/claude", Wire::Messages, "us.anthropic.claude-haiku-4-5-20251001-v1:0"),
    setup("bedrock/nova", Wire::Converse, "us.amazon.nova-pro-v1:0"),
    setup("azure/gpt", Wire::Responses, "gpt-5-mini"),
    setup("azure/grok", Wire::Chat, "grok-4.7"),
];

impl Setup {
    pub fn named(profile: &str) -> Setup {
        PROVIDERS.into_iter().find(|setup| setup.profile == profile).unwrap()
    }
}

impl World {
    /// Makes the profile as a user of that service would. It becomes the active one.
    pub fn connect(&self, setup: Setup, service: &Service) -> &Self {
        let (provider, name) = setup.profile.split_once('/').unwrap();
        let path = match provider {
            "vertex" => VERTEX_PATH,
            "gemini" | "bedrock" | "azure" | "ollama" | "ollama-cloud" => "",
            _ => "/v1",
        };
        self.cli(&format!("provider {provider} profile {name} {}{path}", service.url)).succeeded();
        if provider == "vertex" {
            Running::start(&mut self.bare(&["login", "--token-command", &format!("echo {KEY}")])).wait().succeeded();
        } else if provider != "ollama" {
            self.cli_with_input("login --key-stdin", KEY).succeeded();
        }
        self.cli(&format!("model {}", setup.model)).succeeded();
        self
    }
}
