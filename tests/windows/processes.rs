//! Commands and hooks, and the end of all that they start.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use crate::support::*;

const PORT_VARIABLE: &str = "LINGER_PORT";

/// This is not a test. The others run it as a process that stays, and whose end they can see.
#[test]
#[ignore = "other tests start it"]
fn linger() {
    let Ok(port) = std::env::var(PORT_VARIABLE) else { return };
    let mut connection = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    assert!(connection.read(&mut [0]).is_ok());
}

/// Gives a command whose grandchild connects to us, and the connection.
fn lingering_command(world: &World) -> (Receiver<TcpStream>, &'static str) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let program = std::env::current_exe().unwrap();
    let script = format!("@set {PORT_VARIABLE}={port}\r\n@\"{}\" --ignored linger\r\n", program.display());
    world.file("linger.cmd", script);
    let (sender, connections) = channel();
    std::thread::spawn(move || sender.send(listener.accept().unwrap().0));
    (connections, "exec cmd //c .\\\\linger.cmd")
}

#[track_caller]
fn assert_ends(mut connection: TcpStream) {
    connection.set_read_timeout(Some(PATIENCE)).unwrap();
    let ending = connection.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(ending, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{ending:?}");
}

#[test]
fn a_command_has_its_status_its_text_and_the_last_ones_directory() {
    let world = World::new();
    world.file("sub folder/a.txt", "inside");
    let [failed, _, shown, quoted] = world.calls(
        ALLOWED,
        [
            bash("echo oops >&2; exit 3"),
            bash("cd 'sub folder'"),
            read("a.txt"),
            bash(r#"printf '%s\n' 'año "a\\b" %PATH% *'"#),
        ],
    );
    failed.fails("oops").fails("3");
    shown.says("inside");
    quoted.says(r#"año "a\\b" %PATH% *"#);
}

#[test]
fn killing_a_job_ends_its_whole_tree() {
    let world = World::new();
    let (connections, command) = lingering_command(&world);
    let (kill, release_kill) = reply([call("KillShell", json!({ "shell_id": "1" }))]).paced();
    let (last, _release_last) = say("Done.").paced();
    let service =
        Service::claude([reply([call("Bash", json!({ "command": command, "run_in_background": true }))]), kill, last]);
    let _running = world.start(&service, &[&["-p", "Go"], ALLOWED].concat());
    let connection = connections.recv_timeout(PATIENCE).unwrap();
    drop(release_kill);
    assert_ends(connection);
}

#[test]
fn commands_end_even_if_we_are_killed() {
    let world = World::new();
    let (connections, command) = lingering_command(&world);
    let service = Service::claude([reply([bash(command)])]);
    let mut command = world.bare(&[&["-p", "Go"], ALLOWED].concat());
    let mut context = command.envs(service.environment()).stdin(std::process::Stdio::null()).spawn().unwrap();
    let connection = connections.recv_timeout(PATIENCE).unwrap();
    context.kill().unwrap();
    context.wait().unwrap();
    assert_ends(connection);
}

#[test]
fn a_server_that_never_reads_its_input_ends_with_us() {
    let world = World::new();
    let (connections, _) = lingering_command(&world);
    world.cli(&["mcp", "add", "stuck", "--", world.project.join("linger.cmd").to_str().unwrap()]).succeeded();
    let (last, release) = say("Done.").paced();
    let service = Service::claude([last]);
    let running = world.start(&service, &["-p", "Go"]);
    let connection = connections.recv_timeout(PATIENCE).unwrap();
    drop(release);
    running.wait().succeeded();
    assert_ends(connection);
}

#[test]
fn a_hook_reads_the_call_and_can_refuse_it() {
    let world = World::new();
    world.file("a.txt", "one");
    let script =
        r#"read -r call; [[ $call == *a.txt* && -f "$CLAUDE_PROJECT_DIR/a.txt" ]] && echo "not that" >&2 && exit 2"#;
    world.settings(json!({ "hooks": { "PreToolUse": [{ "hooks": [{ "type": "command", "command": script }] }] } }));
    let [result] = world.calls(&[], [read("a.txt")]);
    result.fails("not that");
}
