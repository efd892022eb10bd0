//! What a script has git do, which decides how much room the sandbox must leave it.

use super::command::{from_git_subcommand, git_subcommand, has_flag};
use super::{Script, SimpleCommand, listed};

/// Subcommands that replace files of the working tree with what commits hold.
const TREE_MOVERS: &str =
    "switch checkout restore reset merge pull rebase cherry-pick revert stash bisect sparse-checkout";
/// Further subcommands that leave the working tree alone.
const BOOKKEEPERS: &str = "add commit fetch branch tag remote";

/// These begin `--exec` and `--upload-pack`, which git lets the user cut short.
const PROGRAM_OPTIONS: [&str; 2] = ["--ex", "--upl"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GitWork {
    /// At most, git reads.
    None,
    /// git may write to its own folder, its config included.
    Bookkeeping,
    /// git may replace tracked files, and other programs run too.
    MovesTreeAmongOthers,
    /// git may replace tracked files, and nothing else in the script changes any.
    MovesTreeAlone,
}

impl GitWork {
    pub fn moves_tree(self) -> bool {
        matches!(self, GitWork::MovesTreeAmongOthers | GitWork::MovesTreeAlone)
    }
}

impl Script {
    pub fn git_work(&self) -> GitWork {
        let mut work = GitWork::None;
        for command in self.commands.iter().filter(|command| !command.only_reads()) {
            for (_, arguments) in command.readings().filter(|(program, _)| *program == "git") {
                if moves_tree(from_git_subcommand(arguments)) {
                    let is_alone = self.is_plain && self.commands.iter().all(is_plain_git_or_harmless);
                    return if is_alone { GitWork::MovesTreeAlone } else { GitWork::MovesTreeAmongOthers };
                }
                work = GitWork::Bookkeeping;
            }
        }
        work
    }
}

fn moves_tree(words: &[String]) -> bool {
    let words: Vec<_> = words.iter().map(String::as_str).filter(|word| *word != "-q").collect();
    match words[..] {
        // A new branch starts where we are.
        ["checkout" | "switch", "-b" | "-c", _] | ["stash", "list" | "show", ..] => false,
        ["reset", ..] => words.iter().any(|word| listed("--hard --merge --keep", word)),
        [subcommand, ..] => listed(TREE_MOVERS, subcommand),
        [] => false,
    }
}

fn is_plain_git_or_harmless(command: &SimpleCommand) -> bool {
    let [program, arguments @ ..] = command.without_harmless_wrappers() else { return false };
    if program != "git" {
        return command.shows_only_its_operands();
    }
    let subcommand = git_subcommand(arguments);
    let own_options = &arguments[..arguments.len() - from_git_subcommand(arguments).len()];
    // Through these, git runs any program.
    let runs_programs = own_options.iter().any(|word| word == "-c" || word.starts_with("--config-env"))
        || arguments.iter().any(|word| PROGRAM_OPTIONS.iter().any(|option| word.starts_with(option)))
        || subcommand == "rebase" && arguments.iter().any(|word| has_flag(word, 'x'))
        || subcommand == "bisect" && arguments.iter().any(|word| word == "run");
    !runs_programs && (listed(TREE_MOVERS, subcommand) || listed(BOOKKEEPERS, subcommand) || command.only_reads())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_is_seen_to_move_the_tree_alone_or_among_others() {
        for (source, work) in [
            ("git status && git log -3 | head", GitWork::None),
            ("echo git switch main", GitWork::None),
            ("git remote add up ../up && make", GitWork::Bookkeeping),
            ("git checkout -q -b topic && make", GitWork::Bookkeeping),
            ("git reset HEAD~1; make", GitWork::Bookkeeping),
            ("git switch other", GitWork::MovesTreeAlone),
            ("cd sub && git fetch && git -C .. rebase origin/main 2>&1 | tail -3", GitWork::MovesTreeAlone),
            ("git stash && make; git stash pop", GitWork::MovesTreeAmongOthers),
            ("git switch other > log", GitWork::MovesTreeAmongOthers),
            ("git pull --upload-pack=tool .", GitWork::MovesTreeAmongOthers),
            ("git rebase -ix make main", GitWork::MovesTreeAmongOthers),
            ("git -c core.editor=tool merge other", GitWork::MovesTreeAmongOthers),
            ("git switch other; git apply patch", GitWork::MovesTreeAmongOthers),
        ] {
            assert_eq!(Script::parse(source).git_work(), work, "{source}");
        }
    }
}
