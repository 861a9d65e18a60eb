//! Diffs that were computed before, so that one change rolled out to many clusters is diffed once.

use std::cell::Cell;
use std::sync::Arc;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use verdict_engine::diff::{Diff, DiffCache, DiffKey};

use crate::observe::METRICS;

/// What moka and the allocator spend on an entry, beside the diff.
const ENTRY_OVERHEAD_BYTES: usize = 384;

pub struct Diffs(Cache<DiffKey, Arc<Diff>>);

impl Diffs {
    pub fn new(max_bytes: u64) -> Self {
        let weigh = |_: &DiffKey, diff: &Arc<Diff>| {
            u32::try_from(ENTRY_OVERHEAD_BYTES + diff.size_in_bytes()).unwrap_or(u32::MAX)
        };
        // A rollout is a burst of one new key, which an admission filter would keep out.
        Self(
            Cache::builder()
                .max_capacity(max_bytes)
                .weigher(weigh)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
        )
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
        if let Some(diff) = self.diffs.0.get(&key) {
            self.hits.update(|hits| hits + 1);
            METRICS.diff_cache_hits.inc();
            return diff;
        }
        self.misses.update(|misses| misses + 1);
        METRICS.diff_cache_misses.inc();
        let diff = Arc::new(compute());
        self.diffs.0.insert(key, diff.clone());
        diff
    }
}
