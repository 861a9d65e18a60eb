//! Which requests a rule of a webhook, or of a policy, matches.

use serde::Deserialize;

use crate::group_version::GroupVersionResource;
use crate::request::{Operation, Request};

/// A rule of a webhook or of a ValidatingAdmissionPolicy. `*` is a wildcard.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs, reason = "Kubernetes' own names")]
pub struct Rule {
    pub operations: Vec<Operation>,
    pub groups: Vec<String>,
    pub versions: Vec<String>,
    /// Such as `pods`, `pods/status`, `pods/*` and `*/scale`.
    pub resources: Vec<String>,
    pub scope: RuleScope,
}

impl Rule {
    /// An API server sends no webhook the writes to this group, its own admission configuration.
    pub const NEVER_SENT_GROUP: &str = "admissionregistration.k8s.io";

    /// A rule for some resources of one group, in every version.
    pub fn new(operations: &[Operation], group: &str, resources: &[&str]) -> Self {
        Self {
            operations: operations.to_vec(),
            groups: vec![group.to_owned()],
            versions: vec!["*".to_owned()],
            resources: resources.iter().map(|&resource| resource.to_owned()).collect(),
            scope: RuleScope::Any,
        }
    }

    /// Whether the API server would match the request with this rule.
    pub fn matches(&self, request: &Request<'_>, match_policy: MatchPolicy) -> bool {
        let names = |name: GroupVersionResource<&str>| {
            lists(&self.groups, name.group)
                && self.resources.iter().any(|pattern| covers(pattern, name.resource, request.subresource))
        };
        let in_scope = match self.scope {
            RuleScope::Any => true,
            scope => (scope == RuleScope::Namespaced) == request.is_namespaced(),
        };
        let written = request.request_resource;
        self.operations.contains(&request.operation)
            && in_scope
            && match match_policy {
                MatchPolicy::Exact => names(written) && lists(&self.versions, written.version),
                MatchPolicy::Equivalent => names(request.resource) || names(written),
            }
    }

    /// Whether the API server would send objects in this group and version for this rule, with no conversion.
    pub fn is_for_version(&self, sent: GroupVersionResource<&str>) -> bool {
        self.reaches(sent.group, sent.resource) && lists(&self.versions, sent.version)
    }

    /// Whether some request for this resource, or for a subresource of it, can match.
    pub fn reaches(&self, group: &str, resource: &str) -> bool {
        lists(&self.groups, group) && self.parents().any(|parent| parent == "*" || parent == resource)
    }

    /// The resources without their subresources.
    pub fn parents(&self) -> impl Iterator<Item = &str> {
        self.resources.iter().map(|pattern| split_resource(pattern).0)
    }
}

fn lists(list: &[String], value: &str) -> bool {
    list.iter().any(|item| item == "*" || item == value)
}

/// The resource and the subresource of a pattern.
pub fn split_resource(pattern: &str) -> (&str, &str) {
    pattern.split_once('/').unwrap_or((pattern, ""))
}

/// `*` leaves out subresources, but `pods/*` also matches `pods`.
pub fn covers(pattern: &str, resource: &str, subresource: &str) -> bool {
    let (parent, child) = split_resource(pattern);
    (parent == "*" || parent == resource) && (child == "*" || child == subresource)
}

/// Whether a rule also catches other versions of its resources.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[allow(missing_docs, reason = "Kubernetes' own names")]
pub enum MatchPolicy {
    #[default]
    Equivalent,
    Exact,
}

/// Whether a rule is for namespaced or cluster-scoped objects.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[allow(missing_docs, reason = "Kubernetes' own names")]
pub enum RuleScope {
    #[default]
    #[serde(rename = "*")]
    Any,
    Cluster,
    Namespaced,
}

impl MatchPolicy {
    /// As a webhook entry spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Equivalent => "Equivalent",
            Self::Exact => "Exact",
        }
    }
}

impl RuleScope {
    /// As a rule spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Any => "*",
            Self::Cluster => "Cluster",
            Self::Namespaced => "Namespaced",
        }
    }
}
