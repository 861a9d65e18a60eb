//! All the objects of a kind, kept with a watch, and never served more than a second behind.
//!
//! A watch delivers within milliseconds, but one that the network has dropped looks just like a quiet one. So each
//! watch is asked to end after a second. That it ended in good order proves that nothing was missed until then, and a
//! lookup waits until there is such a proof for the moment a second before it began.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};
use verdict_model::{Answer, CollectionName, Listing, MAX_COLLECTION_BYTES, secret};
use verdict_review::MAX_FACT_BYTES;

use crate::changes::{Change, Ended, WATCH_TIME};
use crate::{ApiError, Cluster, Resource};

/// A collection holds every change that the API server had seen this long before the lookup began.
pub const MAX_STALENESS: Duration = WATCH_TIME;
const MAX_KEPT: usize = 1024;
/// Each watch is a request a second. Other namespaces are listed when they are asked for.
const MAX_WATCHED_NAMESPACES: usize = 32;
/// How long a collection that cannot be watched, or is not, stays after its last use.
const UNWATCHED_IDLE: Duration = Duration::from_secs(2);
/// For a caller with no deadline of its own.
const MAX_WAIT: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How often what failed is tried again while no lookup waits for it.
const UNASKED_RETRY: Duration = Duration::from_secs(15);
/// A collection that is too large is not listed again for this long.
const TOO_LARGE_PAUSE: Duration = Duration::from_secs(30);

/// What whole clusters' collections may take, and apart from that single namespaces', which their tenants can fill.
const CLUSTER_WIDE: Limits = Limits { bytes: 2 * MAX_COLLECTION_BYTES, idle: Duration::from_secs(10 * 60) };
const NAMESPACED: Limits = Limits { bytes: MAX_COLLECTION_BYTES, idle: Duration::from_secs(30) };

struct Limits {
    /// For all the collections of that scope.
    bytes: usize,
    /// How long a watched one stays after its last use.
    idle: Duration,
}

pub struct Collections {
    kept: Mutex<HashMap<CollectionName, Arc<Kept>>>,
    cluster_wide_bytes: AtomicUsize,
    namespaced_bytes: AtomicUsize,
    namespace_watches: Semaphore,
}

impl Default for Collections {
    fn default() -> Self {
        Self {
            kept: Mutex::default(),
            cluster_wide_bytes: AtomicUsize::new(0),
            namespaced_bytes: AtomicUsize::new(0),
            namespace_watches: Semaphore::new(MAX_WATCHED_NAMESPACES),
        }
    }
}

/// A collection that is kept for as long as this is held, and for a while after.
pub struct Kept {
    state: watch::Sender<State>,
    /// Wakes a keeper that is not watching.
    asked: Notify,
    used_at: Mutex<Instant>,
}

#[derive(Default)]
struct State {
    listing: Listing,
    /// Every change before this time is in the listing.
    complete_at: Option<Instant>,
    /// What the lookups that began before this time are told.
    failure: Option<(Instant, Answer)>,
}

