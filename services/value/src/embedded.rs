//! JSON and YAML that a policy reads out of a string, as Go reads them. The writer chooses the text, so a policy must
//! not be blind to one that the program which uses it would take.

use crate::json::{Document, JsonFault};
use crate::yaml;

/// Why a text has no value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    /// Go would refuse it too.
    Invalid,
    /// Go may take it.
    Unsupported,
}

/// Of a repeated key, the last counts.
pub fn json(text: &str) -> Result<Document<'_>, Unreadable> {
    match Document::parse(text.as_bytes()) {
        Err(error) if error.fault == JsonFault::RepeatedKey => {
            Document::outline(text.as_bytes(), 0).map_err(|_| Unreadable::Invalid)?;
            let value = serde_json::from_str::<serde_json::Value>(text).ok();
            value
                .and_then(|value| Document::from_string(value.to_string()).ok())
                .ok_or(Unreadable::Unsupported)
        }
        parsed => parsed.map_err(|_| Unreadable::Invalid),
    }
}

/// The first document, whatever follows it, or `None` if that is empty. Of a repeated key, the last counts.
pub fn yaml(text: &str) -> Result<Option<Document<'_>>, Unreadable> {
    match text.trim_start().starts_with(['{', '[']).then(|| json(text)) {
        Some(Ok(document)) => Ok(Some(document)),
        _ => yaml::first_document(text),
    }
}
