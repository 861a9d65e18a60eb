//! What a template can read of a review and of the inventory.

use std::collections::BTreeMap;

/// The parts of a value that can be read. Leaving out the rest changes no answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reads {
    is_whole: bool,
    members: BTreeMap<String, Reads>,
}

static EVERYTHING: Reads = Reads { is_whole: true, members: BTreeMap::new() };

impl Reads {
    /// All of it.
    pub fn everything() -> &'static Self {
        &EVERYTHING
    }

    /// Whether anything at or under a path can be read, if only that it is there.
    pub fn may_read(&self, path: &[&str]) -> bool {
        path.iter().try_fold(self, |reads, name| reads.member(name)).is_some()
    }

    /// Whether the template itself names a member, rather than reading all that is there.
    pub fn names(&self, name: &str) -> bool {
        self.members.contains_key(name)
    }

    /// What can be read of a member, if anything.
    pub fn member(&self, name: &str) -> Option<&Self> {
        if self.is_whole { Some(self) } else { self.members.get(name) }
    }

    /// Adds what another template reads.
    pub fn add(&mut self, other: &Self) {
        self.is_whole |= other.is_whole;
        for (name, reads) in &other.members {
            self.members.entry(name.clone()).or_default().add(reads);
        }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub(crate) fn note<'a>(&mut self, path: impl Iterator<Item = &'a str>, is_whole: bool) {
        path.fold(self, |reads, name| reads.members.entry(name.into()).or_default()).is_whole |= is_whole;
    }
}

/// The two halves of `data.inventory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// `data.inventory.cluster`.
    Cluster,
    /// `data.inventory.namespace`.
    Namespace,
}

/// One way in which a template reads `data.inventory`. What is `None` is not constant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InventoryRead {
    /// Which half.
    pub scope: Option<Scope>,
    /// As in `networking.k8s.io/v1`.
    pub api_version: Option<String>,
    /// As in `Ingress`.
    pub kind: Option<String>,
}