impl Cluster {
    /// Lists a collection once, and keeps nothing.
    pub async fn collect_once(&self, name: &CollectionName) -> Answer {
        let is_secret = secret::is_kind(&name.api_version, &name.kind);
        let max_bytes = if is_secret { MAX_FACT_BYTES } else { MAX_COLLECTION_BYTES };
        let listed = async {
            let Some(resource) = self.resource_of(name).await? else { return Ok(Answer::NotFound) };
            let mut listing = Listing::default();
            let add = |change: Change<'_>| {
                change.apply(&mut listing, &resource);
                if listing.size_in_bytes() > max_bytes {
                    Err(too_large("they take", max_bytes))
                } else {
                    Ok(())
                }
            };
            self.list_all(&resource.target(&name.namespace, ""), add).await?;
            Ok(Answer::Chunked(listing.snapshot()))
        };
        listed.await.unwrap_or_else(|error: ApiError| Answer::Failed(error.to_string()))
    }

    /// Starts keeping a collection, so that no lookup has to wait for it to be listed. Secrets are kept nowhere.
    pub fn keep(&self, name: &CollectionName) -> Option<Arc<Kept>> {
        let mut all = self.0.collections.kept.lock();
        if let Some(kept) = all.get(name) {
            return Some(kept.clone());
        }
        if all.len() >= MAX_KEPT || secret::is_kind(&name.api_version, &name.kind) {
            return None;
        }
        let kept = Arc::new(Kept {
            state: Default::default(),
            asked: Notify::new(),
            used_at: Instant::now().into(),
        });
        all.insert(name.clone(), kept.clone());
        let keeper = Keeper { cluster: self.clone(), name: name.clone(), kept: kept.clone(), counted: 0 };
        tokio::spawn(keeper.run());
        Some(kept)
    }

    pub(crate) async fn collection(&self, name: &CollectionName) -> Answer {
        let Some(kept) = self.keep(name) else { return self.collect_once(name).await };
        let began = Instant::now();
        *kept.used_at.lock() = began;
        let answer = |state: &State| match (state.complete_at, &state.failure) {
            (Some(at), _) if at + MAX_STALENESS >= began => Some(Answer::Chunked(state.listing.snapshot())),
            (_, Some((until, failure))) if *until >= began => Some(failure.clone()),
            _ => None,
        };
        let mut states = kept.state.subscribe();
        let answered = async {
            loop {
                if let Some(answer) = answer(&states.borrow_and_update()) {
                    return answer;
                }
                kept.asked.notify_one();
                // The sender lives as long as `kept`.
                let _ = states.changed().await;
            }
        };
        let late = |_| Answer::Failed("the API server did not answer in time".to_owned());
        timeout(MAX_WAIT, answered).await.unwrap_or_else(late)
    }

    /// A namespace holds no cluster-scoped object.
    async fn resource_of(&self, name: &CollectionName) -> Result<Option<Resource>, ApiError> {
        let resource = self.resource(&name.api_version, &name.kind).await?;
        Ok(resource.filter(|resource| resource.namespaced || name.namespace.is_empty()))
    }
}

fn too_large(what: &str, max_bytes: usize) -> ApiError {
    ApiError::TooLarge(format!("{what} more than {} MiB", max_bytes >> 20))
}

/// The task that keeps one collection.
struct Keeper {
    cluster: Cluster,
    name: CollectionName,
    kept: Arc<Kept>,
    /// What it has added to the bytes of its scope.
    counted: usize,
}

/// Why a keeper is not watching.
enum Pause {
    /// It has to list again.
    Expired,
    /// It may not watch, so it lists whenever it is asked.
    Unwatched,
    /// No one uses the collection.
    Retired,
}

