//! The open connections, and the choice of one for a call.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Response, Status};

use crate::connection::{Connection, Stub};

/// Calls that follow each other this closely go to one connection, where they share packets and wake-ups.
const BURST_GAP: Duration = Duration::from_micros(500);
const MAX_BURST_CALLS: usize = 64;
const MAX_BURST_TIME: Duration = Duration::from_millis(2);
/// A connection with this many more calls in flight than the idlest is passed over.
const MAX_IMBALANCE: usize = 32;
/// How long a call waits for a connection that is being made, and how long after the last one was lost.
const CONNECT_PATIENCE: Duration = Duration::from_secs(1);

pub struct Pool {
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    open: Vec<Arc<Connection>>,
    /// Searches for a connection that have not failed yet. With none of those, a call fails at once.
    hopes: usize,
    /// Those that have failed, and go on trying.
    searches: Vec<oneshot::Sender<Hope>>,
    last_error: String,
    turn: usize,
    burst: Burst,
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
pub struct Hope(Arc<Pool>);

impl Drop for Hope {
    fn drop(&mut self) {
        self.0.update(|state| state.hopes -= 1);
    }
}

impl Pool {
    pub fn new() -> Self {
        let burst = Burst { calls: 0, started: Instant::now(), last: Instant::now() };
        let state = State {
            open: Vec::new(),
            hopes: 0,
            searches: Vec::new(),
            last_error: "still connecting".to_owned(),
            turn: 0,
            burst,
        };
        Self { state: Mutex::new(state), changed: Notify::new() }
    }

    pub fn len(&self) -> usize {
        self.state.lock().open.len()
    }

    pub fn hope(self: &Arc<Self>) -> Hope {
        self.state.lock().hopes += 1;
        Hope(self.clone())
    }

    pub fn add(&self, connection: Arc<Connection>) {
        self.update(|state| state.open.push(connection));
    }

    /// When the last connection goes, every search tries again at once: its replica may be back by now.
    pub fn remove(self: &Arc<Self>, connection: &Arc<Connection>) {
        let _until_they_do = self.hope();
        let mut state = self.state.lock();
        state.open.retain(|open| !Arc::ptr_eq(open, connection));
        let woken = if state.open.is_empty() { std::mem::take(&mut state.searches) } else { Vec::new() };
        drop(state);
        woken.into_iter().for_each(|search| drop(search.send(self.hope())));
    }

    /// Gives a search for a connection its hope back when the last open one is lost.
    pub fn when_emptied(&self) -> oneshot::Receiver<Hope> {
        let (wake, woken) = oneshot::channel();
        let searches = &mut self.state.lock().searches;
        searches.retain(|search| !search.is_closed());
        searches.push(wake);
        woken
    }

    pub fn note_error(&self, error: String) {
        self.state.lock().last_error = error;
    }

    /// A connection other than those tried. It waits only while one may be about to open.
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
            // A connection that was tried and is still here is about to be replaced.
            let may_open = self.state.lock().may_open();
            if !may_open || timeout_at(give_up, changed).await.is_err() {
                return Err(Status::unavailable(self.state.lock().last_error.clone()));
            }
        }
    }

    pub fn try_lease(self: &Arc<Self>, tried: &[Arc<Connection>]) -> Option<Lease> {
        let connection = self.state.lock().choose(tried)?;
        connection.in_flight.fetch_add(1, Relaxed);
        Some(Lease { connection, pool: self.clone() })
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_waiters();
    }
}

impl State {
    fn may_open(&self) -> bool {
        self.hopes > 0 || !self.open.is_empty()
    }

    /// Takes turns by the burst, passing over connections that are suspect or far busier than the others.
    fn choose(&mut self, tried: &[Arc<Connection>]) -> Option<Arc<Connection>> {
        let now = Instant::now();
        let burst = &mut self.burst;
        if burst.calls == MAX_BURST_CALLS
            || now - burst.last > BURST_GAP
            || now - burst.started > MAX_BURST_TIME
        {
            (burst.calls, burst.started) = (0, now);
            self.turn = self.turn.wrapping_add(1);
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
