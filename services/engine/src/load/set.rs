//! Sorts the documents of a set by their kind, and hands each to the module that loads it.

use std::collections::{BTreeMap, HashMap};

use verdict_model::{Rule, nearest};
use verdict_value::Kind;
use verdict_value::names::group_version;

use super::clusters::{self, ClusterSpec};
use super::fixtures::Fixtures;
use super::loader::{Loader, MAX_ERRORS};
use super::manifest::Manifest;
use super::native::API_VERSION;
use super::problem::Problem;
use super::{go_types, json_schema, overrides};
use crate::kinds::{DIALECTS, KINDS};
use crate::policy::Policy;
use crate::set::{Clusters, PolicySet};

/// The API groups, with those below them, in which other engines keep their policies.
const POLICY_GROUPS: [&str; 4] =
    ["kyverno.io", "gatekeeper.sh", "policies.kubewarden.io", "policy.jspolicy.com"];
/// Those among them that hold only tests.
const TEST_GROUPS: [&str; 2] = ["cli.kyverno.io", "test.gatekeeper.sh"];

/// A set that loaded.
#[derive(Debug)]
pub struct Loaded {
    /// The policies.
    pub set: PolicySet,
    /// What looks like a mistake, but may be meant.
    pub warnings: Vec<Problem>,
    /// The documents that it was made of, in their order.
    pub manifests: Vec<Manifest>,
}

/// Why a set was refused. There is at least one problem.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
pub struct LoadError(pub Vec<Problem>);

impl From<Problem> for LoadError {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

/// Loads files, each given as its name and its bytes.
pub fn load<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<Loaded, LoadError> {
    let Part { loader, clusters, revision } = load_part(files, None);
    loader.require_policy()?.finish(clusters, revision)
}

/// Documents that have loaded together, or failed to.
pub(super) struct Part {
    pub loader: Loader,
    pub clusters: Clusters,
    pub revision: String,
}

/// With `given` clusters, the files' own Cluster documents do not count.
pub(super) fn load_part<'a>(
    files: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    given: Option<&Clusters>,
) -> Part {
    let mut loader = Loader::default();
    let mut manifests = Vec::new();
    for (name, bytes) in files {
        manifests.extend(loader.keep(Manifest::read(name, bytes)).into_iter().flatten());
    }
    let mut by_role = BTreeMap::<Role, Vec<&Manifest>>::new();
    let mut first_named = HashMap::new();
    let mut revision = blake3::Hasher::new();
    let fixtures = Fixtures::among(&manifests);
    for manifest in &manifests {
        // A policy counts wherever it stands. What a test merely tries is no parameter, and may have a twin.
        if fixtures.hold(manifest)
            && !is_of_policy_group(manifest)
            && matches!(role(manifest), Ok(Role::Other))
        {
            continue;
        }
        revision.update(manifest.root().raw().as_bytes());
        loader.manifests.push(manifest.clone());
        let role =
            role(manifest).and_then(|role| check_name(manifest, role, &mut first_named).map(|()| role));
        if let Some(role) = loader.keep(role) {
            by_role.entry(role).or_default().push(manifest);
        }
    }
    let mut take = |role| by_role.remove(&role).unwrap_or_default();

    for manifest in take(Role::Definition) {
        let added = loader.definitions.add(manifest.root().to_document());
        loader.keep(added.map_err(|error| manifest.problem(&["spec"], error.to_string())));
    }
    for manifest in take(Role::GoTypes) {
        let added = go_types::add(manifest, &mut loader.definitions);
        loader.keep(added);
    }
    let clusters = clusters::load(&take(Role::Cluster), given, &mut loader);
    for manifest in take(Role::Native) {
        let policy = KINDS
            .iter()
            .find(|kind| kind.name == manifest.kind())
            .map(|kind| (kind.load)(manifest, &mut loader));
        let policy = policy.and_then(|policy| loader.keep(policy));
        loader.policies.extend(policy);
    }
    loader.others = take(Role::Other).into_iter().map(|manifest| (manifest.clone(), false)).collect();
    for (number, dialect) in DIALECTS.iter().enumerate() {
        (dialect.load)(&take(Role::Dialect(number)), &mut loader);
    }
    for (manifest, _) in std::mem::take(&mut loader.others).iter().filter(|(_, is_used)| !is_used) {
        let warning = loader.keep(unused(manifest));
        loader.ignored.extend(warning.clone());
        loader.warnings.extend(warning);
    }
    let policies = std::mem::take(&mut loader.policies);
    policies
        .iter()
        .for_each(|policy| loader.warn_of_unknown_label(policy, &policy.cluster_selector, &clusters));
    loader.warnings.extend(policies.iter().filter_map(never_sent));
    loader.policies = policies;
    overrides::apply(&take(Role::Override), &clusters, &mut loader);
    Part { loader, clusters, revision: revision.finalize().to_hex()[..16].to_owned() }
}

