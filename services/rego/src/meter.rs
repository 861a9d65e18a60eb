//! The limits of an evaluation: its work, its memory and its depth.

use std::cell::Cell;

/// The most work of one evaluation. A unit is 5 to 10 ns, near that of CEL.
pub const WORK_LIMIT: u64 = 50_000_000;
/// The most that one evaluation allocates in all, whether or not it keeps it.
pub const MEMORY_BYTES: usize = 64 << 20;
/// How deep loops, calls and terms may nest as they run.
const MAX_NESTING: u32 = 2_000;
/// How much work passes between two looks at whether the caller has given up.
const WORK_PER_POLL: u64 = 100_000;
/// How many bytes are copied, compared or counted in a unit of work.
const BYTES_PER_UNIT: usize = 32;

/// Why a term has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// Rego's own lack of a value, which a built-in's error is too. All others end the evaluation.
    Undefined,
    Allowance,
    Cancelled,
    /// It would read a value of a Secret.
    Veiled,
    /// It would look where the inventory's Secrets belong.
    NeedsSecrets,
    Exhausted(&'static str),
    /// Two values for one rule or key, with the line that gave the second.
    Conflict(u32),
}

pub type Outcome<T> = Result<T, Halt>;

/// Sets being undefined apart from what ends the evaluation.
pub fn defined<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Halt::Undefined) => Ok(None),
        Err(halt) => Err(halt),
    }
}

pub trait OrUndefined<T> {
    fn or_undefined(self) -> Outcome<T>;
}

impl<T> OrUndefined<T> for Option<T> {
    fn or_undefined(self) -> Outcome<T> {
        self.ok_or(Halt::Undefined)
    }
}

impl<T, E> OrUndefined<T> for Result<T, E> {
    fn or_undefined(self) -> Outcome<T> {
        self.map_err(|_| Halt::Undefined)
    }
}

pub fn require(condition: bool) -> Outcome<()> {
    if condition { Ok(()) } else { Err(Halt::Undefined) }
}

pub struct Meter<'a> {
    work: Cell<u64>,
    next_poll: Cell<u64>,
    memory: Cell<usize>,
    nesting: Cell<u32>,
    allowance: u64,
    cancelled: &'a dyn Fn() -> bool,
}

impl<'a> Meter<'a> {
    pub fn new(allowance: u64, cancelled: &'a dyn Fn() -> bool) -> Self {
        Self {
            work: 0.into(),
            next_poll: 0.into(),
            memory: 0.into(),
            nesting: 0.into(),
            allowance,
            cancelled,
        }
    }

    pub fn spent(&self) -> u64 {
        self.work.get()
    }

    /// Accounts for work that is about to be done.
    #[inline]
    pub fn work(&self, units: usize) -> Outcome<()> {
        let total = self.work.get().saturating_add(units as u64);
        if total > self.next_poll.get() {
            self.poll(total)?;
        }
        self.work.set(total);
        Ok(())
    }

    #[cold]
    fn poll(&self, total: u64) -> Outcome<()> {
        if total > WORK_LIMIT {
            return Err(Halt::Exhausted("work"));
        }
        if total > self.allowance {
            return Err(Halt::Allowance);
        }
        if (self.cancelled)() {
            return Err(Halt::Cancelled);
        }
        self.next_poll.set((total + WORK_PER_POLL).min(self.allowance).min(WORK_LIMIT));
        Ok(())
    }

    /// Accounts for a quick pass over bytes.
    #[inline]
    pub fn scan(&self, bytes: usize) -> Outcome<()> {
        self.work(1 + bytes / BYTES_PER_UNIT)
    }

    /// Accounts for memory that is about to be taken and filled.
    #[inline]
    pub fn reserve(&self, bytes: usize) -> Outcome<()> {
        if bytes > MEMORY_BYTES - self.memory.get() {
            return Err(Halt::Exhausted("memory"));
        }
        self.memory.set(self.memory.get() + bytes);
        self.work(bytes / (BYTES_PER_UNIT / 4))
    }

    /// Adds to a list that is being built.
    pub fn push<T>(&self, list: &mut Vec<T>, item: T) -> Outcome<()> {
        self.reserve(size_of::<T>())?;
        list.push(item);
        Ok(())
    }

    /// Adds to a text that is being built.
    pub fn write(&self, text: &mut String, part: &str) -> Outcome<()> {
        self.work(2)?;
        self.reserve(part.len())?;
        text.push_str(part);
        Ok(())
    }

    /// Runs one level of the evaluator's recursion.
    #[inline]
    pub fn nested<T>(&self, level: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let nesting = self.nesting.get();
        if nesting == MAX_NESTING {
            return Err(Halt::Exhausted("nesting"));
        }
        self.nesting.set(nesting + 1);
        let outcome = verdict_value::with_stack(level);
        self.nesting.set(nesting);
        outcome
    }
}
