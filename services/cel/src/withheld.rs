//! Notices when an expression reads a part of an object that stayed in its cluster.
//!
//! A map on the way to such a part carries a veil, and a Secret's values come out as digests, which
//! can be compared with each other and nothing else. Any other use interrupts the evaluation, so
//! an answer that is given never depends on what is missing.

use verdict_value::{COPIES, Kind, Value};

use crate::context::Fault;
use crate::host::Interrupt;
use crate::val::Val;

pub(crate) const MANAGED_FIELDS: &str = "managedFields";

/// The parts of an object that are not as the API server sent them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Withheld {
    /// `metadata.managedFields` was left out.
    pub managed_fields: bool,
    /// The values of `data`, of `stringData` and of the annotations that copy them are digests.
    pub secret_values: bool,
}

/// Where a JSON map lies, relative to the withheld parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Veil {
    None,
    Root(Withheld),
    Metadata(Withheld),
    SecretAnnotations,
    SecretData,
}

impl Veil {
    pub fn over(withheld: Withheld) -> Self {
        if withheld == Withheld::default() { Self::None } else { Self::Root(withheld) }
    }

    #[inline]
    pub fn cover(self, value: Value<'_>) -> Val<'_> {
        if value.kind() == Kind::Object { Val::JsonMap(value, self) } else { value.into() }
    }

    /// The value of one of the map's members.
    #[inline]
    pub fn member<'a>(self, key: &str, value: Value<'a>) -> Val<'a> {
        let digest = || value.as_str().map_or_else(|| value.into(), Val::Digest);
        match (self, key) {
            (Self::None, _) => value.into(),
            (Self::Root(withheld), "metadata") => Self::Metadata(withheld).cover(value),
            (Self::Root(Withheld { secret_values: true, .. }), "data" | "stringData") => {
                Self::SecretData.cover(value)
            }
            (Self::Metadata(Withheld { secret_values: true, .. }), "annotations") => {
                Self::SecretAnnotations.cover(value)
            }
            (Self::SecretData, _) => digest(),
            (Self::SecretAnnotations, key) if COPIES.contains(&key) => digest(),
            _ => value.into(),
        }
    }

    /// Fails unless the map has all its keys.
    #[inline]
    pub fn require_keys(self) -> Result<(), Fault<'static>> {
        match self {
            Self::Metadata(Withheld { managed_fields: true, .. }) => Err(Interrupt::ManagedFields.into()),
            _ => Ok(()),
        }
    }

    /// Whether a key is missing from the map or from one below it.
    pub fn hides_keys(self) -> bool {
        matches!(self, Self::Root(withheld) | Self::Metadata(withheld) if withheld.managed_fields)
    }
}
