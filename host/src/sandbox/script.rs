//! What a shell command would do, as far as parsing it can tell. This decides only whether to ask:
//! the sandbox, and not the parser, is what holds a command in.

use tree_sitter::{Node, Parser};

/// How many `bash -c` and `eval` layers are looked into.
const MAX_DEPTH: usize = 4;

/// Syntax that only joins and quotes commands. Anything else, such as an assignment or a function,
/// can change what a name means.
const PLAIN_SYNTAX: &str = "program list pipeline subshell negated_command redirected_statement file_redirect \
    file_descriptor command command_name word number string string_content raw_string concatenation comment \
    command_substitution simple_expansion variable_name special_variable_name";
/// Programs that run the command in their arguments.
const WRAPPERS: &str = "sudo doas env command builtin exec nohup nice time timeout xargs stdbuf setsid find";
/// Programs that change nothing and print no file's content, whatever their arguments.
const INERT: &str =
    "ls pwd cd echo true false : basename dirname realpath readlink which uname whoami id sleep seq tr stat du df";
/// Programs that change nothing, and read only the files that they are given.
const READERS: &str = "cat head tail wc nl cut cmp comm od tac rev md5sum sha256sum";
const GIT_READERS: &str =
    "status log diff show blame grep ls-files ls-tree rev-parse rev-list describe shortlog merge-base cat-file";

fn listed(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|each| each == name)
}

#[derive(Default)]
pub struct Script {
    /// Every simple command, however deeply it is nested.
    pub commands: Vec<Command>,
    pub is_parsed: bool,
    /// Whether the commands are all that it does: no redirection of a file, and only plain syntax.
    pub is_plain: bool,
}

#[derive(Clone)]
pub struct Command {
    /// Without their quotes, where the shell would not expand them; else as written.
    pub words: Vec<String>,
    pub is_literal: bool,
}

impl Script {
    pub fn parse(source: &str) -> Self {
        // The grammar splits a word at an escaped line end, where the shell joins it.
        let joins_words = source.match_indices("\\\n").any(|(at, _)| !source[..at].ends_with(' '));
        let mut script =
            Script { commands: Vec::new(), is_parsed: true, is_plain: !joins_words && !source.contains('\r') };
        script.add(source, 0);
        script.is_plain &= script.is_parsed;
        script
    }

    fn add(&mut self, source: &str, depth: usize) {
        let mut parser = Parser::new();
        let tree =
            parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok().and_then(|()| parser.parse(source, None));
        let Some(tree) = tree.filter(|_| depth <= MAX_DEPTH) else {
            self.is_parsed = false;
            return;
        };
        self.is_parsed &= !tree.root_node().has_error();
        let mut pending = vec![tree.root_node()];
        while let Some(node) = pending.pop() {
            self.is_plain &= listed(PLAIN_SYNTAX, node.kind());
            match node.kind() {
                "file_redirect" => self.is_plain &= is_harmless_redirect(&source[node.byte_range()]),
                "command" => {
                    let command = Command::of(node, source);
                    if let Some(inner) = command.inner_script() {
                        self.is_plain = false;
                        self.add(&inner, depth + 1);
                    }
                    self.commands.push(command);
                }
                _ => {}
            }
            pending.extend(node.named_children(&mut node.walk()));
        }
    }

    pub fn only_reads(&self) -> bool {
        self.is_plain && self.commands.iter().all(Command::only_reads)
    }
}

fn is_harmless_redirect(text: &str) -> bool {
    let target = text.trim_start_matches(|c: char| c.is_ascii_digit() || "<>& ".contains(c));
    target == "/dev/null" || text.trim_matches(|c: char| c.is_ascii_digit()) == ">&"
}

impl Command {
    fn of(node: Node, source: &str) -> Self {
        let mut cursor = node.walk();
        let parts =
            node.child_by_field_name("name").into_iter().chain(node.children_by_field_name("argument", &mut cursor));
        let mut is_literal = true;
        let words = parts.map(|part| {
            let text = &source[part.byte_range()];
            let signs: &[char] = match part.kind() {
                "raw_string" => &[],
                "string" => &['$', '`'],
                _ => &['$', '`', '*', '?', '[', '{', '('],
            };
            is_literal &= !text.contains(signs);
            // Nested substitutions would otherwise be copied once for each level.
            let text = &text[..if text.contains("$(") { text.floor_char_boundary(2000) } else { text.len() }];
            shlex::split(text).filter(|words| words.len() == 1).and_then(|mut words| words.pop()).unwrap_or(text.into())
        });
        let words = words.collect();
        Command { words, is_literal }
    }

