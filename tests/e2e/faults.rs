//! Kills, full disks, damaged stores and cut connections: each gives a clear error or carries on, and loses nothing.

use std::fs;
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;
use std::time::Duration;

use rusqlite::Connection;

use crate::support::*;

const STORE: &str = "provider-state.sqlite3";

fn version(number: usize) -> String {
    format!("<{number}>\n{}<{number}>\n", "a line that makes the file slow to write\n".repeat(5000))
}

fn version_in(text: &str) -> usize {
    text[1..text.find('>').unwrap()].parse().unwrap()
}

fn kill_twenty_times(seed: u64) {
    let world = World::new();
    let mut random = fastrand::Rng::with_seed(seed);
    let (asked, requests) = channel();
    let file = world.file("counter.txt", version(0)).project.join("counter.txt");
    let service = Service::deciding(Wire::Messages, move |request| {
        asked.send(()).ok();
        let now = version_in(&fs::read_to_string(&file).unwrap());
        let step = json!({ "file_path": "counter.txt", "old_string": format!("<{now}>"), "new_string": format!("<{}>", now + 1), "replace_all": true });
        if request.mentions("Finish") {
            say("Done.")
        } else {
            reply([thinking("Next."), call("Edit", step), bash("echo checked")])
        }
    });
    world.task(&service, &["--max-turns", "2"]).failed(1, "--max-turns");
    let step = service.request(1).received - service.request(0).received;
    for _ in 0..20 {
        requests.try_iter().for_each(drop);
        let running = Running::start(&mut world.command(&service, &["-p", "Go on", "--continue"]));
        // One kill in five comes during start-up.
        for _ in 0..random.usize(..5).div_ceil(2) {
            requests.recv_timeout(PATIENCE).expect("it could not be resumed");
        }
        std::thread::sleep(step.min(Duration::from_millis(60)).mul_f64(random.f64()));
        running.signal(libc::SIGKILL);
        assert_eq!(running.wait().status, None);
        let text = world.text("counter.txt");
        assert!(text == version(version_in(&text)), "the file is half written");
    }
    world.run(&service, &["-p", "Finish", "--continue"]).prints("Done.");

    // A request that a kill cut short has no results.
    let told =
        |request: &Request| request.results().into_iter().map(|result| (result.id, result.text)).collect::<Vec<_>>();
    let all = told(&service.requests().pop().unwrap());
    let edits = version_in(&world.text("counter.txt"));
    assert!(service.requests().iter().all(|request| all.starts_with(&told(request))), "a step was lost");
    let [certain, possible] = [false, true]
        .map(|doubt| all.iter().step_by(2).filter(|(_, text)| text.contains("interrupted") == doubt).count());
    assert!(
        (certain..=certain + possible).contains(&edits),
        "{edits} edits, {certain} certain and {possible} possible"
    );
    assert_eq!(world.sh("ls -A"), "counter.txt\n");
}

#[test]
fn two_hundred_kills_leave_whole_files_and_a_conversation_that_resumes() {
    (0..10).for_each(kill_twenty_times);
}

/// Runs a script where it may mount things, with `context` on its path.
fn with_own_mounts(world: &World, service: &Service, script: &str) -> String {
    let variables: String =
        service.environment().iter().map(|(name, value)| format!("export {name}={value}\n")).collect();
    world.file(
        "../script",
        format!(
            "{variables}context() {{ '{}' \"$@\" 2>&1 </dev/null || echo \"status $?\"; }}\n{script}",
            env!("CARGO_BIN_EXE_context")
        ),
    );
    world.sh("unshare --map-root-user --mount sh -e ../script")
}

#[test]
fn a_full_disk_spoils_no_file() {
    let grow = edit("small/a.txt", "old", &"new ".repeat(5000));
    let world = World::new();
    let service = Service::claude([reply([grow, write("small/b.txt", "b")]), say("Done.")]);
    let script = "mkdir small; mount -t tmpfs -o size=64k none small; echo old > small/a.txt; cat /dev/zero > small/filler || true
                  context -p Go; ls -A small; cat small/a.txt";
    assert_eq!(with_own_mounts(&world, &service, script), "Done.\na.txt\nfiller\nold\n");
    for result in &service.results() {
        _ = result.fails("No space left");
    }
}

#[test]
fn a_full_disk_under_the_store_stops_the_turn_and_loses_no_earlier_step() {
    let fill = outside("cat /dev/zero > ~/small/filler; seq 100000");
    let world = World::new();
    let service = Service::claude([reply([bash("echo kept")]), reply([fill]), say("Resumed.")]);
    let script = "mkdir ~/small; mount -t tmpfs -o size=4m none ~/small; ln -s ~/.context/compiled-plugins ~/small; export CONTEXT_CONFIG_DIR=~/small
                  context -p Go --allowedTools Outside; rm ~/small/filler; context -p Again --continue";
    let output = with_own_mounts(&world, &service, script);
    assert!(output.contains("the disk is full. Make room") && output.ends_with("status 1\nResumed.\n"), "{output}");
    assert_eq!(service.results()[0].text, "kept");
}

