//! One simple command, and what is known of the program that it runs.

use tree_sitter::Node;

use super::listed;

/// Programs that run the command in their arguments.
const WRAPPERS: &str = "sudo doas env command builtin exec nohup nice ionice time timeout xargs stdbuf setsid find \
    watch flock noglob cmd powershell pwsh wsl";
/// How many of a wrapper's arguments are tried as the start of the wrapped command.
const MAX_READINGS: usize = 50;
/// Programs that change nothing and print no file's content, whatever their arguments.
pub const INERT: &str =
    "ls pwd cd echo true false : basename dirname realpath readlink which uname whoami id sleep seq tr stat du df";
/// Programs that change nothing, and read only the files that they are given.
pub const READERS: &str = "cat head tail wc nl cut cmp comm od tac rev md5sum sha256sum";
const GIT_READERS: &str =
    "status log diff show blame grep ls-files ls-tree rev-parse rev-list describe shortlog merge-base cat-file";
/// Nested substitutions would otherwise be copied once for each level.
const MAX_SUBSTITUTION_BYTES: usize = 2000;

#[derive(Clone, Debug)]
pub struct SimpleCommand {
    /// The words are without their quotes where the shell would not expand them, and otherwise as written.
    pub words: Vec<String>,
    pub is_literal: bool,
}

impl SimpleCommand {
    pub(super) fn of(parts: &[Node], source: &str) -> Self {
        let mut command = SimpleCommand::of_words(Vec::new());
        for part in parts {
            let mut text = &source[part.byte_range()];
            let expanding_signs: &[char] = match part.kind() {
                "raw_string" => &[],
                "string" => &['$', '`'],
                _ => &['$', '`', '*', '?', '[', '{', '('],
            };
            command.is_literal &= !text.contains(expanding_signs);
            if text.contains("$(") {
                text = &text[..text.floor_char_boundary(MAX_SUBSTITUTION_BYTES)];
            }
            let unquoted = shlex::split(text).filter(|words| words.len() == 1).and_then(|mut words| words.pop());
            command.words.push(with_known_spelling(unquoted.unwrap_or_else(|| text.into())));
        }
        command
    }

    pub fn of_words(words: Vec<String>) -> Self {
        SimpleCommand { words, is_literal: true }
    }

    /// The command as it stands and, behind a wrapper, each tail that may be the wrapped one.
    pub fn readings(&self) -> impl Iterator<Item = (&str, &[String])> {
        let is_wrapper = self.words.first().is_some_and(|program| listed(WRAPPERS, program_name(program)));
        let count = self.words.len().min(if is_wrapper { MAX_READINGS } else { 1 });
        (0..count).map(|index| (program_name(&self.words[index]), &self.words[index + 1..]))
    }

