//! Gives the helper its own mounts. Its network, processes and IPC are its own too, or those of an earlier helper
//! whose commands are still running.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Result};
use rustix::net::AddressFamily;
use rustix::process::{DumpableBehavior, getegid, geteuid, set_dumpable_behavior};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::{checked, socket};

/// Returns in a new process, which takes the old one's place as our caller's child. It must be called while there is
/// one thread. `shared` is empty, or another sandbox's namespaces of users, the network, IPC and perhaps processes.
pub fn enter(shared: Vec<OwnedFd>) -> Result<()> {
    if shared.is_empty() {
        create()?;
    } else {
        join(&shared).context("cannot join the running sandbox")?;
    }
    // SAFETY: with one thread, forking is sound, and the old process does nothing but exit.
    unsafe {
        if checked(libc::syscall(libc::SYS_clone, libc::CLONE_PARENT | libc::SIGCHLD, 0, 0, 0, 0))? != 0 {
            libc::_exit(0);
        }
    }
    Ok(())
}

fn create() -> Result<()> {
    let spaces = UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    // Root does without a user namespace if it can, as that would make other owners' files unwritable.
    if unshare(spaces).is_err() {
        unshare(spaces | UnshareFlags::NEWUSER).context("cannot create a user namespace")?;
        for (file, content) in [
            ("setgroups", "deny".into()),
            ("uid_map", format!("{user} {user} 1")),
            ("gid_map", format!("{group} {group} 1")),
        ] {
            fs::write(format!("/proc/self/{file}"), content).context("user namespaces are restricted")?;
        }
    }
    start_loopback().context("cannot start the loopback")?;
    // The network is the sandbox's own, so its low ports are nobody's privilege.
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").ok();
    Ok(())
}

fn join(shared: &[OwnedFd]) -> Result<()> {
    let [users, others @ ..] = shared else { return Ok(()) };
    // Running commands will see this process while it still has the real file system.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    if rustix::fs::fstat(users)?.st_ino != rustix::fs::stat("/proc/self/ns/user")?.st_ino {
        move_into_link_name_space(users.as_fd(), None)?;
    }
    for namespace in others {
        move_into_link_name_space(namespace.as_fd(), None)?;
    }
    let shares_processes = matches!(others, [_network, _ipc, _processes]);
    unshare(if shares_processes { UnshareFlags::NEWNS } else { UnshareFlags::NEWNS | UnshareFlags::NEWPID })?;
    Ok(())
}

fn unshare(flags: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: only sharing the table of descriptors can be ended unsoundly, and no caller asks for that.
    unsafe { unshare_unsafe(flags) }
}

fn start_loopback() -> Result<()> {
    let socket = socket(AddressFamily::INET)?;
    // SAFETY: all zeroes is a valid request, and it outlives the call.
    unsafe {
        let mut loopback: libc::ifreq = std::mem::zeroed();
        loopback.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        loopback.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &loopback))?;
    }
    Ok(())
}
