//! The start of a command that a user would allow for good, such as `npm install`.

use super::{SimpleCommand, listed};

/// Programs whose first argument says what they do.
const WITH_SUBCOMMANDS: &str = "git gh glab npm pnpm yarn bun deno pip pip3 pipx uv poetry conda cargo rustup go \
    mvn ./mvnw gradle ./gradlew make just dotnet bundle gem composer mix docker podman kubectl helm terraform brew";
/// Subcommands that say nothing until the word after them.
const LEADING_ON: &str = "run exec x dlx tool compose pip pr issue repo mod";
/// Programs that do whatever their arguments say, so that their name alone would allow anything.
const INTERPRETERS: &str = "sh bash zsh dash eval source . env sudo doas exec xargs find watch setsid flock python \
    python3 node ruby perl php lua awk npx bunx uvx";

impl SimpleCommand {
    /// Outside the sandbox, a program's name alone is too much to allow.
    pub(crate) fn prefix(&self, is_confined: bool) -> Option<String> {
        let words = self.without_harmless_wrappers();
        let is_name = |word: &str| {
            !word.starts_with('-') && word.chars().all(|c| c.is_ascii_alphanumeric() || "./_-:".contains(c))
        };
        let spelled: Vec<_> = words.iter().map(String::as_str).collect();
        let length = match spelled[..] {
            ["python" | "python3", "-m", "pip", subcommand, ..] if is_name(subcommand) => 4,
            ["python" | "python3", "-m", module, ..] if is_name(module) && module != "pip" => 3,
            [program, subcommand, name, ..]
                if listed(WITH_SUBCOMMANDS, program) && listed(LEADING_ON, subcommand) && is_name(name) =>
            {
                3
            }
            [program, subcommand, ..]
                if listed(WITH_SUBCOMMANDS, program) && !listed(LEADING_ON, subcommand) && is_name(subcommand) =>
            {
                2
            }
            [program, ..]
                if listed(WITH_SUBCOMMANDS, program) || listed(INTERPRETERS, super::program_name(program)) =>
            {
                return None;
            }
            [program, ..] if is_confined && is_name(program) => 1,
            _ => return None,
        };
        Some(words[..length].join(" "))
    }
}
