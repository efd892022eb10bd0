//! Context Code, a coding agent for the terminal. `docs/architecture.md` describes the layers.

pub mod cli;

mod acp;
mod serve;
mod terminal;

mod background;

mod headless;
mod phones;

pub mod session;

mod commands;

mod bridges;
mod teams;

mod agent;
mod import;
mod tools;
mod window;

mod knowledge;
mod mcp;
mod providers;

mod plugins;

mod shell;

mod access;

mod sandbox;

mod net;
mod project;

mod store;

mod config;
mod conversation;
mod log;

mod sys;

#[cfg(test)]
#[path = "../../tests/e2e/support/mutation.rs"]
mod mutation;
