//! An object that is on one side only, and may be a pointer.

use verdict_model::OverBudget;

use super::cursor::Sides;
use super::slot::Slot;
use super::walk::{Done, Probe, Walk};
use crate::Shape;

impl<'a> Walk<'_, 'a> {
    /// If it holds only zeros and defaults, the one unknown step is the block itself.
    pub fn lone_block(&mut self, sides: Sides<'a>, slot: Slot<'a>) -> Done {
        let slot = Slot { loses_defaults: sides[1].is_none(), ..slot };
        let found = self.look_ahead(|walk| walk.against_empty(sides, slot))?;
        if self.is_one_step(found, sides, slot)? {
            return self.whole(sides, slot, true);
        }
        let Some(outer) = &mut self.probe else { return self.against_empty(sides, slot) };
        outer.has_change |= found.has_change;
        outer.has_unknown |= found.has_unknown;
        outer.has_free |= found.has_free;
        Ok(())
    }

    /// Where a member is free to change, the others are put back one by one. But that could leave the block without a
    /// required one, and the API server would then refuse a mere round trip.
    fn is_one_step(&mut self, found: Probe, sides: Sides<'a>, slot: Slot<'a>) -> Result<bool, OverBudget> {
        let position = &self.cursor.position;
        if found.has_change || !(position.is_covered() || (found.has_member && position.counts())) {
            return Ok(false);
        }
        let has_required = matches!(&slot.node.shape, Shape::Object(object) if object.has_required);
        Ok(!found.has_free || (found.has_unknown && has_required && self.is_all_zeros(sides, slot)?))
    }

    /// Whether the free members too hold only zeros and defaults.
    fn is_all_zeros(&mut self, sides: Sides<'a>, slot: Slot<'a>) -> Result<bool, OverBudget> {
        let position = self.cursor.position.clone();
        self.cursor.guard_all();
        let found = self.look_ahead(|walk| walk.against_empty(sides, slot))?;
        self.cursor.position = position;
        Ok(!found.has_change)
    }
}
