//! Takes capabilities, files and system calls from the calling thread, and from all that it starts.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
    path_beneath_rules,
};
use rustix::process::{DumpableBehavior, geteuid, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs};

use super::supervisor;
use super::system_calls::{self, Sockets};
use crate::sandbox::Tier;
use crate::sandbox::layout::Layout;

/// With these, root works on a project that another user owns.
const FILE_CAPABILITIES: CapabilitySet =
    CapabilitySet::CHOWN.union(CapabilitySet::DAC_OVERRIDE).union(CapabilitySet::FOWNER);

#[derive(Default)]
pub struct Restricted {
    /// Whether the Unix sockets of outside programs are out of reach wherever they lie.
    pub hides_sockets: bool,
    /// The calls that a supervisor must answer arrive here.
    pub notifications: Option<OwnedFd>,
}

pub fn this_thread(tier: Tier, layout: &Layout, own_home: &Path) -> Result<Restricted> {
    if tier == Tier::Off {
        return Ok(Restricted::default());
    }
    drop_privileges()?;
    let scopes_sockets = required().handle_access(AccessFs::ResolveUnix).is_ok();
    if tier == Tier::Full {
        if scopes_sockets {
            // Any Landlock domain forbids moving files between folders, unless it says otherwise.
            let ruleset = required().handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?.create()?;
            ruleset.add_rules(path_beneath_rules(["/"], AccessFs::Refer))?.restrict_self()?;
        }
        system_calls::restrict(Sockets::OwnNetwork).context("cannot set up seccomp")?;
        return Ok(Restricted { hides_sockets: scopes_sockets, notifications: None });
    }
    confine_to(layout, own_home)?;
    let can_supervise = required().handle_access(AccessNet::from_all(ABI::V4)).is_ok() && supervisor::is_possible();
    // It fails if another program already supervises us, and commands then have no network.
    let notifications = if can_supervise { system_calls::hand_to_supervisor().ok() } else { None };
    let sockets = Sockets::SharedNetwork { allows_unix: scopes_sockets, allows_tcp: notifications.is_some() };
    system_calls::restrict(sockets).context("cannot set up seccomp")?;
    Ok(Restricted { hides_sockets: true, notifications })
}

fn required() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

fn confine_to(layout: &Layout, own_home: &Path) -> Result<()> {
    // Earlier versions let a command truncate any file.
    let ruleset =
        required().handle_access(AccessFs::from_all(ABI::V3)).context("this kernel lacks Landlock 3 (Linux 6.2)")?;
    let ruleset = ruleset.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::from_all(ABI::V9))?;
    let mut readable: Vec<_> = ["/proc", "/dev/random", "/dev/urandom"].map(PathBuf::from).into();
    readable.extend(layout.readable.iter().chain(&layout.caches).flat_map(|path| without(path, &layout.hidden)));
    let mut writable = vec![layout.scratch.clone(), own_home.into()];
    let with_project = if layout.is_read_only { &mut readable } else { &mut writable };
    with_project.extend(layout.writable.iter().cloned());
    let writing = AccessFs::from_all(ABI::V3) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let using = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate;
    ruleset
        .handle_access(AccessNet::from_all(ABI::V4))?
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(ABI::V3)))?
        .add_rules(path_beneath_rules(writable, writing))?
        .add_rules(path_beneath_rules(
            ["/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx"],
            using | AccessFs::IoctlDev,
        ))?
        // It cannot be listed, so the names of other programs' memory stay unknown.
        .add_rules(path_beneath_rules(["/dev/shm"], using | AccessFs::MakeReg | AccessFs::RemoveFile))?
        .restrict_self()?;
    Ok(())
}

/// Landlock can only add rights, so a folder that holds something hidden is granted entry by entry.
fn without(path: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    match hidden.iter().find(|hidden| hidden.starts_with(path) && hidden.exists()) {
        None => vec![path.into()],
        Some(_) if hidden.iter().any(|hidden| hidden == path) => Vec::new(),
        Some(_) => {
            let entries = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
            // A rule on a link opens its target, which is fine for the system's own `/etc/resolv.conf` but not for a folder.
            entries
                .filter(|entry| !(entry.is_symlink() && entry.is_dir()))
                .flat_map(|entry| without(&entry, hidden))
                .collect()
        }
    }
}

fn drop_privileges() -> Result<()> {
    // Commands must not trace the helper, whose other thread is not restricted.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    set_no_new_privs(true)?;
    let kept =
        if geteuid().is_root() { capabilities(None)?.permitted & FILE_CAPABILITIES } else { CapabilitySet::empty() };
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() })?;
    Ok(())
}
