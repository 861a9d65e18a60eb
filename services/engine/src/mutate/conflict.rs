//! A change that an UpdatePolicy forbids. Validation would deny it too, but could not say that the writer never made it.

use verdict_model::path::{is_within, overlap};
use verdict_model::{Action, Decision, Operation, OverBudget, Part, Topic};

use crate::context::Context;
use crate::decide::{self, Candidates};
use crate::set::{PolicySet, View};

/// The fields of a Service that the API server fills in again where a write leaves them out.
const ALLOCATED: [&str; 6] =
    ["nodePort", "healthCheckNodePort", "clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"];

static VALIDATION: Topic = Topic::Validate { entry: String::new(), follows_mutation: false };

/// The UpdatePolicies that will judge the write. A subresource's other fields are reset before they do.
pub fn guards<'a>(set: &'a PolicySet, view: &'a View, context: &Context<'_>) -> Candidates<'a> {
    let is_update = context.request.operation == Operation::Update && context.request.subresource.is_empty();
    let found = is_update.then(|| Candidates::find(set, view, &Context { topic: &VALIDATION, ..*context }));
    let Some(Ok(Candidates::Routes(mut routes))) = found else { return Candidates::Routes(Vec::new()) };
    routes.retain(|(policy, _)| policy.action == Action::Deny && policy.check.answers(&Topic::Update(None)));
    Candidates::Routes(routes)
}

/// Adds the denials of what the decision's policies have changed, given the context of the changed object. `None` while
/// that Needs facts.
pub fn add_denials(
    decision: &mut Decision,
    guards: &Candidates<'_>,
    context: &Context<'_>,
) -> Result<Option<()>, OverBudget> {
    let Some(judged) = decide::judge(guards, &Context { topic: &VALIDATION, ..*context })? else {
        return Ok(None);
    };
    let mut denials = Vec::new();
    for mut result in judged.results {
        result.violations.retain(|found| !may_not_be_stored(&found.field, context));
        let before = result.advice.len();
        for mutator in &decision.results {
            context.budget.spend((mutator.changed.len() * result.violations.len()) as u64)?;
            let is_forbidden = |path: &&String| {
                !is_within(path, "status")
                    && result.violations.iter().any(|found| overlap(path, &found.field))
            };
            if let Some(path) = mutator.changed.iter().find(is_forbidden) {
                let line = format!(
                    "{} changed {path} in this write. Limit it to CREATE, or let that field change.",
                    mutator.policy
                );
                result.advice.push(crate::check::bounded(line));
                result.quotes_secret |= mutator.quotes_secret;
            }
        }
        denials.extend((result.advice.len() > before).then_some(result));
    }
    decision.results.append(&mut denials);
    Ok(Some(()))
}

/// Whether what looks like a change here may be none once the API server is done. Validation will tell.
fn may_not_be_stored(field: &str, context: &Context<'_>) -> bool {
    let is_masked = context.omitted.contains(&Part::SecretValues)
        && context.request.is_secret()
        && (is_within(field, "data") || is_within(field, "metadata.annotations"));
    let is_allocated = context.request.is_for("", "services")
        && field.split(['.', '[']).any(|name| ALLOCATED.contains(&name));
    is_masked || is_allocated
}
