//! Start-up with a typical set of agent files, and start-up and search with 500 skills and 10,000 memories.

use crate::headless::{start_to_request, steps};
use crate::report;
use crate::support::*;

/// What a user of Claude Code typically has. The two worlds take turns, so that a change of the machine's pace hits both.
fn typical_set() {
    let worlds = [World::new(), World::new()];
    let [_, full] = &worlds;
    let text = |keys: String| format!("---\n{keys}\n---\n{}", "A sentence of instructions.\n".repeat(100));
    let description = "description: Use this when the task has to do with one part of the project";
    for number in 0..20 {
        full.file(&format!(".claude/skills/skill-{number}/SKILL.md"), text(description.into()));
    }
    for number in 0..10 {
        let paths = if number % 2 == 0 { format!("paths: src/part{number}/**") } else { String::new() };
        full.file(&format!(".claude/rules/rule-{number}.md"), text(paths) + &number.to_string());
    }
    for number in 0..5 {
        full.file(&format!(".claude/agents/agent-{number}.md"), text(format!("name: agent-{number}\n{description}")));
    }
    let server = json!({ "command": "python3", "args": [in_repository("tests/peers/odd_server.py"), "0"] });
    full.file(".mcp.json", json!({ "mcpServers": { "a": server, "b": server, "c": server } }).to_string());
    full.cli("trust --yes").succeeded();
    full.cli("mcp list").succeeded();
    let service = Service::claude((0..200).map(|_| say("Done.")));
    let times: Vec<_> = (0..200).map(|index| start_to_request(&worlds[index % 2], &service, &[], index)).collect();
    report("start to request, no agent files", times.iter().copied().step_by(2));
    report("the same with 20 skills, 10 rules, 5 subagents, 3 servers", times.iter().copied().skip(1).step_by(2));
}

pub fn measure() {
    typical_set();
    let world = World::new();
    let mut random = fastrand::Rng::with_seed(11);
    let start = |figure: &str| {
        let service = Service::claude((0..30).map(|_| say("Done.")));
        report(figure, (0..30).map(|index| start_to_request(&world, &service, &[], index)));
    };
    start("start to request, no skills or memories");
    // A few words are in most texts and most words in few, as in prose.
    let mut words =
        |count: usize| (0..count).map(|_| format!("w{}x ", 20_000f64.powf(random.f64()) as u32)).collect::<String>();
    for number in 0..500 {
        world.file(
            &format!(".context/skills/skill-{number}/SKILL.md"),
            format!("---\ndescription: {}\n---\n{}", words(40), words(1000)),
        );
    }
    let mut store = rusqlite::Connection::open(world.config.join("provider-state.sqlite3")).unwrap();
    let filling = store.transaction().unwrap();
    for number in 0..10_000 {
        let values = rusqlite::params![world.project.to_str(), words(6), words(60), number];
        filling.execute("INSERT INTO memories VALUES (NULL, ?, 'note', NULL, ?, ?, ?)", values).unwrap();
    }
    filling.commit().unwrap();
    drop(store);
    start("start to request, 500 skills and 10,000 memories");
    for (what, query) in [
        ("rare words", "w900x w7000x"),
        ("the commonest words", "w1x w2x w3x"),
        ("a sentence", "w1x w5x w40x w300x w2000x unheard"),
    ] {
        steps(&format!("mem_search, {what}"), &world, |_| call("mem_search", json!({ "query": query })));
    }
    steps("Skill search", &world, |_| call("Skill", json!({ "query": "w5x w40x w300x" })));
}
