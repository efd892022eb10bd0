//! End-to-end tests: the real binary and its real components, against scripted services on loopback.

mod support;

mod agent_files;
mod awkward_files;
mod background;
mod bridges;
mod bundled_tools;
mod chat_servers;
mod command_line;
mod compaction;
mod context_profiles;
mod ctx_tools;
mod digests;
mod documents;
mod editing;
mod editors;
mod every_provider;
#[cfg(target_os = "linux")]
mod everyday_commands;
mod failover;
mod faults;
mod fuzz;
mod history;
mod hook_events;
mod hooks;
mod importing;
mod inquiries;
mod installed;
mod instructions;
mod jobs;
mod layers;
mod limits;
mod live;
mod logins;
mod mcp_habits;
mod mcp_requests;
mod mcp_servers;
mod mcp_sign_in;
mod memory;
mod model_habits;
mod network;
mod notes;
mod patches;
mod permissions;
mod phones;
mod plugin_authors;
mod plugin_limits;
mod plugins;
mod profile_extras;
mod profiles;
mod project_bounds;
mod read_modes;
mod reading;
mod recordings;
#[cfg(target_os = "linux")]
mod releases;
mod repairs;
mod repl_commands;
mod repl_input;
mod repl_keys;
mod repl_screen;
mod repl_turns;
mod reviews;
mod rewind;
mod rule_files;
#[cfg(target_os = "linux")]
mod rules_in_commands;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod sandbox_files;
#[cfg(target_os = "linux")]
mod sandbox_git;
#[cfg(target_os = "linux")]
mod sandbox_network;
mod script_flags;
mod searching;
#[cfg(target_os = "linux")]
mod secrets;
mod sessions;
mod shell;
mod sign_in;
mod skills;
mod spanish;
mod store;
mod streams;
mod subagents;
mod tasks;
mod team_contests;
mod team_merges;
mod team_outcomes;
mod team_packages;
mod team_remedies;
mod team_runs;
mod team_setup;
mod team_steering;
mod telegram;
mod toolchains;
mod trust;
mod undo_cases;
mod undo_limits;
mod undo_sequences;
mod web_search;
mod whatsapp;
mod worktrees;
mod written_files;
