//! Walks two objects side by side, and decides what an absent member equals.

use std::sync::LazyLock;

use verdict_model::{Budget, OverBudget};
use verdict_value::{Document, Kind, Value, with_stack};

use super::cursor::{Cursor, Sides, Step};
use super::difference::{ChangeKind, Difference, Watched};
use super::scalars;
use super::scope::Scope;
use super::slot::{Absence, Slot};
use crate::{GoTypes, Node, Schema, Shape};

/// Comparing bytes again at every level of a very deep object would take quadratic time.
const MAX_BYTE_COMPARISON_DEPTH: usize = 48;
/// The units of a [`Budget`] that one step takes, and the bytes that are compared in one.
pub const STEP_WORK: u64 = 16;
const BYTES_PER_UNIT: usize = 128;

pub type Done = Result<(), OverBudget>;

pub struct Walk<'w, 'a> {
    pub schema: &'a Schema,
    pub cursor: Cursor<'a>,
    pub budget: &'a Budget<'a>,
    empty_is_absent: bool,
    visit: &'w mut dyn FnMut(&Difference<'_, 'a>),
    watched: Vec<Watched<'a>>,
    serial: usize,
    /// While it is set, differences are noted here and not shown.
    pub probe: Option<Probe>,
}

/// What a look ahead has found.
#[derive(Clone, Copy, Default)]
pub struct Probe {
    pub has_change: bool,
    pub has_unknown: bool,
    /// A member that is out of scope.
    pub has_free: bool,
    pub has_member: bool,
}

impl<'w, 'a> Walk<'w, 'a> {
    pub fn new(
        schema: &'a Schema,
        scope: &'a Scope,
        budget: &'a Budget<'a>,
        visit: &'w mut dyn FnMut(&Difference<'_, 'a>),
    ) -> Self {
        let (cursor, empty_is_absent) = (Cursor::new(scope), scope.empty_is_absent);
        Self { schema, cursor, budget, empty_is_absent, visit, watched: Vec::new(), serial: 0, probe: None }
    }

    pub fn run(mut self, old: Value<'a>, new: Value<'a>, types: Option<&'a GoTypes>) -> Done {
        self.compare(old, new, Slot::new(self.schema.root(), types.map(|types| &types.root), Absence::Exact))
    }

    pub fn run_within(mut self, sides: Sides<'a>, node: &'a Node) -> Done {
        self.cursor.guard_all();
        let absence = if matches!(node.shape, Shape::Unknown) {
            Absence::Undeclared
        } else {
            Absence::DiffersUnlessEmpty
        };
        self.member(sides, Slot::new(node, None, absence))
    }

    /// Whether the bytes alone show that nothing differs here.
    pub fn is_verbatim(&self, sides: Sides<'_>) -> Result<bool, OverBudget> {
        let [Some(old), Some(new)] = sides else { return Ok(false) };
        let compares = (self.cursor.depth() < MAX_BYTE_COMPARISON_DEPTH || old.is_empty())
            && old.raw().len() == new.raw().len();
        self.budget.spend(2 + if compares { (old.raw().len() / BYTES_PER_UNIT) as u64 } else { 0 })?;
        Ok(compares && old.raw() == new.raw())
    }

    /// Steps down to a member or an item, and compares it.
    pub fn descend(&mut self, step: Step<'a>, sides: Sides<'a>, slot: Slot<'a>) -> Done {
        self.budget.spend(STEP_WORK + self.cursor.live_patterns() as u64)?;
        let is_member = !matches!(step, Step::Item(..));
        let is_entered = self.cursor.enter(step, sides.iter().all(Option::is_some));
        if let Some(probe) = &mut self.probe {
            probe.has_free |= !is_entered;
            probe.has_member |= is_entered;
        }
        if !is_entered {
            return Ok(());
        }
        let (slot, outer) = (slot.at(&self.cursor.position, is_member), self.watched.len());
        if self.probe.is_none() && !self.cursor.new_watches.is_empty() {
            self.watch(sides, slot)?;
        }
        self.member(sides, slot)?;
        self.watched.truncate(outer);
        self.cursor.leave();
        Ok(())
    }

    fn watch(&mut self, written: Sides<'a>, slot: Slot<'a>) -> Done {
        let watches = std::mem::take(&mut self.cursor.new_watches);
        let is_set = [self.is_set(written[0], slot)?, self.is_set(written[1], slot)?];
        let (meant, shape, depth) = (self.meant(written, slot), slot.shape(), self.cursor.depth());
        self.serial += 1;
        let serial = self.serial;
        self.watched.extend(watches.into_iter().map(|(watch, is_exact)| Watched {
            watch,
            is_exact,
            serial,
            written,
            meant,
            is_set,
            shape,
            depth,
        }));
        Ok(())
    }

