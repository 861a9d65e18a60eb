//! The bound on a server's connections.
//!
//! When it is reached, the oldest connection that has never made a request gives way. So callers that
//! connect and say nothing cannot lock the others out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub struct Places {
    max: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    in_use: usize,
    arrivals: u64,
    /// The connections without a request so far, by their order of arrival.
    silent: BTreeMap<u64, CancellationToken>,
}

/// One connection's place, which is given back when this is dropped.
pub struct Place {
    pub places: Arc<Places>,
    arrival: u64,
    is_in_use: AtomicBool,
    /// Cancelled if the connection must give way.
    pub evicted: CancellationToken,
}

impl Places {
    pub fn new(max: usize) -> Arc<Self> {
        Arc::new(Self { max, state: Mutex::default() })
    }

    /// Whether most places belong to connections that will not give way.
    pub fn is_crowded(&self) -> bool {
        self.state.lock().in_use > self.max / 4 * 3
    }

    /// A place, unless every one belongs to a connection that has made a request.
    pub fn take(self: &Arc<Self>) -> Option<Place> {
        let mut state = self.state.lock();
        if state.in_use + state.silent.len() >= self.max {
            state.silent.pop_first()?.1.cancel();
        }
        state.arrivals += 1;
        let (arrival, evicted) = (state.arrivals, CancellationToken::new());
        state.silent.insert(arrival, evicted.clone());
        Some(Place { places: self.clone(), arrival, is_in_use: AtomicBool::new(false), evicted })
    }
}

impl Place {
    /// Notes that the connection has made a request.
    pub fn use_it(&self) {
        if !self.is_in_use.load(Relaxed) {
            let mut state = self.places.state.lock();
            if state.silent.remove(&self.arrival).is_some() {
                state.in_use += 1;
                self.is_in_use.store(true, Relaxed);
            }
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut state = self.places.state.lock();
        state.silent.remove(&self.arrival);
        state.in_use -= usize::from(*self.is_in_use.get_mut());
    }
}

#[cfg(test)]
mod tests {
    use super::Places;

    #[test]
    fn only_silent_connections_give_way() {
        let places = Places::new(2);
        let [busy, silent] = [(); 2].map(|()| places.take().unwrap());
        assert!(!places.is_crowded());
        busy.use_it();
        let newer = places.take().unwrap();
        assert!(silent.evicted.is_cancelled() && !busy.evicted.is_cancelled());
        newer.use_it();
        assert!(places.take().is_none() && places.is_crowded());
        drop((silent, busy));
        assert!(places.take().is_some() && !newer.evicted.is_cancelled());
    }
}
