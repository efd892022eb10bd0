//! `/review`.

use crate::support::*;

fn with_branches() -> World {
    let world = World::new();
    world.sh(
        "git init -qb main; git config user.name a; git config user.email a@example.com
        commit() { echo $1-words > $1; git add $1; git commit -qm $1; }
        commit first; git checkout -qb topic; commit branch; git checkout -q main; commit later; git checkout -q topic",
    );
    world
}

#[test]
fn each_target_gives_the_reviewer_its_own_changes() {
    let world = with_branches();
    world.run(&Service::claude([]), &["review"]).prints("nothing to review");
    world.file("first", "edited-words\n").file("untracked", "x");
    let all = ["+first-words", "+branch-words", "+later-words", "+edited-words", "\nuntracked"];
    for (target, expected) in [
        (&[][..], [false, false, false, true, true]),
        (&["main"], [false, true, false, true, true]),
        (&["topic"], [false, true, false, false, false]),
        (&["main", "--base", "topic"], [false, false, true, false, false]),
        (&["HEAD~1"], [true, false, false, false, false]),
    ] {
        let service = Service::claude([say("1. first:1 high")]);
        world.run(&service, &[&["review"], target].concat()).prints("first:1 high");
        assert_eq!(all.map(|words| service.latest().mentions(words)), expected, "{target:?}");
    }
    world.cli("review mian").failed(1, "'mian' is no branch or commit");
}

#[test]
fn the_reviewer_is_fresh_changes_nothing_and_its_findings_join_the_conversation() {
    let world = with_branches();
    world.file("first", "edited-words\n");
    let other = Service::new(
        Wire::Responses,
        [reply([bash("touch m"), patch("*** Add File: m\n+x")]), say("first:1 is wrong")],
    );
    let own = Service::claude([say("Hello."), say("Fixed.")]);
    world.log_in("openai/second", &other, KEY).log_in("claude/main", &own, KEY);
    let mut repl = world.repl(&own, &["earlier-words"]);
    repl.wait_idle("Hello.");
    repl.send("/review --profile second --focus locks").wait_idle("first:1 is wrong");
    assert!(
        other.request(0).mentions("attend to this: locks")
            && !other.request(0).mentions("earlier-words")
            && !world.has("m")
    );
    repl.send("Fix it").wait_idle("Fixed.");
    assert!(own.latest().mentions("first:1 is wrong") && !own.latest().mentions("edited-words"));
}

#[test]
fn a_command_of_the_users_own_keeps_that_name() {
    let world = World::new();
    world.file("../.claude/commands/review.md", "own-words");
    let service = Service::claude([say("Done.")]);
    world.repl(&service, &["/review"]).wait_idle("Done.");
    assert!(service.latest().mentions("own-words"));
}
