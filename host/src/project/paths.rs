//! What a path means, and how it is shown, from a given folder.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use context_language::ensure;

use crate::config::expand_home;
use crate::sys;

/// As many links as Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// A file that a call names.
#[derive(Clone)]
pub struct Target {
    /// Where the path really leads.
    pub path: PathBuf,
    /// The absolute path before any link is followed.
    pub spelled: PathBuf,
}

impl From<PathBuf> for Target {
    fn from(path: PathBuf) -> Target {
        Target { spelled: path.clone(), path }
    }
}

/// The folder that relative paths start from.
pub struct WorkingFolder {
    pub(super) path: PathBuf,
    /// Paths within this one are shown as relative, even if that takes `..`.
    pub(super) top: PathBuf,
    /// This folder is shown as `/tmp`.
    pub temporary: Option<PathBuf>,
}

impl WorkingFolder {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where a path really leads, through `~`, `..` and links, whether or not anything is there yet.
    pub fn resolve(&self, path: &str) -> PathBuf {
        // A shell that went through a link calls its folder by the link's name.
        let followed = self.follow(PathBuf::new(), &self.path.join(expand_home(path)), &mut 0);
        if self.is_on_other_share(&followed) { followed } else { sys::true_spelling(followed) }
    }

    /// A share is looked at only if the user works on it, as its machine would be sent their login.
    fn is_on_other_share(&self, path: &Path) -> bool {
        let is_users = |share: &PathBuf| {
            let folders = [self.top.clone(), expand_home("~")];
            folders.iter().any(|folder| sys::network_share(folder).as_ref() == Some(share))
        };
        sys::network_share(path).is_some_and(|share| !is_users(&share))
    }

    /// As `locate`, for a path from a model or a project's file. It refuses one that rules could not judge, or that is not
    /// safe to look at.
    pub fn locate_checked(&self, path: &str) -> Result<Target> {
        ensure!(
            !sys::is_special_name(&expand_home(path)),
            "{path} names a device or a stream. Give the path of an ordinary file"
        );
        let target = self.locate(path);
        ensure!(
            !self.is_on_other_share(&target.path),
            "{path} is on a network share that the project is not on. Copy it into the project"
        );
        Ok(target)
    }

    pub fn locate(&self, path: &str) -> Target {
        Target { path: self.resolve(path), spelled: self.spell(path) }
    }

    /// The absolute path before any link is followed.
    pub fn spell(&self, path: &str) -> PathBuf {
        // With no links left to follow, only the dots are resolved.
        let mut links = MAX_LINKS;
        self.follow(self.path.clone(), &expand_home(path), &mut links)
    }

    /// A resolved path as people and models should see it.
    pub fn display(&self, path: &Path) -> String {
        if let Some(rest) = self.temporary.as_ref().and_then(|temporary| path.strip_prefix(temporary).ok()) {
            return Path::new("/tmp").iter().chain(rest).collect::<PathBuf>().to_string_lossy().into_owned();
        }
        let mut shown = PathBuf::new();
        for folder in self.path.ancestors() {
            if let Ok(rest) = path.strip_prefix(folder) {
                shown.extend(rest);
                return if shown.as_os_str().is_empty() { ".".into() } else { sys::path_text(&shown) };
            }
            if folder == self.top || !folder.starts_with(&self.top) {
                break;
            }
            shown.push("..");
        }
        sys::path_text(path)
    }

    fn follow(&self, mut resolved: PathBuf, path: &Path, links: &mut u32) -> PathBuf {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(resolved.pop()),
                name => resolved.push(name),
            }
            if *links < MAX_LINKS
                && matches!(component, Component::Normal(_))
                && !self.is_on_other_share(&resolved)
                && let Ok(target) = resolved.read_link()
            {
                *links += 1;
                resolved.pop();
                resolved = self.follow(resolved, &target, links);
            }
        }
        resolved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_shown_as_relative_within_the_project() {
        let cases = [
            ("/p/src", "/p/src", "."),
            ("/p/src", "/p/src/a/b", "a/b"),
            ("/p/src/a", "/p/README.md", "../../README.md"),
            ("/p/src", "/p", ".."),
            ("/p/src", "/q/file", "/q/file"),
            ("/tmp", "/p/file", "/p/file"),
        ];
        for (folder, path, shown) in cases {
            assert_eq!(
                WorkingFolder { path: folder.into(), top: "/p".into(), temporary: None }.display(path.as_ref()),
                shown
            );
        }
    }
}
