//! Finding and ending the processes of one command. Each command leads a session of its own, which
//! its descendants stay in even when they start a new process group, as `timeout` does.

use std::collections::HashSet;

use rustix::process::{self, Pid, Signal, WaitOptions};

pub struct Process {
    pub id: Pid,
    pub command: String,
}

/// Makes the calling process lead a new session, which also cuts it off from the terminal.
pub fn lead_session() -> std::io::Result<()> {
    process::setsid()?;
    Ok(())
}

pub fn parse_id(digits: &str) -> Option<Pid> {
    Pid::from_raw(digits.parse::<u32>().ok()?.try_into().ok()?)
}

pub fn exists(id: Pid) -> bool {
    process::test_kill_process(id).is_ok()
}

pub fn group_exists(leader: Pid) -> bool {
    process::test_kill_process_group(leader).is_ok()
}

pub fn kill_sessions(sessions: &[Pid]) {
    for process in in_sessions(sessions) {
        send(process.id, Signal::KILL);
    }
    for &leader in sessions {
        send_to_group(leader, Signal::KILL);
    }
}

pub fn in_session(session: Pid) -> Vec<Process> {
    in_sessions(&[session])
}

/// Signals a command's session, and on Linux its processes that have left that, as with `setsid`.
pub fn signal_job(session: Pid, signal: Signal) {
    let mark = format!("CONTEXT_JOB={}", session.as_raw_pid());
    let has_mark = |id: Pid| {
        let variables = std::fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        variables.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes())
    };
    // They are found first, as the trail ends when a parent dies.
    let heads = children_of(process::getpid()).into_iter().filter(|&id| belongs(id, &[session]) || has_mark(id));
    let strays: Vec<_> = with_descendants(heads.collect()).into_iter().filter(|&id| !belongs(id, &[session])).collect();
    send_to_group(session, signal);
    for member in in_session(session) {
        if process::getpgid(Some(member.id)) != Ok(session) {
            send(member.id, signal);
        }
    }
    for stray in strays {
        send(stray, signal);
    }
}

/// On systems other than Linux, it finds none.
fn children_of(parent: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    children.split_whitespace().filter_map(parse_id).collect()
}

fn with_descendants(mut family: Vec<Pid>) -> Vec<Pid> {
    let mut index = 0;
    while let Some(&member) = family.get(index) {
        family.extend(children_of(member));
        index += 1;
    }
    family
}

/// The inode of each socket that one of our descendants has open.
pub fn sockets_of_descendants() -> HashSet<u64> {
    let mut sockets = HashSet::new();
    for id in with_descendants(children_of(process::getpid())) {
        for entry in std::fs::read_dir(format!("/proc/{id}/fd")).into_iter().flatten().flatten() {
            let target = entry.path().read_link().unwrap_or_default();
            let inode = target.to_str().and_then(|name| name.strip_prefix("socket:[")?.strip_suffix(']'));
            sockets.extend(inode.and_then(|inode| inode.parse::<u64>().ok()));
        }
    }
    sockets
}

/// Makes us the parent of any descendant whose own parent has gone.
pub fn adopt_orphans() {
    // Without this, orphans are still found by their session.
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid())).ok();
}

/// Whether we have adopted a process that is still there. Linux gives orphans to the main thread, which must be the one
/// that asks. The children that other threads have started do not count.
#[cfg(target_os = "linux")]
pub fn has_adopted_children() -> bool {
    use process::{WaitId, WaitIdOptions};
    let only_this_thread = WaitIdOptions::from_bits_retain(libc::__WNOTHREAD as u32);
    process::waitid(
        WaitId::All,
        WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT | only_this_thread,
    )
    .is_ok()
}

#[cfg(not(target_os = "linux"))]
pub fn has_adopted_children() -> bool {
    false
}

/// Collects the children that have ended. Says whether any is left.
pub fn reap_children() -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            still_running => return still_running.is_ok(),
        }
    }
}

/// Signals the rest of our session, and on Linux our descendants that have left it. Says whether there were any.
pub fn signal_descendants(signal: Signal) -> bool {
    let own = process::getpid();
    let mut sessions: Vec<_> = with_descendants(children_of(own)).into_iter().filter_map(session_of).collect();
    sessions.push(own);
    let mut has_signalled = false;
    for member in in_sessions(&sessions) {
        has_signalled |= member.id != own && send(member.id, signal);
    }
    has_signalled
}

/// Says whether the process was still there.
fn send(target: Pid, signal: Signal) -> bool {
    process::kill_process(target, signal).is_ok()
}

fn send_to_group(leader: Pid, signal: Signal) -> bool {
    process::kill_process_group(leader, signal).is_ok()
}

/// rustix cannot express the answer 0, which is given for a session whose leader is outside our namespace.
fn session_of(id: Pid) -> Option<Pid> {
    // SAFETY: getsid only reads.
    Pid::from_raw(unsafe { libc::getsid(id.as_raw_pid()) }.max(0))
}

fn belongs(id: Pid, sessions: &[Pid]) -> bool {
    session_of(id).is_some_and(|session| sessions.contains(&session))
}

/// The live processes of these sessions. Zombies are left out.
#[cfg(target_os = "linux")]
fn in_sessions(sessions: &[Pid]) -> Vec<Process> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| parse_id(entry.file_name().to_str()?)).filter(|&id| belongs(id, sessions));
    let describe = |id| {
        let status = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        let state = status.get(status.iter().rposition(|&byte| byte == b')')? + 2)?;
        let arguments = std::fs::read(format!("/proc/{id}/cmdline")).ok().filter(|_| *state != b'Z')?;
        Some(Process { id, command: String::from_utf8_lossy(&arguments).replace('\0', " ").trim_end().into() })
    };
    ids.filter_map(describe).collect()
}

/// The live processes of these sessions. Zombies are left out. `ps` is setuid, so Seatbelt would not let it run.
#[cfg(target_os = "macos")]
fn in_sessions(sessions: &[Pid]) -> Vec<Process> {
    // The system allows no more processes than this.
    let mut ids: Vec<libc::pid_t> = vec![0; 100_000];
    // SAFETY: the size is that of the buffer.
    let count = unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), size_of_val(&ids[..]) as i32) };
    ids.truncate(count.max(0) as usize);
    let describe = |id: Pid| {
        let mut path = [0; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
        // SAFETY: the size is that of the buffer.
        let length = unsafe { libc::proc_pidpath(id.as_raw_pid(), path.as_mut_ptr().cast(), path.len() as u32) };
        // A zombie no longer has a program.
        let program = path.get(..usize::try_from(length).ok()?).filter(|program| !program.is_empty())?;
        Some(Process { id, command: String::from_utf8_lossy(program).into() })
    };
    ids.into_iter().filter_map(Pid::from_raw).filter(|&id| belongs(id, sessions)).filter_map(describe).collect()
}
