//! End-to-end tests: the real binary and its real components, against scripted services on loopback.

mod support;

mod bundled_tools;
mod chat_servers;
mod command_line;
mod compaction;
mod context_profiles;
mod ctx_tools;
mod digests;
mod editing;
mod failover;
mod history;
mod hooks;
mod instructions;
mod limits;
mod live;
mod logins;
mod mcp_habits;
mod mcp_servers;
mod mcp_sign_in;
mod memory;
mod network;
mod notes;
mod permissions;
mod plugin_limits;
mod plugins;
mod profiles;
mod read_modes;
mod reading;
mod recordings;
mod repl_commands;
mod repl_input;
mod repl_screen;
mod repl_turns;
mod rewind;
#[cfg(target_os = "linux")]
mod sandbox;
mod searching;
mod shell;
mod sign_in;
mod skills;
mod store;
mod streams;
mod subagents;
mod tasks;
mod toolchains;
