//! From a typed quota to the FederatedResourceQuota that the engine judges.

use std::collections::BTreeMap;

use serde::Serialize;
use verdict_proto::ValidateQuotaRequest;

type Strings = BTreeMap<String, String>;

#[derive(Serialize)]
struct Quota<'a> {
    metadata: Metadata<'a>,
    spec: Spec<'a>,
}

#[derive(Serialize)]
struct Metadata<'a> {
    name: &'a str,
    namespace: &'a str,
    labels: &'a Strings,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Spec<'a> {
    overall: &'a Strings,
    static_assignments: Vec<Assignment<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Assignment<'a> {
    cluster_name: &'a str,
    hard: &'a Strings,
}

pub fn to_json(quota: &ValidateQuotaRequest) -> Vec<u8> {
    let assignments =
        quota.assignments.iter().map(|one| Assignment { cluster_name: &one.cluster_name, hard: &one.hard });
    let metadata = Metadata { name: &quota.name, namespace: &quota.namespace, labels: &quota.labels };
    let spec = Spec { overall: &quota.overall, static_assignments: assignments.collect() };
    // Strings cannot fail to be written, and a request with no object would be refused.
    serde_json::to_vec(&Quota { metadata, spec }).unwrap_or_default()
}
