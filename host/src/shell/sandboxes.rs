//! The sandboxes of one shell. A sandbox cannot be changed, so a new rule or mode needs a new one. The earlier one
//! stays for as long as its commands run, and the two share a network.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use context_language::{Message, message};
use context_permissions::Policy;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::hosts::HostGate;
use crate::access::Permissions;
use crate::config::variable;
use crate::net::proxy;
use crate::sandbox::{GUARDS_ARE_FIXED, Layout, Runner, Tier};

#[derive(Default)]
pub struct Sandboxes {
    /// The oldest comes first.
    running: Vec<Sandbox>,
    /// The sandbox that was last chosen, and what it was chosen for.
    chosen: Option<(Arc<Runner>, Circumstances)>,
    pub shortfall: Option<Shortfall>,
}

struct Sandbox {
    runner: Arc<Runner>,
    /// It is started with the first command.
    proxy: Option<AbortOnDropHandle<()>>,
}

/// All that a layout depends on and that can change.
struct Circumstances {
    policy: Arc<Policy>,
    has_repository: bool,
    is_read_only: bool,
}

/// Why a better tier is not available.
#[derive(Clone)]
pub struct Shortfall {
    pub reason: Message,
    /// Whether the machine refused the better tier. Otherwise it was not asked for.
    pub is_forced: bool,
}

impl Circumstances {
    fn are_the_same(&self, other: &Circumstances) -> bool {
        Arc::ptr_eq(&self.policy, &other.policy)
            && self.has_repository == other.has_repository
            && self.is_read_only == other.is_read_only
    }
}

impl Sandboxes {
    pub fn runners(&self) -> Vec<Arc<Runner>> {
        self.running.iter().map(|sandbox| sandbox.runner.clone()).collect()
    }

    /// The sandbox for a command that starts now.
    pub fn choose(&mut self, permissions: &Permissions, scratch: &Path, is_read_only: bool) -> Result<Arc<Runner>> {
        let has_repository = permissions.project.repository().is_some();
        let now = Circumstances { policy: permissions.policy(), has_repository, is_read_only };
        if let Some((runner, before)) = &self.chosen
            && !GUARDS_ARE_FIXED
            && before.are_the_same(&now)
            && !runner.is_broken()
        {
            return Ok(runner.clone());
        }
        self.running.retain(|sandbox| !sandbox.runner.is_broken());
        let layout = permissions.layout(scratch, is_read_only);
        let runner = match self.running.iter().find(|sandbox| sandbox.runner.layout.as_ref() == Some(&layout)) {
            Some(sandbox) => sandbox.runner.clone(),
            None => {
                let runner = Arc::new(self.start(layout, permissions.project.is_whole_home())?);
                self.running.push(Sandbox { runner: runner.clone(), proxy: None });
                runner
            }
        };
        self.chosen = Some((runner.clone(), now));
        Ok(runner)
    }

    pub fn start_proxies(&mut self, gate: &Arc<HostGate>) -> Result<()> {
        for sandbox in &mut self.running {
            if let Some(listener) = sandbox.runner.take_proxy_listener() {
                listener.set_nonblocking(true)?;
                let task = tokio::spawn(proxy::serve(TcpListener::from_std(listener)?, gate.clone()));
                sandbox.proxy = Some(AbortOnDropHandle::new(task));
            }
        }
        Ok(())
    }

    /// Closes the sandboxes in which nothing runs.
    pub fn close_idle(&mut self) {
        let mut are_needed: Vec<_> = self.running.iter().map(|sandbox| sandbox.runner.has_processes()).collect();
        // Later sandboxes live among the first one's processes, and would end with it.
        if are_needed.contains(&true)
            && let Some(first) = self.running.iter().position(|sandbox| !sandbox.runner.is_read_only())
        {
            are_needed[first] = true;
        }
        for (sandbox, is_needed) in std::mem::take(&mut self.running).into_iter().zip(are_needed) {
            if is_needed {
                self.running.push(sandbox);
            } else {
                sandbox.runner.close();
            }
        }
    }

    fn start(&mut self, layout: Layout, is_whole_home: bool) -> Result<Runner> {
        self.close_idle();
        let runners = self.runners();
        if let Some(peer) = runners.iter().find(|runner| !runner.is_read_only()).or(runners.first()) {
            return Runner::start(peer.tier, Some(layout), Some(peer));
        }
        let (tiers, mut reasons): (&[Tier], Vec<Message>) = match variable("CONTEXT_SANDBOX").as_deref() {
            _ if is_whole_home => (&[], vec![message!("the project is your whole home folder")]),
            Some("landlock") => (&[Tier::Landlock], vec![message!("CONTEXT_SANDBOX is set")]),
            Some("off") => (&[], vec![message!("CONTEXT_SANDBOX is set")]),
            _ => (Tier::CANDIDATES, Vec::new()),
        };
        let mut attempts = tiers.iter().map(|&tier| Runner::start(tier, Some(layout.clone()), None));
        let best = attempts.find_map(|attempt| attempt.inspect_err(|error| reasons.push(message!("{error:#}"))).ok());
        let runner = best.map_or_else(|| Runner::start(Tier::Off, Some(layout.clone()), None), Ok)?;
        let reason = reasons.into_iter().reduce(|earlier, reason| message!("{earlier}; {reason}"));
        tracing::debug!(tier = ?runner.tier, reason = reason.as_ref().map(Message::english), "started a sandbox");
        let is_forced = tiers.contains(&Tier::Full);
        self.shortfall = reason.map(|reason| Shortfall { reason, is_forced });
        Ok(runner)
    }
}
