//! Verdict's policies, and the one call that judges a request by them.
//!
//! ```text
//! files --load--> PolicySet --view(cluster)--> View --plan--> what the webhook must be sent
//!                                               |
//!              request, facts, time --------> decide --> a Decision, or the facts it Needs
//! ```
//!
//! Nothing here does I/O or reads a clock, so the webhook, the RPCs and the commands cannot disagree.
//! A policy kind is a module of `kinds` that turns a manifest into routes and a `Check`.

mod bits;
mod check;
mod decide;
mod decision;
pub mod diff;
mod exemption;
mod facts;
mod index;
mod kinds;
pub mod load;
pub mod path;
pub mod plan;
mod policy;
mod request;
mod route;
pub mod schema;
mod selector;
mod set;
mod spelling;

pub use decide::{Input, Outcome, RequestError, Selection, decide, explain};
pub use decision::{
    Cause, Decision, Evaluated, Failure, MAX_VIOLATIONS, PolicyOutcome, UsedExemption, Violation,
};
pub use facts::{Answer, Facts, Need, Part};
pub use kinds::federated_quota::{QUOTA_KIND, QUOTA_RESOURCE, default_quota_policy};
pub use kinds::update::UpdateRules;
pub use policy::{Action, FailurePolicy, Policy, PolicyKind, Reason};
pub use request::{KindName, Operation, Request, ResourceName, User};
pub use route::{MatchPolicy, Rule, RuleScope, Wanted};
pub use selector::{Operator, Requirement, Selector};
pub use set::{PolicySet, View};
pub use spelling::nearest;
