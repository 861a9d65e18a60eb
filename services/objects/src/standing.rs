//! Whether an object is in force, as its `Ready` condition puts it.

use std::time::Duration;

use verdict_adapter::status::Enforcement;
use verdict_engine::Policy;
use verdict_model::Rule;
use verdict_value::text::{printable, shorten};

use crate::object::Name;
use crate::tracked::Tracked;
use crate::vet::Vetted;

/// How long the API servers and the other replicas are given to take a version up. Nothing signals that they have.
const UPTAKE_DELAY: Duration = Duration::from_secs(2);
const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, PartialEq, Eq)]
pub struct Standing {
    pub reason: Reason,
    pub message: String,
}

/// Its variants are spelled as in the condition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Enforced,
    Pending,
    Invalid,
    NotSelected,
    MatchesNothing,
    ResourceNotServed,
    HeldBack,
    Paused,
}

impl Standing {
    /// `policy` is what the set made of the object, if that selects this cluster.
    pub fn of(name: &Name, tracked: &Tracked, policy: Option<&Policy>, enforcement: &Enforcement) -> Self {
        let (reason, message) = explain(name, tracked, policy, enforcement);
        Self { reason, message: printable(&shorten(&message, MAX_MESSAGE_BYTES)).into_owned() }
    }

    pub fn status(&self) -> &'static str {
        match self.reason {
            Reason::Enforced => "True",
            Reason::Pending => "Unknown",
            _ => "False",
        }
    }
}

fn explain(
    name: &Name,
    tracked: &Tracked,
    policy: Option<&Policy>,
    enforcement: &Enforcement,
) -> (Reason, String) {
    let (warnings, unserved) = match tracked.vetted.as_ref().map(|(vetted, ..)| vetted) {
        None => return (Reason::Pending, "the CRDs of its resources could not be read yet".to_owned()),
        Some(Vetted::Invalid(problem)) => {
            let kept = tracked
                .good
                .as_ref()
                .map(|good| format!("generation {} stays in force, as ", good.generation));
            return (Reason::Invalid, kept.unwrap_or_default() + problem);
        }
        Some(Vetted::Valid { warnings, unserved }) => (warnings, unserved),
    };
    let Some(policy) = policy else {
        return (Reason::NotSelected, "its clusterSelector leaves this cluster out".to_owned());
    };
    if policy.rules().next().is_none() {
        return (
            Reason::MatchesNothing,
            "no webhook is sent what it judges; controllers ask a service, by that service's files"
                .to_owned(),
        );
    }
    if let Some(group) =
        policy.rules().flat_map(|rule| &rule.groups).find(|group| *group == Rule::NEVER_SENT_GROUP)
    {
        return (Reason::MatchesNothing, format!("no webhook is sent the writes to {group}"));
    }
    if let Some(resource) = unserved {
        return (
            Reason::ResourceNotServed,
            format!("this cluster has no resource {resource}, which is guarded once it does"),
        );
    }
    if let Some(held) = enforcement.held_back.iter().find(|held| held.kind == name.0 && held.name == name.1) {
        return (Reason::HeldBack, held.reason.clone());
    }
    if enforcement.is_paused {
        return (Reason::Paused, "the webhook configuration is paused".to_owned());
    }
    if tracked.registered_at.is_none_or(|at| at.elapsed() < UPTAKE_DELAY) {
        let cause = enforcement
            .problems
            .first()
            .map_or("the webhook configuration is being brought in line", String::as_str);
        return (Reason::Pending, cause.to_owned());
    }
    let warnings = warnings.iter().map(|warning| format!("; warning: {warning}"));
    (Reason::Enforced, format!("in force with action {:?}{}", policy.action, String::from_iter(warnings)))
}
