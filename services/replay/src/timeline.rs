//! Many logs as one, with the writes to each object in the order in which they were stored.
//!
//! Logs are merged by time. That is not enough: an event is logged once its answer is sent, so a controller's
//! reaction can come before its cause, and the clocks of API servers differ. Events wait in a window, where those
//! for one object are sorted by `resourceVersion`.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};

use crate::event::{Event, Fate};
use crate::log::{Entry, Log, LogError};
use crate::store::Key;

/// An event waits until the logs are this much further on, or until the window is full.
const WINDOW: SignedDuration = SignedDuration::from_secs(5);
const MAX_WAITING_EVENTS: usize = 4096;
const MAX_WAITING_BYTES: usize = 64 << 20;

/// The entries of some logs of one cluster. An error ends only its own log.
pub struct Timeline {
    /// Each with its next event.
    logs: Vec<(Log, Option<Box<Event>>)>,
    /// The logs whose next event is yet to be read.
    unread: Vec<usize>,
    earliest: BinaryHeap<Reverse<(Timestamp, usize)>>,
    window: Window,
}

impl Timeline {
    /// The order of the logs matters only among events of the same time.
    pub fn new(logs: Vec<Log>) -> Self {
        Self {
            unread: (0..logs.len()).collect(),
            logs: logs.into_iter().map(|log| (log, None)).collect(),
            earliest: BinaryHeap::new(),
            window: Window::default(),
        }
    }
}

impl Iterator for Timeline {
    type Item = Result<Entry, LogError>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.window.is_due() {
            while let Some(&number) = self.unread.last() {
                let (log, next) = &mut self.logs[number];
                match log.next() {
                    Some(Ok(Entry::Event(event))) => {
                        self.earliest.push(Reverse((event.time, number)));
                        *next = Some(event);
                    }
                    Some(other) => return Some(other),
                    None => {}
                }
                self.unread.pop();
            }
            let Some(Reverse((_, number))) = self.earliest.pop() else { break };
            self.unread.push(number);
            self.logs[number].1.take().into_iter().for_each(|event| self.window.push(event));
        }
        self.window.pop().map(|event| Ok(Entry::Event(event)))
    }
}

#[derive(Default)]
struct Window {
    /// Whose turn it is, and since when.
    turns: VecDeque<(Key, Timestamp)>,
    by_object: HashMap<Key, VecDeque<Box<Event>>>,
    bytes: usize,
}

impl Window {
    fn push(&mut self, event: Box<Event>) {
        let key = event.key();
        let events = self.by_object.entry(key.clone()).or_default();
        // A dry run has the version of the write that it follows.
        let rank = |event: &Event| event.version.map(|version| (version, event.is_dry_run));
        let is_later = |other: &Event| rank(&event).is_some() && rank(other) > rank(&event);
        // A write that was not carried out has no version, and says nothing about the order of those around it.
        let passed = events
            .iter()
            .enumerate()
            .rev()
            .take_while(|(_, other)| is_later(other) || other.fate != Fate::Done);
        let position = passed.filter(|(_, other)| is_later(other)).last().map_or(events.len(), |(at, _)| at);
        // Logs may overlap. A client can choose the id, so that alone makes no twin.
        let is_twin = |other: &Event| {
            (&other.id, other.time, &other.request, &other.response, &other.uri)
                == (&event.id, event.time, &event.request, &event.response, &event.uri)
        };
        if position.checked_sub(1).is_some_and(|before| is_twin(&events[before])) {
            return;
        }
        self.turns.push_back((key, event.time));
        self.bytes += event.size_in_bytes();
        events.insert(position, event);
    }

    fn is_due(&self) -> bool {
        let span =
            self.turns.front().zip(self.turns.back()).map(|(first, last)| last.1.duration_since(first.1));
        span > Some(WINDOW) || self.turns.len() >= MAX_WAITING_EVENTS || self.bytes >= MAX_WAITING_BYTES
    }

    fn pop(&mut self) -> Option<Box<Event>> {
        let (key, _) = self.turns.pop_front()?;
        let events = self.by_object.get_mut(&key)?;
        let event = events.pop_front()?;
        if events.is_empty() {
            self.by_object.remove(&key);
        }
        self.bytes -= event.size_in_bytes();
        Some(event)
    }
}
