//! Regular expressions with Go's syntax, and a search whose real work is metered.
//!
//! A search runs on a lazy DFA and pays for the bytes that it reads and the states that it builds.
//! A pattern that overflows the DFA's cache falls back on a search that pays its worst case first.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::OnceLock;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::nfa::thompson::{self, NFA, WhichCaptures};
use regex_automata::util::pool::Pool;
use regex_automata::{Anchored, Input, MatchKind};
use verdict_value::regexp::{self, Fragment, Refusal};

use crate::context::{Context, Res};
use crate::fault::Fault;
use crate::meter::Meter;

const AUTOMATON_BYTES: usize = 10 << 20;
const DFA_CACHE_BYTES: usize = 512 << 10;
/// A constant pattern up to this size gets its automaton when it is compiled, and a larger one when first used.
const EAGER_SIZE: usize = 500;
/// The work of building an automaton: to start, and for each unit of the pattern's size.
const BUILD_WORK: usize = 2000;
const BUILD_WORK_PER_SIZE: usize = 40;
const SEARCH_WORK: usize = 8;
/// A thread keeps the patterns that expressions computed until they took this much work, which bounds their memory.
const KEPT_WORK: u64 = 4_000_000;

type CachePool = Pool<Option<Cache>, fn() -> Option<Cache>>;

pub struct Pattern {
    syntax: Fragment,
    /// How many of its groups capture.
    pub groups: usize,
    source: Box<str>,
    /// Finds the groups of a match. Only few calls need it.
    capturing: OnceLock<Option<PikeVM>>,
    /// `None` if the automaton would be too large.
    forward: OnceLock<Option<Automaton>>,
    backward: OnceLock<Option<Automaton>>,
}

struct Automaton {
    dfa: DFA,
    caches: CachePool,
}

#[derive(Default)]
struct PatternCache {
    patterns: HashMap<Box<str>, Rc<Pattern>>,
    work: u64,
}

thread_local! {
    static KEPT: RefCell<PatternCache> = RefCell::default();
}

