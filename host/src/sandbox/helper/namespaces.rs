//! Gives the helper its own mounts, network, processes and IPC.

use std::fs;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use rustix::net::AddressFamily;
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::{checked, socket};

/// Returns in a new process, the first of its namespace. It takes the old one's place as our caller's child. It must be
/// called while there is one thread.
pub fn enter() -> Result<()> {
    let spaces = UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    // SAFETY: only sharing the table of descriptors can be ended unsoundly, and these flags leave that alone.
    let unshare = |further| unsafe { unshare_unsafe(spaces | further) };
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    // Root does without a user namespace if it can, as that would make other owners' files unwritable.
    if unshare(UnshareFlags::empty()).is_err() {
        unshare(UnshareFlags::NEWUSER).context("cannot create a user namespace")?;
        for (file, content) in [
            ("setgroups", "deny".into()),
            ("uid_map", format!("{user} {user} 1")),
            ("gid_map", format!("{group} {group} 1")),
        ] {
            fs::write(format!("/proc/self/{file}"), content).context("user namespaces are restricted")?;
        }
    }
    // SAFETY: with one thread, forking is sound, and the old process does nothing but exit.
    unsafe {
        if checked(libc::syscall(libc::SYS_clone, libc::CLONE_PARENT | libc::SIGCHLD, 0, 0, 0, 0))? != 0 {
            libc::_exit(0);
        }
    }
    start_loopback().context("cannot start the loopback")?;
    // The network is the sandbox's own, so its low ports are nobody's privilege.
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").ok();
    Ok(())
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
