//! Finds the words of a command that name files, so that a file rule can answer before the command runs.

use super::command::{INERT, READERS, SimpleCommand, from_git_subcommand, git_subcommand, has_flag};
use super::listed;
use crate::call::FileUse;

/// Further programs whose arguments are files that they read.
const OTHER_READERS: &str = "less more sort uniq diff base64 xxd hexdump strings source . paste zcat bat";
/// Programs whose first argument is a pattern or a script, and whose others are files.
const FILTERS: &str = "grep egrep fgrep rg sed awk jq yq";
const WRITERS: &str = "tee rm unlink rmdir mkdir touch truncate shred mv";
/// Programs that read their arguments and write to the last.
const COPIERS: &str = "cp install ln rsync";
/// Programs that at most look at a file's name, as do the inert ones.
const NAMERS: &str = "test [ printf find tree export";
const VISITORS: &str = "ls cd pushd stat du find tree test [";
const GIT_READERS: &str = "show diff log blame grep cat-file hash-object";
const GIT_WRITERS: &str = "checkout restore mv rm";
/// No file's path is longer.
const MAX_PATH_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// The path is relative to the folder where the script starts. It may start with `~` or hold a glob.
    pub path: String,
    pub usage: FileUse,
    /// Whether the program is known to take it for a path. Otherwise it counts only if there is such a file, so that
    /// `npm run build` is not taken for a use of the folder `build`.
    pub is_certain: bool,
}

/// A word as a path from the script's start, for a command that runs in `folder`.
pub fn path_in(folder: &str, word: &str) -> String {
    let expanded = [("$HOME", "~"), ("${HOME}", "~"), ("$PWD", "."), ("${PWD}", ".")]
        .iter()
        .find_map(|(variable, meaning)| Some(format!("{meaning}{}", word.strip_prefix(variable)?)));
    let word = expanded.unwrap_or_else(|| word.into());
    let is_absolute = word.starts_with(['/', '~']) || std::path::Path::new(&word).has_root();
    if folder.is_empty() || is_absolute { word } else { format!("{folder}/{word}") }
}

pub fn of(command: &SimpleCommand, folder: &str) -> Vec<Operand> {
    let is_known = |program: &str| {
        program == "git" || [READERS, OTHER_READERS, FILTERS, WRITERS, COPIERS].iter().any(|list| listed(list, program))
    };
    // Behind a wrapper, the first program that we know is the one that counts. A bare `.` there is a folder.
    let wrapped = command.readings().find(|(program, _)| is_known(program) && *program != ".");
    let Some((program, arguments)) = wrapped.or_else(|| command.readings().next()) else { return Vec::new() };
    let mut operands = if program == "git" { of_git(arguments) } else { of_program(program, arguments) };
    operands.retain(|operand| !operand.path.is_empty() && operand.path.len() <= MAX_PATH_BYTES);
    for operand in &mut operands {
        operand.path = path_in(folder, &operand.path);
    }
    operands
}

/// The program, if it is given by its path, and the places that a program such as `ls` looks at.
pub fn visited_by(command: &SimpleCommand, folder: &str) -> Vec<String> {
    let [program, arguments @ ..] = command.without_harmless_wrappers() else { return Vec::new() };
    let mut words = Vec::new();
    if program.contains('/') {
        words.push(program);
    } else if listed(VISITORS, program) {
        words.extend(arguments.iter().filter(|word| !word.starts_with('-')));
    }
    words.into_iter().filter(|word| word.len() <= MAX_PATH_BYTES).map(|word| path_in(folder, word)).collect()
}

fn certain(path: &str, usage: FileUse) -> Operand {
    Operand { path: path.into(), usage, is_certain: true }
}

fn of_program(program: &str, arguments: &[String]) -> Vec<Operand> {
    let words: Vec<_> = arguments.iter().filter(|word| !word.starts_with('-')).collect();
    let all = |words: &[&String], usage| words.iter().map(|word| certain(word, usage)).collect::<Vec<_>>();
    let is_in_place =
        listed("sed perl yq", program) && arguments.iter().any(|word| has_flag(word, 'i') || word.starts_with("--in"));
    if listed(INERT, program) || listed(NAMERS, program) {
        Vec::new()
    } else if listed(READERS, program) || listed(OTHER_READERS, program) {
        all(&words, FileUse::Read)
    } else if listed(WRITERS, program) {
        let mut operands = all(&words, FileUse::Write);
        operands.extend(landing_places(&words).filter(|_| program == "mv"));
        operands
    } else if listed(COPIERS, program)
        && let Some((target, sources)) = words.split_last()
    {
        let mut operands = all(sources, FileUse::Read);
        operands.push(certain(target, FileUse::Write));
        operands.extend(landing_places(&words));
        operands
    } else if listed(FILTERS, program) || is_in_place {
        all(&inputs_of_filter(arguments), if is_in_place { FileUse::Write } else { FileUse::Read })
    } else {
        guesses(arguments, FileUse::Read)
    }
}

