//! Lets a running program give its terminal back to the shell.
//!
//! A shell waits until the process that it started has ended. So that process, the launcher, only waits and passes signals
//! on, while its child does the work. When the child detaches, the launcher ends.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicI32, Ordering};

use nix::errno::Errno;
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid, setsid};

const DETACHED: Signal = Signal::SIGUSR1;
const HANDLED: [Signal; 7] =
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGTSTP, Signal::SIGCONT, DETACHED];

/// In the launcher, the child's id.
static CHILD: AtomicI32 = AtomicI32::new(0);
/// In a child that has not detached, the launcher's id.
static LAUNCHER: AtomicI32 = AtomicI32::new(0);

/// Returns only in the child. It must be called before any thread is started.
pub fn split() -> io::Result<()> {
    let launcher = getpid();
    // No signal may arrive before the launcher is ready to pass it on.
    let usual_mask = SigSet::from_iter(HANDLED).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // SAFETY: the process has one thread, so the child may do whatever its parent could.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        std::process::exit(stand_in_for(child, &usual_mask)?);
    }
    LAUNCHER.store(launcher.as_raw(), Ordering::Relaxed);
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    if getppid() != launcher {
        return Err(io::ErrorKind::Interrupted.into());
    }
    Ok(usual_mask.thread_set_mask()?)
}

pub fn can_detach() -> bool {
    LAUNCHER.load(Ordering::Relaxed) != 0
}

/// Lets go of the terminal, and has the launcher end with success. It must be called on the main thread.
pub fn detach() -> io::Result<()> {
    let launcher = LAUNCHER.swap(0, Ordering::Relaxed);
    if launcher == 0 {
        return Err(io::ErrorKind::Unsupported.into());
    }
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(None)?;
    setsid()?;
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nothing)?;
    rustix::stdio::dup2_stdout(&nothing)?;
    rustix::stdio::dup2_stderr(&nothing)?;
    Ok(signal::kill(Pid::from_raw(launcher), DETACHED)?)
}

/// Stops and ends as the child does. Gives its exit status.
fn stand_in_for(child: Pid, usual_mask: &SigSet) -> io::Result<i32> {
    CHILD.store(child.as_raw(), Ordering::Relaxed);
    for handled in HANDLED {
        set_handler(handled, SigHandler::SigAction(pass_on))?;
    }
    usual_mask.thread_set_mask()?;
    loop {
        match waitpid(child, Some(WaitPidFlag::WUNTRACED)) {
            Ok(WaitStatus::Exited(_, status)) => return Ok(status),
            Ok(WaitStatus::Stopped(_, Signal::SIGTSTP)) => {
                set_handler(Signal::SIGTSTP, SigHandler::SigDfl)?;
                signal::raise(Signal::SIGTSTP)?;
                set_handler(Signal::SIGTSTP, SigHandler::SigAction(pass_on))?;
            }
            Ok(WaitStatus::Signaled(_, killer, _)) => return Ok(128 + killer as i32),
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

fn set_handler(handled: Signal, handler: SigHandler) -> nix::Result<()> {
    // SAFETY: our one handler makes only calls that are safe in a signal handler.
    unsafe { signal::sigaction(handled, &SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty())) }.map(drop)
}

extern "C" fn pass_on(number: libc::c_int, details: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let child = CHILD.load(Ordering::Relaxed);
    // SAFETY: the kernel gives valid details, and both calls are safe in a signal handler.
    unsafe {
        let sender = (*details).si_pid();
        if number == DETACHED as i32 && sender == child {
            libc::_exit(0);
        }
        // The terminal's keys reach the child by themselves. A hang-up goes only to the leader of the session.
        let is_from_keyboard = sender == 0 && matches!(number, libc::SIGINT | libc::SIGQUIT | libc::SIGTSTP);
        if sender != child && !is_from_keyboard {
            libc::kill(child, number);
        }
    }
}