#[test]
fn a_read_only_store_is_named() {
    let world = World::new();
    let service = Service::claude([say("First."), say("Second.")]);
    let script = "context -p One; mount --bind -o ro ~/.context ~/.context; context -p Two --continue; umount ~/.context; context -p Three --continue";
    let output = with_own_mounts(&world, &service, script);
    assert!(
        output.contains(STORE) && output.contains("Read-only") && output.ends_with("status 1\nSecond.\n"),
        "{output}"
    );
    assert!(service.request(1).mentions("First."));
}

#[test]
fn a_locked_store_is_waited_for_and_then_named() {
    let world = World::new();
    let service = Service::claude([say("First."), say("Second.")]);
    world.task(&service, &[]).succeeded();
    let other = Connection::open(world.config.join(STORE)).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    world.cli("conversations").prints("Do the task.");
    world.task(&service, &["--continue"]).failed(1, "another program keeps it locked");
    let waiting = Running::start(&mut world.command(&service, &["-p", "Again", "--continue"]));
    drop(other);
    waiting.wait().prints("Second.");
}

#[test]
fn a_damaged_store_is_named_and_not_made_worse() {
    let world = World::new();
    let mut random = fastrand::Rng::with_seed(3);
    let service = Service::deciding(Wire::Messages, |_| say("Done."));
    world.task(&service, &[]).succeeded();
    let path = world.config.join(STORE);
    Connection::open(&path).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let whole = fs::read(&path).unwrap();
    let mut refusals = 0;
    for page in 0..(whole.len() / 4096).min(24) {
        let mut damaged = whole.clone();
        random.fill(&mut damaged[page * 4096..][..4096]);
        for ending in ["sqlite3-wal", "sqlite3-shm"] {
            drop(fs::remove_file(path.with_extension(ending)));
        }
        fs::write(&path, &damaged).unwrap();
        let finished = world.task(&service, &["--continue"]);
        if finished.status != Some(0) {
            finished.failed(1, STORE).failed(1, "it is damaged");
            assert!(fs::read(&path).unwrap() == damaged);
            refusals += 1;
        }
    }
    assert!(refusals > 2);
}

#[test]
fn damaged_checkpoints_and_stored_output_stop_no_task() {
    let steps = || Service::claude([reply([bash("seq -f 'INFO request %g' 9000; date +%N > a.txt")]), say("Done.")]);
    let world = World::new();
    let service = steps();
    world.task(&steps(), &[]).succeeded();
    world.sh("cd ~/.context; find . -name 'outputs.sqlite3*' -o -name 'checkpoints.sqlite3*' | while read -r file; do seq 9000 > $file; done");
    let before = world.text("a.txt");
    world.task(&service, &[]).prints("Done.");
    service.results()[0].says("can be deleted").says("INFO request 9000");
    world.cli("undo --files").prints("restore a.txt");
    assert_eq!(world.text("a.txt"), before);
}

/// Passes on connections whole, but for the first, of which only so many bytes go up and come down.
fn cutting(target: SocketAddr, up: u64, down: u64) -> SocketAddr {
    let is_first = AtomicBool::new(true);
    listen(move |client| {
        let (up, down) = if is_first.swap(false, Ordering::SeqCst) { (up, down) } else { (u64::MAX, u64::MAX) };
        let pass = |from: TcpStream, mut to: TcpStream, most| {
            io::copy(&mut (&from).take(most), &mut to).ok();
            from.shutdown(Shutdown::Both).and(to.shutdown(Shutdown::Both))
        };
        let server = TcpStream::connect(target)?;
        let ends = (client.try_clone()?, server.try_clone()?);
        std::thread::spawn(move || pass(ends.0, ends.1, up));
        pass(server, client, down)
    })
}

#[test]
fn a_connection_that_is_cut_at_any_byte_is_retried_and_no_call_runs_twice() {
    let tls = Tls::for_host("localhost");
    let mut random = fastrand::Rng::with_seed(4);
    // The handshake, the request's head and body, and the reply's.
    let cuts = [0, 100, 1000, 5000]
        .map(|up| (up, u64::MAX))
        .into_iter()
        .chain([0, 10, 60].into_iter().chain((0..9).map(|_| random.u64(..4000))).map(|down| (u64::MAX, down)));
    let start = |(index, (up, down)): (usize, _)| {
        let world = World::new();
        let is_secure = index % 2 == 1;
        let service = Service::start(Wire::Messages, is_secure.then_some(&tls), []).minding(|request| {
            // A call that was cut in its arguments does not run, and a model would send it again.
            if request.results().iter().all(|result| result.text.contains("did not run")) {
                reply([thinking("First."), text("Counting."), bash("echo once >> count")])
            } else {
                say("The whole answer.")
            }
        });
        world.file("ca.pem", &tls.ca_pem).settings(json!({ "caFile": "ca.pem" }));
        let url = service
            .url
            .replace(&service.address.port().to_string(), &cutting(service.address, up, down).port().to_string());
        (Running::start(world.command(&service, &["-p", "Go"]).env("ANTHROPIC_BASE_URL", url)), world, service)
    };
    let mut retried = 0;
    for (running, world, _service) in cuts.enumerate().map(start).collect::<Vec<_>>() {
        let finished = running.wait().succeeded();
        assert_eq!((&*finished.stdout, &*world.text("count")), ("The whole answer.\n", "once\n"));
        retried += usize::from(finished.stderr.contains("Retry 1 of"));
    }
    assert!(retried >= 10, "{retried}");
}
