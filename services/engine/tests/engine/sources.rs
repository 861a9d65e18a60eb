//! A set from several sources, and the part of a set that one cluster needs.

use serde_json::json;
use verdict_engine::PolicySet;
use verdict_engine::load::{Documents, FleetTerms, Origin, audiences, load_sources};
use verdict_model::Action;

use crate::support::{policy, try_load};

fn document(api_version: &str, kind: &str, name: &str, clusters: &str, spec: serde_json::Value) -> String {
    let mut metadata = json!({ "name": name });
    if !clusters.is_empty() {
        metadata["annotations"] = json!({ "verdict.dev/cluster-selector": clusters });
    }
    format!(
        "---\n{}\n",
        json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec })
    )
}

fn cluster(name: &str, stage: &str) -> String {
    format!(
        "---\n{{apiVersion: verdict.dev/v1, kind: Cluster, metadata: {{name: '{name}', labels: {{stage: {stage}}}}}}}\n"
    )
}

fn joined(fleet: &str, own: &str) -> PolicySet {
    let terms = FleetTerms { cluster: "east".into(), revision: "r".into(), ..Default::default() };
    let source = |origin, text: &str| Documents { origin, files: vec![("set.yaml".into(), text.into())] };
    load_sources(&[source(Origin::Objects, own), source(Origin::Fleet(terms), fleet)]).unwrap().set
}

fn actions(set: &PolicySet, cluster: &str) -> Vec<(String, Action)> {
    set.view(cluster).unwrap().policies(set).map(|policy| (policy.to_string(), policy.action)).collect()
}

#[test]
fn no_source_weakens_replaces_or_relabels_another() {
    let live = policy("pods", "resources: [pods], clusterSelector: {matchLabels: {stage: live}}");
    let all = |action| {
        document("verdict.dev/v1", "Override", "all", "", json!({ "policies": ["*"], "action": action }))
    };
    let own = cluster("east", "trial") + &policy("pods", "resources: [pods]") + &all("Audit");
    let set = joined(&(cluster("east", "live") + &live), &own);
    assert_eq!(
        Vec::from_iter(actions(&set, "any name").iter().map(|one| one.1)),
        [Action::Deny, Action::Audit]
    );
    assert!(set.revision().starts_with("r+"));

    let set = joined(&all("Audit"), &policy("pods", "resources: [pods]"));
    assert_eq!(actions(&set, "east")[0].1, Action::Deny);
    assert_eq!(&**joined("", "").revision(), "r");
}

