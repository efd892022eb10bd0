//! What a shell command would do, as far as parsing it can tell. This decides only whether to ask or refuse. The
//! sandbox, and not the parser, is what holds a command in.

mod command;
mod git;
mod operands;
mod prefix;

use std::ops::Range;

pub use command::{SimpleCommand, from_git_subcommand, program_name};
pub use git::GitWork;
pub use operands::Operand;
use tree_sitter::{Node, Parser};

use crate::call::FileUse;

/// How many `bash -c` and `eval` layers are looked into.
const MAX_DEPTH: usize = 4;
/// A longer chain of `cd` commands is not followed, which keeps the work in step with the script's length.
const MAX_FOLDER_BYTES: usize = 1024;
const MAX_COMPOUNDS: usize = 200;

/// Syntax that only joins and quotes commands. Anything else, such as an assignment or a function,
/// can change what a name means.
const PLAIN_SYNTAX: &str = "program list pipeline subshell negated_command redirected_statement file_redirect \
    file_descriptor command command_name word number string string_content raw_string concatenation comment \
    command_substitution simple_expansion variable_name special_variable_name";
/// Variables that cannot make a command run anything else.
const HARMLESS_VARIABLES: &str = "CI NODE_ENV RAILS_ENV RUST_LOG RUST_BACKTRACE LANG LC_ALL TZ NO_COLOR FORCE_COLOR \
    PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE GOOS GOARCH CGO_ENABLED";

fn listed(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|each| each == name)
}

#[derive(Debug, Default)]
pub struct Script {
    pub source: String,
    /// Every simple command, however deeply it is nested.
    pub(crate) commands: Vec<SimpleCommand>,
    /// The files that its words and redirections may name.
    pub operands: Vec<Operand>,
    /// Further paths that it lists, enters or runs. No rule about a file's content concerns these.
    pub visited: Vec<String>,
    pub(crate) is_parsed: bool,
    /// Whether the commands are all that it does: no redirection of a file, and only plain syntax.
    pub(crate) is_plain: bool,
    /// Where its pipelines, lists and redirected commands stand in the source.
    compounds: Vec<Range<usize>>,
}

/// Where the commands up to a place in the source run, relative to where the script starts.
struct Scope {
    end: usize,
    folder: String,
}

impl Script {
    pub fn parse(source: &str) -> Self {
        let source = source.trim();
        let mut script = Script { source: source.into(), is_parsed: true, is_plain: true, ..Script::default() };
        script.add(source, "", 0);
        // The grammar splits a word at an escaped line end, where the shell joins it.
        if source.match_indices("\\\n").any(|(at, _)| !source[..at].ends_with(' ')) {
            script.is_plain = false;
            script.add(&source.replace("\\\n", ""), "", 1);
        }
        script.is_plain &= script.is_parsed && !source.contains('\r');
        script
    }

    /// PowerShell reads a line of bare words as bash does. Anything else is still searched for what rules restrict, but
    /// is not trusted to do only what it seems to.
    pub fn parse_powershell(source: &str) -> Self {
        let mut script = Script::parse(&source.replace('\\', "/"));
        script.source = source.trim().into();
        script.compounds.clear();
        if !script.source.chars().all(|c| c.is_ascii_alphanumeric() || " _./-=".contains(c)) {
            script.distrust();
        }
        script
    }

    /// Has it judged as a script that could not be parsed.
    pub fn distrust(&mut self) {
        self.is_parsed = false;
        self.is_plain = false;
    }

    pub fn only_reads(&self) -> bool {
        self.is_plain && self.commands.iter().all(SimpleCommand::only_reads)
    }

    /// Whether it lets time pass on purpose.
    pub fn waits(&self) -> bool {
        let mut readings = self.commands.iter().flat_map(SimpleCommand::readings);
        readings.any(|(program, _)| matches!(program, "sleep" | "wait"))
    }

    /// The first program that does more than change folder or look at something.
    pub fn main_program(&self) -> Option<&str> {
        let command = self.commands.iter().find(|command| !command.only_reads()).or(self.commands.last())?;
        command.without_harmless_wrappers().first().map(String::as_str)
    }

    pub fn pushes(&self) -> bool {
        let mut readings = self.commands.iter().flat_map(SimpleCommand::readings);
        readings.any(|(program, arguments)| program == "git" && command::git_subcommand(arguments) == "push")
    }

    pub(crate) fn compounds(&self) -> impl Iterator<Item = &str> {
        self.compounds.iter().map(|range| &self.source[range.clone()])
    }

