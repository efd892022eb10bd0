//! A 5 MB log: its digest, its indexing and searches of it.

use crate::headless::steps;
use crate::report;
use crate::support::*;

pub fn measure() {
    let world = World::new();
    let mut random = fastrand::Rng::with_seed(5);
    let line = |number: usize| match (number % 9973, random.usize(..20)) {
        (5000, _) => format!(
            "2027-01-02T10:00:00Z ERROR worker-1 lost the lease on shard {number}\n    at renew (lease.js:40:7)\n"
        ),
        (_, 0) => format!(
            "2027-01-02T10:00:00Z DEBUG cache evicted {} entries of tenant t{:x}\n",
            random.u8(..),
            random.u32(..)
        ),
        _ => format!(
            "2027-01-02T10:00:00Z INFO worker-{} handled request {:x} in {}ms\n",
            random.u8(..8),
            random.u64(..),
            random.u8(..)
        ),
    };
    world.file("log", &(0..80_000).map(line).collect::<String>()[..5_000_000]);
    steps("Bash, 5 MB that is discarded", &world, |_| bash("cat log | wc -l"));

    for records in [10_000, 100_000] {
        let list: Value =
            (0..records).map(|id| json!({ "id": id, "name": format!("item {id}"), "state": "open" })).collect();
        world.file("list.json", list.to_string());
        steps(&format!("Bash, {records} JSON records"), &world, |_| bash("cat list.json"));
    }

    let search = |(query, mode): (&str, &str)| reply([call("ctx_search", json!({ "queries": [query], "mode": mode }))]);
    let queries = [
        ("lease", "words"),
        ("handled request", "words"),
        ("worker evicting tenant", "words"),
        ("ndled req", "words"),
        ("IN 17MS", "literal"),
        (r"[0-9a-f]{15} in \d{3}ms", "regex"),
    ];
    let runs: Vec<_> = (0..5)
        .map(|_| {
            let memory = outside("grep VmHWM /proc/$(ps -o ppid= -p $PPID | xargs)/status");
            let script = [reply([bash("true")]), reply([bash("cat log")]), search(queries[0])]
                .into_iter()
                .chain(queries.map(search));
            let service = Service::claude(script.chain([reply([memory]), say("Done.")]));
            world.task(&service, &["--allowedTools", "Outside"]).succeeded();
            let steps: Vec<_> = service.requests().windows(2).map(|pair| pair[1].received - pair[0].received).collect();
            (steps, service.results().pop().unwrap().text)
        })
        .collect();
    report("5 MB log, run, stored and digested", runs.iter().map(|(steps, _)| steps[1]));
    report("5 MB log, until the first search has answered", runs.iter().map(|(steps, _)| steps[1] + steps[2]));
    for (index, (query, mode)) in queries.iter().enumerate() {
        report(&format!("ctx_search, {mode}: {query}"), runs.iter().map(|(steps, _)| steps[3 + index]));
    }
    println!("peak memory of all that: {}", runs[4].1.trim_start_matches("VmHWM:").trim());
}
