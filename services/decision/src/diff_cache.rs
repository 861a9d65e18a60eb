//! Diffs that were computed before, so that one change rolled out to many clusters is diffed once.

use std::cell::Cell;
use std::sync::Arc;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::Mutex;
use verdict_engine::diff::{Comparison, Diff, DiffCache, DiffKey};
use verdict_value::Value;

use crate::known::KnownMembers;
use crate::observe::METRICS;

/// What moka and the allocator spend on an entry, beside the diff.
const ENTRY_OVERHEAD_BYTES: usize = 384;

/// Most diffs are never asked for again, and putting a small one into moka costs more than computing it. So it
/// first waits in one of this many slots, until it is asked for or another takes its place.
const NEWCOMER_SLOTS: usize = 1024;
const MAX_NEWCOMER_BYTES: usize = 512;
/// A diff that would take more than this fraction of the cache is not kept.
const MAX_DIFF_SHARE: u64 = 8;

type Slot = Mutex<Option<(DiffKey, Arc<Diff>)>>;

pub struct Diffs {
    kept: Cache<DiffKey, Arc<Diff>>,
    newcomers: Vec<Slot>,
    max_diff_bytes: u64,
    pub known: KnownMembers,
}

impl Diffs {
    pub fn new(max_bytes: u64) -> Self {
        let weigh = |_: &DiffKey, diff: &Arc<Diff>| {
            u32::try_from(ENTRY_OVERHEAD_BYTES + diff.size_in_bytes()).unwrap_or(u32::MAX)
        };
        // A rollout is a burst of one new key, which moka's admission filter would keep out.
        let kept =
            Cache::builder().max_capacity(max_bytes).weigher(weigh).eviction_policy(EvictionPolicy::lru());
        Self {
            kept: kept.build(),
            newcomers: std::iter::repeat_with(Slot::default).take(NEWCOMER_SLOTS).collect(),
            max_diff_bytes: max_bytes / MAX_DIFF_SHARE,
            known: KnownMembers::default(),
        }
    }

    fn get(&self, key: DiffKey) -> Option<Arc<Diff>> {
        self.kept.get(&key).or_else(|| {
            let (_, diff) = self.slot(key).lock().take_if(|(waiting, _)| *waiting == key)?;
            self.kept.insert(key, diff.clone());
            Some(diff)
        })
    }

    fn insert(&self, key: DiffKey, diff: Arc<Diff>) {
        let bytes = diff.size_in_bytes();
        if bytes <= MAX_NEWCOMER_BYTES {
            *self.slot(key).lock() = Some((key, diff));
        } else if bytes as u64 <= self.max_diff_bytes {
            self.kept.insert(key, diff);
            // Left alone, moka evicts only after 64 writes.
            if bytes as u64 > self.max_diff_bytes / 16 {
                self.kept.run_pending_tasks();
            }
        }
    }

    fn slot(&self, key: DiffKey) -> &Slot {
        &self.newcomers[key.spread() as usize % NEWCOMER_SLOTS]
    }
}

/// The cache as one request uses it.
pub struct DiffLookups<'a> {
    diffs: &'a Diffs,
    pub hits: Cell<u32>,
    pub misses: Cell<u32>,
}

impl<'a> DiffLookups<'a> {
    pub fn new(diffs: &'a Diffs) -> Self {
        Self { diffs, hits: Cell::new(0), misses: Cell::new(0) }
    }

    fn hit(&self, diff: Arc<Diff>, objects: [Value<'_>; 2]) -> Arc<Diff> {
        // Once for the request, however many policies compare its objects.
        if self.hits.replace(self.hits.get() + 1) == 0 {
            self.diffs.known.note(objects);
        }
        METRICS.diff_cache_hits.inc();
        diff
    }
}

impl DiffCache for DiffLookups<'_> {
    fn diff(&self, comparison: &Comparison<'_>, old: Value<'_>, new: Value<'_>) -> Arc<Diff> {
        let quick_key = comparison.quick_key(old, new);
        if let Some(diff) = quick_key.and_then(|key| self.diffs.get(key)) {
            return self.hit(diff, [old, new]);
        }
        let key = comparison.key(old, new);
        let diff = match self.diffs.get(key) {
            Some(diff) => self.hit(diff, [old, new]),
            None => {
                self.misses.update(|misses| misses + 1);
                METRICS.diff_cache_misses.inc();
                let diff = Arc::new(comparison.diff(old, new));
                self.diffs.insert(key, diff.clone());
                diff
            }
        };
        quick_key.into_iter().for_each(|key| self.diffs.insert(key, diff.clone()));
        diff
    }
}