fn never_sent(policy: &Policy) -> Option<Problem> {
    let group =
        policy.rules().flat_map(|rule| &rule.groups).find(|group| *group == Rule::NEVER_SENT_GROUP)?;
    let problem = Problem::new(format!("{policy} cannot guard {group}, whose writes no webhook is sent"));
    Some(problem.hint("use RBAC, or a ValidatingAdmissionPolicy in the API server itself"))
}

/// For each kind of `verdict.dev`, its name and a JSON Schema for editors.
pub fn json_schemas() -> Vec<(&'static str, serde_json::Value)> {
    let policies = KINDS.iter().map(|kind| (kind.name, (kind.json_schema)()));
    let others = [
        ("Cluster", json_schema::of::<Option<ClusterSpec>>()),
        (go_types::KIND, json_schema::of::<go_types::GoTypesSpec>()),
        (overrides::KIND, json_schema::of::<overrides::OverrideSpec>()),
    ];
    let schemas = policies.chain(others).map(|(name, schema)| {
        let mut schema = schema.to_value();
        schema["title"] = name.into();
        schema["properties"]["apiVersion"] = serde_json::json!({ "const": API_VERSION });
        schema["properties"]["kind"] = serde_json::json!({ "const": name });
        (name, schema)
    });
    schemas.collect()
}

/// The warning about a document that nothing uses. A policy that Verdict cannot run is an error.
fn unused(manifest: &Manifest) -> Result<Problem, Problem> {
    let (kind, group) = (manifest.kind(), group_version(manifest.api_version()).0);

    let problem = |message: String| manifest.problem(&["kind"], message);
    if is_of_policy_group(manifest) || kind.starts_with("MutatingAdmissionPolicy") {
        let refusal = problem(format!("Verdict cannot run a {kind} of {group}"));
        return Err(refusal.hint("it would guard nothing here: take it out of the set"));
    }
    Ok(problem(match kind {
        "" => "this document is no Kubernetes object, and is ignored".to_owned(),
        kind => format!("no policy uses this {kind}, so it is ignored"),
    }))
}

fn is_of_policy_group(manifest: &Manifest) -> bool {
    let group = group_version(manifest.api_version()).0;
    let is_under =
        |parent: &&str| group.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    POLICY_GROUPS.iter().any(is_under) && !TEST_GROUPS.contains(&group)
}

impl Loader {
    pub(super) fn require_policy(mut self) -> Result<Self, LoadError> {
        if self.errors.is_empty() && self.policies.is_empty() {
            let problem = Problem::new("the set holds no policy, and would allow everything");
            self.warnings.truncate(MAX_ERRORS);
            self.warnings.push(problem.hint("policies are read from .yaml, .yml and .json files"));
            return Err(LoadError(self.warnings));
        }

        Ok(self)
    }

