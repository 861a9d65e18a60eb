//! The mutating phase: policies change the object in turn, and then old values are kept.

mod conflict;
mod step;
mod turns;

use verdict_model::{Action, Decision, OverBudget, Part};
use verdict_schema::patch::{self, Edit, Leniency};
use verdict_value::Document;

use crate::context::{Context, Halt};
use crate::decide::{self, Candidates};
use crate::draft::Draft;
use crate::plan::{Lane, is_spared};
use crate::policy::Policy;
use crate::route::{Route, Stage};
use crate::set::{PolicySet, View};
use turns::Turns;

/// One call of the mutating phase by a caller that takes policies' changes.
pub struct Phase<'a> {
    pub set: &'a PolicySet,
    pub view: &'a View,
    /// The id of an entry of the Plan, or empty for all of the phase at once.
    pub entry: &'a str,
}

impl<'a> Phase<'a> {
    /// `None` while the context Needs facts.
    pub fn decide(
        &self,
        keepers: &Candidates<'_>,
        context: &Context<'_>,
    ) -> Result<Option<Decision>, OverBudget> {
        let lane = Lane::of_entry(self.entry);
        let mutators = match lane {
            Some(Lane::Again) => match self.to_reinvoke(context) {
                Ok(mutators) => mutators,
                Err(Halt::Waiting) => return Ok(None),
                Err(_) => return Err(OverBudget),
            },
            _ => self.mutators(lane, context),
        };
        let Some(sent) = context.request.object.filter(|_| !mutators.is_empty()) else {
            return decide::judge(keepers, context);
        };
        let mut turns = Turns::new(&mutators, context);
        if lane == Some(Lane::Again) {
            turns.run_those_that_rest()?
        } else {
            turns.run_all()?
        }
        let guards = conflict::guards(self.set, self.view, context);
        if !keepers.is_empty() || !guards.is_empty() {
            turns.settle()?;
        }
        let Some((mut decision, mut draft)) = turns.finish() else { return Ok(None) };
        if decision.refusal().is_none()
            && decision.results.iter().any(|result| !result.changed.is_empty())
            && draft.read(|changed| conflict::add_denials(&mut decision, &guards, changed))?.is_none()
        {
            return Ok(None);
        }
        if decision.refusal().is_some() {
            return Ok(Some(decision));
        }
        let Some(kept) = draft.read(|changed| decide::judge(keepers, changed))? else { return Ok(None) };
        keep(&mut draft, &kept)?;
        decision.results.extend(kept.results);
        if let Some(object) = draft.finish() {
            let Ok(schema) = step::schema_for_paths(context) else { return Ok(None) };
            decision.patch = patch::between(schema, sent, object.root()).into();
        }
        Ok(Some(decision))
    }

    /// The routes by which policies may change the object, in the order of their turns.
    fn mutators(&self, lane: Option<Lane>, context: &Context<'_>) -> Vec<(&'a Policy, &'a Route)> {
        let request = context.request;
        let routes =
            self.set.index.candidates(context, &self.view.routes).into_iter().map(|id| self.set.route(id));
        let mut routes =
            Vec::from_iter(routes.filter(|(_, route)| route.mutator.is_some() && route.matches(request)));
        if let Some(lane) = lane {
            routes.retain(|(policy, route)| {
                let own =
                    policy.routes.iter().filter(|route| route.mutator.is_some() && route.matches(request));
                lane.holds(own, request) && !is_spared(route, request)
            });
        }
        routes.sort_by_key(|&(policy, route)| {
            let id = &policy.id;
            (route.mutator.map(|mutator| mutator.stage), &id.kind, &id.name, &id.binding, policy.number)
        });
        routes
    }

    /// Those that have nothing but a change to add to what they said in their first call.
    fn to_reinvoke(&self, context: &Context<'_>) -> Result<Vec<(&'a Policy, &'a Route)>, Halt> {
        let mut routes = Vec::new();
        for (policy, route) in self.mutators(Some(Lane::Again), context) {
            if policy.action == Action::Deny
                && (!self.is_selected_by_our_label(route, context)? || has_writers_labels(route, context)?)
            {
                routes.push((policy, route));
            }
        }
        Ok(routes)
    }

    /// A stock policy is selected by the object as it was sent, which a later call no longer sees. So this takes the
    /// labels that it selects by off the object, and tries whether the first call would put them on.
    fn is_selected_by_our_label(&self, route: &Route, context: &Context<'_>) -> Result<bool, OverBudget> {
        let selector = &route.object_selector;
        let is_stock = route.mutator.is_some_and(|mutator| mutator.stage == Stage::Kubernetes);
        let Some(object) = context.request.object.filter(|_| is_stock && !selector.is_empty()) else {
            return Ok(false);
        };
        let mut edit = Edit::from(object);
        if let Some(labels) =
            edit.get_mut("metadata").and_then(|metadata| metadata.get_mut("labels")?.members())
        {
            labels.retain(|key, _| selector.requirements().iter().all(|wanted| wanted.key != *key));
        }
        let Ok(bare) = edit.finish() else { return Ok(false) };
        let mut probe = Draft::new(context);
        probe.replace(bare).map_err(|_| OverBudget)?.unwrap_or_default();
        probe.read(|bare| {
            if bare.object_matches(selector) {
                return Ok(false);
            }
            let mutators = self.mutators(Some(Lane::Written), bare);
            let mut turns = Turns::new(&mutators, bare);
            turns.run_all()?;
            Ok(turns
                .finish()
                .is_some_and(|(_, draft)| draft.read(|changed| changed.object_matches(selector))))
        })
    }
}

/// Whether the labels that the route selects by may all have come from the writer. The API server notes who set a field
/// before admission, so one that a policy has added is no one's.
fn has_writers_labels(route: &Route, context: &Context<'_>) -> Result<bool, Halt> {
    match context.require(Part::ManagedFields) {
        Err(Halt::Error(_)) => return Ok(true),
        other => other?,
    }
    let Some(object) = context.request.object else { return Ok(true) };
    let owners = || object.items_at(&["metadata", "managedFields"]);
    let is_owned = |key: &str| {
        owners().any(|owner| owner.at(&["fieldsV1", "f:metadata", "f:labels", &format!("f:{key}")]).is_some())
    };
    let keys = route.object_selector.requirements().iter().map(|wanted| wanted.key.as_str());
    Ok(keys.filter(|key| object.at(&["metadata", "labels", key]).is_some()).all(is_owned))
}

/// If the old values cannot be put back, validation refuses the step.
fn keep(draft: &mut Draft<'_>, kept: &Decision) -> Result<(), OverBudget> {
    let Some((object, operations)) = draft.object().zip(Document::parse(&kept.patch).ok()) else {
        return Ok(());
    };
    let restored =
        draft.read(|context| patch::json_patch(object, operations.root(), Leniency::NONE, context.budget));
    match restored.map(|object| draft.replace(object)) {
        Ok(Err(Halt::OverBudget)) | Err(patch::PatchError::OverBudget) => Err(OverBudget),
        _ => Ok(()),
    }
}
