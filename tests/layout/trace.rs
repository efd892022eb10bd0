//! Runs a program with a breakpoint at the start of each of its functions, to learn which ones it calls.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::sys::ptrace::{self, Event, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

/// The `int3` instruction of x86-64.
const BREAKPOINT: u8 = 0xcc;

/// The names of the functions that ran, in the program or in any copy of itself that it started.
pub fn called_functions(binary: &Path, arguments: &[String]) -> BTreeSet<String> {
    let mut tracer = Tracer { binary, names: functions_of(binary), first_bytes: BTreeMap::new() };
    let mut command = Command::new(binary);
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(ptrace::traceme()?)) };
    let child = Pid::from_raw(command.args(arguments).spawn().unwrap().id().cast_signed());
    waitpid(child, None).unwrap();
    let follow = Options::PTRACE_O_TRACECLONE | Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK;
    ptrace::setoptions(child, follow | Options::PTRACE_O_TRACEEXEC).unwrap();
    tracer.set_breakpoints(child);
    ptrace::cont(child, None).unwrap();

    let mut called = BTreeSet::new();
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::__WALL)) {
        let (thread, signal) = match status {
            WaitStatus::PtraceEvent(thread, _, event) if event == Event::PTRACE_EVENT_EXEC as i32 => {
                tracer.set_breakpoints(thread);
                (thread, None)
            }
            WaitStatus::Stopped(thread, Signal::SIGTRAP) => {
                called.extend(tracer.pass_breakpoint(thread).into_iter().flatten().cloned());
                (thread, None)
            }
            // A new thread reports itself with SIGSTOP.
            WaitStatus::PtraceEvent(thread, ..) | WaitStatus::Stopped(thread, Signal::SIGSTOP) => (thread, None),
            WaitStatus::Stopped(thread, signal) => (thread, Some(signal)),
            WaitStatus::Exited(thread, code) if thread == child => {
                assert_eq!(code, 0, "the traced program failed");
                continue;
            }
            _ => continue,
        };
        // The thread may have been killed meanwhile.
        ptrace::cont(thread, signal).ok();
    }
    called
}

struct Tracer<'a> {
    binary: &'a Path,
    /// By offset in the loaded binary. Functions with the same code may share one.
    names: BTreeMap<u64, Vec<String>>,
    first_bytes: BTreeMap<u64, u8>,
}

impl Tracer<'_> {
    fn set_breakpoints(&mut self, process: Pid) {
        let program = fs::metadata(format!("/proc/{process}/exe")).unwrap();
        if program.ino() != fs::metadata(self.binary).unwrap().ino() {
            return;
        }
        let (memory, base) = memory_of(process).unwrap();
        for &offset in self.names.keys() {
            let mut first = [0];
            memory.read_exact_at(&mut first, base + offset).unwrap();
            memory.write_all_at(&[BREAKPOINT], base + offset).unwrap();
            self.first_bytes.insert(offset, first[0]);
        }
    }

    /// Removes the breakpoint at which the thread stopped, and gives the function's names.
    fn pass_breakpoint(&self, thread: Pid) -> Option<&Vec<String>> {
        let (memory, base) = memory_of(thread)?;
        let mut registers = ptrace::getregs(thread).ok()?;
        registers.rip -= 1;
        let offset = registers.rip - base;
        memory.write_all_at(&[self.first_bytes[&offset]], registers.rip).ok()?;
        ptrace::setregs(thread, registers).ok()?;
        self.names.get(&offset)
    }
}

/// A process's memory, and the address at which its program is loaded.
fn memory_of(process: Pid) -> Option<(File, u64)> {
    let memory = File::options().read(true).write(true).open(format!("/proc/{process}/mem")).ok()?;
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).ok()?;
    let base = u64::from_str_radix(maps.split('-').next()?, 16).ok()?;
    Some((memory, base))
}

fn functions_of(binary: &Path) -> BTreeMap<u64, Vec<String>> {
    let listing = Command::new("readelf").args(["--syms", "--wide"]).arg(binary).output().unwrap();
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for line in String::from_utf8(listing.stdout).unwrap().lines() {
        if let [_, address, _, "FUNC", _, _, section, name] = line.split_whitespace().collect::<Vec<_>>()[..]
            && section != "UND"
        {
            names.entry(u64::from_str_radix(address, 16).unwrap()).or_default().push(name.to_owned());
        }
    }
    assert!(!names.is_empty(), "{} has no symbols", binary.display());
    names
}