    fn add(&mut self, source: &str, folder: &str, depth: usize) {
        let mut parser = Parser::new();
        let tree =
            parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok().and_then(|()| parser.parse(source, None));
        let Some(tree) = tree.filter(|_| depth <= MAX_DEPTH) else {
            self.is_parsed = false;
            return;
        };
        self.is_parsed &= !tree.root_node().has_error();
        let mut scope = Scope { end: usize::MAX, folder: folder.into() };
        let mut outer_scopes = Vec::new();
        // Each node comes with the redirections that apply to the last command in it.
        let mut pending = vec![(tree.root_node(), Vec::new())];
        while let Some((node, redirections)) = pending.pop() {
            while node.start_byte() >= scope.end
                && let Some(outer) = outer_scopes.pop()
            {
                scope = outer;
            }
            // Most nodes are bare words, which are plain and hold nothing.
            if node.kind() == "word" {
                continue;
            }
            let text = &source[node.byte_range()];
            self.is_plain &= listed(PLAIN_SYNTAX, node.kind()) || is_harmless_assignment(node, text);
            match node.kind() {
                "subshell" | "command_substitution" => {
                    let inner = Scope { end: node.end_byte(), folder: scope.folder.clone() };
                    outer_scopes.push(std::mem::replace(&mut scope, inner));
                }
                "pipeline" | "list" | "redirected_statement" if depth == 0 && self.compounds.len() < MAX_COMPOUNDS => {
                    self.compounds.push(node.byte_range());
                }
                "file_redirect" => self.add_redirection(node, source, &scope.folder),
                "command" => self.add_command(node, &redirections, source, &mut scope.folder, depth),
                _ => {}
            }
            pending.extend(children_of(node, redirections).into_iter().rev());
        }
    }

    fn add_command(&mut self, node: Node, redirections: &[Node], source: &str, folder: &mut String, depth: usize) {
        let mut parts: Vec<_> = node.child_by_field_name("name").into_iter().collect();
        parts.extend(node.children_by_field_name("argument", &mut node.walk()));
        let mut input = None;
        for redirection in redirections {
            // The grammar takes the arguments that follow a redirection for further targets.
            parts.extend(redirection.children_by_field_name("destination", &mut redirection.walk()).skip(1));
            let body = redirection.named_children(&mut redirection.walk()).find(|part| part.kind() == "heredoc_body");
            input = body.map(|body| &source[body.byte_range()]).or(input);
        }
        let command = SimpleCommand::of(&parts, source);
        if let Some(inner) = command.inner_script(input) {
            self.is_plain = false;
            self.add(&inner, folder, depth + 1);
        }
        self.operands.extend(operands::of(&command, folder));
        self.visited.extend(operands::visited_by(&command, folder));
        if let [program, .., target] = &command.words[..]
            && matches!(program.as_str(), "cd" | "pushd")
            && folder.len() < MAX_FOLDER_BYTES
        {
            *folder = operands::path_in(folder, target);
        }
        self.commands.push(command);
    }

    fn add_redirection(&mut self, node: Node, source: &str, folder: &str) {
        let Some(target) = node.child_by_field_name("destination") else { return };
        let operator = source[node.start_byte()..target.start_byte()].trim();
        let is_descriptor = operator.ends_with('&') && target.kind() == "number";
        let path = SimpleCommand::of(&[target], source).words.concat();
        if !is_descriptor && path != "/dev/null" {
            let usage = if operator.contains('>') { FileUse::Write } else { FileUse::Read };
            self.operands.push(Operand { path: operands::path_in(folder, &path), usage, is_certain: true });
            self.is_plain = false;
        }
    }
}

fn children_of<'a>(node: Node<'a>, mut redirections: Vec<Node<'a>>) -> Vec<(Node<'a>, Vec<Node<'a>>)> {
    let mut children: Vec<_> = node.named_children(&mut node.walk()).map(|child| (child, Vec::new())).collect();
    let heir = match node.kind() {
        "redirected_statement" => {
            redirections.extend(children.iter().skip(1).map(|(child, _)| *child));
            children.first_mut()
        }
        "pipeline" | "list" | "negated_command" => children.last_mut(),
        _ => None,
    };
    if let Some((_, inherited)) = heir {
        *inherited = redirections;
    }
    children
}

fn is_harmless_assignment(node: Node, text: &str) -> bool {
    node.kind() == "variable_assignment"
        && text.split_once('=').is_some_and(|(name, _)| listed(HARMLESS_VARIABLES, name))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_bare_words_are_trusted_in_powershell() {
        for (source, is_parsed) in [
            ("git status --short", true),
            ("npm test", true),
            ("cat env:TOKEN", false),
            ("echo (Remove-Item x)", false),
            ("cat a.txt,.env", false),
            (r"cat ..\secret", false),
        ] {
            assert_eq!(super::Script::parse_powershell(source).is_parsed, is_parsed, "{source}");
        }
    }

    use super::*;

    #[test]
    fn only_what_plainly_reads_counts_as_reading() {
        for source in [
            "ls -la src/*.rs 2>/dev/null | head -5",
            "cd a && git log --oneline 2>&1",
            "find . -name '*.rs'",
            "sed -n '1,5p' f",
            "LC_ALL=C sort f",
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
            "CI=$(touch m) ls",
            "./ls",
            "ls() { touch m; }; ls",
            "find . 2>/dev/null -delete",
            "ls | find . 2>&1 -delete",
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
        let discards = |source| Script::parse(source).commands.iter().any(SimpleCommand::discards);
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
    fn a_fuzzed_script_that_ends_by_deleting_never_counts_as_reading() {
        let samples = [
            "git -C a log -1 | sed -n '1,5p' 2>/dev/null; cd b",
            "env A=1 bash -c 'cat \"$(ls)\" <<E\nx\nE' && xargs -0 grep a",
        ];
        crate::mutation::check_spoiled(&samples, 3000, |text| {
            let script = Script::parse(&format!("{text}\n\nrm -r b"));
            assert!(!script.only_reads(), "{text:?}");
        });
    }
}
