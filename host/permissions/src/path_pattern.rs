//! The files that a rule's path names. A path is a gitignore pattern, anchored as its start says.

use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::windows_paths;

const GLOB_SIGNS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// The folders that the paths of one list of rules start from.
#[derive(Clone, Debug, Default)]
pub struct Anchors {
    /// For `path`, `./path` and `../path`.
    pub relative: Vec<PathBuf>,
    /// For `/path`.
    pub rooted: Vec<PathBuf>,
    /// For `~/path`.
    pub home: PathBuf,
}

/// Says where a path really leads, so that a rule which was written through a link holds at its target too.
pub type Resolve<'a> = &'a dyn Fn(&Path) -> PathBuf;

pub struct PathPattern {
    /// The folders that `glob` starts from.
    bases: Vec<PathBuf>,
    /// This is `None` if the bases are themselves what is meant.
    glob: Option<Glob>,
    /// The files and folders that it names without a wildcard.
    pub literals: Vec<PathBuf>,
    /// The later `!` patterns of its list.
    exceptions: Vec<Glob>,
    /// Whether it may be carved by a `!` pattern, which only a relative pattern may.
    is_relative: bool,
}

/// A regular expression for a sandbox that takes those. It covers what `matches` does, except for `exceptions`.
#[derive(Clone, Debug, PartialEq)]
pub struct PathRegex {
    pub matches: String,
    pub exceptions: Vec<String>,
}

/// One gitignore line. It is compiled on first use, which keeps start-up quick.
#[derive(Clone)]
struct Glob {
    line: String,
    ignores_case: bool,
    matcher: OnceLock<Gitignore>,
}

