//! Skills: a folder each, with a `SKILL.md`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use context_language::{Context, bail, ensure, message};

use super::document::Document;
use super::{FileOwner, Found, Library, Place, read_text};
use crate::conversation::text::{count, shorten};
use crate::conversation::{Attachment, AttachmentKind};
use crate::sys::RealPath;

pub(super) const FILE: &str = "SKILL.md";
const PROJECT_FOLDERS: [&str; 4] = [".context/skills", ".claude/skills", ".agents/skills", ".codex/skills"];
/// The most of the system prompt that skills may take, however many there are.
const CATALOGUE_BYTES: usize = 6000;
const MOST_SKILLS: usize = 5000;
/// How many levels of folders may group skills.
const GROUP_DEPTH: usize = 3;

pub struct Skill {
    pub name: String,
    pub description: String,
    pub folder: PathBuf,
    pub origin: FileOwner,
    pub is_for_model: bool,
    pub is_for_user: bool,
    pub(super) text: String,
}

impl Skill {
    pub fn body(&self) -> &str {
        Document::parse(&self.text).body
    }

    fn line(&self, characters: usize) -> String {
        format!("- {}: {}\n", self.name, shorten(&self.description, characters))
    }
}

impl Library {
    /// By name. The nearest of a project's comes before one of the same name further up, and before the user's.
    pub fn skills(&self) -> Found<Skill> {
        let places = self.places(&PROJECT_FOLDERS, self.config.skill_folders(), "skills");
        let mut found = Found::default();
        for place in &places {
            self.add_skills(&place.folder, place, GROUP_DEPTH, &mut found);
        }
        let mut names = HashSet::new();
        found.items.retain(|skill| names.insert(skill.name.clone()));
        found.items.sort_by(|a, b| a.name.cmp(&b.name));
        found
    }

    /// A folder that is not a skill may be a group of them, as Codex allows. What is inside a skill belongs to it.
    fn add_skills(&self, folder: &Path, place: &Place, depth: usize, found: &mut Found<Skill>) {
        let mut entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().take(MOST_SKILLS).collect();
        entries.sort_by_cached_key(std::fs::DirEntry::file_name);
        // Resolving every path would be most of the cost, so only links are followed one by one.
        let is_open = !entries.is_empty()
            && (place.owner == FileOwner::User
                || folder.real_path().is_ok_and(|real| self.permissions.may_read(&real.join("any").join(FILE))));
        for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let is_plain = is_open && entry.file_type().is_ok_and(|kind| kind.is_dir());
            match self.skill_in(entry.path(), place.owner, is_plain) {
                Ok(Some(skill)) => found.items.push(Skill { name: format!("{}{}", place.prefix, skill.name), ..skill }),
                Ok(None) if is_plain && depth > 0 => self.add_skills(&entry.path(), place, depth - 1, found),
                Ok(None) => {}
                Err(fault) => found.faults.push(message!("{fault:#}")),
            }
        }
    }

    fn skill_in(&self, folder: PathBuf, origin: FileOwner, is_plain: bool) -> Result<Option<Skill>> {
        let file = folder.join(FILE);
        let text = match file.symlink_metadata() {
            Ok(found) if is_plain && found.is_file() => Some(read_text(&file).with_context(|| self.skipped(&file))?),
            Ok(_) => self.read(&file, origin)?,
            Err(_) if folder.is_symlink() && !folder.exists() => {
                bail!("{}: the link leads nowhere", self.skipped(&folder))
            }
            Err(_) => self.read(&folder.join("skill.md"), origin)?,
        };
        let Some(text) = text else { return Ok(None) };
        let document = Document::parse(&text);
        let is_name =
            |name: &String| name.len() <= 64 && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c));
        let own = folder.file_name().unwrap_or_default().to_string_lossy().replace(char::is_whitespace, "-");
        let name = document.text("name").filter(is_name).unwrap_or(own);
        let description =
            document.description() + &document.text("when_to_use").map(|when| format!(" {when}")).unwrap_or_default();
        ensure!(!description.is_empty(), "{}: it is empty", self.skipped(&file));
        let is_for_model =
            document.flag("disable-model-invocation") != Some(true) && !self.permissions.policy().forbids_skill(&name);
        let is_for_user = document.flag("user-invocable") != Some(false);
        Ok(Some(Skill {
            name,
            description: shorten(&description, 1024).into(),
            folder,
            origin,
            is_for_model,
            is_for_user,
            text,
        }))
    }

    /// A skill's body as the model is given it.
    pub fn open_skill(&self, skill: &Skill) -> Attachment {
        let folder = self.project.resolve(&skill.folder.to_string_lossy());
        let body =
            self.with_project_folder(skill.body()).replace("${CLAUDE_SKILL_DIR}", &crate::sys::path_text(&folder));
        Attachment::new(AttachmentKind::Skill { name: skill.name.clone(), folder: self.project.display(&folder) }, body)
    }

    /// One of the other files in a skill's folder.
    pub fn read_skill_file(&self, skill: &Skill, file: &str) -> Result<String> {
        let folder = self.project.resolve(&skill.folder.to_string_lossy());
        let path = self.project.resolve(&folder.join(file).to_string_lossy());
        ensure!(
            path.starts_with(&folder) && self.permissions.may_open_for_user(&path),
            "{file} is not one of this skill's files."
        );
        self.read(&path, skill.origin)?.with_context(|| message!("This skill has no file {file}."))
    }
}

