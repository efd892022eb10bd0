//! Context profiles: where they are found, and what each key does.

use crate::support::*;

/// A world in which the profile `own` is chosen.
fn with(keys: &str) -> World {
    let world = World::new();
    world.file(".context/profiles/own.toml", keys).settings(json!({ "contextProfile": "own" }));
    world
}

fn source() -> String {
    (0..200).map(|number| format!("def f{number}():\n    return {number}\n")).collect()
}

fn word() -> String {
    (0..8).map(|_| fastrand::lowercase()).collect()
}

/// A log with one routine, a small one, a word that one line has, and sixty lines that are each of their own kind.
fn digest_under(keys: &str, intent: &str) -> String {
    fastrand::seed(3);
    let line = |number: usize| match number {
        _ if number % 500 == 7 => format!("12:00:00 INFO flushed the whole queue {number}\n"),
        1500 => "12:00:00 INFO handled request zebra\n".into(),
        _ if number % 50 == 1 => (0..12).map(|_| word()).collect::<Vec<_>>().join(" ") + "\n",
        _ => format!("12:00:00 INFO handled request {}\n", word()),
    };
    let world = with(keys);
    world.file("log", (0..3000).map(line).collect::<String>());
    let [result] = world.calls([call("Bash", json!({ "command": "cat log", "intent": intent }))]);
    result.text
}

#[test]
fn profiles_inherit_key_by_key_and_the_nearest_file_wins() {
    let world = World::new();
    let show = |name: &str| world.cli(&format!("ctx profile show {name} --json")).document();
    world.file("../.lean-ctx/profiles/team.toml", "[profile]\ninherits = 'hotfix'\n[budget]\nmax_cost_usd = 9\n");
    world.file(
        ".lean-ctx/profiles/mine.toml",
        "\u{feff}[profile]\r\ninherits = 'team'\r\n[read]\r\ndefault_mode = 'full'\r\n",
    );
    let mine = show("mine");
    assert_eq!([&mine["read"]["default_mode"], &mine["read"]["max_tokens_per_file"]], [&json!("full"), &json!(2000)]);
    assert_eq!([&mine["budget"]["max_cost_usd"], &mine["budget"]["max_shell_invocations"]], [&json!(9.0), &json!(20)]);
    world.file(".context/profiles/team.toml", "[budget]\nmax_cost_usd = 2\n");
    assert_eq!(show("mine")["budget"]["max_cost_usd"], 2.0);

    world.cli("ctx profile list").prints("ci-debug").prints("mine");
    world.cli("ctx profile diff hotfix review").prints("budget.max_context_tokens");
    world.cli("ctx profile create new --from bugfix").succeeded();
    world.cli("ctx profile create new").failed(1, "exists");
    world.file(".lean-ctx/profiles/ours.toml", "").cli("ctx profile create ours").failed(1, "has that name");
    world.cli("ctx profile set new").succeeded();
    assert!(world.ask("Hi").mentions("[Context profile: new]"));
    let chosen =
        Running::start(world.bare(&["ctx", "profile", "show", "--json"]).env("LEAN_CTX_PROFILE", "review")).wait();
    assert_eq!(chosen.document()["profile"]["name"], "review");
    world.cli("ctx profile set none").succeeded();
    assert!(!world.ask("Hi").mentions("Context profile"));
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    for (keys, complaint) in [
        ("\n[profile]\ninherits = 'gone'", "own.toml:3: there is no context profile 'gone'"),
        ("[profile]\ninherits = 'loop'", "loop.toml:2: inheriting from 'own' makes a cycle"),
        ("[read]\n\n\ndefault_mode = 'skim'", "own.toml:4: unknown variant `skim`"),
        ("[budget]\nmax_cost_usd = -1", "own.toml:2: expected a number"),
        ("[budget]\nmax_cots_usd = 1", "own.toml:2: unknown field"),
    ] {
        let world = with(keys);
        world.file(".context/profiles/loop.toml", "[profile]\ninherits = 'own'");
        world.task(&Service::claude([]), &[]).failed(1, complaint);
    }
}

#[test]
fn the_keys_for_reading_and_repeats_take_effect() {
    let twice = |keys: &str, part: fn() -> Part| with(keys).file("a.py", source()).calls([part(), part()]);
    let reading = || read("a.py");
    let printing = || bash("head -50 a.py");
    assert!(!twice("[read]\ndefault_mode = 'signatures'", reading)[0].says("def f9").text.contains("return"));
    twice("[read]\ndefault_mode = 'full'\nmax_tokens_per_file = 100", reading)[0].says("Continue with offset");
    twice("[read]\ndefault_mode = 'full'\nprefer_cache = true", reading)[1].says("Unchanged");
    twice("[read]\ndefault_mode = 'full'\nprefer_cache = false", reading)[1].says("return 199");
    twice("[autonomy]\nauto_dedup = true", printing)[1].says("Unchanged");
    twice("[autonomy]\nauto_dedup = false", printing)[1].says("return 9");
    World::new().file("a.py", source()).calls([reading(), reading()])[1].says("return 199");
}

