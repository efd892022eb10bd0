//! The Bash tool never hangs, never floods, and leaves nothing running unannounced.

use crate::support::*;

#[test]
fn the_working_directory_persists_however_the_command_ends() {
    let world = World::new();
    world.file("a b/c/f", "");
    let [moved, failed, there, _, gone, back] = world.calls([
        bash("cd 'a b'"),
        bash("cd c; exit 3"),
        bash("trap 'echo bye' EXIT; ls; cd .."),
        bash("rm c/f; rmdir c \"$PWD\""),
        bash("touch wrong-place"),
        bash("pwd"),
    ]);
    moved.says("the shell is now in").says("project/a b, ");
    failed.fails("[exit code 3]");
    there.says("f\nbye");
    gone.fails("no longer exists, so nothing ran");
    assert_eq!(back.text, world.project.to_str().unwrap());
}

#[test]
fn a_shell_that_was_started_ahead_is_like_a_new_one() {
    let world = World::new();
    world.file("a/old", "");
    let [_, _, replaced, _, renamed, piped, descriptors, _, after_kill] = world.calls([
        bash("cd a"),
        bash("mv ../a ../b; mkdir ../a; touch ../a/new"),
        bash("ls"),
        // The next shell starts while its directory has another name.
        bash("mv ../a ../c; bash -c 'bash -c :'; mv ../c ../a"),
        bash("basename $PWD"),
        bash("yes | head -1; echo ${PIPESTATUS[0]}"),
        bash("echo >&3"),
        bash("until others=$(pgrep -P $PPID -x bash | grep -vx $$); do :; done; kill -9 $others; while kill -0 $others; do :; done"),
        bash("echo alive"),
    ]);
    assert_eq!([replaced.text, renamed.text, piped.text, after_kill.text], ["new", "a", "y\n141", "alive"]);
    descriptors.fails("Bad file descriptor");
}

#[test]
fn a_command_runs_as_typed() {
    let long = format!("cat > big <<'END'\n{}\nEND\nwc -c < big", "é".repeat(150_000));
    let results = World::new().calls([
        bash("echo out; echo err >&2; echo \"$# $0\" # comment"),
        bash("set -x; echo traced"),
        bash("! pgrep -f no_such_server"),
        bash("printf '\\033[31mred\\033[0m\\n10%%\\r100%%\\r\\na,1\\rb,2\\r'"),
        bash("kill -9 $$"),
        bash(&long),
    ]);
    let expected = [
        "out\nerr\n0 bash",
        "++ echo traced\ntraced",
        "[no output]",
        "red\n100%\na,1\nb,2",
        "[killed by signal 9]",
        "300001",
    ];
    assert_eq!(results.map(|result| result.text.trim().to_owned()), expected);
}

#[test]
fn a_command_returns_when_its_shell_exits_and_names_what_still_runs() {
    let world = World::new();
    let released = world.fifo("held");
    let [plain, detached] =
        world.calls([bash("sleep 600 & echo ok"), bash("exec 3>held; set -m; sleep 601 >/dev/null 2>&1 &")]);
    assert_eq!(plain.text, "ok\n[still running as job 1: sleep 600]");
    detached.says("job 2: sleep 601");
    released.recv_timeout(PATIENCE).expect("the job outlived the program");
}

#[test]
fn nothing_waits_for_a_keyboard() {
    let commit = "git init -q && touch f && git add f && git -c user.name=n -c user.email=n@example.com commit";
    let world = World::new();
    let service = Service::claude([reply([bash("cat"), bash("read x </dev/tty"), bash(commit)]), say("Done.")]);
    let mut command = world.command(&service, &["-p", "Go", "--allowedTools", "Bash"]);
    Running::start(command.env("EDITOR", "vi").env("GIT_EDITOR", "sleep 600")).wait().succeeded();
    let results = service.results();
    results[0].says("[no output]");
    results[1].fails("/dev/tty");
    results[2].fails("empty commit message");
}

#[test]
fn a_timeout_ends_every_process_and_keeps_the_output() {
    let world = World::new();
    let released = world.fifo("held");
    let stubborn = "exec 3>held; echo started; trap '' TERM; set -m; sleep 600 & sleep 600";
    let (answer, go_on) = say("Done.").paced();
    let service = Service::claude([reply([call("Bash", json!({ "command": stubborn, "timeout": 1500 }))]), answer]);
    let running = Running::start(&mut world.command(&service, &["-p", "Go", "--allowedTools", "Bash"]));
    service.request(1).results()[0].fails("started\n[timed out after 1500 ms");
    released.recv_timeout(PATIENCE).expect("a process outlived the timeout");
    drop(go_on);
    running.wait().succeeded();
}

#[test]
fn a_flood_costs_little_memory_and_the_model_gets_both_ends_and_the_size() {
    let peak = || outside("awk '/VmHWM/ { print $2 }' /proc/$(ps -o ppid= -p $PPID | xargs)/status");
    let world = World::new();
    let floods = [
        "echo first; yes $(printf %0100d 7) | head -c 100000000; echo last",
        "printf first; yes é | tr -d '\\n' | head -c 100000000; printf last",
        "head -c 30000000 /dev/zero",
        "yes $(printf 'k3y-%s ' 9f8e7d{,,,,,,,,,}) | head -c 20000000",
    ];
    world.file(".env", "API_TOKEN=k3y-9f8e7d");
    let [lines, one_line, zeros, secrets] = floods.map(|flood| {
        let [before, result, after] = world.attempt(&["--allowedTools", "Outside"], [peak(), bash(flood), peak()]);
        if cfg!(target_os = "linux") {
            let [before, after] = [before, after].map(|peak| peak.text.trim().parse::<u32>().unwrap());
            assert!(after - before < 38 << 10, "from {before} to {after} KiB");
        }
        result
    });
    for (result, size) in [(lines, "of 100000011 bytes"), (one_line, "of 100000009 bytes")] {
        assert!(result.says(size).says("]\nfirst").says("last\n[").text.len() < 31_000);
        assert!(!result.text.contains(['Ã', '\u{fffd}']), "a character was cut in half");
    }
    zeros.says("of 30000000 bytes");
    secrets.says("[secret:").lacks("k3y-9f8e7d");
}

#[test]
fn a_background_job_can_be_read_awaited_and_killed() {
    let background = |command| call("Bash", json!({ "command": command, "run_in_background": true }));
    let [_, started, _, running, killed, _, finished, unknown] = World::new().calls([
        bash("mkfifo ready"),
        background("echo listening; echo > ready; sleep 600"),
        bash("cat ready"),
        call("BashOutput", json!({ "bash_id": "1" })),
        call("KillShell", json!({ "shell_id": 1 })),
        background("echo built; exit 4"),
        call("BashOutput", json!({ "bash_id": "2", "timeout": 60_000 })),
        call("BashOutput", json!({ "bash_id": "9" })),
    ]);
    started.says("job 1");
    assert_eq!(
        [running.text, killed.text, finished.text],
        ["listening\n[still running]", "[killed]", "built\n[exit code 4]"]
    );
    unknown.fails("1 to 2");
}

#[test]
fn the_output_of_a_killed_job_is_digested() {
    let chatty = "seq -f 'INFO request %g' 90000; echo > ready; sleep 600";
    let [.., killed] = World::new().calls([
        bash("mkfifo ready"),
        call("Bash", json!({ "command": chatty, "run_in_background": true })),
        bash("cat ready"),
        call("KillShell", json!({ "shell_id": 1 })),
    ]);
    assert!(killed.says("output:").says("[killed]").text.len() < 5000);
}
