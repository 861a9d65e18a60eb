//! The open connections, and the choice of one for a call.

use std::error::Error;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Response, Status};

use crate::connection::{Connection, Stub};
use crate::socket::SignsOfLife;

/// Calls that follow each other this closely go to one connection, where they share packets and wake-ups.
const BURST_GAP: Duration = Duration::from_micros(500);
const MAX_BURST_CALLS: usize = 64;
const MAX_BURST_TIME: Duration = Duration::from_millis(2);
/// A connection with this many more calls in flight than the idlest is passed over.
const MAX_IMBALANCE: usize = 32;
/// How long a call waits for a connection that is being made, and how long after the last one was lost.
const CONNECT_PATIENCE: Duration = Duration::from_secs(1);
/// The least silence that shows an outage: two heartbeats.
pub const OUTAGE_SILENCE: Duration = Duration::from_secs(1);
/// How often a call that waits for a connection looks whether the service still shows life.
const LIFE_CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub struct Pool {
    state: Mutex<State>,
    changed: Notify,
    pub signs: SignsOfLife,
}

struct State {
    open: Vec<Arc<Connection>>,
    /// Searches for a connection that have not failed yet. With none of those, a call fails at once.
    searches: usize,
    /// Those that have failed, and go on trying.
    retries: Vec<oneshot::Sender<Search>>,
    last_error: Option<String>,
    turn: usize,
    burst: Burst,
    /// Where calls go that a replica must keep much for.
    home: Weak<Connection>,
}

struct Burst {
    calls: usize,
    started: Instant,
    last: Instant,
}

/// One call's use of a connection.
pub struct Lease {
    pub connection: Arc<Connection>,
    pool: Arc<Pool>,
}

/// A search for a connection that calls should wait for. It ends when this is dropped.
pub struct Search(Arc<Pool>);

impl Drop for Search {
    fn drop(&mut self) {
        self.0.update(|state| state.searches -= 1);
    }
}

impl Pool {
    pub fn new() -> Self {
        let burst = Burst { calls: 0, started: Instant::now(), last: Instant::now() };
        let state = State {
            open: Vec::new(),
            searches: 0,
            retries: Vec::new(),
            last_error: None,
            turn: 0,
            burst,
            home: Weak::new(),
        };
        Self { state: Mutex::new(state), changed: Notify::new(), signs: SignsOfLife::default() }
    }

    pub fn len(&self) -> usize {
        self.state.lock().open.len()
    }

    pub fn search(self: &Arc<Self>) -> Search {
        self.state.lock().searches += 1;
        Search(self.clone())
    }

    pub fn add(&self, connection: Arc<Connection>) {
        self.update(|state| state.open.push(connection));
    }

    /// When the last connection goes, every search tries again at once: its replica may be back by now.
    pub fn remove(self: &Arc<Self>, connection: &Arc<Connection>) {
        let _until_they_do = self.search();
        let mut state = self.state.lock();
        state.open.retain(|open| !Arc::ptr_eq(open, connection));
        let woken = if state.open.is_empty() { std::mem::take(&mut state.retries) } else { Vec::new() };
        drop(state);
        woken.into_iter().for_each(|retry| drop(retry.send(self.search())));
    }

    /// Gives a search for a connection a new start when the last open one is lost.
    pub fn when_emptied(&self) -> oneshot::Receiver<Search> {
        let (wake, woken) = oneshot::channel();
        let retries = &mut self.state.lock().retries;
        retries.retain(|retry| !retry.is_closed());
        retries.push(wake);
        woken
    }

    pub fn note_error(&self, error: String) {
        self.state.lock().last_error = Some(error);
    }

    pub fn last_error(&self) -> Option<String> {
        self.state.lock().last_error.clone()
    }

    pub fn lease_all(self: &Arc<Self>) -> Vec<Lease> {
        let open = self.state.lock().open.clone();
        open.into_iter().map(|connection| self.lease_of(connection)).collect()
    }

    /// Waits for a condition on the open connections, and on the number of searches that have not failed yet.
    pub async fn until(&self, holds: impl Fn(&[Arc<Connection>], usize) -> bool) {
        let is_met = || {
            let state = self.state.lock();
            holds(&state.open, state.searches)
        };
        loop {
            let changed = self.changed.notified();
            if is_met() {
                return;
            }
            changed.await;
        }
    }

