//! The seccomp filters. Each binds the calling thread and all that it starts.

use std::collections::BTreeMap;
use std::os::fd::{FromRawFd, OwnedFd};

use anyhow::Result;
use libc::c_int;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::checked;

/// These lead around the other restrictions.
const BYPASSES: [i64; 6] = [
    libc::SYS_io_uring_setup,
    libc::SYS_open_by_handle_at,
    libc::SYS_bpf,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
];
/// On x86-64 each call has a second number, with this bit set, for the x32 interface.
const X32: i64 = 0x4000_0000;
/// That interface has numbers of its own for `sendmsg` and `sendmmsg`.
const X32_SENDS: [i64; 2] = [518, 538];
/// The bits of a socket's type that are not flags.
const TYPE_BITS: u64 = 0xf;

/// A call is caught if any of its rules matches, or if it has none.
type Rules = BTreeMap<i64, Vec<SeccompRule>>;

pub enum Sockets {
    OwnNetwork,
    SharedNetwork { allows_unix: bool, allows_tcp: bool },
}

pub fn restrict(sockets: Sockets) -> Result<()> {
    let mut rules: Rules = BYPASSES.map(|call| (call, Vec::new())).into();
    match sockets {
        Sockets::OwnNetwork => {
            let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
            rules.insert(libc::SYS_socket, vec![other_family(&families)?]);
        }
        Sockets::SharedNetwork { allows_unix, allows_tcp } => {
            rules.insert(libc::SYS_socket, sockets_on_shared_network(allows_unix, allows_tcp)?);
            rules.extend([libc::SYS_shmat, libc::SYS_msgsnd, libc::SYS_msgrcv].map(|call| (call, Vec::new())));
            // With this flag, sending makes a connection that neither the supervisor nor Landlock sees.
            for (call, argument) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
                let has_flag = SeccompCmpOp::MaskedEq(libc::MSG_FASTOPEN as u64);
                rules.insert(call, vec![SeccompRule::new(vec![condition(argument, has_flag, libc::MSG_FASTOPEN)?])?]);
            }
        }
    }
    if cfg!(target_arch = "x86_64") {
        let calls = rules.keys().chain(&X32_SENDS).chain(&[libc::SYS_listen]);
        let twins: Vec<_> = calls.map(|call| (call | X32, Vec::new())).collect();
        rules.extend(twins);
    }
    Ok(seccompiler::apply_filter(&compile(rules, SeccompAction::Errno(libc::EPERM as u32))?)?)
}

/// Landlock governs plain TCP alone. Programs list the machine's interfaces through the routing socket.
fn sockets_on_shared_network(allows_unix: bool, allows_tcp: bool) -> Result<Vec<SeccompRule>> {
    let is = |argument, value| condition(argument, SeccompCmpOp::Eq, value);
    let is_not = |argument, value| condition(argument, SeccompCmpOp::Ne, value);
    let mut families = vec![libc::AF_NETLINK];
    families.extend(allows_unix.then_some(libc::AF_UNIX));
    let mut rules = vec![SeccompRule::new(vec![is(0, libc::AF_NETLINK)?, is_not(2, libc::NETLINK_ROUTE)?])?];
    for family in [libc::AF_INET, libc::AF_INET6].into_iter().filter(|_| allows_tcp) {
        families.push(family);
        rules.push(SeccompRule::new(vec![is(0, family)?, is_not(2, 0)?, is_not(2, libc::IPPROTO_TCP)?])?);
        for kind in (0..=TYPE_BITS as c_int).filter(|kind| *kind != libc::SOCK_STREAM) {
            rules.push(SeccompRule::new(vec![is(0, family)?, condition(1, SeccompCmpOp::MaskedEq(TYPE_BITS), kind)?])?);
        }
    }
    rules.push(other_family(&families)?);
    Ok(rules)
}

/// Makes the calls that use the network, or open a terminal's other end, wait for whoever reads the descriptor.
pub fn hand_to_supervisor() -> Result<OwnedFd> {
    let mut rules: Rules = [libc::SYS_connect, libc::SYS_bind, libc::SYS_listen].map(|call| (call, Vec::new())).into();
    let opens_terminal = condition(1, SeccompCmpOp::Eq, libc::TIOCGPTPEER as c_int)?;
    rules.insert(libc::SYS_ioctl, vec![SeccompRule::new(vec![opens_terminal])?]);
    // seccompiler lacks this action, so another stands in for it while the filter is compiled.
    let mut program = compile(rules, SeccompAction::Trace(0))?;
    for instruction in &mut program {
        if u32::from(instruction.code) == libc::BPF_RET && instruction.k == libc::SECCOMP_RET_TRACE {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    let filter = libc::sock_fprog { len: program.len().try_into()?, filter: program.as_mut_ptr().cast() };
    // Otherwise a signal could restart a call that the supervisor has already made.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the program outlives the call, its instructions have the kernel's layout, and the result is a new descriptor.
    unsafe {
        let descriptor = checked(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &filter))?;
        Ok(OwnedFd::from_raw_fd(descriptor as c_int))
    }
}

fn other_family(families: &[c_int]) -> Result<SeccompRule> {
    let conditions = families.iter().map(|family| condition(0, SeccompCmpOp::Ne, *family));
    Ok(SeccompRule::new(conditions.collect::<Result<_>>()?)?)
}

fn condition(argument: u8, comparison: SeccompCmpOp, value: c_int) -> Result<SeccompCondition> {
    Ok(SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value as u64)?)
}

fn compile(rules: Rules, on_match: SeccompAction) -> Result<BpfProgram> {
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, on_match, std::env::consts::ARCH.try_into()?)?;
    Ok(filter.try_into()?)
}