/// Where each source ends up if the last word is a folder.
fn landing_places<'a>(words: &'a [&String]) -> impl Iterator<Item = Operand> + 'a {
    let (target, sources) = words.split_last().map_or(("", &[][..]), |(target, sources)| (target.as_str(), sources));
    sources.iter().map(move |source| {
        let name = source.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        certain(&format!("{target}/{name}"), FileUse::Write)
    })
}

/// The files of a program such as grep, without its pattern and the values of its options.
fn inputs_of_filter(arguments: &[String]) -> Vec<&String> {
    let mut inputs = Vec::new();
    let mut has_pattern = false;
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if listed("-e --regexp --expression", word) {
            has_pattern = true;
            words.next();
        } else if listed("-A -B -C -m -g -t -T --glob --type", word) || is_about_names(word) && !word.contains('=') {
            words.next();
        } else if !word.starts_with('-') && std::mem::replace(&mut has_pattern, true) {
            inputs.push(word);
        }
    }
    inputs
}

/// Whether an option only selects files by name, as `--exclude` does.
fn is_about_names(option: &str) -> bool {
    option.starts_with('-') && ["exclude", "include", "ignore"].iter().any(|word| option.contains(word))
}

/// The words that may be files for a program that we do not know, as in `--env-file=.env` and `-d @body.json`.
fn guesses(arguments: &[String], usage: FileUse) -> Vec<Operand> {
    let mut operands = Vec::new();
    let mut previous = "";
    for word in arguments {
        let is_name = is_about_names(word) || is_about_names(previous) && !previous.contains('=');
        previous = word;
        let (key, value) = word.split_once('=').unwrap_or(("", word));
        if key == "of" {
            operands.push(certain(value, FileUse::Write));
        } else if !is_name && !value.starts_with('-') && !value.contains('\n') {
            operands.push(Operand { path: value.trim_start_matches('@').into(), usage, is_certain: false });
        }
    }
    operands
}

fn of_git(arguments: &[String]) -> Vec<Operand> {
    let subcommand = git_subcommand(arguments);
    let rest = from_git_subcommand(arguments).get(1..).unwrap_or_default();
    let own_options = &arguments[..arguments.len() - rest.len()];
    let folder = own_options.iter().skip_while(|word| *word != "-C").nth(1).map_or("", String::as_str);
    let only_touches_index = rest.iter().any(|word| word == "--cached" || word == "--staged");
    let mut operands = Vec::new();
    if listed(GIT_READERS, subcommand) {
        operands = guesses(rest, FileUse::Read);
        // A file in history, as in `HEAD:path` or `-- path`, need not exist now.
        let in_revision =
            rest.iter().filter(|word| !word.starts_with(['-', ':'])).filter_map(|word| word.split_once(':'));
        operands.extend(in_revision.map(|(_, path)| certain(path, FileUse::Read)));
        let after_dashes = rest.iter().skip_while(|word| *word != "--").skip(1).filter(|word| !word.starts_with(':'));
        operands.extend(after_dashes.map(|path| certain(path, FileUse::Read)));
    } else if listed(GIT_WRITERS, subcommand) && !only_touches_index {
        operands = guesses(rest, FileUse::Write);
    }
    for operand in &mut operands {
        operand.path = path_in(folder, &operand.path);
    }
    operands
}

#[cfg(test)]
mod tests {
    use crate::{FileUse, Script};

    #[test]
    fn operands_are_the_words_that_name_files() {
        // `<` marks a file that is read, `>` one that is written, and `?` a guess.
        for (source, expected) in [
            ("cat -n a 'b c'", "<a <b c"),
            ("echo a > b 2>&1 < c", ">b <c"),
            ("cd api && cat .env; (cd b; cat c); cat d", "<api/.env <api/b/c <api/d"),
            ("cat \"$HOME/.netrc\" $PWD/a", "<~/.netrc <./a"),
            ("grep -A 3 secrets src --exclude .env --exclude-dir=x", "<src"),
            ("rg -e a -e b c", "<c"),
            ("sed -i.bak s/a/b/ a.lock", ">a.lock"),
            ("perl -pi -e s/a/b/ a.lock", ">a.lock"),
            ("cp -r a/b c", "<a/b >c >c/b"),
            ("sudo -u root tee -a f", ">f"),
            ("node --env-file=.env --test", "?<.env"),
            ("curl -d @body.json", "?<body.json"),
            ("tar c --exclude .env src", "?<c ?<src"),
            ("dd if=a of=b", "?<a >b"),
            ("git -C api show HEAD:.env", "?<api/HEAD:.env <api/.env"),
            ("git rm --cached .env; git check-ignore .env; git commit -m .env", ""),
            ("ls -la .env; test -f .env; find . -name .env; echo .env", ""),
            ("bash -c 'cat a'", "<a ?<cat a"),
            ("sh <<E\ncat a\nE", "<a"),
        ] {
            let operands = Script::parse(source).operands.into_iter().map(|operand| {
                let doubt = if operand.is_certain { "" } else { "?" };
                format!("{doubt}{}{}", if operand.usage == FileUse::Write { '>' } else { '<' }, operand.path)
            });
            assert_eq!(operands.collect::<Vec<_>>().join(" "), expected, "{source}");
        }
    }
}
