//! Finding and ending the processes of one command. Each command leads a session of its own, which
//! its descendants stay in even when they start a new process group, as `timeout` does.

use libc::{c_int, pid_t};

pub struct Process {
    pub id: pid_t,
    pub command: String,
}

/// Makes the calling process lead a new session, which also cuts it off from the terminal.
pub fn lead_session() -> std::io::Result<()> {
    // SAFETY: setsid has no preconditions, and may be called between fork and exec.
    if unsafe { libc::setsid() } == -1 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}

/// A negative id asks about a process group.
pub fn exists(id: pid_t) -> bool {
    send(id, 0)
}

pub fn kill_sessions(sessions: &[pid_t]) {
    for target in in_sessions(sessions).iter().map(|process| process.id).chain(sessions.iter().map(|session| -session))
    {
        send(target, libc::SIGKILL);
    }
}

pub fn in_session(session: pid_t) -> Vec<Process> {
    in_sessions(&[session])
}

pub fn signal_session(session: pid_t, signal: c_int) {
    send(-session, signal);
    // SAFETY: getpgid only reads.
    for process in in_session(session).iter().filter(|process| unsafe { libc::getpgid(process.id) } != session) {
        send(process.id, signal);
    }
}

/// Makes us the parent of any descendant whose own parent has gone.
pub fn adopt_orphans() {
    // SAFETY: this option takes a plain flag.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1)
    };
}

pub fn has_children() -> bool {
    use rustix::process::{WaitId, WaitIdOptions, waitid};
    waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}

/// Collects the children that have ended. Says whether any is left.
pub fn reap_children() -> bool {
    loop {
        match rustix::process::wait(rustix::process::WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            still_running => return still_running.is_ok(),
        }
    }
}

/// Signals the rest of our session, and on Linux our children that have left it. Says whether there were any.
pub fn signal_descendants(signal: c_int) -> bool {
    let own = std::process::id() as pid_t;
    let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    // SAFETY: getsid only reads.
    let sessions: Vec<_> = children
        .split_whitespace()
        .filter_map(|id| id.parse().ok())
        .map(|id| unsafe { libc::getsid(id) })
        .chain([own])
        .filter(|&id| id > 0)
        .collect();
    in_sessions(&sessions).iter().filter(|process| process.id != own && send(process.id, signal)).count() > 0
}

fn send(target: pid_t, signal: c_int) -> bool {
    // SAFETY: kill has no memory preconditions.
    unsafe { libc::kill(target, signal) == 0 }
}

fn belongs(id: pid_t, sessions: &[pid_t]) -> bool {
    // SAFETY: getsid only reads.
    sessions.contains(&unsafe { libc::getsid(id) })
}

/// The live processes of these sessions. Zombies are left out.
#[cfg(target_os = "linux")]
fn in_sessions(sessions: &[pid_t]) -> Vec<Process> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(|&id| belongs(id, sessions));
    let describe = |id| {
        let status = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        let state = status.get(status.iter().rposition(|&byte| byte == b')')? + 2)?;
        let arguments = std::fs::read(format!("/proc/{id}/cmdline")).ok().filter(|_| *state != b'Z')?;
        Some(Process { id, command: String::from_utf8_lossy(&arguments).replace('\0', " ").trim_end().into() })
    };
    ids.filter_map(describe).collect()
}

/// The live processes of these sessions. Zombies are left out.
#[cfg(not(target_os = "linux"))]
fn in_sessions(sessions: &[pid_t]) -> Vec<Process> {
    let listing = std::process::Command::new("/bin/ps").args(["-A", "-o", "pid=,stat=,args="]).output();
    let describe = |line: &str| {
        let (id, rest) = line.trim_start().split_once(' ')?;
        let (state, command) = rest.trim_start().split_once(' ')?;
        let id = id.parse().ok().filter(|&id| belongs(id, sessions) && !state.starts_with('Z'))?;
        Some(Process { id, command: command.trim().into() })
    };
    String::from_utf8_lossy(&listing.map(|output| output.stdout).unwrap_or_default())
        .lines()
        .filter_map(describe)
        .collect()
}