impl Pattern {
    /// Compiles a pattern that is written in an expression.
    pub fn constant(source: &str) -> Result<Self, &'static str> {
        let mut meter = Meter::new(u64::MAX);
        let pattern = Self::parse(source, &mut meter).map_err(|refusal| match refusal {
            Refusal::Syntax(problem) => problem,
            Refusal::Limit(_) => "expression too large",
        })?;
        if pattern.syntax.size <= EAGER_SIZE {
            pattern.forward.get_or_init(|| pattern.build(false));
        }
        Ok(pattern)
    }

    /// Runs a search with a pattern that an expression computed, such as from a parameter.
    pub fn with_computed<'a>(
        context: &mut Context<'a>,
        source: &str,
        search: impl FnOnce(&mut Context<'a>, &Self) -> Res<'a>,
    ) -> Res<'a> {
        let before = context.meter.work;
        context.meter.work(SEARCH_WORK + source.len() / 4)?;
        let known = KEPT.with_borrow(|kept| kept.patterns.get(source).cloned());
        let pattern = match &known {
            Some(pattern) => Rc::clone(pattern),
            None => Rc::new(Self::parse(source, &mut context.meter).map_err(|refusal| match refusal {
                Refusal::Syntax(problem) => {
                    context.error_about(&format!("error parsing regexp: {problem}"), source)
                }
                Refusal::Limit(fault) => fault,
            })?),
        };
        let result = search(context, &pattern);
        KEPT.with_borrow_mut(|kept| {
            if known.is_none() && !context.holds_secrets {
                kept.patterns.insert(source.into(), pattern);
            }
            kept.work += context.meter.work - before;
            if kept.work > KEPT_WORK {
                *kept = PatternCache::default();
            }
        });
        result
    }

    pub fn is_match(&self, meter: &mut Meter, text: &str) -> Res<'static, bool> {
        let input = Input::new(text).earliest(true);
        match self.automaton(meter, false)?.search(meter, &input)? {
            Some(end) => Ok(end.is_some()),
            None => Ok(self.search_slowly(meter, input)?.is_some()),
        }
    }

    /// The leftmost match that starts at or after an offset.
    pub fn find(&self, meter: &mut Meter, text: &str, from: usize) -> Res<'static, Option<Range<usize>>> {
        let input = Input::new(text).range(from..);
        let end = match self.automaton(meter, false)?.search(meter, &input)? {
            Some(Some(end)) => end,
            Some(None) => return Ok(None),
            None => return self.search_slowly(meter, input),
        };
        let backward = Input::new(text).range(from..end).anchored(Anchored::Yes);
        match self.automaton(meter, true)?.search(meter, &backward)? {
            Some(Some(start)) => Ok(Some(start..end)),
            _ => self.search_slowly(meter, input),
        }
    }

    /// The text of a match and of each of its groups. A group that took no part is empty.
    pub fn captures<'t>(
        &self,
        meter: &mut Meter,
        text: &'t str,
        found: Range<usize>,
    ) -> Res<'static, Vec<&'t str>> {
        if self.groups == 0 {
            return Ok(vec![&text[found]]);
        }
        // Each state of the search has a copy of all groups.
        let step_work = (self.syntax.positions + 2 * self.groups).saturating_mul(2 + self.groups / 2);
        meter
            .work(step_work.saturating_mul(found.len() + 1).saturating_add(self.syntax.size * self.groups))?;
        if self.capturing.get().is_none() {
            meter.work(self.build_work())?;
            let (syntax, _) = regexp::parse(&self.source, true, meter).map_err(|refusal| match refusal {
                Refusal::Limit(fault) => fault,
                Refusal::Syntax(_) => Fault::Exhausted,
            })?;
            self.capturing.get_or_init(|| PikeVM::new_from_nfa(nfa(&syntax, NFA::config())?).ok());
        }
        let machine = self.capturing.get().and_then(Option::as_ref).ok_or(Fault::Exhausted)?;
        let mut captures = machine.create_captures();
        let input = Input::new(text).range(found).anchored(Anchored::Yes);
        machine.captures(&mut machine.create_cache(), input, &mut captures);
        Ok((0..=self.groups)
            .map(|group| captures.get_group(group).map_or("", |span| &text[span.range()]))
            .collect())
    }

    fn parse(source: &str, meter: &mut Meter) -> Result<Self, Refusal<Fault<'static>>> {
        let (syntax, names) = regexp::parse(source, false, meter)?;
        Ok(Self {
            syntax,
            groups: names.len(),
            source: source.into(),
            capturing: OnceLock::new(),
            forward: OnceLock::new(),
            backward: OnceLock::new(),
        })
    }

    fn automaton(&self, meter: &mut Meter, backward: bool) -> Res<'static, &Automaton> {
        let slot = if backward { &self.backward } else { &self.forward };
        if slot.get().is_none() {
            meter.work(self.build_work())?;
        }
        slot.get_or_init(|| self.build(backward)).as_ref().ok_or(Fault::Exhausted)
    }

    fn build_work(&self) -> usize {
        self.syntax.size.saturating_mul(BUILD_WORK_PER_SIZE).saturating_add(BUILD_WORK)
    }

    fn build(&self, backward: bool) -> Option<Automaton> {
        let config = DFA::config()
            .match_kind(if backward { MatchKind::All } else { MatchKind::LeftmostFirst })
            .cache_capacity(DFA_CACHE_BYTES)
            .skip_cache_capacity_check(true)
            .minimum_cache_clear_count(Some(0));
        let nfa = nfa(&self.syntax, NFA::config().which_captures(WhichCaptures::None).reverse(backward))?;
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa).ok()?;
        Some(Automaton { dfa, caches: Pool::new(|| None) })
    }

    #[cold]
    fn search_slowly(&self, meter: &mut Meter, input: Input<'_>) -> Res<'static, Option<Range<usize>>> {
        meter.work(self.build_work())?;
        meter.work(self.syntax.positions.saturating_mul(2 * (input.get_span().len() + 1)))?;
        let nfa = nfa(&self.syntax, NFA::config().which_captures(WhichCaptures::Implicit));
        let machine = nfa.and_then(|nfa| PikeVM::new_from_nfa(nfa).ok()).ok_or(Fault::Exhausted)?;
        Ok(machine.find(&mut machine.create_cache(), input).map(|found| found.range()))
    }
}

impl Automaton {
    /// Where a match ends or, searching backward, starts. `None` if the cache overflowed.
    fn search(&self, meter: &mut Meter, input: &Input<'_>) -> Res<'static, Option<Option<usize>>> {
        // A search cannot be stopped, so there must be room for a whole pass, though it may not take one.
        let pass = input.get_span().len() / 2;
        meter.work(SEARCH_WORK + pass)?;
        meter.work -= pass as u64;
        let mut slot = self.caches.get();
        let (held, read) =
            slot.as_ref().map_or((0, 0), |cache| (cache.memory_usage(), cache.search_total_len()));
        let cache = slot.get_or_insert_with(|| self.dfa.create_cache());
        let found = if self.dfa.get_nfa().is_reverse() {
            self.dfa.try_search_rev(cache, input)
        } else {
            self.dfa.try_search_fwd(cache, input)
        };
        let work =
            2 * cache.memory_usage().saturating_sub(held) + cache.search_total_len().saturating_sub(read) / 2;
        if found.is_err() {
            *slot = None;
        }
        meter.work(work)?;
        Ok(found.ok().map(|found| found.map(|half| half.offset())))
    }
}

fn nfa(syntax: &Fragment, config: thompson::Config) -> Option<NFA> {
    let config = config.nfa_size_limit(Some(AUTOMATON_BYTES));
    syntax.compile(|hir| NFA::compiler().configure(config).build_from_hir(hir).ok())
}

impl regexp::Meter for Meter {
    type Limit = Fault<'static>;

    fn work(&mut self, units: usize) -> Result<(), Self::Limit> {
        Self::work(self, units)
    }

    fn reserve(&mut self, bytes: usize) -> Result<(), Self::Limit> {
        Self::reserve(self, bytes)
    }
}
