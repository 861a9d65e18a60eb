//! Diffs that were computed before, so that one change rolled out to many clusters is diffed once.

use std::cell::Cell;
use std::sync::Arc;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::Mutex;
use verdict_engine::diff::{Diff, DiffCache, DiffKey};

use crate::observe::METRICS;

/// What moka and the allocator spend on an entry, beside the diff.
const ENTRY_OVERHEAD_BYTES: usize = 384;

/// Most diffs are never asked for again, and putting a small one into moka costs more than computing it. So it
/// first waits in one of this many slots, until it is asked for or another takes its place.
const NEWCOMER_SLOTS: usize = 1024;
const MAX_NEWCOMER_BYTES: usize = 512;

type Slot = Mutex<Option<(DiffKey, Arc<Diff>)>>;

pub struct Diffs {
    kept: Cache<DiffKey, Arc<Diff>>,
    newcomers: Vec<Slot>,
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
        if diff.size_in_bytes() <= MAX_NEWCOMER_BYTES {
            *self.slot(key).lock() = Some((key, diff));
        } else {
            self.kept.insert(key, diff);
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
}

impl DiffCache for DiffLookups<'_> {
    fn get_or_insert(&self, key: DiffKey, compute: &dyn Fn() -> Diff) -> Arc<Diff> {
        if let Some(diff) = self.diffs.get(key) {
            self.hits.update(|hits| hits + 1);
            METRICS.diff_cache_hits.inc();
            return diff;
        }
        self.misses.update(|misses| misses + 1);
        METRICS.diff_cache_misses.inc();
        let diff = Arc::new(compute());
        self.diffs.insert(key, diff.clone());
        diff
    }
}