    /// The command as it stands and, behind a wrapper, each tail that may be the wrapped one.
    pub fn readings(&self) -> impl Iterator<Item = (&str, &[String])> {
        let program = |index: usize| self.words[index].rsplit('/').next().unwrap_or_default();
        let is_wrapper = !self.words.is_empty() && listed(WRAPPERS, program(0));
        (0..self.words.len().min(if is_wrapper { 50 } else { 1 }))
            .map(move |index| (program(index), &self.words[index + 1..]))
    }

    fn inner_script(&self) -> Option<String> {
        self.readings().find_map(|(program, arguments)| match program {
            "eval" => Some(arguments.join(" ")),
            "sh" | "bash" | "zsh" | "dash" => arguments.iter().skip_while(|word| !has_flag(word, 'c')).nth(1).cloned(),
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

    /// The files whose content it may print, if those can be known.
    pub fn files_shown(&self) -> Option<&[String]> {
        let (program, arguments) = self.words.split_first()?;
        let is_summary =
            |word: &String| listed("status log --oneline --short -s --stat -n", word) || word.parse::<i32>().is_ok();
        match program.as_str() {
            name if listed(INERT, name) => Some(&[]),
            "git" if arguments.iter().all(is_summary) => Some(&[]),
            name if listed(READERS, name) && self.is_literal && !arguments.iter().any(|word| word.contains('=')) => {
                Some(arguments)
            }
            _ => None,
        }
    }
}

fn has_flag(word: &str, letter: char) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.contains(letter)
}

fn is_line_range(program: Option<&String>) -> bool {
    program
        .and_then(|program| program.strip_suffix('p'))
        .is_some_and(|range| range.chars().all(|c| c.is_ascii_digit() || ",$".contains(c)))
}

/// The first argument that is neither an option of git's own nor its value.
pub fn from_git_subcommand(mut arguments: &[String]) -> &[String] {
    while let Some(option) = arguments.first().filter(|word| word.starts_with('-')) {
        let length = if listed("-C -c --git-dir --work-tree", option) { 2 } else { 1 };
        arguments = arguments.get(length..).unwrap_or_default();
    }
    arguments
}

fn git_subcommand(arguments: &[String]) -> &str {
    from_git_subcommand(arguments).first().map_or("", String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_plainly_reads_counts_as_reading() {
        for source in [
            "ls -la src/*.rs 2>/dev/null | head -5",
            "cd a && git log --oneline 2>&1",
            "find . -name '*.rs'",
            "sed -n '1,5p' f",
        ] {
            assert!(Script::parse(source).only_reads(), "{source}");
        }
        for source in [
            "ls > m",
            "ls >& m",
            "ls >1",
            "ls `touch m`",
            "echo \"$(touch m)\"",
            "cat <(touch m)",
            "PATH=. ls",
            "./ls",
            "ls() { touch m; }; ls",
            "find . 2>/dev/null -delete",
            "find . -dele\\\nte",
            "find . $X",
            "find . -de'le'te",
            "sort -uo m f",
            "git diff --output=m",
            "git -c core.pager=x log",
            "git branch new",
            "sed -n 1p -i f",
            "sed -n 'w m' f",
            "echo ${x:=1}",
            "ls (",
            "cat < /dev/tcp/h/1",
        ] {
            assert!(!Script::parse(source).only_reads(), "{source}");
        }
    }

    #[test]
    fn discarding_is_seen_through_wrappers_and_not_in_mere_words() {
        let discards = |source| Script::parse(source).commands.iter().any(Command::discards);
        for source in [
            "rm -fr x",
            "/bin/rm x --recursive",
            "ls | xargs rm -r",
            "bash -lc 'cd a; rm -R b'",
            "for d in a; do \\rm -r $d; done",
            "git -C a reset --hard",
            "git clean -fd",
            "git stash drop",
            "git branch -D old",
            "git checkout -- .",
            "find . -delete",
        ] {
            assert!(discards(source), "{source}");
        }
        for source in [
            "rm -f x",
            "echo rm -r",
            "git commit -m 'reset --hard'",
            "git clean -n",
            "git stash",
            "git restore --staged x",
            "git checkout -b x",
        ] {
            assert!(!discards(source), "{source}");
        }
    }

    #[test]
    fn a_fuzzed_script_only_reads_if_all_its_commands_do() {
        let samples = [
            "git -C a log -1 | sed -n '1,5p' 2>/dev/null; rm -rf b",
            "env A=1 bash -c 'cat \"$(ls)\" <<E\nx\nE' && xargs -0 grep a",
        ];
        for text in crate::mutation::spoiled(&samples, 3000) {
            let script = Script::parse(&text);
            script
                .commands
                .iter()
                .for_each(|command| _ = (command.discards(), command.files_shown(), command.readings().count()));
            assert!(
                !script.only_reads()
                    || script.commands.iter().all(|command| command.words.first().is_none_or(|name| name != "rm")),
                "{text:?}"
            );
        }
    }
}
