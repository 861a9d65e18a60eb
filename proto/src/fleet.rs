//! What the service, its followers and `verdict status` must agree on: which set is newer, and a cluster's state.

use verdict_value::text::{printable, shorten};

use crate::{ClusterStatus, Lineage, Member, UnenforcedPolicy};

/// The full name of the service that followers and reports use.
pub const FLEET_SERVICE_NAME: &str = "verdict.v1.FleetService";
/// Room for a [`Member`] with every list at its bound.
pub const MAX_REPORT_BYTES: usize = 1 << 20;
const MAX_EARLIER_REVISIONS: usize = 64;
const MAX_PROBLEMS: usize = 16;
const MAX_UNENFORCED: usize = 200;
const MAX_AUDITED: usize = 1000;
const MAX_REPLICAS: usize = 64;
const MAX_NAME_BYTES: usize = 320;
const MAX_REASON_BYTES: usize = 1024;

/// How one revision stands to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Succession {
    /// They are one.
    Same,
    /// It came later.
    Newer,
    /// It came earlier.
    Older,
    /// It was left behind once, and a replica that started later has it. That is a rollback, unless some replica still
    /// has the other.
    Revived,
}

impl Lineage {
    /// What was seen to follow what counts first, as clocks differ and a replica may load a set late.
    pub fn compared_with(&self, other: &Self) -> Succession {
        let is_later = self.written_at_unix_ms > other.written_at_unix_ms;
        match (self.earlier.contains(&other.revision), other.earlier.contains(&self.revision)) {
            _ if self.revision == other.revision => Succession::Same,
            (true, false) => Succession::Newer,
            (false, true) if is_later && !self.earlier.iter().any(|one| other.earlier.contains(one)) => {
                Succession::Revived
            }
            (false, true) => Succession::Older,
            _ if is_later => Succession::Newer,
            _ => Succession::Older,
        }
    }

    /// The same revision, known to have followed `previous`.
    pub fn after(mut self, previous: &Self) -> Self {
        let known = previous.earlier.iter().cloned().chain(self.earlier).chain([previous.revision.clone()]);
        self.earlier = Vec::new();
        for revision in known.rev().filter(|revision| *revision != self.revision) {
            if self.earlier.len() < MAX_EARLIER_REVISIONS && !self.earlier.contains(&revision) {
                self.earlier.insert(0, revision);
            }
        }
        self.written_at_unix_ms = self.written_at_unix_ms.max(previous.written_at_unix_ms.saturating_add(1));
        self
    }
}

/// How a cluster is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// Every policy of its revision is in force.
    Enforcing,
    /// It is there, and something is wrong.
    Degraded,
    /// The off switch is on.
    Paused,
    /// Nothing of it is connected.
    Absent,
}

impl State {
    /// As `verdict status` and the metrics name it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enforcing => "enforcing",
            Self::Degraded => "degraded",
            Self::Paused => "paused",
            Self::Absent => "absent",
        }
    }
}

impl ClusterStatus {
    /// The worst of its members'. An adapter that cannot report is not known to enforce anything.
    pub fn state(&self) -> State {
        let unreported = if self.streams_plan { State::Degraded } else { State::Absent };
        self.members.iter().map(Member::state).max().unwrap_or(unreported)
    }
}

impl UnenforcedPolicy {
    /// A fleet's mutating policy, in a cluster that does not let it change anything.
    pub fn declined_mutation(policy: &verdict_model::PolicyId) -> Self {
        let reason = "it changes objects, which needs --allow-mutation in this cluster".to_owned();
        Self { kind: policy.kind.clone(), name: policy.name.clone(), reason }
    }
}

impl Member {
    fn state(&self) -> State {
        match self.problems.is_empty() && self.unenforced.is_empty() && !self.revision.is_empty() {
            _ if self.is_paused => State::Paused,
            true => State::Enforcing,
            false => State::Degraded,
        }
    }

    /// The same within the bounds of a report, and safe to print. It says so if it leaves policies out.
    pub fn bounded(mut self) -> Self {
        fn cut<T>(list: &mut Vec<T>, max: usize) -> usize {
            let excess = list.len().saturating_sub(max);
            list.truncate(max);
            list.shrink_to_fit();
            excess
        }
        let tidy = |text: &mut String, max| *text = shorten(&printable(text), max).into_owned();
        let audited = self.audit.as_mut().map(|audit| &mut audit.policies);
        let unlisted = cut(&mut self.unenforced, MAX_UNENFORCED);
        if unlisted > 0 {
            self.problems.insert(0, format!("{unlisted} more policies are not enforced than are listed"));
        }
        cut(&mut self.problems, MAX_PROBLEMS);
        cut(&mut self.replicas, MAX_REPLICAS);
        if let Some(audited) = audited {
            audited.sort_by_key(|count| std::cmp::Reverse(count.violations));
            cut(audited, MAX_AUDITED);
            let names = audited.iter_mut().flat_map(|count| [&mut count.kind, &mut count.name]);
            names.for_each(|name| tidy(name, MAX_NAME_BYTES));
        }
        for policy in &mut self.unenforced {
            tidy(&mut policy.kind, MAX_NAME_BYTES);
            tidy(&mut policy.name, MAX_NAME_BYTES);
            tidy(&mut policy.reason, MAX_REASON_BYTES);
        }
        self.problems.iter_mut().for_each(|problem| tidy(problem, MAX_REASON_BYTES));
        let names =
            [&mut self.instance, &mut self.version, &mut self.revision].into_iter().chain(&mut self.replicas);
        names.for_each(|name| tidy(name, MAX_NAME_BYTES));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::Succession::{Newer, Older, Revived, Same};
    use super::*;

    /// A replica that has loaded these revisions at these times.
    fn replica(loads: &[(&str, i64)]) -> Lineage {
        let one = |&(revision, time): &(&str, i64)| Lineage {
            revision: revision.into(),
            written_at_unix_ms: time,
            earlier: Vec::new(),
        };
        loads.iter().map(one).reduce(|previous, next| next.after(&previous)).unwrap()
    }

    #[test]
    fn a_replica_that_lags_is_older_and_a_rollback_is_newer() {
        let held = replica(&[("a", 10), ("b", 20), ("c", 30)]);
        for (offered, wanted) in [
            (&[("c", 5)][..], Same),
            (&[("a", 11)], Older),
            (&[("unheard-of", 29)], Older),
            (&[("a", 11), ("b", 40)], Older),
            (&[("d", 31)], Newer),
            (&[("c", 1), ("d", 2)], Newer),
            (&[("c", 31), ("b", 40)], Newer),
            (&[("b", 40)], Revived),
            (&[("unheard-of", 35), ("b", 40)], Revived),
        ] {
            assert_eq!(replica(offered).compared_with(&held), wanted, "{offered:?}");
        }
        let rolled_back = replica(&[("a", 10), ("b", 20), ("a", 30)]);
        assert_eq!(replica(&[("a", 11), ("b", 21)]).compared_with(&rolled_back), Older);
    }
}
