//! Conversations with no terminal.

use crate::support::*;

fn signal(process: &Value, signal: i32) {
    // SAFETY: kill has no memory preconditions.
    unsafe { libc::kill(process.as_i64().unwrap() as i32, signal) };
}

#[test]
fn a_background_task_waits_with_its_question_for_a_terminal_and_exits_when_it_is_done() {
    let service =
        Service::claude([reply([text("I need to ask."), outside("touch allowed")]), say("Finished."), say("Again.")]);
    let world = World::new();
    let _stopper = world.stopper();
    let id = world.in_background(&service, "Make the file");
    let mut repl = world.attach(&service, &id);
    let screen = repl.wait_for("Go ahead?");
    assert!(screen.contains("Make the file") && screen.contains("I need to ask."));
    world.cli("ps").prints(&id).prints("waiting for your answer").prints("Make the file");
    world.run(&service, &["-p", "Hi", "--resume", &id]).failed(1, "context ps");
    let process = world.running()[0]["process"].take();
    repl.press("1").wait_idle("Finished.");
    assert!(world.has("allowed"));

    repl.press("/perm").wait_for("/permissions");
    repl.press(ctrl('c')).press("\x1b[Z").wait_for("ask mode");
    repl.press(ctrl('d'));
    assert!(repl.exit_status() == 0 && repl.is_restored());
    wait_for_end_of(&process);
    world.cli("ps").prints("Nothing is running");
    world.cli("attach").failed(1, "nothing is running");
    let mut resumed = world.attach(&service, &id);
    resumed.wait_for("Finished.");
    resumed.send("Once more").wait_idle("Again.");
}

#[test]
fn a_detached_turn_and_its_server_carry_on_until_they_are_stopped() {
    let server = call("Bash", json!({ "command": "exec 3>alive; sleep 600", "run_in_background": true }));
    let (held, pace) = say("The server is up.").paced();
    let service = Service::claude([reply([server]), held]);
    let world = World::new();
    let _stopper = world.stopper();
    let server_ended = world.fifo("alive");
    let mut repl = world.repl(&service, &[]);
    repl.send("Start it");
    service.request(1);
    repl.send("/detach").wait_for("context attach");
    assert!(repl.exit_status() == 0 && repl.is_restored());
    drop(pace);

    let id = world.running()[0]["id"].as_str().unwrap().to_owned();
    let mut again = world.attach(&service, &id[..6]);
    again.wait_idle("The server is up.");
    again.send("/rewind").wait_for("Start it");
    drop(again);
    let mut last = world.attach(&service, &id);
    last.wait_for("1 job");
    last.send("/detach").wait_for("Running in the background");
    assert_eq!(last.exit_status(), 0);
    world.cli("ps").prints("idle, 1 job");
    assert!(server_ended.try_recv().is_err());
    world.cli("stop ffffffff").failed(1, "is not running");
    world.cli(&format!("stop {id}")).prints("Stopped 1 conversation");
    server_ended.recv_timeout(PATIENCE).unwrap();
    assert!(world.running().is_empty());
}

#[test]
fn a_job_that_nobody_asked_to_keep_ends_with_the_task_and_so_does_all_when_a_terminal_closes() {
    let server = || {
        reply([
            call("Bash", json!({ "command": "exec 3>alive; : >started; sleep 600", "run_in_background": true })),
            bash("cat started"),
        ])
    };
    for is_in_background in [true, false] {
        let service = Service::claude([server(), say("Started.")]);
        let world = World::new();
        let _stopper = world.stopper();
        let server_ended = world.fifo("alive");
        world.sh("mkfifo started");
        if is_in_background {
            world.in_background(&service, "Go");
        } else {
            world.repl(&service, &[]).send("Go").wait_idle("Started.");
        }
        server_ended.recv_timeout(PATIENCE).unwrap();
    }
}