#[test]
fn the_keys_for_digests_take_effect() {
    let usual = digest_under("", "");
    let sizes = ["terse", "ultra"]
        .map(|density| digest_under(&format!("[compression]\noutput_density = '{density}'"), "").len());
    assert!(usual.len() > sizes[0] && sizes[0] > sizes[1], "{sizes:?}");
    let flushes = |threshold| {
        let log = "seq -f '12:00:00 INFO handled request %g' 3000 | sed '0~500s/handled/flushed the whole/'";
        with(&format!("[compression]\nentropy_threshold = {threshold}")).calls([bash(log)])[0]
            .text
            .matches("\n12:00:00 INFO flushed")
            .count()
    };
    assert!(flushes(0.1) == 6 && flushes(0.9) < 3);
    assert!(!usual.contains("zebra") && digest_under("", "find the zebra").contains("zebra"));
    assert!(!digest_under("[pipeline]\nintent = false", "find the zebra").contains("zebra"));
    let log = "seq -f '12:00:00 INFO request %g took 20 ms' 3000 | sed '1500s/20 ms/9000 ms/'";
    for ranks in [true, false] {
        let [digest] = with(&format!("[pipeline]\nrelevance = {ranks}")).calls([bash(log)]);
        assert_eq!(digest.text.contains("request 1500 took 9000 ms"), ranks, "{digest:?}");
    }
    let described = "lines have this form";
    assert!(usual.contains(described) && !digest_under("[pipeline]\ncompression = false", "").contains(described));
    let records = format!(
        "{:#}",
        (0..120)
            .map(|id| json!({ "id": id, "title": format!("t{id}"), "body": format!("{id}{}", "x".repeat(300)) }))
            .collect::<Value>()
    );
    for (translates, row) in [(true, "7 | t7"), (false, "\"title\": \"t7\"")] {
        with(&format!("[pipeline]\ntranslation = {translates}")).file("list", &records).calls([bash("cat list")])[0]
            .says(row);
    }
}

#[test]
fn crp_mode_sets_the_style_and_checkpoint_interval_the_snapshot() {
    for (mode, words) in [("tdd", "as tersely as"), ("compact", "Write compactly")] {
        assert!(with(&format!("[compression]\ncrp_mode = '{mode}'")).ask("Hi").mentions(words));
    }
    assert!(!with("[compression]\ncrp_mode = 'off'").ask("Hi").mentions("tokens an answer"));
    for (interval, is_saved) in [(2, true), (3, false)] {
        let [.., shown] = with(&format!("[autonomy]\ncheckpoint_interval = {interval}")).calls([
            write("a", "1"),
            write("b", "2"),
            call("ctx_session", json!({})),
        ]);
        assert_eq!(shown.text.contains("Files changed: b; a"), is_saved, "{shown:?}");
    }
}

#[test]
fn budgets_are_enforced_and_a_model_cannot_loosen_them() {
    let world = with("[budget]\nmax_shell_invocations = 2");
    let batch = call("ctx_batch_execute", json!({ "commands": [{ "command": "touch made" }] }));
    let [_, _, switched, third] =
        world.calls([bash("true"), bash("true"), call("ctx_session", json!({ "value": "ci-debug" })), batch]);
    switched.says("ci-debug").says("max_shell_invocations = 2\n");
    third.fails("allows 2 commands");
    let service = Service::claude([reply([bash("touch made")]), say("Done.")]);
    world.task(&service, &["--continue"]).succeeded();
    assert!(!world.has("made"));

    with("[budget]\nmax_cost_usd = 0.0001").task(&Service::claude([reply([bash("true")])]), &[]).failed(1, "allows $");
    with("[budget]\nmax_context_tokens = 2000")
        .run(&Service::claude([]), &["-p", &"word ".repeat(3000)])
        .failed(1, "max_context_tokens");

    let review = with("[profile]\ninherits = 'review'");
    let [written, touched, _, still, listed] = review.calls([
        write("a", ""),
        bash("touch a"),
        call("ctx_session", json!({ "value": "none" })),
        write("a", ""),
        bash("ls"),
    ]);
    assert!(
        [written, touched, still].iter().all(|result| result.fails("read-only").is_error)
            && !listed.is_error
            && !review.has("a")
    );
}