impl Keeper {
    async fn run(mut self) {
        let mut told = String::new();
        loop {
            let (answer, pause) = match self.list_and_watch(&mut told).await {
                Ok(Some(Pause::Retired)) => return,
                Ok(Some(Pause::Expired)) => {
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
                Ok(Some(Pause::Unwatched)) => (None, Duration::ZERO),
                Ok(None) => (Some(Answer::NotFound), Duration::ZERO),
                Err(error) => {
                    self.tell(&mut told, &error, "cannot list a collection; the policies that read it fail");
                    let pause =
                        if matches!(error, ApiError::TooLarge(_)) { TOO_LARGE_PAUSE } else { Duration::ZERO };
                    (Some(Answer::Failed(error.to_string())), pause)
                }
            };
            if let Some(answer) = answer {
                self.clear();
                self.kept.state.send_modify(|state| state.failure = Some((Instant::now() + pause, answer)));
            }
            // Those who wait read their answer meanwhile.
            sleep(pause.max(RETRY_PAUSE)).await;
            if !self.is_asked_again().await {
                return;
            }
        }
    }

    /// `None` if the kind is not served.
    async fn list_and_watch(&mut self, told: &mut String) -> Result<Option<Pause>, ApiError> {
        let (cluster, name) = (self.cluster.clone(), self.name.clone());
        let Some(resource) = cluster.resource_of(&name).await? else { return Ok(None) };
        let target = resource.target(&name.namespace, "");
        self.clear();
        let started = Instant::now();
        let mut version = match cluster.list_all(&target, |change| self.apply(change, &resource)).await {
            Err(error) if error.is(404) => return Ok(None),
            listed => listed?,
        };
        self.confirm(started);

        let turn =
            (!name.namespace.is_empty()).then(|| cluster.0.collections.namespace_watches.try_acquire());
        if matches!(turn, Some(Err(_)))
            || version.is_empty()
            || !resource.verbs.iter().any(|verb| verb == "watch")
        {
            return Ok(Some(Pause::Unwatched));
        }
        let mut has_failed = false;
        while !self.retires(self.limits().0.idle) {
            let started = Instant::now();
            match cluster.watch_briefly(&target, &mut version, |change| self.apply(change, &resource)).await {
                Ok(Ended::CaughtUp) => {
                    has_failed = false;
                    self.confirm(started + WATCH_TIME);
                }
                Ok(Ended::Behind) => sleep(RETRY_PAUSE.saturating_sub(started.elapsed())).await,
                Ok(Ended::Expired) => return Ok(Some(Pause::Expired)),
                Err(error @ ApiError::TooLarge(_)) => return Err(error),
                // One broken connection is no failure yet. After more, the listing waits for the server to be back.
                Err(error @ ApiError::Unreachable(_)) => {
                    if std::mem::replace(&mut has_failed, true) {
                        self.tell(told, &error, "cannot watch a collection; the policies that read it fail");
                        let failure = (Instant::now(), Answer::Failed(error.to_string()));
                        self.kept.state.send_modify(|state| state.failure = Some(failure));
                    }
                    sleep(RETRY_PAUSE).await;
                }
                Err(error) => {
                    self.tell(told, &error, "cannot watch a collection; listing it for each lookup instead");
                    return Ok(Some(Pause::Unwatched));
                }
            }
        }
        Ok(Some(Pause::Retired))
    }

    /// Waits until a lookup wants a newer listing, or it is time to try anyway. False if the keeper has retired.
    async fn is_asked_again(&self) -> bool {
        let since = Instant::now();
        loop {
            let is_asked = timeout(UNWATCHED_IDLE, self.kept.asked.notified()).await.is_ok();
            // The wake-up may be from a lookup that the last listing has answered.
            let used_at = *self.kept.used_at.lock();
            let is_answered =
                self.kept.state.borrow().complete_at.is_some_and(|at| at + MAX_STALENESS >= used_at);
            if is_asked && !is_answered {
                return true;
            }
            if self.retires(UNWATCHED_IDLE) {
                return false;
            }
            if since.elapsed() > UNASKED_RETRY && self.kept.state.borrow().complete_at.is_none() {
                return true;
            }
        }
    }

    /// Takes the collection out of use, if no one holds it and it has been idle for this long.
    fn retires(&self, idle: Duration) -> bool {
        let mut all = self.cluster.0.collections.kept.lock();
        // The map holds it, and so does this task.
        let is_idle = Arc::strong_count(&self.kept) == 2 && self.kept.used_at.lock().elapsed() > idle;
        is_idle && all.remove(&self.name).is_some()
    }

    fn apply(&mut self, change: Change<'_>, resource: &Resource) -> Result<(), ApiError> {
        // A lookup that waits has no use for this until it is confirmed.
        self.kept.state.send_if_modified(|state| {
            change.apply(&mut state.listing, resource);
            false
        });
        let bytes = self.kept.state.borrow().listing.size_in_bytes();
        let (all, max_bytes) = (self.count(bytes), self.limits().0.bytes);
        match () {
            () if bytes > MAX_COLLECTION_BYTES => Err(too_large("they take", MAX_COLLECTION_BYTES)),
            () if all > max_bytes => Err(too_large("with the other collections they take", max_bytes)),
            () => Ok(()),
        }
    }

    fn confirm(&self, complete_at: Instant) {
        self.kept.state.send_modify(|state| (state.complete_at, state.failure) = (Some(complete_at), None));
    }

    fn clear(&mut self) {
        self.kept.state.send_modify(|state| (state.listing, state.complete_at) = (Listing::default(), None));
        self.count(0);
    }

    /// Returns the bytes of its whole scope.
    fn count(&mut self, bytes: usize) -> usize {
        let before = std::mem::replace(&mut self.counted, bytes);
        let all = self.limits().1;
        all.fetch_add(bytes, Relaxed);
        all.fetch_sub(before, Relaxed) - before
    }

    fn limits(&self) -> (Limits, &AtomicUsize) {
        let collections = &self.cluster.0.collections;
        match self.name.namespace.as_str() {
            "" => (CLUSTER_WIDE, &collections.cluster_wide_bytes),
            _ => (NAMESPACED, &collections.namespaced_bytes),
        }
    }

    fn tell(&self, told: &mut String, error: &ApiError, what: &str) {
        let problem = error.to_string();
        match self.name.namespace.as_str() {
            _ if *told == problem => {}
            "" => tracing::warn!(collection = self.name.to_string(), problem, "{what}"),
            // A policy may have made the namespace from a Secret's value. Its decision has the cause, unless it did.
            _ => tracing::warn!(collection = format!("every {} in one namespace", self.name.kind), "{what}"),
        }
        *told = problem;
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.count(0);
    }
}