    pub(super) fn finish(self, clusters: Clusters, revision: String) -> Result<Loaded, LoadError> {
        if !self.errors.is_empty() {
            return Err(LoadError(self.errors));
        }
        let mut set = PolicySet::new(self.policies, clusters, self.definitions, revision);
        set.keys = self.keys;
        Ok(Loaded { set, warnings: self.warnings, manifests: self.manifests })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Native,
    /// By its position in the list.
    Dialect(usize),
    Cluster,
    Definition,
    GoTypes,
    Override,
    Other,
}

/// The kinds that a set uses, each with the `apiVersion` that it must have.
fn known_kinds() -> impl Iterator<Item = (&'static str, &'static str, Role)> {
    let native = KINDS.iter().map(|kind| (kind.name, API_VERSION, Role::Native));
    native.chain([
        ("Cluster", API_VERSION, Role::Cluster),
        (go_types::KIND, API_VERSION, Role::GoTypes),
        (overrides::KIND, API_VERSION, Role::Override),
        ("CustomResourceDefinition", "apiextensions.k8s.io/v1", Role::Definition),
    ])
}

/// A policy whose `apiVersion` or `kind` is misspelt must not pass for a document of no concern.
fn role(manifest: &Manifest) -> Result<Role, Problem> {
    for (number, dialect) in DIALECTS.iter().enumerate() {
        if (dialect.claims)(manifest)? {
            return Ok(Role::Dialect(number));
        }
    }
    let (api_version, kind) = (manifest.api_version(), manifest.kind());
    let is_ours = api_version.to_lowercase().contains("verdict");
    match known_kinds().find(|(name, ..)| *name == kind) {
        Some((_, wanted, role)) if api_version == wanted => Ok(role),
        // Other projects have a kind of this name too.
        Some((_, _, Role::Cluster | Role::Override)) if !is_ours && !api_version.is_empty() => {
            Ok(Role::Other)
        }
        Some((_, wanted, _)) => {
            Err(manifest.problem(&["apiVersion"], format!("{kind} must have apiVersion: {wanted}")))
        }
        None if is_ours => {
            let names =
                || known_kinds().filter(|(_, version, _)| *version == API_VERSION).map(|(name, ..)| name);
            let problem = manifest.problem(&["kind"], format!("unknown kind `{kind}`"));
            Err(problem
                .hint(format!("the kinds are {}", names().collect::<Vec<_>>().join(", ")))
                .suggest(nearest(kind, names())))
        }

        None if kind.is_empty() && manifest.root().get("spec").is_some() => {
            Err(manifest.problem(&[], "the document has no kind"))
        }
        None if manifest.root().kind() != Kind::Object => {
            Err(manifest.problem(&[], "a document must be an object with apiVersion and kind"))
        }
        None => Ok(Role::Other),
    }
}

fn check_name<'a>(
    manifest: &'a Manifest,
    role: Role,
    first_named: &mut HashMap<[&'a str; 4], &'a Manifest>,
) -> Result<(), Problem> {
    const PATH: &[&str] = &["metadata", "name"];
    let (kind, name) = (manifest.kind(), manifest.name());
    let namespace = if role == Role::Other || kind.starts_with("Namespaced") || kind == "PolicyException" {
        manifest.root().str_at(&["metadata", "namespace"])
    } else {
        ""
    };
    match name {
        "" if role == Role::Other => return Ok(()),
        "" => return Err(manifest.problem(PATH, format!("a {kind} needs a metadata.name, as a string"))),
        _ if matches!(role, Role::Native | Role::Dialect(_)) && !verdict_value::names::is_subdomain(name) => {
            return Err(manifest.problem(PATH, "a name may hold only lowercase letters, digits, - and ."));
        }
        _ => {}
    }
    let Some(first) = first_named.insert([manifest.api_version(), kind, namespace, name], manifest) else {
        return Ok(());
    };
    let (line, _) = first.source().position(first.offset_of(first.root()));
    let problem = manifest.problem(PATH, format!("a second {kind} is named \"{name}\""));
    Err(problem.hint(format!("the first is at {}:{line}", first.source().name)))
}
