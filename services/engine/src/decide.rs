//! Picks the policies that a question is for, and applies the settings that all kinds share.

use verdict_model::{Action, Decision, Error, ErrorKind, Failure, OverBudget, PolicyResult, Topic};

use crate::check::Findings;
use crate::context::{Context, Halt};
use crate::kinds;
use crate::policy::Policy;
use crate::rights;
use crate::route::{Phase, Route};
use crate::set::{PolicySet, View};

/// What it costs to hold one route against a request, beside its rules and exemptions.
const ROUTE_WORK: u64 = 20;

/// The policies that may apply to a request.
pub enum Candidates<'a> {
    /// Routes of the set, in the order of their policies.
    Routes(Vec<(&'a Policy, &'a Route)>),
    /// A policy that the question brought along, or that stands in for one.
    Own(Box<Policy>),
}

impl<'a> Candidates<'a> {
    pub fn find(set: &'a PolicySet, view: &'a View, context: &Context<'_>) -> Result<Self, Error> {
        let (topic, request) = (context.topic, context.request);
        if let Some(policy) =
            kinds::policy_of(topic, view.policies(set).filter(|policy| policy.check.answers(topic)), request)?
        {
            return Ok(Self::Own(policy.into()));
        }
        let answering = view.policies(set).filter(|policy| policy.check.answers(topic));
        let first_route = |policy: &'a Policy| Some((policy, policy.routes.first()?));
        let (phase, entry) = match topic {
            Topic::Quota(_) => return Ok(Self::Routes(answering.filter_map(first_route).collect())),
            Topic::Admitted { policy, .. } => {
                return Ok(Self::Routes(Vec::from_iter(first_route(named(policy, answering)?))));
            }
            Topic::Validate { entry, .. } => (Phase::Validating, entry.as_str()),
            Topic::Mutate { entry, .. } => (Phase::Mutating, entry.as_str()),
            Topic::Audit | Topic::Update(_) | Topic::Diff(_) => (Phase::Validating, ""),
        };
        let planned = Some(entry).filter(|id| !id.is_empty()).and_then(|id| view.plan(set).routes_of(id));
        // The API server converts an object for each entry that names a version, so one that this set does not
        // know must not bring it to a policy for another version.
        let is_meant = |route: &Route| match (planned, entry) {
            // Another route of the entry may have brought the version that a fallback leaves out.
            (Some(_), _) => {
                !route.is_fallback || route.conditions.first().is_none_or(|other| other.holds(request))
            }
            (None, "") => !route.is_fallback,
            (None, _) => route.rules.iter().any(|rule| rule.is_for_version(request.resource)),
        };
        let routes = set
            .index
            .candidates(context, planned.unwrap_or(&view.routes))
            .into_iter()
            .map(|id| set.route(id));
        let routes = routes.filter(|(policy, route)| {
            route.phase == phase && route.mutator.is_none() && policy.check.answers(topic) && is_meant(route)
        });
        let is_judgeable = |(policy, _): &(&Policy, &Route)| {
            !matches!(topic, Topic::Audit) || policy.audit_obstacle().is_none()
        };
        Ok(Self::Routes(routes.filter(is_judgeable).collect()))
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Routes(routes) if routes.is_empty())
    }
}

fn named<'a>(name: &str, mut policies: impl Iterator<Item = &'a Policy>) -> Result<&'a Policy, Error> {
    let found = policies.find(|policy| name.is_empty() || policy.id.name == name);
    match (found, name) {
        (Some(_), "") if policies.next().is_some() => {
            Err(ErrorKind::InvalidArgument.because("this cluster has several OwnershipPolicies: name one"))
        }
        (Some(policy), _) => Ok(policy),
        (None, "") => Err(ErrorKind::NotFound.because("this cluster has no OwnershipPolicy")),
        (None, _) => {
            Err(ErrorKind::NotFound.because(format!("this cluster has no OwnershipPolicy named \"{name}\"")))
        }
    }
}