    /// A connection other than those tried. It waits while one may be about to open, or the service shows life.
    pub async fn lease(
        self: &Arc<Self>,
        tried: &[Arc<Connection>],
        deadline: Instant,
    ) -> Result<Lease, Status> {
        if let Some(lease) = self.try_lease(tried) {
            return Ok(lease);
        }
        let give_up = deadline.min(Instant::now() + CONNECT_PATIENCE);
        loop {
            let changed = self.changed.notified();
            if let Some(lease) = self.try_lease(tried) {
                return Ok(lease);
            }
            let now = Instant::now();
            // A connection that was tried and is still here is about to be replaced.
            let may_open = now < give_up && self.state.lock().may_open();
            if !may_open && !self.shows_life_since(now - OUTAGE_SILENCE).await {
                return Err(Status::unavailable(
                    self.last_error().unwrap_or_else(|| "still connecting".to_owned()),
                ));
            }
            if now >= deadline {
                return Err(overloaded());
            }
            let _ = timeout_at(deadline.min(now + LIFE_CHECK_INTERVAL), changed).await;
        }
    }

    /// Whether the service has sent anything since then, on a socket that is still open.
    pub async fn shows_life_since(&self, time: Instant) -> bool {
        // If it is this process that was busy, what has arrived meanwhile must be read first.
        tokio::task::yield_now().await;
        self.signs.since(time)
    }

    pub fn try_lease(self: &Arc<Self>, tried: &[Arc<Connection>]) -> Option<Lease> {
        let connection = self.state.lock().choose(tried)?;
        Some(self.lease_of(connection))
    }

    /// The same connection as last time, while it is sound.
    pub fn try_lease_home(self: &Arc<Self>, tried: &[Arc<Connection>]) -> Option<Lease> {
        let mut state = self.state.lock();
        let is_home = |open: &&Arc<Connection>| std::ptr::eq(Arc::as_ptr(open), state.home.as_ptr());
        let home = state.open.iter().find(is_home).filter(|home| !home.is_suspect(Instant::now()));
        let home = home.filter(|_| !tried.iter().any(|tried| is_home(&tried))).cloned();
        let home = home.or_else(|| state.choose(tried))?;
        state.home = Arc::downgrade(&home);
        Some(self.lease_of(home))
    }

    fn lease_of(self: &Arc<Self>, connection: Arc<Connection>) -> Lease {
        connection.in_flight.fetch_add(1, Relaxed);
        Lease { connection, pool: self.clone() }
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_waiters();
    }
}

/// No outage: otherwise a request that is made slow on purpose would pass in the recovery namespaces.
pub fn overloaded() -> Status {
    Status::resource_exhausted("the decision service is up, but did not judge this request in time")
}

impl State {
    fn may_open(&self) -> bool {
        self.searches > 0 || !self.open.is_empty()
    }

    /// Draws one for each burst, passing over connections that are suspect or far busier than the others.
    fn choose(&mut self, tried: &[Arc<Connection>]) -> Option<Arc<Connection>> {
        let now = Instant::now();
        let burst = &mut self.burst;
        if burst.calls == MAX_BURST_CALLS
            || now - burst.last > BURST_GAP
            || now - burst.started > MAX_BURST_TIME
        {
            (burst.calls, burst.started) = (0, now);
            // In strict rotation, the first and the second call of every write would each keep to one replica.
            self.turn = fastrand::usize(..);
        }
        (burst.calls, burst.last) = (burst.calls + 1, now);
        let (later, first) = self.open.split_at(self.turn.checked_rem(self.open.len())?);
        let untried =
            first.iter().chain(later).filter(|open| !tried.iter().any(|other| Arc::ptr_eq(open, other)));
        untried
            .min_by_key(|open| (open.is_suspect(now), open.in_flight.load(Relaxed) / MAX_IMBALANCE))
            .cloned()
    }
}

impl Lease {
    pub fn stub(&self) -> Stub {
        self.connection.stub()
    }

    /// Ejects the connection if the call failed on the way rather than in the service. Such a failure is always
    /// `Unavailable`, whichever layer noticed it.
    pub fn settle<R>(&self, answer: Result<Response<R>, Status>) -> Result<R, Status> {
        let status = match answer {
            Ok(response) => return Ok(response.into_inner()),
            Err(status) => status,
        };
        if status.source().is_none()
            && !matches!(status.code(), Code::Unavailable | Code::Unknown | Code::Cancelled)
        {
            return Err(status);
        }
        self.connection.suspect();
        self.connection.broken.notify_one();
        self.pool.note_error(status.message().to_owned());
        Err(Status::unavailable(status.message()))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.connection.in_flight.fetch_sub(1, Relaxed);
    }
}
