//! The semantic diff: the paths at which two objects differ in meaning.
//!
//! It never calls a change what a typed Go client does to an object just by reading it and writing it back, since
//! denying that would block the client's finalizer writes for good. Where only the Go types could tell a round trip
//! from a change, the step is *unknown*, and is reported as that.

mod blocks;
mod changes;
mod cursor;
mod difference;
mod fingerprint;
mod lists;
mod scalars;
mod scope;
mod sets;
mod slot;
mod walk;

use std::sync::Arc;

use verdict_model::{Budget, OverBudget};
use verdict_value::Value;

pub use changes::{Change, Diff, Limits};
pub use difference::{ChangeKind, Difference, Watched};
pub use fingerprint::DiffKey;
pub use scope::{Role, Scope};

use crate::{GoTypes, Node, Schema};
use walk::Walk;

/// All that a diff depends on, but for the two objects.
#[derive(Debug, Clone, Copy)]
pub struct Comparison<'a> {
    /// The schema of both.
    pub schema: &'a Schema,
    /// Their Go types, if those are known.
    pub types: Option<&'a GoTypes>,
    /// What is compared.
    pub scope: &'a Scope,
    /// How much of it is written down.
    pub limits: Limits,
    /// What the work is charged to.
    pub budget: &'a Budget<'a>,
}

impl<'a> Comparison<'a> {
    /// With no Go types, and the usual limits.
    pub fn new(schema: &'a Schema, scope: &'a Scope, budget: &'a Budget<'a>) -> Self {
        Self { schema, types: None, scope, limits: Limits::default(), budget }
    }

    /// Shows each difference to `visit`, with no limit on their number.
    pub fn visit(
        &self,
        [old, new]: [Value<'a>; 2],
        visit: &mut dyn FnMut(&Difference<'_, 'a>),
    ) -> Result<(), OverBudget> {
        Walk::new(self.schema, self.scope, self.budget, visit).run(old, new, self.types)
    }

    /// Compares two objects.
    pub fn diff(&self, old: Value<'a>, new: Value<'a>) -> Result<Diff, OverBudget> {
        let mut diff = Diff::default();
        self.visit([old, new], &mut |difference| diff.add(difference, self.limits))?;
        Ok(diff)
    }

    /// The same answer as [`diff`](Self::diff), from the cache if it is there.
    pub fn diff_cached(
        &self,
        old: Value<'a>,
        new: Value<'a>,
        cache: Option<&dyn DiffCache>,
    ) -> Result<Arc<Diff>, OverBudget> {
        let Some(cache) = cache else { return self.diff(old, new).map(Arc::new) };
        let key = self.key(old, new)?;
        if let Some(diff) = cache.get(&key) {
            return Ok(diff);
        }
        let diff = Arc::new(self.diff(old, new)?);
        cache.insert(key, diff.clone());
        Ok(diff)
    }

    /// Whether two values of the type `node` surely mean the same. A missing one is absent from its parent.
    pub fn is_same(&self, sides: [Option<Value<'a>>; 2], node: &'a Node) -> Result<bool, OverBudget> {
        let mut is_same = true;
        Walk::new(self.schema, self.scope, self.budget, &mut |_| is_same = false).run_within(sides, node)?;
        Ok(is_same)
    }

    /// The items of each side that have no partner on the other, by meaning and with repeats counted.
    pub fn unpaired(
        &self,
        sides: [&[Value<'a>]; 2],
        items: &'a Node,
    ) -> Result<[Vec<Value<'a>>; 2], OverBudget> {
        Walk::new(self.schema, self.scope, self.budget, &mut |_| {}).unpaired_within(sides, items)
    }
}

/// Keeps diffs. It holds no verdict, so it stays right across reloads.
pub trait DiffCache {
    /// The diff that is stored under a [`Comparison::key`].
    fn get(&self, key: &DiffKey) -> Option<Arc<Diff>>;
    /// Offers a diff to be kept.
    fn insert(&self, key: DiffKey, diff: Arc<Diff>);
}