    fn is_set(&mut self, value: Option<Value<'a>>, slot: Slot<'a>) -> Result<bool, OverBudget> {
        let Some(value) = value else { return Ok(false) };
        let is_zero =
            value.is_null() || scalars::is_zero(value, slot.shape()) || scalars::is_loosely_empty(value);
        Ok(!is_zero || self.look_ahead(|walk| walk.member([None, Some(value)], slot))?.has_change)
    }

    /// Finds out what a comparison would show, without showing it.
    pub fn look_ahead(&mut self, compare: impl FnOnce(&mut Self) -> Done) -> Result<Probe, OverBudget> {
        let outer = self.probe.replace(Probe::default());
        compare(self)?;
        Ok(std::mem::replace(&mut self.probe, outer).unwrap_or_default())
    }

    /// The two values, less what stands for absent, and with a default in place of that.
    pub fn meant(&self, sides: Sides<'a>, slot: Slot<'a>) -> Sides<'a> {
        let in_code = self.cursor.position.default;
        let is_absent = |value: Value<'_>| match slot.absence {
            Absence::Exact => false,
            Absence::Undeclared => {
                matches!(value.kind(), Kind::Null | Kind::Array) && value.is_empty()
                    || (self.empty_is_absent && value.raw() == "\"\"")
            }
            Absence::IsZero if in_code.is_some() => value.is_null() || scalars::is_zero(value, slot.shape()),
            _ => value.is_null(),
        };
        sides.map(|side| {
            side.filter(|&value| !is_absent(value)).or_else(|| slot.default_for(side)).or(in_code)
        })
    }

    fn member(&mut self, written: Sides<'a>, slot: Slot<'a>) -> Done {
        if self.probe.is_some_and(|probe| probe.has_change) {
            return Ok(());
        }
        let sides = self.meant(written, slot);
        let lone = match written.map(|side| side.and_then(Value::non_null)) {
            [Some(value), None] | [None, Some(value)] => Some(value),
            _ => None,
        };
        let is_zero = |value| slot.absence == Absence::Unknown && scalars::is_zero(value, slot.shape());
        match (sides, lone) {
            ([Some(old), Some(new)], Some(value))
                if self.cursor.position.default.is_some() && is_zero(value) && !old.same_scalar(new) =>
            {
                self.report(written, true)
            }
            ([Some(_), Some(_)], Some(_)) if slot.loses_defaults && slot.node.default.is_some() => {
                let has_change = self.look_ahead(|walk| walk.member(sides, slot))?.has_change;
                self.report(written, !has_change && !self.cursor.position.presence)
            }
            ([Some(old), Some(new)], _) if slot.is_dropped_zero(old, new) => self.report(written, true),
            ([Some(old), Some(new)], _) => self.compare(old, new, slot),
            ([Some(value), None] | [None, Some(value)], _) => self.lone(sides, value, slot),
            ([None, None], _) => Ok(()),
        }
    }

    /// A value that is on one side only.
    fn lone(&mut self, sides: Sides<'a>, value: Value<'a>, slot: Slot<'a>) -> Done {
        let is_object = value.kind() == Kind::Object;
        let is_map = slot.node.is_collection() || slot.go.is_some_and(|go| go.items.is_some());
        let is_container = is_object || value.kind() == Kind::Array;
        match slot.absence {
            // Go writes the zero time as null, even through a pointer.
            Absence::Differs
                if matches!(slot.shape(), Shape::DateTime)
                    && !self.cursor.position.presence
                    && scalars::is_zero(value, slot.shape()) =>
            {
                Ok(())
            }
            Absence::DiffersUnlessEmpty | Absence::Unknown if is_map && is_container => {
                self.against_empty(sides, slot)
            }
            Absence::Undeclared if self.empty_is_absent && is_object => self.against_empty(sides, slot),
            Absence::Loose if is_object => self.against_empty(sides, slot),
            Absence::Loose if scalars::is_loosely_empty(value) => Ok(()),
            Absence::IsZero if is_container => {
                self.against_empty(sides, Slot { loses_defaults: sides[1].is_none() && is_object, ..slot })
            }
            Absence::Unknown if is_object && matches!(slot.shape(), Shape::Object(_)) => {
                self.lone_block(sides, slot)
            }
            Absence::IsZero if scalars::is_zero(value, slot.shape()) => Ok(()),
            Absence::Unknown if scalars::is_zero(value, slot.shape()) => self.report(sides, true),
            _ => self.whole(sides, slot, false),
        }
    }

    /// Stands `[]` or `{}` in for the side that is absent, or is of another type.
    pub fn against_empty(&mut self, sides: Sides<'a>, slot: Slot<'a>) -> Done {
        static EMPTY: LazyLock<Option<Document<'static>>> =
            LazyLock::new(|| Document::parse(b"[[],{}]").ok());
        for empty in EMPTY.iter().flat_map(|both| both.root().items()) {
            let of_kind = sides.map(|side| side.filter(|value| value.kind() == empty.kind()));
            if of_kind.iter().any(Option::is_some) {
                let [old, new] = of_kind.map(|side| side.unwrap_or(empty));
                self.compare(old, new, slot)?;
            }
        }
        Ok(())
    }

    /// One step of the whole value. The watches below it still see what came and went there.
    pub fn whole(&mut self, sides: Sides<'a>, slot: Slot<'a>, is_unknown: bool) -> Done {
        self.report(sides, is_unknown)?;
        if !self.cursor.position.watch_below || self.probe.is_some() {
            return Ok(());
        }
        let outer = std::mem::take(&mut self.watched);
        self.cursor.release();
        self.against_empty(sides, slot)?;
        self.watched = outer;
        Ok(())
    }

    /// Compares values that are present on both sides.
    fn compare(&mut self, old: Value<'a>, new: Value<'a>, slot: Slot<'a>) -> Done {
        let (sides, shape) = ([Some(old), Some(new)], slot.shape());
        match (old.kind(), new.kind()) {
            (Kind::Object, Kind::Object) => with_stack(|| self.objects(old, new, slot)),
            (Kind::Array, Kind::Array) => with_stack(|| self.lists(old, new, slot)),
            _ if self.cursor.position.loose && scalars::loosely_equal(old, new) => Ok(()),

            _ if scalars::meaning(old, shape) != scalars::meaning(new, shape) => {
                self.whole(sides, slot, false)
            }
            _ if slot.go.is_none_or(|go| go.shape.is_none()) && scalars::may_differ(old, new, shape) => {
                self.report(sides, true)
            }
            _ => Ok(()),
        }
    }

    fn objects(&mut self, old: Value<'a>, new: Value<'a>, slot: Slot<'a>) -> Done {
        pair_members(old, new, |name, sides| {
            if self.is_verbatim(sides)? {
                return Ok(());
            }
            let (slot, is_entry) = slot.member(self.schema, name, self.cursor.depth() == 0);
            self.descend(if is_entry { Step::Entry(name) } else { Step::Member(name) }, sides, slot)
        })
    }

    fn report(&mut self, sides: Sides<'a>, is_unknown: bool) -> Done {
        self.report_as(ChangeKind::of(&sides), sides, [None, None], is_unknown)
    }

    pub fn report_as(
        &mut self,
        kind: ChangeKind,
        sides: Sides<'a>,
        items: Sides<'a>,
        is_unknown: bool,
    ) -> Done {
        let is_shown = self.cursor.position.counts() || !self.watched.is_empty();
        match &mut self.probe {
            Some(probe) if is_unknown => probe.has_unknown = true,
            Some(probe) => probe.has_change = true,
            None if is_shown => (self.visit)(&Difference {
                cursor: &self.cursor,
                kind,
                sides,
                items,
                is_unknown,
                watched: &self.watched,
            }),
            None => {}
        }
        self.budget.spend(STEP_WORK + self.cursor.depth() as u64)
    }
}

/// Calls `visit` once for each key of either object.
pub fn pair_members<'a>(
    old: Value<'a>,
    new: Value<'a>,
    mut visit: impl FnMut(&'a str, Sides<'a>) -> Done,
) -> Done {
    let mut in_step = new.members();
    let mut paired = 0;
    for (name, before) in old.members() {
        // Both sides usually list their keys in one order.
        let mut ahead = in_step.clone();
        let after = match ahead.next() {
            Some((next, after)) if next == name => {
                in_step = ahead;
                Some(after)
            }
            _ => new.get(name),
        };
        paired += usize::from(after.is_some());
        visit(name, [Some(before), after])?;
    }
    let mut added = new.members().filter(|(name, _)| old.get(name).is_none()).take(new.len() - paired);
    added.try_for_each(|(name, after)| visit(name, [None, Some(after)]))
}
