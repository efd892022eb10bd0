//! The ways in which the sandbox can hinder a command.

use std::path::PathBuf;

use context_permissions::Destination;

use super::hosts::HostProblem;
use crate::sandbox::SettingsChange;

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The user can be asked to open this path.
    Closed(PathBuf),
    /// A deny rule keeps this path from being read or changed.
    Denied(PathBuf),
    /// No checkpoint holds this path, and the user can be asked to let it be changed.
    Unsaved(PathBuf),
    /// The command changed settings that can run code.
    ChangedSettings(SettingsChange),
    /// The command could not write to these settings.
    GuardedSettings(PathBuf),
    /// The command made a file that a rule forbids writing, and it now has this name.
    MadeForbiddenFile(PathBuf),
    /// The user has something at this path, outside the project, and commands do not see it.
    Hidden(PathBuf),
    /// The command could not write to this path, outside the project.
    ReadOnly(PathBuf),
    /// The command could not write to the user's `/tmp`, where it has none of its own.
    SharedTemporary,
    /// The command could not write to the project, as this is plan mode.
    Planning,
    /// The command made this path in the sandbox's own home folder, and not in the user's.
    MadeInOwnHome(PathBuf),
    Host(Destination, HostProblem),
    /// A program tried to reach another machine without the proxy.
    Unproxied,
    /// Commands have no network here at all.
    NoNetwork,
    /// The user has a server on this port, which commands cannot reach.
    ClosedPort(u16),
    /// The user's environment has this variable, and commands do not get it.
    WithheldVariable(String),
    /// git could not sign, as the user's keys are out of reach.
    SigningKeys,
}
