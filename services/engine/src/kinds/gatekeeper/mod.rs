//! Gatekeeper's templates, constraints and mutators, with its verdicts and wording.
//!
//! Each constraint and each mutator becomes one [`Policy`](crate::Policy), and the constraints of a template share its code.

mod cel;
mod config;
mod constraint;
mod enforcement;
pub mod gator;
mod inventory;
mod matching;
mod mutation;
mod parameters;
mod rego;
mod review;
mod routes;
mod template;

pub(crate) use mutation::switched_off_mutators;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use verdict_model::nearest;
use verdict_value::names::group_version;

use crate::load::{Dialect, Loader, Manifest, Problem};
use config::Config;
use constraint::Shared;
use template::Template;

pub const DIALECT: Dialect = Dialect { claims, load };

const VERSIONS: &[&str] = &["v1", "v1beta1", "v1alpha1"];
const CONSTRAINTS: &str = "constraints.gatekeeper.sh";
const MUTATIONS: &str = "mutations.gatekeeper.sh";
const TEMPLATE: &str = "ConstraintTemplate";
/// Every kind but the constraints, with its group.
const KINDS: [(&str, &str); 7] = [
    (TEMPLATE, "templates.gatekeeper.sh"),
    ("Config", "config.gatekeeper.sh"),
    ("SyncSet", "syncset.gatekeeper.sh"),
    ("Assign", MUTATIONS),
    ("AssignImage", MUTATIONS),
    ("AssignMetadata", MUTATIONS),
    ("ModifySet", MUTATIONS),
];

fn claims(manifest: &Manifest) -> Result<bool, Problem> {
    let ((group, version), kind) = (group_version(manifest.api_version()), manifest.kind());
    let is_theirs = group.split('.').any(|part| part == "gatekeeper") && group.ends_with(".sh");
    if group == "test.gatekeeper.sh" || !(is_theirs || kind == TEMPLATE) {
        return Ok(false);
    }
    let home = KINDS.iter().find(|(name, _)| *name == kind).map(|&(_, home)| home);
    match home {
        _ if group != CONSTRAINTS && home != Some(group) => Err(refusal(manifest, group, home)),
        _ if VERSIONS.contains(&version) => Ok(true),
        _ => Err(manifest
            .problem(&["apiVersion"], format!("{group} has no version {version}"))
            .suggest(nearest(version, VERSIONS))),
    }
}

/// Why a document of Gatekeeper's groups cannot be in a set.
fn refusal(manifest: &Manifest, group: &str, home: Option<&str>) -> Problem {
    let kind = manifest.kind();
    if let Some(home) = home {
        return manifest.problem(&["apiVersion"], format!("a {kind} must be of the group {home}"));
    }
    let problem = manifest.problem(&["kind"], format!("Verdict cannot run this {kind} of {group}"));
    match group {
        "status.gatekeeper.sh" => {
            problem.hint("it is no policy, only what a Gatekeeper Pod reports: leave it out of the export")
        }
        "expansion.gatekeeper.sh" => problem.hint(
            "workloads are not expanded: take it out, and constraints then judge each Pod as it is created",
        ),
        "externaldata.gatekeeper.sh" => {
            problem.hint("a policy cannot call a provider: take it out, with all that uses external data")
        }
        "connection.gatekeeper.sh" => {
            problem.hint("violations are exported through the decision log: take it out of the set")
        }
        _ => problem
            .hint("it would guard nothing here: take it out of the set")
            .suggest(nearest(group, [CONSTRAINTS]))
            .suggest(nearest(kind, KINDS.iter().filter(|(_, home)| *home == group).map(|(name, _)| name))),
    }
}

fn load(manifests: &[&Manifest], loader: &mut Loader) {
    // The versions of a kind are spellings of the same objects.
    let (mut by_group, mut seen) = (BTreeMap::<&str, Vec<&Manifest>>::new(), HashSet::new());
    for &manifest in manifests {
        let (group, kind, name) = (group_version(manifest.api_version()).0, manifest.kind(), manifest.name());
        if seen.insert([group, kind, name]) {
            by_group.entry(group.split('.').next().unwrap_or(group)).or_default().push(manifest);
        } else {
            let message = format!("a second {kind} is named \"{name}\"");
            loader.keep::<()>(Err(manifest.problem(&["metadata", "name"], message)));
        }
    }
    let mut take = |group| by_group.remove(group).unwrap_or_default();
    let config = Arc::new(Config::load(&take("config"), &take("syncset"), loader));
    load_constraints(&take("templates"), &take("constraints"), &config, loader);
    mutation::load(&take("mutations"), &config, loader);
}

fn load_constraints(
    templates: &[&Manifest],
    constraints: &[&Manifest],
    config: &Arc<Config>,
    loader: &mut Loader,
) {
    let used: HashSet<&str> = constraints.iter().map(|manifest| manifest.kind()).collect();
    let mut shared = Shared { config: config.clone(), reads: Default::default() };
    let mut by_kind = BTreeMap::new();
    for manifest in templates {
        let (kind, template) = (Template::kind_of(manifest), Template::load(manifest, loader));
        match &template {
            Some(template) if used.contains(kind) => {
                template.rego().into_iter().for_each(|rego| shared.reads.add(rego.review_reads()));
                loader
                    .warnings
                    .extend(template.rego().and_then(|rego| inventory::warning(manifest, rego, config)));
            }
            Some(_) => loader.warnings.push(
                manifest
                    .problem(&["metadata", "name"], "this template has no constraint, so it has no effect"),
            ),
            None => {}
        }
        by_kind.insert(kind, template.map(Arc::new));
    }
    let shared = Arc::new(shared);
    for manifest in constraints {
        let policy = match by_kind.get(manifest.kind()) {
            Some(Some(template)) => constraint::load(manifest, template, &shared, loader),
            Some(None) => continue,
            None => Err(manifest
                .problem(&["kind"], format!("no ConstraintTemplate defines the kind {}", manifest.kind()))
                .hint("add its template to the set: kubectl get constrainttemplates -o yaml")
                .suggest(nearest(manifest.kind(), by_kind.keys()))),
        };
        let policy = loader.keep(policy);
        loader.policies.extend(policy);
    }
}
