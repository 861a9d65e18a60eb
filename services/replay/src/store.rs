//! The last known state of each object, in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

/// What an entry is taken to cost beside its key and its JSON.
const ENTRY_BYTES: usize = 160;

/// Names an object: `group/plural/namespace/name`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(group: &str, plural: &str, namespace: &str, name: &str) -> Self {
        Self([group, plural, namespace, name].join("/").into())
    }

    /// The group, the plural, the namespace and the name.
    pub fn parts(&self) -> [&str; 4] {
        let mut parts = self.0.splitn(4, '/');
        [(); 4].map(|()| parts.next().unwrap_or_default())
    }
}

#[derive(Debug, Clone)]
pub enum State {
    Stored(Stored),
    Deleted,
    /// It was written, and the log does not show how.
    Unknown,
}

#[derive(Debug, Clone)]
pub struct Stored {
    pub json: Bytes,
    pub origin: Origin,
}

/// How an object is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The API server answered with it.
    Logged,
    /// The API server has changed it since in a known way, under a `resourceVersion` that the log lacks.
    Inferred,
    /// It was given, and may be from before or after any event.
    Given,
}

/// Once the recent half is full, what has not been used since it was begun is forgotten.
pub struct Store {
    recent: BTreeMap<Key, State>,
    older: BTreeMap<Key, State>,
    recent_bytes: usize,
    max_bytes: usize,
    pub forgotten: usize,
}

impl Store {
    pub fn new(max_bytes: usize) -> Self {
        Self { recent: BTreeMap::new(), older: BTreeMap::new(), recent_bytes: 0, max_bytes, forgotten: 0 }
    }

    pub fn get(&mut self, key: &Key) -> Option<State> {
        if let Some(state) = self.recent.get(key) {
            return Some(state.clone());
        }
        let state = self.older.remove(key)?;
        self.insert(key.clone(), state.clone());
        Some(state)
    }

    pub fn insert(&mut self, key: Key, state: State) {
        self.remove(&key);
        if self.recent_bytes > self.max_bytes / 2 {
            self.forgotten += self.older.values().filter(|state| matches!(state, State::Stored(_))).count();
            self.older = std::mem::take(&mut self.recent);
            self.recent_bytes = 0;
        }
        self.recent_bytes += cost(&key, &state);
        self.recent.insert(key, state);
    }

    fn remove(&mut self, key: &Key) {
        match self.recent.remove(key) {
            Some(state) => self.recent_bytes -= cost(key, &state),
            None => _ = self.older.remove(key),
        }
    }

    /// The objects of a resource in one namespace, or with `""` in all.
    pub fn of(&self, group: &str, plural: &str, namespace: &str) -> impl Iterator<Item = (&Key, &State)> {
        let slash = if namespace.is_empty() { "" } else { "/" };
        let start = Key(format!("{group}/{plural}/{namespace}{slash}").into());
        [&self.older, &self.recent].into_iter().flat_map(move |half| {
            let start = start.clone();
            half.range(start.clone()..).take_while(move |(key, _)| key.0.starts_with(&*start.0))
        })
    }
}

fn cost(key: &Key, state: &State) -> usize {
    ENTRY_BYTES + key.0.len() + if let State::Stored(stored) = state { stored.json.len() } else { 0 }
}
