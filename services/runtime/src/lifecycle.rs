//! Readiness and shutdown.
//!
//! Kubernetes goes on sending requests to a Pod for a while after SIGTERM. So a server first goes
//! unready, then keeps serving for a delay, and only then stops accepting and drains.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// The longest wait for requests in flight. No webhook call of ours lasts longer.
const DRAIN_LIMIT: Duration = Duration::from_secs(15);

/// The state of one server process. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct Lifecycle {
    awaited: Arc<Mutex<Vec<&'static str>>>,
    leaving: CancellationToken,
    pub(crate) draining: CancellationToken,
    pub(crate) connections: TaskTracker,
}

impl Lifecycle {
    /// Keeps the process unready until [`done`](Self::done) is called with the same words.
    pub fn wait_for(&self, what: &'static str) {
        self.awaited.lock().push(what);
    }

    /// Ends a [`wait_for`](Self::wait_for).
    pub fn done(&self, what: &'static str) {
        self.awaited.lock().retain(|awaited| *awaited != what);
    }

    /// Why the process should get no traffic, if it should not.
    pub fn unready_because(&self) -> Option<String> {
        let awaited = self.awaited.lock();
        match awaited.as_slice() {
            _ if self.is_leaving() => Some("shutting down".to_owned()),
            [] => None,
            awaited => Some(format!("waiting for {}", awaited.join(", "))),
        }
    }

    /// Whether shutdown has begun.
    pub fn is_leaving(&self) -> bool {
        self.leaving.is_cancelled()
    }

    /// Returns once shutdown has begun.
    pub async fn leaving(&self) {
        self.leaving.cancelled().await;
    }

    /// Returns once no new request is taken.
    pub async fn draining(&self) {
        self.draining.cancelled().await;
    }

    /// Takes over SIGTERM and SIGINT at once. The future waits for one, and ends when the servers have drained.
    /// SIGINT, or a second signal, skips the delay.
    pub fn shut_down_on_signal(&self, delay: Duration) -> io::Result<impl Future<Output = ()> + use<>> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let lifecycle = self.clone();
        Ok(async move {
            let delay = tokio::select! {
                _ = terminate.recv() => delay,
                _ = interrupt.recv() => Duration::ZERO,
            };
            lifecycle.leaving.cancel();
            tracing::info!(delay_seconds = delay.as_secs_f64(), "shutting down");
            tokio::select! {
                () = tokio::time::sleep(delay) => {}
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            lifecycle.drain().await;
        })
    }

    /// Stops accepting, and waits for the requests in flight.
    pub async fn drain(&self) {
        self.leaving.cancel();
        self.draining.cancel();
        self.connections.close();
        if tokio::time::timeout(DRAIN_LIMIT, self.connections.wait()).await.is_err() {
            tracing::warn!(connections = self.connections.len(), "gave up waiting for connections to finish");
        }
    }
}
