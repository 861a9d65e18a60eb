//! Go's regular expressions, compiled once and searched within the meter.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use regex_automata::meta;
use verdict_value::regexp::{self, Refusal};

use crate::meter::{Halt, Meter, Outcome};

const MAX_PATTERN_BYTES: usize = 16 << 10;
/// As in CEL. A few Unicode classes that repeat 256 times take most of it.
const MAX_PROGRAM_BYTES: usize = 10 << 20;
/// What a thread may keep to speed up one expression.
const SEARCH_CACHE_BYTES: usize = 64 << 10;
/// All that is kept compiled in the process. When it is full it is emptied.
const CACHE_BYTES: usize = 32 << 20;
const WORK_TO_COMPILE: usize = 10_000;
const WORK_PER_SIZE: usize = 100;

static CACHE: RwLock<(BTreeMap<String, Arc<Regex>>, usize)> = RwLock::new((BTreeMap::new(), 0));

pub struct Regex {
    pub engine: meta::Regex,
    /// Of the groups, from the first. One with no name has an empty one.
    pub names: Vec<String>,
    /// How many places of the pattern a search may have to follow at once.
    places: usize,
}

impl Regex {
    /// An invalid pattern is undefined.
    pub fn get(pattern: &str, mut meter: &Meter) -> Outcome<Arc<Self>> {
        if let Some(regex) = CACHE.read().0.get(pattern) {
            return Ok(regex.clone());
        }
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(Halt::Exhausted("the size of a pattern"));
        }
        let (syntax, names) = regexp::parse(pattern, true, &mut meter).map_err(|refusal| match refusal {
            Refusal::Syntax(_) => Halt::Undefined,
            Refusal::Limit(halt) => halt,
        })?;
        let places = syntax.positions;
        meter.work(syntax.size.saturating_mul(WORK_PER_SIZE).saturating_add(WORK_TO_COMPILE))?;
        let config = meta::Config::new()
            .nfa_size_limit(Some(MAX_PROGRAM_BYTES))
            .hybrid_cache_capacity(SEARCH_CACHE_BYTES)
            .dfa(false)
            .onepass(false);
        let engine = syntax.compile(|hir| meta::Builder::new().configure(config).build_from_hir(hir).ok());
        let engine = engine.ok_or(Halt::Exhausted("the size of a pattern"))?;
        meter.work(engine.memory_usage())?;
        // A search keeps the ends of each group for each place.
        let slots = places.saturating_mul(engine.captures_len() * 64);
        meter.reserve(slots)?;
        let bytes = 2 * (engine.memory_usage() + SEARCH_CACHE_BYTES) + pattern.len() + slots;
        let names = names.into_iter().map(str::to_owned).collect();
        let (regex, mut cache) = (Arc::new(Self { engine, names, places }), CACHE.write());
        if cache.1 + bytes > CACHE_BYTES {
            *cache = Default::default();
        }
        cache.1 += bytes;
        cache.0.insert(pattern.into(), regex.clone());
        Ok(regex)
    }

    pub fn is_match(&self, text: &str, meter: &Meter) -> Outcome<bool> {
        meter.work(self.work(text.len()))?;
        Ok(self.engine.is_match(text))
    }

    pub fn work(&self, bytes: usize) -> usize {
        20 + bytes.saturating_mul(1 + self.places / 4)
    }
}

impl regexp::Meter for &Meter<'_> {
    type Limit = Halt;

    fn work(&mut self, units: usize) -> Outcome<()> {
        Meter::work(self, units)
    }

    fn reserve(&mut self, bytes: usize) -> Outcome<()> {
        Meter::reserve(self, bytes)
    }
}
