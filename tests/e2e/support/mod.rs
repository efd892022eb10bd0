//! What the tests and the benchmark share.

mod background;
mod builds;
mod chat_log;
mod checkpoints;
mod editor;
mod http;
pub mod mutation;
mod providers;
mod pty;
mod routes;
mod running;
mod script;
mod service;
mod strict;
mod team;
mod telegram;
mod wire;
mod world;

pub use background::*;
pub use builds::*;
pub use chat_log::ChatLog;
pub use checkpoints::{Tree, noise};
pub use editor::Editor;
pub use http::{Ending, Incoming, Response, Tls, listen, proxy_to, serve};
pub use providers::*;
pub use pty::*;
pub use running::{Finished, PATIENCE, Running, with_program};
pub use script::*;
pub use serde_json::{Value, json};
pub use service::{KEY, Request, Service, ToolResult};
pub use strict::list;
pub use team::*;
pub use telegram::*;
pub use wire::{Wire, bedrock_frame};
pub use world::World;