    /// The words that are left without wrappers such as `timeout 30`, which only say how the rest is run.
    pub fn without_harmless_wrappers(&self) -> &[String] {
        let mut words = &self.words[..];
        loop {
            let is_plain = |word: &String| word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '.');
            let is_amount = |word: &String| word.trim_end_matches(['s', 'm', 'h']).parse::<f64>().is_ok();
            words = match words {
                [wrapper, amount, rest @ ..] if wrapper == "timeout" && is_amount(amount) => rest,
                [wrapper, flag, amount, rest @ ..] if wrapper == "nice" && flag == "-n" && is_amount(amount) => rest,
                [wrapper, flag, rest @ ..] if wrapper == "stdbuf" && listed("-oL -eL -o0 -e0", flag) => rest,
                [wrapper, next, ..] if listed("time nice nohup command builtin xargs", wrapper) && is_plain(next) => {
                    &words[1..]
                }
                _ => return words,
            };
        }
    }

    /// The script that it hands to a shell, in an argument or as its `input`.
    pub(super) fn inner_script(&self, input: Option<&str>) -> Option<String> {
        self.readings().find_map(|(program, arguments)| match program {
            "eval" => Some(arguments.join(" ")),
            "sh" | "bash" | "zsh" | "dash" => arguments
                .iter()
                .skip_while(|word| !has_flag(word, 'c'))
                .find(|word| !word.starts_with('-'))
                .cloned()
                .or(input.map(Into::into)),
            _ => None,
        })
    }

    /// Whether it throws work away.
    pub fn discards(&self) -> bool {
        self.readings().any(|(program, arguments)| {
            let has = |word: &str| arguments.iter().any(|argument| argument == word);
            let flag = |letter| arguments.iter().any(|argument| has_flag(argument, letter));
            match (program, git_subcommand(arguments)) {
                ("rm", _) => flag('r') || flag('R') || arguments.iter().any(|word| word.starts_with("--r")),
                ("find", _) => has("-delete") || has("rm"),
                ("git", "reset") => has("--hard"),
                ("git", "clean") => !flag('n') && !has("--dry-run"),
                ("git", "stash") => has("drop") || has("clear"),
                ("git", "branch") => flag('d') || flag('D') || has("--delete"),
                ("git", "checkout" | "switch") => {
                    has("--") || has(".") || flag('f') || has("--force") || has("--discard-changes")
                }
                ("git", "restore") => !has("--staged") || has("--worktree"),
                ("git", "worktree" | "rm") => flag('f') || has("--force"),
                ("git", "reflog") => has("expire"),
                _ => false,
            }
        })
    }

    pub fn only_reads(&self) -> bool {
        let Some((program, arguments)) = self.words.split_first() else { return false };
        // Where an option can write or run something, every argument must be known.
        let lacks = |options: &str| {
            self.is_literal && !arguments.iter().any(|word| options.split(' ').any(|option| word.starts_with(option)))
        };
        match (program.as_str(), arguments.first().map_or("", String::as_str)) {
            (name, _) if listed(INERT, name) || listed(READERS, name) => true,
            ("grep" | "diff" | "jq", _) => true,
            ("rg", _) => lacks("--pre --hostname-bin"),
            ("find", _) => lacks("-exec -ok -delete -fprint -fls"),
            ("sort", _) => lacks("--o --c") && !arguments.iter().any(|word| has_flag(word, 'o')),
            ("sed", "-n") => {
                self.is_literal
                    && is_line_range(arguments.get(1))
                    && !arguments[1..].iter().any(|word| word.starts_with('-'))
            }
            ("git", "branch" | "remote" | "tag") => {
                arguments[1..].iter().all(|word| listed("-a -r -v -vv --list --show-current", word))
            }
            ("git", name) => listed(GIT_READERS, name) && lacks("--ou --op -O --ext"),
            _ => false,
        }
    }

    /// Whether it only reads, and prints the content of no file but those that its words plainly name.
    pub fn shows_only_its_operands(&self) -> bool {
        let Some((program, arguments)) = self.words.split_first() else { return false };
        let is_summary =
            |word: &String| listed("status log --oneline --short -s --stat -n", word) || word.parse::<i32>().is_ok();
        // A variable may hold anything, and a link in the middle of a glob may lead anywhere.
        let is_known = match program.as_str() {
            name if listed(INERT, name) => !self.words.iter().any(|word| word.contains('$')),
            "git" => arguments.iter().all(is_summary),
            name => listed(READERS, name) && self.is_literal && !arguments.iter().any(|word| word.contains('=')),
        };
        is_known && self.only_reads()
    }
}

/// Windows finds a program by its name in any letter case, and those that we look for are written in small letters.
fn with_known_spelling(word: String) -> String {
    if !cfg!(windows) {
        return word;
    }
    let small = word.to_lowercase();
    let is_known = [WRAPPERS, "git rm sh bash"].iter().any(|list| listed(list, program_name(&small)));
    if is_known { small } else { word }
}

pub fn program_name(word: &str) -> &str {
    let name = word.rsplit(std::path::is_separator).next().unwrap_or(word);
    match name.rsplit_once('.') {
        Some((stem, ending)) if cfg!(windows) && listed("exe cmd bat", &ending.to_ascii_lowercase()) => stem,
        _ => name,
    }
}

pub fn has_flag(word: &str, letter: char) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.contains(letter)
}

fn is_line_range(program: Option<&String>) -> bool {
    program
        .and_then(|program| program.strip_suffix('p'))
        .is_some_and(|range| range.chars().all(|c| c.is_ascii_digit() || ",$".contains(c)))
}

/// The arguments from the first that is neither an option of git's own nor its value.
pub fn from_git_subcommand(mut arguments: &[String]) -> &[String] {
    while let Some(option) = arguments.first().filter(|word| word.starts_with('-')) {
        let length = if listed("-C -c --git-dir --work-tree --namespace --config-env", option) { 2 } else { 1 };
        arguments = arguments.get(length..).unwrap_or_default();
    }
    arguments
}

pub fn git_subcommand(arguments: &[String]) -> &str {
    from_git_subcommand(arguments).first().map_or("", String::as_str)
}
