//! `Assign`, `AssignImage`, `AssignMetadata` and `ModifySet`. The mutating phase orders and repeats them.

mod conflicts;
mod image;
mod location;
mod spec;
mod walk;

use std::sync::Arc;

use verdict_model::Operation;
use verdict_schema::Catalog;
use verdict_schema::patch::{Json, PatchError};

use super::config::{Config, Process};
use super::matching::{Kinds, type_of};
use super::routes::{self, Resources};
use super::template::STOCK_OPERATIONS;
use crate::cel::cluster_selector;
use crate::check::{Check, Findings};
use crate::context::{Context, Halt};
use crate::load::{Loader, Manifest};
use crate::policy::Policy;
use crate::route::{Route, Stage};
use spec::{ApplyTo, Effect, MetadataField, Spec, Write};
use walk::Change;

#[derive(Debug)]
struct Mutator {
    spec: Spec,
    config: Arc<Config>,
}

pub fn load(manifests: &[&Manifest], config: &Arc<Config>, loader: &mut Loader) {
    let specs: Vec<_> = manifests
        .iter()
        .filter_map(|&manifest| Some((manifest, loader.keep(Spec::load(manifest))?)))
        .collect();
    let rivals = rivals(&specs);
    for ((manifest, spec), rival) in specs.into_iter().zip(rivals) {
        let mutator = Mutator { spec, config: config.clone() };
        let routes = if rival.is_some() { Vec::new() } else { mutator.routes(&loader.definitions) };
        let warning = match rival {
            Some(rival) => {
                let (kind, name) = (rival.kind(), rival.name());
                let message = format!(
                    "this mutator is switched off, as is {kind} \"{name}\": their locations conflict"
                );
                let problem = manifest.problem(&["spec", "location"], message);
                Some(problem.hint("they must agree on which fields are lists, and on the key of each"))
            }
            None => mutator.spec.matcher.warning(manifest).or_else(|| {
                let problem = || manifest.problem(&["spec", "applyTo"], "no request can match this mutator");
                routes
                    .is_empty()
                    .then(|| problem().hint("name each group, version and kind: * is no wildcard in applyTo"))
            }),
        };
        loader.warnings.extend(warning);
        let Some(cluster_selector) = loader.keep(cluster_selector(manifest)) else { continue };
        let (kind, name) = (manifest.kind(), manifest.name());
        loader.policies.push(Policy { cluster_selector, ..Policy::new(kind, name, routes, mutator) });
    }
}

/// For each mutator, one whose location conflicts with its own.
fn rivals<'a>(specs: &[(&'a Manifest, Spec)]) -> Vec<Option<&'a Manifest>> {
    let rival_of =
        |spec| specs.iter().find(|(_, other)| conflicts::conflict(spec, other)).map(|&(rival, _)| rival);
    specs.iter().map(|(_, spec)| rival_of(spec)).collect()
}

/// The mutators among a set's documents that have a rival.
pub fn switched_off_mutators(manifests: &[Manifest]) -> Vec<&Manifest> {
    let mutators = manifests.iter().filter(|one| one.api_version().starts_with("mutations.gatekeeper.sh/"));
    let specs = Vec::from_iter(mutators.filter_map(|manifest| Some((manifest, Spec::load(manifest).ok()?))));
    specs.iter().zip(rivals(&specs)).filter_map(|(&(manifest, _), rival)| rival.map(|_| manifest)).collect()
}

impl ApplyTo {
    fn is_for(&self, operation: Operation) -> bool {
        let write = if operation == Operation::Create { Write::Create } else { Write::Update };
        self.operations.is_empty()
            || self.operations.iter().any(|&listed| listed == write || listed == Write::Both)
    }

    /// As `match` would spell it, unless it names nothing.
    fn as_kinds(&self) -> Option<Kinds> {
        let named = |list: &[String]| {
            Some(Vec::from_iter(list.iter().filter(|item| *item != "*").cloned()))
                .filter(|named| !named.is_empty())
        };
        named(&self.versions)
            .and(Some(Kinds { api_groups: named(&self.groups)?, kinds: named(&self.kinds)? }))
    }
}

impl Mutator {
    fn routes(&self, definitions: &Catalog) -> Vec<Route> {
        let Spec { apply_to, matcher, .. } = &self.spec;
        let applied: Vec<_> = apply_to.iter().filter_map(ApplyTo::as_kinds).collect();
        if applied.is_empty() && !apply_to.is_empty() {
            return Vec::new();
        }
        let resources =
            Resources::of(if apply_to.is_empty() { &matcher.kinds } else { &applied }, false, definitions);
        let is_wanted =
            |&operation: &Operation| apply_to.is_empty() || apply_to.iter().any(|it| it.is_for(operation));
        let operations: Vec<_> = STOCK_OPERATIONS.into_iter().filter(is_wanted).collect();
        let routes =
            routes::routes(matcher, &resources, &operations, (&self.config, Process::MutationWebhook));
        routes.into_iter().map(|route| route.mutating(Stage::Gatekeeper, false)).collect()
    }

    fn why_not(
        &self,
        object: verdict_value::Value<'_>,
        context: &Context<'_>,
    ) -> Result<Option<&'static str>, Halt> {
        let request = context.request;
        let named = type_of(object, request);
        let applies = |entry: &ApplyTo| {
            let mut lists = [&entry.groups, &entry.versions, &entry.kinds].into_iter().zip(named);
            entry.is_for(request.operation) && lists.all(|(list, name)| list.iter().any(|item| item == name))
        };
        match self.config.why_passed(Process::MutationWebhook, request) {
            None if named[0].ends_with(".gatekeeper.sh") => {
                Ok(Some("Gatekeeper's own kinds are not changed"))
            }
            None if self.spec.apply_to.is_empty() || self.spec.apply_to.iter().any(applies) => {
                self.spec.matcher.why_not(object, context)
            }
            None => Ok(Some("its applyTo leaves this request out")),
            why => Ok(why),
        }
    }
}

impl Check for Mutator {
    fn mutate(&self, context: &Context<'_>, findings: &mut Findings) -> Result<Option<Json>, Halt> {
        let request = context.request;
        let Some(object) = request.object else { return Ok(None) };
        if let Some(why) = self.why_not(object, context)? {
            return findings.skip(why).map(|()| None);
        }
        let change = match &self.spec.effect {
            Effect::Set(value) => Change::Set(value.root()),
            Effect::Copy(MetadataField::Name) => Change::SetText(object.str_at(&["metadata", "name"])),
            Effect::Copy(MetadataField::Namespace) => {
                Change::SetText(if request.is_namespaced() { request.namespace } else { "" })
            }
            Effect::Merge(values) => Change::Merge(values.root()),
            Effect::Prune(values) => Change::Prune(values.root()),
            Effect::Image(parts) => Change::Image(parts),
        };
        walk::apply(object, &self.spec.steps, change, context.budget).map_err(|error| match error {
            PatchError::OverBudget => Halt::OverBudget,
            error => Halt::Error(format!("{}: {error}", self.spec.location)),
        })
    }
}
