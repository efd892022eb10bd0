//! Commands in the background, as the user and the model see them.

use crate::support::*;

fn in_background(command: &str) -> Part {
    call("Bash", json!({ "command": command, "run_in_background": true }))
}

#[test]
fn the_user_and_the_model_both_hear_when_a_job_ends() {
    let world = World::new();
    world.sh("mkfifo gate");
    let service = Service::claude([
        reply([in_background("echo no such port; exit 3"), in_background("read < gate; exit 4")]),
        say("Started."),
        say("Noted."),
    ]);
    let mut repl = world.repl(&service, &["Go"]);
    assert!(repl.wait_idle("Started.").contains("1 job"));
    world.sh("echo > gate");
    repl.wait_for("(read < gate; exit 4): ended with exit code 4");
    repl.wait_gone("1 job");
    repl.send("And now?").wait_idle("Noted.");
    assert!(
        service.request(2).mentions("exit code 3, after:") && service.request(2).count("ended with exit code 4") == 1
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_that_meets_the_sandbox_later_is_explained_too() {
    let world = World::new();
    world.file("../data/rows.csv", "1,2").sh("mkfifo gate");
    let job = in_background("read name < gate; cat ~/data/$name");
    let wait = call("BashOutput", json!({ "bash_id": 1, "timeout": 40_000 }));
    let results = world.attempt(&[], [job, bash("echo rows.csv > gate"), wait]);
    assert!(results.iter().any(|result| result.text.contains("data/rows.csv. To read")), "{results:#?}");
}

#[test]
fn the_model_hears_that_an_undo_has_ended_its_jobs() {
    let world = World::new();
    let service =
        Service::claude([reply([in_background("sleep 1000")]), say("Started."), say("Second."), say("Third.")]);
    let mut repl = world.repl(&service, &["Go"]);
    repl.wait_idle("Started.");
    repl.send("More").wait_idle("Second.");
    repl.send("/undo").wait_idle("jobs were stopped");
    repl.press(ENTER).wait_idle("Third.");
    assert!(service.request(3).mentions("has ended all background jobs"));
}

#[test]
fn ctrl_b_makes_the_running_command_a_job_that_can_be_listed_read_and_stopped() {
    let world = World::new();
    let ended = world.fifo("alive");
    let service = Service::claude([reply([bash("exec 3> alive; echo serving | rev; sleep 1000")]), say("It runs.")]);
    let mut repl = world.repl(&service, &["Go"]);
    repl.wait_for("gnivres");
    assert!(repl.press(ctrl('b')).wait_idle("It runs.").contains("1 job"));
    service.results()[0].says("The user made this background job 1");
    repl.send("/jobs").wait_for("running");
    repl.send("/jobs output 1").wait_for("gnivres");
    repl.send("/jobs stop 1").wait_for("Job 1 has ended.");
    ended.recv_timeout(PATIENCE).unwrap();
    repl.wait_gone("1 job");
}

#[cfg(target_os = "linux")]
#[test]
fn a_timeout_ends_children_that_have_left_the_session() {
    for world in World::of_each_kind() {
        let ended = world.fifo("alive");
        let command =
            "exec 3> alive; (setsid sh -c 'trap \"\" TERM; sleep 1000' &); setsid env -i sleep 1000 & sleep 1000";
        let (answer, release) = say("Done.").paced();
        let service = Service::claude([reply([call("Bash", json!({ "command": command, "timeout": 1000 }))]), answer]);
        let running = Running::start(&mut world.command(&service, &["-p", "Go"]));
        ended.recv_timeout(PATIENCE).expect("a child outlived the timeout");
        drop(release);
        running.wait().succeeded();
        service.results()[0].fails("timed out");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_killed_program_leaves_no_daemon_and_no_scratch_folder_piles_up() {
    for world in World::of_each_kind() {
        let ended = world.fifo("alive");
        let (answer, _release) = say("Done.").paced();
        let service = Service::claude([reply([bash("exec 3> alive; setsid -f sleep 1000 > /dev/null 2>&1")]), answer]);
        let running = Running::start(&mut world.command(&service, &["-p", "Go"]));
        service.request(1);
        running.signal(libc::SIGKILL);
        running.wait();
        ended.recv_timeout(PATIENCE).expect("the daemon outlived the program");
        let wait_for_sweep = "until [ $(ls ~/.context/tmp | wc -l) = 1 ]; do :; done";
        world.attempt(&["--allowedTools", "Outside"], [bash("true"), outside(wait_for_sweep)])[1].says("");
        assert_eq!(world.sh("ls ~/.context/tmp"), "");
    }
}
