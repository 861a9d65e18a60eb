//! A follower streams its cluster's part of a fleet's policies, and keeps the last good one in that cluster.
//!
//! ```text
//! replicas --upstream--> Excerpt --> the decision service in this process
//!                           |
//!                           +--store--> a Secret, for a Pod that starts during an outage
//! ```

mod excerpt;
mod following;
mod store;
mod upstream;

use tokio::sync::watch;
use verdict_adapter::{Revisions, Secrets, status};
use verdict_client::Client;
use verdict_decision::Service;
use verdict_runtime::lifecycle::Lifecycle;

pub use excerpt::Excerpt;
pub use store::secret_names;

/// How a follower is set up.
pub struct Settings {
    /// The fleet's service.
    pub client: Client,
    /// What its replicas answer to this process's reports.
    pub revisions: watch::Receiver<Revisions>,
    /// Where the last good set is kept, and under which name.
    pub store: Option<(Secrets, String)>,
    /// The cluster that its certificate names, if that does.
    pub cluster: Option<String>,
    /// Whether the fleet's policies may read Secrets' values.
    pub reads_secret_values: bool,
    /// Whether they may change objects.
    pub mutates: bool,
}

/// Feeds `service` from now on. The process is unready until it has a set.
pub fn start(service: Service, settings: Settings, lifecycle: &Lifecycle) {
    let mut errors = service.reload_errors();
    tokio::spawn(async move {
        while errors.changed().await.is_ok() {
            let error = errors.borrow_and_update().clone();
            status::set_problems(
                "files",
                error.map(|error| format!("its own policy files do not load: {error}")),
            );
        }
    });
    following::spawn(service, settings, lifecycle);
}

/// The caller's part of the set, once, from a replica that is connected.
pub async fn fetch(client: &Client) -> Result<std::sync::Arc<Excerpt>, String> {
    Ok(upstream::Feed::best(client, None).await?.0.offer)
}

/// Does work that would hold reviews up on a thread of its own.
async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}
