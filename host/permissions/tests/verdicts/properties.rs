//! What holds for any rules. The cases are random, from a fixed seed.

use context_permissions::{Effect, FileUse, Rule, Verdict};
use fastrand::Rng;

use crate::world::{Setting, file, list};

const CASES: usize = 1500;
const SEGMENTS: [&str; 9] = [".env", "secrets", "src", "a.key", "sample.key", "b.lock", "vault", ".git", "id_rsa"];
const GLOBS: [&str; 6] = ["*", "**", "*.key", "*.lock", ".env*", "s*"];
const WORDS: [&str; 8] = ["git", "push", "cat", "rm", "-r", "--force", "main", "tee"];
const TOOLS: [&str; 12] =
    ["Read", "Edit", "Write", "Grep", "Bash", "Outside", "Agent", "WebFetch", "Skill", "mcp__db", "mcp__*", "*"];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn path(random: &mut Rng, segments: &[&str]) -> String {
    let start = pick(random, &["", "", "./", "../", "~/"]);
    let parts: Vec<_> = (0..random.usize(1..3)).map(|_| pick(random, segments)).collect();
    format!("{start}{}", parts.join("/"))
}

fn words(random: &mut Rng, extra: &str) -> String {
    let choices = [&WORDS[..], &[extra; 3]].concat();
    (0..random.usize(1..4)).map(|_| pick(random, &choices)).collect::<Vec<_>>().join(" ")
}

fn rule(random: &mut Rng, may_be_exception: bool) -> Rule {
    let tool = pick(random, &TOOLS);
    let specifier = match tool {
        _ if random.u8(..6) == 0 => return Rule::whole(tool),
        "Read" | "Edit" | "Write" | "Grep" => {
            let sign = if may_be_exception && random.u8(..4) == 0 { "!" } else { "" };
            format!("{sign}{}", path(random, &[&SEGMENTS[..], &GLOBS[..]].concat()))
        }
        "Bash" | "Outside" => words(random, "*"),
        "WebFetch" => format!("domain:{}", pick(random, &["*", "a.example", "*.example"])),
        _ => return Rule::whole(tool),
    };
    Rule::parse(&format!("{tool}({specifier})"), false).unwrap()
}

fn call(random: &mut Rng) -> String {
    let path = path(random, &SEGMENTS);
    match pick(random, &["Read", "Grep", "Write", "Bash", "Bash", "Outside", "other"]) {
        tool @ ("Bash" | "Outside") => {
            let joint = pick(random, &[" && ", " | ", " > ", " ( "]);
            format!("{tool} {}{joint}{}", words(random, &path), words(random, &path))
        }
        "other" => pick(random, &["Agent", "Skill deploy", "mcp__db__get", "ctx_fetch_and_index a.example"]).into(),
        tool => format!("{tool} {path}"),
    }
}

fn setting(random: &mut Rng) -> Setting {
    let mode = pick(random, &["default", "ask", "plan", "bypass"]);
    let machine = pick(random, &["", "", "landlock", "landlock; exposed-secret", "unconfined"]);
    let mut setting = Setting::parse(&format!("{mode}; {machine}"));
    for effect in Effect::ALL {
        setting.lists.push(list(effect, (0..random.usize(..4)).map(|_| rule(random, true)).collect()));
    }
    setting
}

fn strictness(verdict: &Verdict) -> u8 {
    match verdict {
        Verdict::Allow => 0,
        Verdict::Ask { .. } => 1,
        Verdict::Deny(_) => 2,
    }
}

#[test]
fn adding_a_deny_rule_never_allows_what_was_refused() {
    let mut random = Rng::with_seed(1);
    let mut tightened = 0;
    for _ in 0..CASES {
        let before = setting(&mut random);
        let added = rule(&mut random, false);
        let mut after = before.clone();
        let denied = &mut after.lists.last_mut().unwrap().rules;
        denied.insert(random.usize(..=denied.len()), added.clone());

        let call = call(&mut random);
        let old = before.judge(&call);
        let new = after.judge(&call);
        assert!(strictness(&new) >= strictness(&old), "deny {added} turned {call} from {old:?} into {new:?}");
        tightened += usize::from(strictness(&new) > strictness(&old));

        // The sandbox hides what is restricted or closed, so neither may loosen.
        let path = file(&path(&mut random, &SEGMENTS)).path;
        let old = before.policy();
        let new = after.policy();
        for usage in [FileUse::Read, FileUse::Write] {
            assert!(old.restriction(usage, &path).is_none() || new.restriction(usage, &path).is_some(), "{added}");
            assert_eq!(old.opens(usage, &path), new.opens(usage, &path), "{added}");
        }
    }
    assert!(tightened > CASES / 50, "the rules caught only {tightened} calls, so the test shows little");
}

#[test]
fn the_quick_test_of_names_misses_no_restricted_file() {
    let mut random = Rng::with_seed(2);
    for _ in 0..CASES {
        let policy = setting(&mut random).policy();
        let path = file(&path(&mut random, &SEGMENTS)).path;
        let is_suspect = path.iter().any(|name| policy.may_restrict_name(name.as_ref()))
            || policy.restricted_literals().any(|literal| path.starts_with(literal));
        assert!(is_suspect || policy.restriction(FileUse::Write, &path).is_none(), "{}", path.display());
    }
}
