//! The large members, such as `spec`, of objects whose diff keeps being asked for.
//!
//! In a rollout every cluster sends the same `spec` beside its own metadata. Parsing it and finding its key cost
//! more than the diff that the cache saves. So a parsed copy is kept, and only compared byte for byte.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::{ArcSwap, Guard};
use verdict_value::{Kind, Known, Value};

/// A smaller member is parsed in a few microseconds.
const MIN_MEMBER_BYTES: usize = 16 << 10;
/// Every request is held against all of them. The oldest goes first.
const MAX_MEMBERS: usize = 16;
const MAX_BYTES: usize = 16 << 20;
/// Of text. No object that etcd stores is larger.
const MAX_MEMBER_BYTES: usize = 1536 << 10;
/// Copying a member is dear, so one is first noted in a slot, and kept only if it comes again.
const SIGHTING_SLOTS: usize = 256;

pub struct KnownMembers {
    kept: ArcSwap<Vec<Arc<Known>>>,
    sightings: Vec<AtomicU64>,
    /// A collision costs one needless copy, so any quick hash will do.
    hasher: foldhash::quality::RandomState,
}

impl Default for KnownMembers {
    fn default() -> Self {
        let sightings = std::iter::repeat_with(AtomicU64::default).take(SIGHTING_SLOTS).collect();
        Self { kept: ArcSwap::default(), sightings, hasher: Default::default() }
    }
}

impl KnownMembers {
    pub fn current(&self) -> Guard<Arc<Vec<Arc<Known>>>> {
        self.kept.load()
    }

    /// Notes the objects of a diff that was found in the cache. A Secret's never is.
    pub fn note(&self, objects: [Value<'_>; 2]) {
        for (side, object) in objects.into_iter().enumerate() {
            for (name, member) in object.members().filter(|(_, member)| is_worth_keeping(*member)) {
                // With its side, so that a member that an update leaves alone does not count twice.
                let hash = self.hasher.hash_one((side, member.raw()));
                if self.sightings[hash as usize % SIGHTING_SLOTS].swap(hash, Relaxed) == hash {
                    self.keep(Known::member(object, name));
                }
            }
        }
    }

    fn keep(&self, member: Option<Known>) {
        let member = member.filter(|member| member.size_in_bytes() <= MAX_BYTES / 2);
        let Some(member) = member.map(Arc::new) else { return };
        self.kept.rcu(|kept| {
            let mut bytes = 0;
            let fits = |known: &&Arc<Known>| {
                bytes += known.size_in_bytes();
                bytes <= MAX_BYTES
            };
            if kept.iter().any(|known| known.text() == member.text()) {
                return kept.clone();
            }
            Arc::new(
                [&member].into_iter().chain(&**kept).take(MAX_MEMBERS).take_while(fits).cloned().collect(),
            )
        });
    }
}

fn is_worth_keeping(member: Value<'_>) -> bool {
    (MIN_MEMBER_BYTES..=MAX_MEMBER_BYTES).contains(&member.raw().len())
        && member.kind() == Kind::Object
        && member.known_id().is_none()
}

#[cfg(test)]
mod tests {
    use verdict_value::Document;

    use super::*;

    fn note(known: &KnownMembers, number: usize, bytes: usize) {
        let text = format!(r#"{{"spec":{{"number":{number},"filler":"{}"}}}}"#, "x".repeat(bytes));
        known
            .note([Document::parse(text.as_bytes()).unwrap().root(), Document::parse(b"{}").unwrap().root()]);
    }

    #[test]
    fn keeps_only_large_members_that_come_twice() {
        let known = KnownMembers::default();
        (0..100).for_each(|number| note(&known, number, MIN_MEMBER_BYTES));
        (0..2).for_each(|_| note(&known, 0, MIN_MEMBER_BYTES / 2));
        assert!(known.current().is_empty());
        (0..3).for_each(|_| note(&known, 100, MIN_MEMBER_BYTES));
        assert_eq!(known.current().len(), 1);
    }

    #[test]
    fn the_oldest_give_way_at_either_bound() {
        for (bytes, expected) in [(MIN_MEMBER_BYTES, MAX_MEMBERS), (1_500_000, MAX_BYTES / 1_500_000)] {
            let known = KnownMembers::default();
            (0..40).for_each(|sent| note(&known, sent / 2, bytes));
            let kept = known.current();
            assert_eq!(kept.len(), expected);
            assert!(kept[0].text().starts_with(r#"{"number":19,"#));
        }
    }
}
