//! The settings files that we can see, and what each held when it was read.

use std::path::{Path, PathBuf};

use context_language::{Message, Phrase, phrase};

use crate::config::text_file::{MAX_SETTINGS_BYTES, read_text};
use crate::config::{ConfigDir, expand_home, variable};
use crate::project::Project;
use crate::project::trust::SETTINGS_FILES;
use crate::sys;

const OWN_NAME: Phrase = phrase!("your settings");

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// These are the user's settings for Context Code.
    User,
    /// It is in the folder where we were started, and can be trusted.
    Project,
    /// It can only restrict.
    Other,
}

pub struct SettingsFile {
    pub path: PathBuf,
    pub name: String,
    pub owner: Owner,
    pub is_claudes: bool,
    /// The folders that it was written for, if it is a project's.
    pub project_folders: Vec<PathBuf>,
}

impl SettingsFile {
    pub fn label(&self) -> Message {
        if self.owner == Owner::User { OWN_NAME.into() } else { self.name.clone().into() }
    }
}

/// The text of each file, or why there is none. A missing file has `None`.
#[derive(Default)]
pub struct Readings {
    files: Vec<(PathBuf, Option<Result<String, String>>)>,
    managed: Vec<PathBuf>,
}

fn read(path: &Path) -> Option<Result<String, String>> {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    match read_text(path, MAX_SETTINGS_BYTES) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => None,
        text => Some(text.map_err(|error| error.to_string())),
    }
}

impl Readings {
    /// Gives `None` if the file is missing, or was read before under another role.
    pub fn read_once(&mut self, path: &Path) -> Option<Result<String, String>> {
        if self.files.iter().any(|(known, _)| known == path) {
            return None;
        }
        let text = read(path);
        self.files.push((path.into(), text.clone()));
        text
    }

    /// The bytes are compared, and not the times, which a quick change can leave as they were.
    pub fn are_current(&self) -> bool {
        self.files.iter().all(|(path, text)| read(path) == *text) && managed_files() == self.managed
    }
}

fn managed_files() -> Vec<PathBuf> {
    let folder = sys::managed_settings_folder();
    if !folder.is_dir() {
        return Vec::new();
    }
    let parts = folder.join("managed-settings.d").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = parts.filter(|path| path.extension().is_some_and(|ending| ending == "json")).collect();
    files.sort();
    files.insert(0, folder.join("managed-settings.json"));
    files
}

/// The files in one folder of a project.
pub fn in_folder(folder: &Path, project: &Project, owner: Owner) -> Vec<SettingsFile> {
    let mut project_folders = vec![folder.to_owned()];
    // In a team's worktree, a rule holds for the copy of this folder too.
    if let Ok(below) = project.original().root().strip_prefix(folder) {
        project_folders.extend(project.root().ancestors().nth(below.iter().count()).map(PathBuf::from));
    }
    let file = |name: &str| {
        let path = folder.join(name);
        let is_claudes = name.starts_with(".claude");
        SettingsFile {
            name: project.original().display(&path),
            path,
            owner,
            is_claudes,
            project_folders: project_folders.clone(),
        }
    };
    SETTINGS_FILES.map(file).into()
}

/// All files but those of added folders, from the widest to the nearest. The managed ones come last, as nothing may
/// override them.
pub fn around(project: &Project, config: &ConfigDir, readings: &mut Readings) -> Vec<SettingsFile> {
    let outside = |path: PathBuf| SettingsFile {
        name: path.display().to_string(),
        path,
        owner: Owner::Other,
        is_claudes: true,
        project_folders: Vec::new(),
    };
    let own = config.settings_file();
    let claudes = ["~/.claude".into()].into_iter().chain(variable("CLAUDE_CONFIG_DIR"));
    let claudes = claudes.map(|folder: String| expand_home(&folder).join("settings.json"));
    let mut files: Vec<_> = claudes.filter(|path| *path != own).map(outside).collect();
    files.push(SettingsFile { name: OWN_NAME.to_string(), owner: Owner::User, is_claudes: false, ..outside(own) });

    let original = project.original();
    if let Some(repository) = original.own_repository() {
        // Claude Code keeps a linked worktree's local settings in the main checkout.
        let main =
            repository.common.parent().filter(|main| repository.common.ends_with(".git") && *main != repository.top);
        let above = original.root().ancestors().skip(1).take_while(|folder| folder.starts_with(&repository.top));
        let mut folders: Vec<_> = above.chain(main).collect();
        folders.reverse();
        files.extend(folders.into_iter().flat_map(|folder| in_folder(folder, project, Owner::Other)));
    }
    if !original.is_whole_home() {
        files.extend(in_folder(original.root(), project, Owner::Project));
    }
    readings.managed = managed_files();
    files.extend(readings.managed.iter().cloned().map(outside));
    files
}
