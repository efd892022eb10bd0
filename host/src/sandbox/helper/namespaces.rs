//! Gives the helper its own mounts, network, processes and IPC.

use std::fs;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};

use super::{checked, socket};

/// Returns in a new process, the first of its namespace. It takes the old one's place as our caller's child.
pub fn enter() -> Result<()> {
    const SPACES: libc::c_int = libc::CLONE_NEWNS | libc::CLONE_NEWNET | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;
    // SAFETY: there is one thread so far, so unsharing and forking are sound. Pointers are to live values.
    unsafe {
        let user = libc::geteuid();
        let group = libc::getegid();
        // Root does without a user namespace if it can, as that would make other owners' files unwritable.
        if libc::unshare(SPACES) != 0 {
            checked(libc::unshare(SPACES | libc::CLONE_NEWUSER)).context("cannot create a user namespace")?;
            for (file, content) in [
                ("setgroups", "deny".into()),
                ("uid_map", format!("{user} {user} 1")),
                ("gid_map", format!("{group} {group} 1")),
            ] {
                fs::write(format!("/proc/self/{file}"), content).context("user namespaces are restricted")?;
            }
        }
        if checked(libc::syscall(libc::SYS_clone, libc::CLONE_PARENT | libc::SIGCHLD, 0, 0, 0, 0))? != 0 {
            libc::_exit(0);
        }
        let mut loopback: libc::ifreq = std::mem::zeroed();
        loopback.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        loopback.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        checked(libc::ioctl(socket(libc::AF_INET)?.as_raw_fd(), libc::SIOCSIFFLAGS as _, &loopback))
            .context("cannot start the loopback")?;
    }
    // The network is the sandbox's own, so its low ports are nobody's privilege.
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").ok();
    Ok(())
}
