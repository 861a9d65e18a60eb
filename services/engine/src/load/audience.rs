//! Which clusters need each document of a set, so that a follower gets its own and no other's.

use std::collections::{BTreeSet, HashMap};

use verdict_model::Selector;
use verdict_value::Value;
use verdict_value::names::group_version;

use super::manifest::Manifest;
use super::native::API_VERSION;
use crate::cel::cluster_selector;
use crate::kinds::{DIALECTS, gatekeeper};
use crate::set::{ANY_CLUSTER, PolicySet, selects_cluster};

const STOCK: &str = "admissionregistration.k8s.io";
const KYVERNO: &str = "policies.kyverno.io";

/// The clusters that need a document.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Audience {
    /// Those that any of these selects.
    Selected(BTreeSet<Selector>),
    /// Those that the Cluster of this name stands for.
    Named(String),
}

impl Audience {
    /// Whether a cluster is among them. Use it only with the set that the documents made.
    pub fn includes(&self, cluster: &str, set: &PolicySet) -> bool {
        match self {
            Self::Selected(selectors) => {
                selectors.iter().any(|one| selects_cluster(one, &set.clusters, cluster))
            }
            Self::Named(name) => {
                name == cluster || (name == ANY_CLUSTER && !set.clusters.contains_key(cluster))
            }
        }
    }
}

/// The audience of each document of a set that has loaded. What only serves policies goes wherever one of them does:
/// the policy of a binding, the template of a constraint, a parameter, an exception.
pub fn audiences(manifests: &[Manifest]) -> Vec<Audience> {
    let users = Users::among(manifests);
    // Without its rival, which may be another cluster's, it would be switched on.
    let switched_off = gatekeeper::switched_off_mutators(manifests);
    let audience = |manifest: &Manifest| {
        let (kind, name, root) = (manifest.kind(), manifest.name(), manifest.root());
        let is_claimed = || DIALECTS.iter().any(|dialect| (dialect.claims)(manifest).unwrap_or(false));
        Audience::Selected(match (group_of(manifest), kind) {
            (_, "Cluster") if manifest.api_version() == API_VERSION => {
                return Audience::Named(name.to_owned());
            }
            _ if manifest.api_version() == API_VERSION => {
                [manifest.decode_at(&["spec", "clusterSelector"]).unwrap_or_default()].into()
            }
            (STOCK, "ValidatingAdmissionPolicy" | "MutatingAdmissionPolicy") => {
                users.of(kind, name).collect()
            }
            (_, "ConstraintTemplate") => {
                users.of(kind, root.str_at(&["spec", "crd", "spec", "names", "kind"])).collect()
            }
            (KYVERNO, "PolicyException") => {
                let named = root.items_at(&["spec", "policyRefs"]);
                named
                    .flat_map(|policy| users.of(policy.str_at(&["kind"]), policy.str_at(&["name"])))
                    .collect()
            }
            (_, "CustomResourceDefinition") | ("config.gatekeeper.sh" | "syncset.gatekeeper.sh", _) => {
                [Selector::default()].into()
            }
            _ if switched_off.iter().any(|off| std::ptr::eq(*off, manifest)) => BTreeSet::new(),
            _ if is_claimed() => [selector_of(manifest)].into(),
            _ => users.of_parameter(manifest),
        })
    };
    manifests.iter().map(audience).collect()
}

/// The documents that select clusters on behalf of others.
#[derive(Default)]
struct Users<'a> {
    /// By the kind and the name by which they are tied to the other.
    by_tie: HashMap<(&'a str, &'a str), Vec<&'a Manifest>>,
    /// The stock policies, by the `apiVersion` and `kind` of their parameters.
    by_parameter: HashMap<(&'a str, &'a str), Vec<&'a Manifest>>,
}

impl<'a> Users<'a> {
    fn among(manifests: &'a [Manifest]) -> Self {
        let mut users = Self::default();
        for manifest in manifests {
            let (kind, root) = (manifest.kind(), manifest.root());
            let tie = match (group_of(manifest), kind.strip_suffix("Binding")) {
                (STOCK, Some(policy)) => (policy, root.str_at(&["spec", "policyName"])),
                (STOCK, None) => {
                    let [version, kind] =
                        ["apiVersion", "kind"].map(|key| root.str_at(&["spec", "paramKind", key]));
                    users.by_parameter.entry((version, kind)).or_default().push(manifest);
                    continue;
                }
                ("constraints.gatekeeper.sh", _) => ("ConstraintTemplate", kind),
                (KYVERNO, _) => (kind, manifest.name()),
                _ => continue,
            };
            users.by_tie.entry(tie).or_default().push(manifest);
        }
        users
    }

    fn tied(&self, kind: &'a str, name: &'a str) -> impl Iterator<Item = &'a Manifest> {
        self.by_tie.get(&(kind, name)).into_iter().flatten().copied()
    }

    fn of(&self, kind: &'a str, name: &'a str) -> impl Iterator<Item = Selector> {
        self.tied(kind, name).map(selector_of)
    }

    fn of_parameter(&self, parameter: &'a Manifest) -> BTreeSet<Selector> {
        let picks = |binding: &&Manifest| {
            let Some(reference) = binding.root().at(&["spec", "paramRef"]) else { return false };
            let namespaces =
                [reference.str_at(&["namespace"]), parameter.root().str_at(&["metadata", "namespace"])];
            if !namespaces.contains(&"") && namespaces[0] != namespaces[1] {
                return false;
            }
            match reference.get("selector").and_then(Value::non_null) {
                Some(labels) => binding
                    .decode_value::<Selector>(labels)
                    .is_ok_and(|labels| labels.matches_object(parameter.root())),
                None => reference.str_at(&["name"]) == parameter.name(),
            }
        };
        let policies =
            self.by_parameter.get(&(parameter.api_version(), parameter.kind())).into_iter().flatten();
        policies
            .flat_map(|policy| self.tied(policy.kind(), policy.name()))
            .filter(picks)
            .map(selector_of)
            .collect()
    }
}

fn group_of(manifest: &Manifest) -> &str {
    group_version(manifest.api_version()).0
}

fn selector_of(manifest: &Manifest) -> Selector {
    cluster_selector(manifest).unwrap_or_default()
}
