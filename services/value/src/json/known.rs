//! Members that were parsed before. Comparing bytes is many times cheaper than parsing them, or hashing them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Document, Kind, Value};

/// A parsed copy of an object that was a top-level member, for [`Document::parse_knowing`].
#[derive(Debug)]
pub struct Known(pub(super) Document<'static>);

/// Names one [`Known`] for the life of the process. Values with the same id have the same bytes.
pub type KnownId = u64;

impl Known {
    /// Copies a member of a top-level object, if it is an object itself. From there it is sure to be within the depth limit.
    pub fn member(root: Value<'_>, name: &str) -> Option<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut document = root.get(name).filter(|member| member.kind() == Kind::Object)?.to_document();
        document.tape.id = Some(NEXT_ID.fetch_add(1, Relaxed));
        document.tape.nodes.shrink_to_fit();
        Some(Self(document))
    }

    /// Its JSON.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The most memory that it holds.
    pub fn size_in_bytes(&self) -> usize {
        self.0.size_in_bytes()
    }

    /// An object ends with its own bracket, so text that starts with these bytes holds this very object.
    pub(super) fn starts(&self, rest: &[u8]) -> bool {
        const TAIL_BYTES: usize = 32;
        let own = self.text().as_bytes();
        // Variants of one object start alike, but seldom end at the same place.
        let tail = own.len().saturating_sub(TAIL_BYTES)..own.len();
        rest.get(tail.clone()) == Some(&own[tail]) && rest.starts_with(own)
    }
}