impl Found<Skill> {
    pub fn offered(&self) -> impl Iterator<Item = &Skill> + Clone {
        self.items.iter().filter(|skill| skill.is_for_model)
    }

    /// Descriptions shrink until all fit. Failing that, the project's come first and the rest are left to a search.
    pub fn catalogue(&self) -> String {
        for characters in [1024, 250, 100] {
            let size = self.offered().try_fold(0, |size, skill| {
                Some(size + skill.line(characters).len()).filter(|&size| size <= CATALOGUE_BYTES)
            });
            if size.is_some() {
                return self.offered().map(|skill| skill.line(characters)).collect();
            }
        }
        let mut skills: Vec<_> = self.offered().collect();
        let mut text = String::new();
        skills.sort_by_key(|skill| skill.origin == FileOwner::User);
        let listed = skills
            .iter()
            .map(|skill| skill.line(100))
            .take_while(|line| (text.len() + line.len() < CATALOGUE_BYTES - 100).then(|| text += line).is_some())
            .count();
        text + &format!("And {}: search them with Skill's query.\n", count(skills.len() - listed, "more skill"))
    }

    /// Best first. A word counts more the fewer skills have it, and most in a name.
    pub fn search(&self, query: &str) -> Vec<&Skill> {
        let query = query.to_lowercase();
        let words = query
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| word.len() > 1 && !crate::conversation::text::is_filler(word));
        // So that "deploying" finds "deployment".
        let stems: HashSet<&str> = words.take(300).map(|word| &word[..word.floor_char_boundary(6)]).collect();
        let mut scored: Vec<_> = self
            .offered()
            .map(|skill| (0.0, skill, skill.name.to_lowercase(), skill.description.to_lowercase()))
            .collect();
        for stem in stems {
            let has = |text: &str| {
                text.match_indices(stem).any(|(at, _)| !stem.is_ascii() || !text[..at].ends_with(char::is_alphanumeric))
            };
            let weights: Vec<_> =
                scored.iter().map(|(_, _, name, about)| if has(name) { 3.0 } else { f64::from(has(about)) }).collect();
            let holders = weights.iter().filter(|weight| **weight > 0.0).count().max(1) as f64;
            for (entry, weight) in scored.iter_mut().zip(weights) {
                entry.0 += weight / holders;
            }
        }
        scored.retain(|entry| entry.0 > 0.0);
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.into_iter().map(|entry| entry.1).collect()
    }
}

pub(super) fn is_skill(folder: &Path) -> bool {
    [FILE, "skill.md"].iter().any(|name| folder.join(name).is_file())
}
