//! The signals that ask a front end to end.

use std::process::ExitCode;
use std::task::Poll;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Ending(Vec<(i32, Signal)>);

impl Ending {
    pub fn watch() -> std::io::Result<Self> {
        let watch = |number| Ok((number, signal(SignalKind::from_raw(number))?));
        [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT]
            .into_iter()
            .map(watch)
            .collect::<Result<_, _>>()
            .map(Ending)
    }

    pub async fn next(&mut self) -> i32 {
        std::future::poll_fn(|context| {
            let received =
                self.0.iter_mut().find_map(|(number, signal)| signal.poll_recv(context).is_ready().then_some(*number));
            received.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// What a shell would report for a program that the signal had killed.
pub fn exit_status(signal: i32) -> ExitCode {
    ExitCode::from(128 + signal as u8)
}
