//! What the model gets of a long output, and how it reaches the rest.

use crate::support::*;

fn recorded(program: &str) -> String {
    std::fs::read_to_string(in_repository(&format!("tests/outputs/{program}.txt"))).unwrap()
}

/// Each output is just what a digest would shrink, if it were longer.
#[test]
fn no_value_is_lost_from_an_output_of_up_to_16_kb() {
    let mut random = fastrand::Rng::with_seed(3);
    let formats: [fn(usize, u32) -> String; 7] = [
        |row, value| format!("DEBUG step={row} balance={value} state=open\n"),
        |row, value| format!("2027-01-02 10:00:{:02} INFO epoch {row} loss=0.{value}\n", row % 60),
        |row, value| format!("src/module_{row}.py {value:>12} {:>4}%\n", value % 100),
        |row, value| {
            format!("{}\n", json!({ "id": row, "customer": { "balance": value }, "note": "long ".repeat(40) }))
        },
        |row, value| format!("test_case_{row}_{value} ... ok\n"),
        |row, value| format!("error[E0308]: mismatched types\n  --> src/file_{row}.rs:{value}:5\n"),
        |row, value| {
            format!("commit {value:040x}\nAuthor: A <a@example.com>\n\n    Step {row}\n\n    Because {value}\n\n")
        },
    ];
    let world = World::new();
    let outputs: [String; 42] = std::array::from_fn(|index| {
        let size = if index < formats.len() { 16 * 1024 } else { random.usize(4000..16 * 1024) };
        let mut output = String::new();
        for row in (0..).map(|row| formats[index % formats.len()](row, random.u32(..))) {
            if output.len() + row.len() > size {
                break;
            }
            output += &row;
        }
        world.file(&format!("out{index}"), &output);
        output
    });
    let calls = std::array::from_fn::<_, 42, _>(|index| bash(&format!("cat out{index}; exit {}", index % 2)));
    for (result, output) in world.attempt(&[], calls).iter().zip(outputs) {
        assert!(result.text.starts_with(output.trim_end()), "{}", result.text);
    }
}

#[test]
fn a_long_log_shows_its_odd_line_and_can_be_had_as_it_is() {
    let suites =
        "for n in $(seq 1500); do [ $n = 700 ] && echo suite $n: 12 PASSED, 3 FAILED || echo suite $n: 15 PASSED; done";
    let [digest, verbatim] =
        World::new().calls([bash(suites), call("Bash", json!({ "command": suites, "verbatim": true }))]);
    assert!(digest.says("[Digest of output:1").says("suite 700: 12 PASSED, 3 FAILED").text.len() < 600);
    assert_eq!(verbatim.text.lines().count(), 1500);
}

#[test]
fn every_gap_can_be_fetched_and_the_pieces_make_the_whole() {
    let world = World::new();
    let output = recorded("python-log");
    let [digest] = world.file("out", &output).calls([bash("cat out")]);
    let range = |line: &str| {
        let (first, last) = line.strip_prefix("[lines ")?.strip_suffix(']')?.split_once('-')?;
        Some((first.parse::<usize>().unwrap(), last.parse::<usize>().unwrap()))
    };
    let fetch =
        |(first, last)| call("Read", json!({ "file_path": "output:1", "offset": first, "limit": last + 1 - first }));
    let service = Service::claude([reply(digest.text.lines().filter_map(range).map(fetch)), say("Done.")]);
    world.task(&service, &["--continue"]).succeeded();
    let mut gaps = service.results().into_iter().skip(1);
    let mut whole = String::new();
    for line in digest.text.lines().skip(1).filter(|line| !line.starts_with('[') || range(line).is_some()) {
        match range(line) {
            Some(_) => {
                for (_, line) in gaps.next().unwrap().text.lines().filter_map(|line| line.split_once('\t')) {
                    whole.extend([line, "\n"]);
                }
            }
            None => whole.extend([line, "\n"]),
        }
    }
    assert_eq!(whole.trim_end(), output.trim_end());
}

#[test]
fn code_prose_diffs_hits_and_lists_are_not_digested() {
    let world = World::new();
    world.file("code", include_str!("support/world.rs")).file("prose", include_str!("../../docs/providers.md"));
    world.file("small", &recorded("pytest")[..4000]);
    let commands = [
        "cat code",
        "cat prose",
        "cat small",
        "diff -u /dev/null code | cat",
        "grep -Hn e code",
        "seq -f src/file%g.rs 900",
    ];
    for (result, command) in world.calls(commands.map(bash)).iter().zip(commands) {
        let expected = world.sh(command);
        assert_eq!(
            result.text.lines().skip(2).collect::<Vec<_>>(),
            expected.lines().skip(2).collect::<Vec<_>>(),
            "{command}"
        );
    }
    let [paged, rest] = world.calls([
        bash("seq -f src/file%g.rs 9000"),
        call("Grep", json!({ "pattern": "file500\\d", "path": "output:1" })),
    ]);
    paged.says("of output:1").says("src/file700.rs\nsrc/file701.rs").says("file9000.rs");
    rest.says("5009:src/file5009.rs").says("10 matching");
}

#[test]
fn a_list_of_records_gives_one_line_for_each() {
    let world = World::new();
    let pod = |id| json!({ "metadata": { "name": format!("web-{id}") }, "notes": format!("{id} {}", "long ".repeat(90)), "status": { "phase": if id == 31 { "Evicted" } else { "Running" } } });
    world.file("pods", json!({ "items": (0..50).map(pod).collect::<Vec<_>>() }).to_string());
    world.sh("git init -q; for n in $(seq 150); do git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m \"Step $n\" -m 'Some reasons.'; done");
    let [pods, commits] = world.calls([bash("cat pods"), bash("git log")]);
    assert!(pods.says("50 records").says("Left out: notes").says("web-31 | Evicted").says("web-49").text.len() < 1500);
    assert_eq!(commits.says("150 commits").text.matches(" Step ").count(), 150);
}
