//! What a command's or a skill's frontmatter changes for the turn that uses it.

use std::path::PathBuf;

use anyhow::Result;
use context_language::{Message, message};
use context_permissions::{Effect, Rule};

use super::document::Document;
use super::skills::FILE;
use super::{FileOwner, Library, Skill};
use crate::project::trust::ProjectTrust;

#[derive(Clone, Default)]
pub struct TurnSettings {
    pub rules: Vec<(Effect, Rule)>,
    pub model: Option<String>,
    /// Words for the user on what was left out.
    pub notices: Vec<Message>,
}

impl TurnSettings {
    pub(super) fn read(document: &Document, name: &str) -> TurnSettings {
        let mut settings = TurnSettings { model: document.word("model"), ..TurnSettings::default() };
        for (effect, key) in [(Effect::Allow, "allowed-tools"), (Effect::Deny, "disallowed-tools")] {
            for item in document.items(key) {
                match Rule::parse_list(&item) {
                    Ok(rules) => settings.rules.extend(rules.into_iter().map(|rule| (effect, rule))),
                    Err(error) => settings.notices.push(message!("In the {key} of {name}, a rule is skipped: {error}")),
                }
            }
        }
        settings
    }

    fn allows(&self) -> bool {
        self.rules.iter().any(|(effect, _)| *effect == Effect::Allow)
    }
}

impl Skill {
    fn settings(&self) -> TurnSettings {
        TurnSettings::read(&Document::parse(&self.text), &self.name)
    }

    fn needs_trust(&self) -> bool {
        self.origin == FileOwner::Project && self.settings().allows()
    }
}

impl Library {
    /// A project's skill loads without trust, but allows nothing until the user has approved it as it stands.
    pub fn settings_of(&self, skill: &Skill) -> TurnSettings {
        let mut settings = skill.settings();
        let file = skill.folder.join(FILE);
        let is_approved = || {
            let trust = self
                .permissions
                .trust()
                .and_then(|trust| trust.with_files(std::slice::from_ref(&file), &self.store))
                .ok()?;
            Some(trust.approved_text(&self.project.display(&file))?.replace("\r\n", "\n") == skill.text)
        };
        if skill.needs_trust() && is_approved() != Some(true) {
            settings.rules.retain(|(effect, _)| effect.restricts());
            settings.notices.push(message!(
                "The allowed-tools of the skill {} do nothing until you approve it with /trust",
                skill.name
            ));
        }
        settings
    }

    /// All that trust can cover, with the skills that would allow something.
    pub fn whole_trust(&self) -> Result<ProjectTrust> {
        let skills = self.skills().items.into_iter().filter(Skill::needs_trust);
        let files: Vec<PathBuf> = skills.map(|skill| skill.folder.join(FILE)).collect();
        self.permissions.trust()?.with_files(&files, &self.store)
    }
}
