//! Changing objects, for every dialect of mutation and for the model of `kubectl apply`.
//!
//! | To | Use |
//! |---|---|
//! | Change an object by hand | [`Edit`] |
//! | Apply a JSON Patch | [`json_patch`] |
//! | Merge an apply configuration | [`apply_configuration`] |
//! | Read the result as an API server would, with its defaults | [`decode`] |
//! | Find a field or a type that the schema lacks | [`misfit`] |
//! | Say what changed, or write the JSON Patch that does it | [`changes`], [`between`] |
//!
//! All of them copy what they leave alone as text, so numbers stay exact and the cost follows the change. None
//! recurses on the thread's own stack. No error quotes a value.

mod changes;
mod configuration;
mod decode;
mod defaults;
mod edit;
mod error;
mod json_patch;
mod layers;
mod merge;
mod misfit;
mod ordering;
mod place;
mod quantity;
mod twins;
mod writer;

pub use changes::{Change, between, changes, is_equal};
pub use configuration::apply_configuration;
pub use decode::{Read, Unknown, decode};
pub use edit::{Edit, Members};
pub use error::{Leniency, MAX_OBJECT_BYTES, PatchError};
pub use json_patch::json_patch;
pub use misfit::misfit;
pub use writer::{Json, object, with_member};

pub(crate) use decode::{read, with_defaults, without_zeros};
pub use merge::SERVER_METADATA;
pub(crate) use merge::{Merge, Sides, Style};
