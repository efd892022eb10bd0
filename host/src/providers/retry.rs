//! Bounded retries that honour the server's delay.

use std::time::Duration;

use super::failure::Failure;
use crate::conversation::{AgentEvent, Events, Retry};
use crate::plugins::chat::ErrorKind;

const DEFAULT_RETRIES: u32 = 5;
/// When a server asks for longer than this, the user is told instead.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub async fn run<T, F>(retries: Option<u32>, events: &Events, attempt: impl Fn() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let retries = retries.unwrap_or(DEFAULT_RETRIES);
    for number in 1..=retries {
        let error = match attempt().await {
            Err(error) if matches!(error.kind, ErrorKind::RateLimit | ErrorKind::Overloaded | ErrorKind::Network) => {
                error
            }
            settled => return settled,
        };
        let delay = error.retry_after_ms.map_or_else(|| backoff(number), Duration::from_millis);
        if delay > LONGEST_WAIT {
            return Err(error);
        }
        tracing::warn!("retrying: {}", error.reason);
        let reason = error.reason.shown();
        events.send(AgentEvent::Retrying(Retry { reason, attempt: number, of: retries, delay }));
        tokio::time::sleep(delay).await;
    }
    attempt().await
}

/// Half a second, doubling up to 32, with jitter so that parallel agents spread out.
fn backoff(number: u32) -> Duration {
    Duration::from_millis(250 << number.min(7)).mul_f64(0.75 + fastrand::f64() / 4.0)
}
