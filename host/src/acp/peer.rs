//! JSON-RPC with the editor: one message a line.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use agent_client_protocol_schema::v1::Error;
use context_language::shown;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::conversation::lock;

/// A request, a notification or a response.
#[derive(Deserialize)]
pub struct Incoming {
    pub id: Option<Value>,
    pub method: Option<String>,
    #[serde(default)]
    pub params: Value,
    /// A response that is an error has none.
    pub result: Option<Value>,
}

pub struct Peer {
    lines: mpsc::Sender<Value>,
    /// Our requests that have no response yet.
    awaited: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
    last_id: AtomicU64,
}

impl Peer {
    /// The thread writes, so an editor that is slow to read holds nothing up. It ends when the peer is dropped.
    pub fn start() -> io::Result<(Arc<Peer>, JoinHandle<io::Result<()>>)> {
        let (lines, outgoing) = mpsc::channel::<Value>();
        let writer = std::thread::Builder::new().spawn(move || {
            let mut output = BufWriter::new(io::stdout());
            while let Ok(first) = outgoing.recv() {
                for message in [first].into_iter().chain(outgoing.try_iter()) {
                    serde_json::to_writer(&mut output, &message)?;
                    output.write_all(b"\n")?;
                }
                output.flush()?;
            }
            Ok(())
        })?;
        Ok((Arc::new(Peer { lines, awaited: Mutex::default(), last_id: AtomicU64::new(0) }), writer))
    }

    fn send(&self, message: Value) {
        // If the editor has gone, the end of our input says so.
        self.lines.send(message).ok();
    }

    pub fn notify(&self, method: &str, params: impl Serialize) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    pub fn respond(&self, id: &Value, result: Result<impl Serialize, Error>) {
        self.send(match result {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Err(error) => json!({ "jsonrpc": "2.0", "id": id, "error": error }),
        });
    }

    pub fn refuse(&self, id: &Value, error: Error) {
        self.respond(id, Err::<(), _>(error));
    }

    /// Sends a request at once. The future gives `None` for an error, or for a result of the wrong shape.
    pub fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Option<T>> + use<T> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed);
        let (sender, result) = oneshot::channel();
        lock(&self.awaited).insert(id, sender);
        self.send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
        async { serde_json::from_value(result.await.ok()?).ok() }
    }

    pub fn take_response(&self, id: &Value, result: Option<Value>) {
        if let Some((sender, result)) = id.as_u64().and_then(|id| lock(&self.awaited).remove(&id)).zip(result) {
            sender.send(result).ok();
        }
    }
}

/// Editors show only an error's message, so the reason goes there.
pub fn with_reason(mut error: Error, reason: impl std::fmt::Display) -> Error {
    error.message = shown(reason);
    error
}
