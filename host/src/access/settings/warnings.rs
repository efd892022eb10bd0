//! Words for the user about restrictions that do not hold as they were written.

use context_language::{Message, message};
use context_permissions::{PermissionMode, PolicyEntry};

use super::Loaded;

impl Loaded {
    /// `tools` are the names of all that are installed.
    pub fn warnings(&self, mode: PermissionMode, tools: &[&str]) -> Vec<Message> {
        let mut warnings = self.mistakes.clone();
        let restrictions = || self.policy.entries.iter().filter(|entry| entry.effect.restricts());
        for PolicyEntry { effect, rule, source, .. } in &self.policy.entries {
            if effect.restricts() && rule.has_unknown_tool(tools) {
                warnings.push(message!(
                    "In {source}, the {} rule {rule} does nothing, as there is no tool '{}'",
                    effect.name(),
                    rule.tool
                ));
            } else if let Err(flaw) = rule.check(*effect) {
                warnings.push(message!("In {source}, {flaw}"));
            }
        }
        if mode == PermissionMode::Bypass && self.policy.restricts_files() {
            warnings.push(message!(
                "Bypass mode has no sandbox, so a rule about a file stops only the commands that name that file"
            ));
            return warnings;
        }
        let unsearched: Vec<_> =
            restrictions().filter(|entry| self.reaches_toolchains(entry)).map(|entry| entry.rule.to_string()).collect();
        if !unsearched.is_empty() {
            warnings.push(message!(
                "In the system's and toolchains' folders, {} stops only the commands that name the file",
                unsearched.join(", ")
            ));
        }
        warnings
    }

    /// Whether a rule's glob could match in a folder that commands can read, and that we do not search.
    fn reaches_toolchains(&self, entry: &PolicyEntry) -> bool {
        let top = self.project.own_repository().map(|repository| repository.top);
        let is_searched = |folder: &std::path::Path| {
            let added = self.directories.iter().map(|(added, _)| added.as_path());
            let own = [self.project.root(), self.project.original().root()].into_iter().chain(top.as_deref());
            own.chain(added).any(|root| folder.starts_with(root))
        };
        let overlaps = |folder: &std::path::PathBuf| {
            self.toolchains().all().any(|readable| {
                (readable.starts_with(folder) || folder.starts_with(readable))
                    && !is_searched(readable)
                    && readable.exists()
            })
        };
        entry.restricts_reading() && entry.searched_folders().iter().filter(|folder| !is_searched(folder)).any(overlaps)
    }

    /// Words for the user, if the project has files that await their trust.
    pub fn distrust(&self) -> Option<Message> {
        let files = self.untrusted.join(", ");
        (!files.is_empty()).then(|| {
            message!(
                "Ignoring {files} (except for any deny and ask rules), which you have not approved as it stands. \
                 `context trust` shows it and asks"
            )
        })
    }
}