/// Compiles gitignore lines, to be matched against relative paths.
pub fn compile<'a>(lines: impl IntoIterator<Item = &'a str>, ignores_case: bool) -> Gitignore {
    let mut builder = GitignoreBuilder::new("");
    builder.case_insensitive(ignores_case).ok();
    for line in lines {
        // A path that is no valid pattern still names that very path.
        if builder.add_line(None, line).is_err() {
            builder
                .add_line(None, &line.replace('\\', r"\\").replace('[', r"\[").replace('{', r"\{").replace('}', r"\}"))
                .ok();
        }
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

impl Glob {
    /// `text` is relative. It matches at any depth if it is a single name and `floats` is set.
    fn new(text: &str, floats: bool, ignores_case: bool) -> Glob {
        let start = if floats && !text.contains('/') { "**/" } else { "/" };
        Glob { line: format!("{start}{text}"), ignores_case, matcher: OnceLock::new() }
    }

    fn matches(&self, relative: &Path) -> bool {
        let matcher = self.matcher.get_or_init(|| compile([self.line.as_str()], self.ignores_case));
        matcher.matched(relative, false).is_ignore()
    }

    fn regex(&self, base: &Path) -> String {
        let mut regex = format!("^{}/", escape(base.to_string_lossy().trim_end_matches('/')));
        let mut rest = self.line.trim_start_matches('/');
        let mut is_in_braces = false;
        while let Some(sign) = rest.chars().next() {
            let class = rest.find(']').filter(|_| sign == '[').map(|end| &rest[..=end]);
            let (length, piece) = match (sign, class) {
                (_, Some(class)) => (class.len(), class.replacen("[!", "[^", 1)),
                ('*', _) if rest.starts_with("**/") => (3, "(.*/)?".into()),
                ('*', _) => (1, "[^/]*".into()),
                ('?', _) => (1, "[^/]".into()),
                ('\\', _) => (1, String::new()),
                ('{', _) if rest.contains('}') => (1, "(".into()),
                (',', _) if is_in_braces => (1, "|".into()),
                ('}', _) if is_in_braces => (1, ")".into()),
                (letter, _) if letter.is_ascii_alphabetic() && self.ignores_case => {
                    (1, format!("[{}{}]", letter.to_ascii_lowercase(), letter.to_ascii_uppercase()))
                }
                (other, _) => (other.len_utf8(), escape(&other.to_string())),
            };
            is_in_braces = piece == "(" || is_in_braces && piece != ")";
            regex += &piece;
            rest = &rest[length..];
        }
        regex
    }
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for sign in text.chars() {
        if r"\.+*?()|[]{}^$".contains(sign) {
            escaped.push('\\');
        }
        escaped.push(sign);
    }
    escaped
}

/// Takes off what only says "and all that it holds", which a match of a folder means anyway.
fn without_contents(text: &str) -> &str {
    text.trim_end_matches("/**/*").trim_end_matches("/**").trim_end_matches('/')
}

/// Joins two paths without looking at the disk.
fn join(base: &Path, relative: &str) -> PathBuf {
    let mut path = base.to_owned();
    for component in Path::new(relative).components() {
        match component {
            Component::ParentDir => _ = path.pop(),
            Component::CurDir => {}
            other => path.push(other),
        }
    }
    path
}

impl PathPattern {
    /// A path that has no special characters, as in a rule that was saved from a question.
    pub fn literal(text: &str, anchors: &Anchors) -> PathPattern {
        let paths: Vec<_> = anchors.relative.iter().map(|folder| join(folder, text)).collect();
        PathPattern { bases: paths.clone(), glob: None, literals: paths, exceptions: Vec::new(), is_relative: false }
    }

    /// A restriction is read broadly, as Claude Code reads it: in any letter case, and a single name at any depth.
    pub fn new(text: &str, restricts: bool, anchors: &Anchors, resolve: Resolve) -> PathPattern {
        let text = if cfg!(windows) { &windows_paths::with_slashes(text) } else { text };
        // Git Bash writes `C:\` as `/c/`. That is what a restriction means, unless the project has such a folder.
        let is_in_project = |name| anchors.relative.iter().any(|folder| folder.join(name).exists());
        let names_drive = |letter| cfg!(windows) && restricts && !is_in_project(letter);
        let text =
            if windows_paths::leading_letter(text).is_some_and(names_drive) { &format!("/{text}") } else { text };
        let on_windows = windows_paths::split_roots(text).filter(|_| cfg!(windows));
        let (folders, rest, is_relative) = if let Some((roots, rest)) = on_windows {
            (roots.into_iter().map(PathBuf::from).collect(), rest, false)
        } else if let Some(rest) = text.strip_prefix("//") {
            (vec![PathBuf::from("/")], rest, false)
        } else if let Some(rest) = text.strip_prefix("~/").or((text == "~").then_some("")) {
            (vec![anchors.home.clone()], rest, false)
        } else if let Some(rest) = text.strip_prefix('/') {
            (anchors.rooted.clone(), rest, false)
        } else {
            (anchors.relative.clone(), text, true)
        };
        let segments: Vec<_> = without_contents(rest).split('/').filter(|segment| !segment.is_empty()).collect();
        let dots = segments.iter().take_while(|segment| matches!(**segment, "." | "..")).count();
        let (climb, segments) = segments.split_at(dots);
        let segments = if segments == ["**"] { &[] } else { segments };
        let bases: Vec<_> = folders.iter().map(|folder| join(folder, &climb.join("/"))).collect();
        let floats = is_relative && !climb.contains(&"..") && (restricts || !text.trim_end_matches('/').contains('/'));
        let glob = (!segments.is_empty()).then(|| Glob::new(&segments.join("/"), floats, restricts || cfg!(windows)));

        let mut literals = Vec::new();
        if !segments.iter().any(|segment| segment.contains(GLOB_SIGNS)) {
            literals.extend(bases.iter().map(|base| resolve(&join(base, &segments.join("/")))));
        }
        PathPattern { bases, glob, literals, exceptions: Vec::new(), is_relative }
    }

    /// The same rule where a link among its leading folders really leads, if there is such a link.
    pub fn behind_links(&self, resolve: Resolve) -> Option<PathPattern> {
        let glob = self.glob.as_ref()?;
        let wildcard = glob.line.find(GLOB_SIGNS)?;
        let (folders, rest) = glob.line.split_at(glob.line[..wildcard].rfind('/')?);
        let spelled = self.bases.iter().map(|base| join(base, folders.trim_start_matches('/')));
        let bases: Vec<_> = spelled.filter_map(|path| Some(resolve(&path)).filter(|real| *real != path)).collect();
        let glob = Some(Glob::new(&rest[1..], false, glob.ignores_case));
        let pattern = PathPattern { bases, glob, literals: Vec::new(), exceptions: Vec::new(), is_relative: false };
        (!pattern.bases.is_empty()).then_some(pattern)
    }

    /// Takes in a later `!` pattern of the same list.
    pub fn except(&mut self, text: &str) {
        if self.is_relative {
            let text = if cfg!(windows) { windows_paths::with_slashes(text) } else { text.into() };
            let exception =
                Glob::new(without_contents(text.trim_start_matches("./").trim_start_matches('/')), true, true);
            let is_excepted = |path: &PathBuf| {
                self.bases.iter().any(|base| path.strip_prefix(base).is_ok_and(|relative| exception.matches(relative)))
            };
            self.literals = self.literals.iter().filter(|path| !is_excepted(path)).cloned().collect();
            self.exceptions.push(exception);
        }
    }

    /// Whether it names this file, or a folder that holds it. As in git, an exception cannot reopen a file inside a
    /// folder that is named.
    pub fn covers(&self, path: &Path) -> bool {
        let is_named = |relative: &Path| match &self.glob {
            Some(glob) => relative.ancestors().any(|part| {
                !part.as_os_str().is_empty()
                    && glob.matches(part)
                    && !self.exceptions.iter().any(|exception| exception.matches(part))
            }),
            None => true,
        };
        self.literals.iter().any(|literal| path.starts_with(literal))
            || self.bases.iter().any(|base| path.strip_prefix(base).is_ok_and(is_named))
    }

    /// A gitignore line for the last part of every path that its glob names.
    pub fn last_name(&self) -> Option<String> {
        let line = &self.glob.as_ref()?.line;
        // Braces can hold slashes, and then any name may be the last.
        let has_slash_in_braces =
            line.split('{').skip(1).any(|rest| rest.split('}').next().is_some_and(|inside| inside.contains('/')));
        let name = line.rsplit('/').next().filter(|_| !has_slash_in_braces);
        Some(format!("/{}", name.unwrap_or("*")))
    }

    /// The folders under which only a search can tell which files it names.
    pub fn searched_folders(&self) -> Vec<PathBuf> {
        let Some((line, wildcard)) =
            self.glob.as_ref().and_then(|glob| Some((&glob.line, glob.line.find(GLOB_SIGNS)?)))
        else {
            return Vec::new();
        };
        let folders = line[..wildcard].rsplit_once('/').map_or("", |(folders, _)| folders.trim_start_matches('/'));
        self.bases.iter().map(|base| join(base, folders)).collect()
    }

    pub fn regexes(&self) -> Vec<PathRegex> {
        let whole = |path: &PathBuf| PathRegex {
            matches: format!("^{}(/|$)", escape(path.to_string_lossy().trim_end_matches('/'))),
            exceptions: Vec::new(),
        };
        let mut regexes: Vec<_> = self.literals.iter().map(whole).collect();
        if let Some(glob) = &self.glob {
            for base in &self.bases {
                let exceptions = self.exceptions.iter().map(|exception| exception.regex(base) + "$").collect();
                regexes.push(PathRegex { matches: glob.regex(base) + "$", exceptions });
                regexes.push(PathRegex { matches: glob.regex(base) + "/", exceptions: Vec::new() });
            }
        }
        regexes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_regular_expressions_name_the_same_files_as_the_pattern() {
        let anchors = Anchors { relative: vec!["/a (1)".into()], rooted: vec!["/a (1)".into()], home: "/h".into() };
        let patterns = [".env", "./s/**", "/s/x.key", "**/s/", "*.{key,pem}", "s/*", "x.k?y", "[a-s]/x*", "~/**/*.pem"];
        let names = [".env", "S", "s", "x.key", "sample.key", "y.pem", "b"];
        let mut random = fastrand::Rng::with_seed(1);
        for text in patterns {
            let mut pattern = PathPattern::new(text, true, &anchors, &Path::to_owned);
            pattern.except("sample.key");
            let compiled = |regex: &String| regex::Regex::new(regex).unwrap();
            let regexes: Vec<(_, Vec<_>)> = pattern
                .regexes()
                .iter()
                .map(|regex| (compiled(&regex.matches), regex.exceptions.iter().map(compiled).collect()))
                .collect();
            for _ in 0..300 {
                let mut path = String::from(["/a (1)", "/h"][random.usize(..2)]);
                // The exception is a file's name, so it comes last if at all.
                for _ in 0..random.usize(..3) {
                    path += ["/s", "/S", "/b", "/.env"][random.usize(..4)];
                }
                path += &format!("/{}", names[random.usize(..names.len())]);
                let by_regex = regexes.iter().any(|(matches, exceptions)| {
                    matches.is_match(&path) && !exceptions.iter().any(|exception| exception.is_match(&path))
                });
                assert_eq!(by_regex, pattern.covers(path.as_ref()), "{text} on {path}");
            }
        }
    }
}