#[test]
fn exit_in_an_attached_terminal_ends_the_conversation_and_a_killed_one_is_reported() {
    let world = World::new();
    let _stopper = world.stopper();
    let service = Service::claude([reply([outside("true")]), reply([outside("true")])]);
    let mut repl = world.attach(&service, &world.in_background(&service, "Go"));
    repl.wait_for("Go ahead?");
    let process = world.running()[0]["process"].take();
    repl.send("/exit");
    assert_eq!(repl.exit_status(), 0);
    wait_for_end_of(&process);

    let mut repl = world.attach(&service, &world.in_background(&service, "Go"));
    repl.wait_for("Go ahead?");
    signal(&world.running()[0]["process"], libc::SIGKILL);
    repl.wait_for("has ended");
    assert!(repl.exit_status() == 1 && repl.is_restored() && world.running().is_empty());
}

#[test]
fn the_socket_is_private_and_no_sandboxed_command_reaches_it() {
    let connect =
        "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); print('greeted', s.recv(9))";
    for world in World::of_each_kind() {
        let _stopper = world.stopper();
        let service = Service::claude([reply([outside("true")])]);
        world.in_background(&service, "Go");
        let folder = world.config.join("background");
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&folder.metadata().unwrap()) & 0o077, 0);
        let socket = folder.read_dir().unwrap().next().unwrap().unwrap().path();
        world.file("connect.py", connect).file("socket", socket.to_str().unwrap());
        let command = "/usr/bin/python3 connect.py $(cat socket)";
        assert!(world.sh(command).contains("greeted"));
        world.attempt(&["--allowedTools", "Bash"], [bash(command)])[0].fails("Error").lacks("greeted b");
    }
}

#[test]
fn piped_text_is_only_text_and_a_failure_is_told_to_a_hook_and_on_return() {
    let service = Service::claude([say("Cut").stopping("max_tokens")]);
    let world = World::new();
    let told = world.fifo("told");
    world.file("a.txt", "private").settings(
        json!({ "hooks": { "Notification": [{ "hooks": [{ "type": "command", "command": "cat > told" }] }] } }),
    );
    let started = Running::with_input(&mut world.command(&service, &["--background"]), b"!touch ran @a.txt").wait();
    assert!(told.recv_timeout(PATIENCE).unwrap().contains("cut off"));
    assert!(!world.has("ran") && !service.request(0).mentions("private"));
    world.cli("stop --all").succeeded();
    world.attach(&service, started.stdout.trim()).wait_for("in the background stopped: the answer was cut off");
}

#[test]
fn a_start_that_cannot_work_fails_in_the_shell() {
    let world = World::new();
    world.cli("--background").failed(2, "needs a task");
    assert_eq!(world.cli("--background Go").status, Some(1));
    world.cli("telegram start --background").failed(1, "not set up");
    assert!(world.running().is_empty());
}

#[test]
fn killing_the_terminal_or_the_process_at_any_step_loses_none_and_repeats_none() {
    const STEPS: usize = 12;
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..6 {
        let service = Service::deciding(Wire::Messages, |request| match request.results().len() {
            STEPS => reply([outside("true")]),
            step @ ..STEPS => reply([bash(&format!("echo {step} >> log; echo did {step}"))]),
            _ => say("All done."),
        });
        let world = World::new();
        let _stopper = world.stopper();
        let id = world.in_background(&service, "Go");
        let process = world.running()[0]["process"].take();
        let repl = world.attach(&service, &id);
        service.request(random.usize(1..STEPS));
        let kills_process = round % 2 == 0;
        signal(&if kills_process { process.clone() } else { repl.id().into() }, libc::SIGKILL);
        let mut finished_before = Vec::new();
        if kills_process {
            wait_for_end_of(&process);
            finished_before = service.latest().results().into_iter().map(|result| result.text).collect();
            world.run(&service, &["--background", "Carry on", "--resume", &id]).succeeded();
        }
        let mut again = world.attach(&service, &id);
        again.wait_for("Go ahead?");
        again.press("1").wait_idle("All done.");

        let results: Vec<_> = service.latest().results().into_iter().map(|result| result.text).collect();
        assert_eq!(results[..finished_before.len()], finished_before);
        let log = world.text("log");
        for (step, result) in results.iter().enumerate().take(STEPS) {
            let runs = log.lines().filter(|line| *line == step.to_string()).count();
            assert!(runs == 1 || runs == 0 && kills_process && !result.contains("did"), "step {step}: {result}\n{log}");
        }
    }
}
