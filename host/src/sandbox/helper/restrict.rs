//! Capabilities, Landlock and seccomp. Each binds the calling thread and all that it starts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use rustix::process::{DumpableBehavior, geteuid, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::sandbox::Tier;
use crate::sandbox::layout::Layout;

/// With these, root works on a project that another user owns.
const FILE_CAPABILITIES: CapabilitySet =
    CapabilitySet::CHOWN.union(CapabilitySet::DAC_OVERRIDE).union(CapabilitySet::FOWNER);

/// Says whether the Unix sockets of outside programs are out of reach wherever they lie.
pub fn this_thread(tier: Tier, layout: &Layout) -> Result<bool> {
    if tier == Tier::Off {
        return Ok(false);
    }
    drop_privileges()?;
    let required = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let scopes_sockets = required().handle_access(AccessFs::ResolveUnix).is_ok();
    let mut families = Vec::new();
    if tier == Tier::Landlock {
        // Earlier versions let a command truncate any file.
        let ruleset = required()
            .handle_access(AccessFs::from_all(ABI::V3))
            .context("this kernel lacks Landlock 3 (Linux 6.2)")?;
        let ruleset = ruleset.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::from_all(ABI::V9))?;
        let readable = layout.readable.iter().flat_map(|path| without(path, &layout.hidden));
        let system = ["/proc", "/dev/random", "/dev/urandom"].map(PathBuf::from);
        let devices = ["/dev/null", "/dev/zero", "/dev/full"].map(PathBuf::from);
        let writable = layout.writable.iter().chain([&layout.scratch]).chain(&devices);
        let writing = AccessFs::from_all(ABI::V3) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        ruleset
            .scope(Scope::from_all(ABI::V6))?
            .create()?
            .add_rules(path_beneath_rules(readable.chain(system), AccessFs::from_read(ABI::V3)))?
            .add_rules(path_beneath_rules(writable, writing))?
            .restrict_self()?;
        families.extend(scopes_sockets.then_some(libc::AF_UNIX));
    } else {
        if scopes_sockets {
            // Any Landlock domain forbids moving files between folders, unless it says otherwise.
            let ruleset = required().handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?.create()?;
            ruleset.add_rules(path_beneath_rules(["/"], AccessFs::Refer))?.restrict_self()?;
        }
        families.extend([libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    filter_system_calls(&families, tier == Tier::Landlock).context("cannot set up seccomp")?;
    Ok(scopes_sockets || tier == Tier::Landlock)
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

/// Denies sockets of any family but `families`, and the calls that lead around the rest.
fn filter_system_calls(families: &[libc::c_int], shares_ipc: bool) -> Result<()> {
    let differs =
        |&family: &libc::c_int| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
    let conditions = families.iter().map(differs).collect::<Result<Vec<_>, _>>()?;
    let other_families = if conditions.is_empty() { Vec::new() } else { vec![SeccompRule::new(conditions)?] };
    let mut rules = BTreeMap::from([(libc::SYS_socket, other_families)]);
    let bypasses = [
        libc::SYS_io_uring_setup,
        libc::SYS_open_by_handle_at,
        libc::SYS_bpf,
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
    ];
    rules.extend(bypasses.map(|call| (call, Vec::new())));
    if shares_ipc {
        rules.extend([libc::SYS_shmat, libc::SYS_msgsnd, libc::SYS_msgrcv].map(|call| (call, Vec::new())));
    }
    // On x86-64 each call has a second number, for the x32 interface.
    if cfg!(target_arch = "x86_64") {
        let x32: Vec<_> = rules.keys().map(|call| (call | 0x4000_0000, Vec::new())).collect();
        rules.extend(x32);
    }
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
