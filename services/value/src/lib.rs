//! JSON, YAML and quantities, read as Kubernetes reads them.
//!
//! Every policy kind, and CEL, reads objects through [`Value`]: a cursor into text that was
//! scanned once and never copied.

mod copies;
mod decimal;
mod duration;
pub mod embedded;
mod float;
mod json;
pub mod names;
mod quantity;
pub mod regexp;
pub mod text;
pub mod yaml;

pub use copies::{COPIES, LAST_APPLIED};
pub use duration::{parse_duration, parse_duration_with};
pub use float::parse_float;
pub use json::{Document, Items, JsonError, JsonFault, Kind, MAX_DEPTH, Members, Value};
pub use quantity::{InvalidQuantity, Quantity, QuantityForm};

/// Runs one level of a recursion over outside input, on a new stack segment if this one is low.
///
/// The API server stores objects nested [`MAX_DEPTH`] deep, which no thread's stack is sized for.
#[inline]
pub fn with_stack<R>(level: impl FnOnce() -> R) -> R {
    const RED_ZONE_BYTES: usize = 128 << 10;
    const SEGMENT_BYTES: usize = 2 << 20;
    stacker::maybe_grow(RED_ZONE_BYTES, SEGMENT_BYTES, level)
}
