//! One eventful conversation on every provider's strict mock, and from each of them to every other.

use crate::support::*;

const SUMMARY: &str = "The story so far.";

struct Stage {
    world: World,
    services: Vec<Service>,
}

fn rejection(wire: Wire, status: u16, words: &str) -> Step {
    let kind = if status == 402 { "billing_error" } else { "invalid_request_error" };
    Step::Raw(Response::new(status, wire.error(kind, words)))
}

impl Stage {
    fn new() -> Stage {
        let world = World::new();
        let services = PROVIDERS.map(|setup| Service::new(setup.wire, []).with_window(usize::MAX, SUMMARY));
        for (setup, service) in PROVIDERS.iter().zip(&services) {
            world.connect(*setup, service);
        }
        world.settings(json!({ "contextWindow": 16_000 }));
        image::RgbImage::new(8, 8).save(world.project.join("picture.png")).unwrap();
        for number in 0..8 {
            world.file(&format!("f{number}"), format!("line of file {number}\n").repeat(400));
        }
        Stage { world, services: services.into() }
    }

    /// Leaves a history with a summary, cleared results, thinking, parallel calls, an image and an interrupted call.
    fn converse(&self, index: usize) {
        let Stage { world, services } = self;
        let Setup { profile, wire, .. } = PROVIDERS[index];
        let service = &services[index];
        world.cli(&format!("profile use {profile}")).succeeded();
        service.then([reply([thinking("Early."), bash("echo early")]), rejection(wire, 400, "prompt is too long")]);
        service.then((0..8).map(|number| reply([thinking("Next."), read(&format!("f{number}"))])));
        let slow = bash(&format!("echo > started{index}; sleep 600"));
        service.then([reply([thinking("Private."), text("Looking."), read("picture.png"), bash("echo quick"), slow])]);
        let started = world.fifo(&format!("started{index}"));
        let running = Running::start(&mut world.bare(&["-p", "Go"]));
        if started.recv_timeout(PATIENCE).is_err() {
            panic!("{profile}: {:?} {:?}", service.take_rejections(), running.wait());
        }
        running.signal(libc::SIGINT);
        assert_eq!(running.wait().status, Some(130));
    }
}

#[track_caller]
fn assert_whole(request: &Request, label: &str) {
    for words in [SUMMARY, "[Cleared to make room", "Looking.", "quick", "interrupted", "Go on"] {
        assert!(request.mentions(words), "{label} lacks {words}: {}", request.body);
    }
}

#[test]
fn every_bundled_provider_is_in_the_table() {
    let presets = ["groq", "kimi", "xai", "lmstudio"];
    for provider in list(&World::new().cli("provider list --json").document()) {
        let name = provider["provider"].as_str().unwrap();
        assert!(
            presets.contains(&name) || PROVIDERS.iter().any(|setup| setup.profile.starts_with(&format!("{name}/"))),
            "{name}"
        );
    }
}

#[test]
fn an_eventful_conversation_is_accepted_by_every_provider() {
    let stage = Stage::new();
    for (index, setup) in PROVIDERS.iter().enumerate() {
        stage.converse(index);
        let service = stage.services[index].then([reply([thinking("Last."), text("Done.")])]);
        Running::start(&mut stage.world.bare(&["-p", "Go on", "--continue"])).wait().prints("Done.");
        assert_whole(&service.latest(), setup.profile);
        let has_eyes = !["zai/main", "deepseek/main"].contains(&setup.profile);
        assert!(service.latest().mentions("iVBORw0KGgo") || !has_eyes, "{} got no image", setup.profile);
    }
}

#[test]
fn it_fails_over_in_mid_turn_from_every_provider_to_every_other() {
    let stage = Stage::new();
    let Stage { world, services } = &stage;
    for (first, from) in PROVIDERS.iter().enumerate() {
        stage.converse(first);
        world.sh("mkdir -p ../saved; rm -f ../saved/*; cp ../.context/provider-state.sqlite3* ../saved");
        for (second, to) in PROVIDERS.iter().enumerate().filter(|(_, to)| *to != from) {
            let label = format!("{} to {}", from.profile, to.profile);
            world.cli(&format!("profile fallback {}", to.profile)).succeeded();
            services[first]
                .then([reply([thinking("Private."), bash("echo before")]), rejection(from.wire, 402, "No credit")]);
            services[second].then([reply([thinking("Mine."), bash("echo after")]), say("Done.")]);
            let finished = Running::start(&mut world.bare(&["-p", "Go on", "--continue"])).wait();
            assert_eq!(finished.stdout, "Done.\n", "{label}: {finished:?}");
            let last = services[second].latest();
            assert_whole(&last, &label);
            let results: Vec<_> = last.results().into_iter().map(|result| result.text).collect();
            assert!(results.ends_with(&["before".into(), "after".into()]) && !last.mentions("Private."), "{label}");
            world.sh("rm ../.context/provider-state.sqlite3*; cp ../saved/* ../.context");
        }
    }
}