/// `None` while the context Needs facts.
pub fn judge(candidates: &Candidates<'_>, context: &Context<'_>) -> Result<Option<Decision>, OverBudget> {
    let own;
    let (routes, has_rules) = match candidates {
        Candidates::Routes(routes) => {
            (&routes[..], !matches!(context.topic, Topic::Quota(_) | Topic::Admitted { .. }))
        }
        Candidates::Own(policy) => {
            own = Vec::from_iter(policy.routes.first().map(|route| (&**policy, route)));
            (&own[..], false)
        }
    };
    let (mut decision, mut is_waiting) = (Decision::default(), false);
    let mut judged: Option<&Policy> = None;
    for &(policy, route) in routes {
        context.budget.spend(matching_work(policy, route))?;
        // The routes of one policy are adjacent, and it is judged once.
        if judged.is_some_and(|judged| std::ptr::eq(judged, policy))
            || (has_rules && !route.matches(context.request))
        {
            continue;
        }
        let mut findings = policy.findings();
        match apply(context, policy, route, &mut findings, |findings| policy.check.judge(context, findings)) {
            Ok(()) if findings.is_silent() => continue,
            Ok(()) => {}
            Err(Halt::Error(message)) => findings.result.failure = Some(failure(policy, message)),
            Err(Halt::Waiting) => is_waiting = true,
            Err(Halt::OverBudget | Halt::ReadsSecret) => return Err(OverBudget),
        }
        judged = Some(policy);
        // What only keeps old values says nothing else here, since validation follows.
        if !route.only_keeps || !findings.result.kept.is_empty() {
            add(&mut decision, policy, findings);
        }
    }
    if is_waiting {
        return Ok(None);
    }
    decision.patch = patch_of(&decision, context);
    Ok(Some(decision))
}

/// Why a policy that selects the cluster does not apply to the request, if it does not.
pub fn why_not(policy: &Policy, context: &Context<'_>) -> Option<&'static str> {
    let mut why = "it is not for this resource and operation";
    let is_for_it =
        |route: &&Route| !route.is_fallback && !route.only_keeps && route.matches(context.request);
    for route in policy.routes.iter().filter(is_for_it) {
        let mut findings = policy.findings();
        let judge = |findings: &mut Findings| policy.check.judge(context, findings);
        why = apply(context, policy, route, &mut findings, judge).ok().and(findings.skipped)?;
    }
    Some(why)
}

pub fn matching_work(policy: &Policy, route: &Route) -> u64 {
    ROUTE_WORK + route.rules.len() as u64 * 4 + policy.exemptions.len() as u64 * 20
}

/// Runs a policy's check, unless its selectors or exemptions leave the request out.
pub fn apply(
    context: &Context<'_>,
    policy: &Policy,
    route: &Route,
    findings: &mut Findings,
    check: impl Fn(&mut Findings) -> Result<(), Halt>,
) -> Result<(), Halt> {
    rights::unless_held_back(context, policy, findings, |findings| {
        enforce(context, policy, route, findings, &check)
    })
}

fn enforce(
    context: &Context<'_>,
    policy: &Policy,
    route: &Route,
    findings: &mut Findings,
    check: impl Fn(&mut Findings) -> Result<(), Halt>,
) -> Result<(), Halt> {
    if !context.object_matches(&route.object_selector) {
        return findings.skip("its objectSelector does not match the object's labels");
    }
    // An exempt user gets through even when the Namespace cannot be looked up.
    if let Some(exemption) =
        policy.exemptions.iter().find(|exemption| exemption.applies(context.request, context.now))
    {
        findings.result.exemption = Some(exemption.reason.clone());
        return Ok(());
    }
    if !context.namespace_matches(&route.namespace_selector)?
        || !context.either_matches(&route.own_namespace_selector)
    {
        return findings.skip("its namespaceSelector does not match the namespace's labels");
    }
    // A policy first sees no Secret's values, so that only the text of one which reads them is kept out of logs.
    context.withhold_secrets(!policy.may_read_secrets);
    context.reveal_secrets(false);
    let mut judged = check(findings);
    if judged == Err(Halt::ReadsSecret) {
        *findings = policy.findings();
        context.reveal_secrets(true);
        judged = check(findings);
    }
    findings.result.quotes_secret = context.has_revealed_secrets();
    judged
}

pub fn failure(policy: &Policy, message: String) -> Failure {
    let action = if policy.fails_closed() { Action::Deny } else { policy.action.min(Action::Warn) };
    Failure { message: crate::check::bounded(message), action }
}

pub fn add(decision: &mut Decision, policy: &Policy, findings: Findings) {
    let Findings { mut result, assumed_equal, audit_annotations, .. } = findings;
    if !result.violations.is_empty() {
        result.advice.extend(policy.advice.clone());
    }
    decision.assumed_equal.extend(assumed_equal);
    let PolicyResult { quotes_secret, .. } = result;
    let withheld = |(key, value)| {
        (key, if quotes_secret { "withheld: the policy read a Secret's value".to_owned() } else { value })
    };
    decision.audit_annotations.extend(audit_annotations.into_iter().map(withheld));
    decision.results.push(result);
}

/// Without a patch nothing is put back, and validation then refuses the step.
fn patch_of(decision: &Decision, context: &Context<'_>) -> bytes::Bytes {
    let objects =
        context.request.old_object.zip(context.request.object).filter(|_| decision.kept().next().is_some());
    let operations =
        objects.and_then(|(old, new)| verdict_model::restore::operations(old, new, decision.kept()).ok());
    operations.map(|operations| format!("[{}]", operations.join(",")).into()).unwrap_or_default()
}
