//! Subcommands and the MCP server, on usual inputs and on ten times as much.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::repl::long_conversation;
use crate::support::*;
use crate::{Trees, report, timed};

pub fn measure(trees: &Trees) {
    for messages in [1000, 10_000] {
        let (world, service) = long_conversation(messages);
        for line in ["status", "conversations", "context", "cost", "export -", "fork", "ctx insight", "bug"] {
            let run = || drop(world.run(&service, &line.split(' ').collect::<Vec<_>>()).succeeded());
            report(&format!("context {line}, {messages} messages"), (0..5).map(|_| timed(run)));
        }
    }
    for (files, tree) in trees {
        let mut server = tree.bare(&["mcp", "serve"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut input = server.stdin.take().unwrap();
        let mut output = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut ask = |method: &str, params: Value| {
            writeln!(input, "{}", json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })).unwrap();
            let answer = output.next().unwrap().unwrap();
            assert!(answer.contains("\"result\"") && !answer.contains("\"isError\":true"), "{answer}");
        };
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "bench", "version": "1" } });
        report(&format!("mcp serve, start, {files} files"), [timed(|| ask("initialize", hello))]);
        for (tool, arguments) in [
            ("Read", json!({ "file_path": "packages/p0/src/m0/file_1.rs" })),
            ("Grep", json!({ "pattern": "handler_3133\\b" })),
            ("ctx_execute", json!({ "language": "shell", "code": "echo step" })),
        ] {
            let calls = (0..7).map(|_| timed(|| ask("tools/call", json!({ "name": tool, "arguments": arguments }))));
            report(&format!("mcp serve, {tool}, {files} files"), calls);
        }
        drop(input);
        server.wait().unwrap();
    }
}
