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

/// A quick look at the leader's own group, without listing every process.
pub fn group_exists(session: pid_t) -> bool {
    send(-session, 0)
}

pub fn signal_session(session: pid_t, signal: c_int) {
    send(-session, signal);
    // SAFETY: getpgid only reads.
    for process in in_session(session).iter().filter(|process| unsafe { libc::getpgid(process.id) } != session) {
        send(process.id, signal);
    }
}

fn send(target: pid_t, signal: c_int) -> bool {
    // SAFETY: kill has no memory preconditions.
    unsafe { libc::kill(target, signal) == 0 }
}

fn belongs(id: pid_t, session: pid_t) -> bool {
    // SAFETY: getsid only reads.
    unsafe { libc::getsid(id) == session }
}

/// The live processes of a session. Zombies are left out.
#[cfg(target_os = "linux")]
pub fn in_session(session: pid_t) -> Vec<Process> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(|&id| belongs(id, session));
    let describe = |id| {
        let status = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        let state = status.get(status.iter().rposition(|&byte| byte == b')')? + 2)?;
        let arguments = std::fs::read(format!("/proc/{id}/cmdline")).ok().filter(|_| *state != b'Z')?;
        Some(Process { id, command: String::from_utf8_lossy(&arguments).replace('\0', " ").trim_end().into() })
    };
    ids.filter_map(describe).collect()
}

/// The live processes of a session. Zombies are left out.
#[cfg(not(target_os = "linux"))]
pub fn in_session(session: pid_t) -> Vec<Process> {
    let listing = std::process::Command::new("/bin/ps").args(["-A", "-o", "pid=,stat=,args="]).output();
    let describe = |line: &str| {
        let (id, rest) = line.trim_start().split_once(' ')?;
        let (state, command) = rest.trim_start().split_once(' ')?;
        let id = id.parse().ok().filter(|&id| belongs(id, session) && !state.starts_with('Z'))?;
        Some(Process { id, command: command.trim().into() })
    };
    String::from_utf8_lossy(&listing.map(|output| output.stdout).unwrap_or_default())
        .lines()
        .filter_map(describe)
        .collect()
}