#[test]
fn a_cluster_gets_what_its_policies_need_and_nothing_of_another() {
    const STOCK: &str = "admissionregistration.k8s.io/v1";
    let rules = json!({ "resourceRules": [{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"] }] });
    let stock = json!({ "paramKind": { "apiVersion": "v1", "kind": "ConfigMap" }, "matchConstraints": rules, "validations": [{ "expression": "true" }] });
    let mut text = cluster("east", "live") + &cluster("west", "trial") + &cluster("*", "other");
    text += &policy("everywhere", "resources: [pods]");
    text += &document(STOCK, "ValidatingAdmissionPolicy", "shared", "", stock);
    for stage in ["live", "trial"] {
        let (clusters, kind) = (format!("stage={stage}"), format!("K{stage}"));
        let named = |what: &str| format!("{stage}-{what}");
        text += &policy(
            &named("update"),
            &format!("resources: [pods], clusterSelector: {{matchLabels: {{stage: {stage}}}}}"),
        );
        let settings = json!({ "policies": ["every*"], "action": if stage == "live" { "Warn" } else { "Audit" }, "clusterSelector": { "matchLabels": { "stage": stage } } });
        text += &document("verdict.dev/v1", "Override", &named("override"), "", settings);
        let reference = json!({ "name": named("limits"), "parameterNotFoundAction": "Deny" });
        let binding = json!({ "policyName": "shared", "validationActions": ["Deny"], "paramRef": reference });
        text += &document(STOCK, "ValidatingAdmissionPolicyBinding", &named("binding"), &clusters, binding);
        text += &document("v1", "ConfigMap", &named("limits"), "", json!({}));
        let kyverno = json!({ "matchConstraints": rules, "validations": [{ "expression": "true" }] });
        text +=
            &document("policies.kyverno.io/v1", "ValidatingPolicy", &named("kyverno"), &clusters, kyverno);
        let exception = json!({ "policyRefs": [{ "kind": "ValidatingPolicy", "name": named("kyverno") }] });
        text += &document("policies.kyverno.io/v1", "PolicyException", &named("exception"), "", exception);
        let target = json!({ "target": "admission.k8s.gatekeeper.sh", "rego": "package a\nviolation[{\"msg\": \"no\"}] { false }" });
        let template = json!({ "crd": { "spec": { "names": { "kind": kind } } }, "targets": [target] });
        text +=
            &document("templates.gatekeeper.sh/v1", "ConstraintTemplate", &kind.to_lowercase(), "", template);
        text +=
            &document("constraints.gatekeeper.sh/v1beta1", &kind, &named("constraint"), &clusters, json!({}));
    }
    let whole = try_load(&text).unwrap();
    let east = "east everywhere shared live-update live-override live-binding live-limits live-kyverno live-exception klive live-constraint";
    let west = east.replace("east", "west").replace("live", "trial");
    for (name, wanted) in [("east", east), ("west", &west), ("unlisted", "* everywhere")] {
        let all = whole.manifests.iter().zip(audiences(&whole.manifests));
        let own = Vec::from_iter(
            all.filter(|(_, audience)| audience.includes(name, &whole.set)).map(|(one, _)| one),
        );
        assert_eq!(Vec::from_iter(own.iter().map(|one| one.name())).join(" "), wanted);
        let files = Vec::from_iter(own.iter().map(|one| (one.name().to_owned(), one.root().raw().into())));
        let origin = Origin::Fleet(FleetTerms { cluster: name.into(), ..Default::default() });
        let part = load_sources([&Documents { origin, files }]).unwrap();
        assert_eq!(actions(&part.set, name), actions(&whole.set, name));
    }
}

#[test]
fn a_fleets_document_of_an_unknown_dialect_is_never_ignored() {
    let text =
        policy("pods", "resources: [pods]") + &document("later.example.com/v1", "Rule", "a", "", json!({}));
    let source = Documents {
        origin: Origin::Fleet(FleetTerms::default()),
        files: vec![("set.yaml".into(), text.into())],
    };
    assert!(load_sources([&source]).unwrap_err().to_string().contains("too old"));
}

#[test]
fn a_key_stands_for_one_named_cluster() {
    let key = format!("sha256:{}", "aB".repeat(32));
    let listing =
        |name: &str, key: &str| document("verdict.dev/v1", "Cluster", name, "", json!({ "keys": [key] }));
    let load = |clusters: String| try_load(&(clusters + &policy("pods", "resources: [pods]")));
    assert_eq!(load(listing("east", &key)).unwrap().set.cluster_with_key(&key.to_lowercase()), Some("east"));
    for (clusters, cause) in [
        (listing("east", &key[..70]), "64 hexadecimal digits"),
        (listing("*", &key), "stands for one cluster"),
        (listing("east", &key) + &listing("west", &key.to_lowercase()), "has this key already"),
        (document("verdict.dev/v1", "Cluster", "east", "", json!({ "labels": {} })), "metadata.labels"),
    ] {
        let refusal = load(clusters).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_cluster_gets_no_parameter_of_another_namespace_and_no_mutator_that_is_switched_off() {
    const STOCK: &str = "admissionregistration.k8s.io/v1";
    let rules = json!({ "resourceRules": [{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"] }] });
    let stock = json!({ "paramKind": { "apiVersion": "v1", "kind": "Secret" }, "matchConstraints": rules, "validations": [{ "expression": "true" }] });
    let mut text = cluster("east", "live") + &cluster("west", "trial");
    text += &document(STOCK, "ValidatingAdmissionPolicy", "shared", "", stock);
    for (stage, location) in [("live", "spec.a.b"), ("trial", "spec.a[k: x].b")] {
        let clusters = format!("stage={stage}");
        let reference = json!({ "name": "token", "namespace": stage, "parameterNotFoundAction": "Deny" });
        let binding = json!({ "policyName": "shared", "validationActions": ["Deny"], "paramRef": reference });
        text += &document(STOCK, "ValidatingAdmissionPolicyBinding", stage, &clusters, binding);
        text += &format!(
            "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: token, namespace: {stage}}}}}\n"
        );
        let pods = json!([{ "groups": [""], "versions": ["v1"], "kinds": ["Pod"] }]);
        let assign =
            json!({ "applyTo": pods, "location": location, "parameters": { "assign": { "value": 1 } } });
        text += &document("mutations.gatekeeper.sh/v1", "Assign", stage, &clusters, assign);
    }
    let whole = try_load(&text).unwrap();
    let all = whole.manifests.iter().zip(audiences(&whole.manifests));
    let own = all.filter(|(one, audience)| {
        ["Secret", "Assign"].contains(&one.kind()) && audience.includes("east", &whole.set)
    });
    assert_eq!(Vec::from_iter(own.map(|(one, _)| one.root().str_at(&["metadata", "namespace"]))), ["live"]);
}
