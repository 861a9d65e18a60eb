//! Through a real API server: what a write gains in latency, what never leaves the server, and a kubelet's token.

use base64::Engine as _;
use serde_json::{Value, json};
use verdict_cluster::{Target, Verb};
use verdict_e2e::{ControlPlane, Endpoint, Server, Site, arg, eventually, fixtures, holds};

use crate::body::Body;
use crate::measure::{Pace, Webhook, alternate, measure};
use crate::opa::Opa;
use crate::table::{self, number};
use crate::{Options, workloads};

/// Each has a namespace of that name, in which it alone judges caches.
const JUDGES: [&str; 4] = ["nothing", "verdict", "opa", "in-process"];

const REGO: &str = r#"package caches
fixed(cache) := object.remove(cache.spec, {"workers", "image"})
review := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
    "uid": input.request.uid, "allowed": fixed(input.request.object) == fixed(input.request.oldObject)}}
"#;

pub async fn run(options: &Options) {
    let plane = ControlPlane::start(&[]).await;
    plane.define(fixtures::CACHE_CRD).await;
    let policy = fixtures::cache_policy(
        "caches",
        "mutable: [spec.workers, spec.image], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: verdict}}",
    );
    let site = Site::new(&policy).await;
    let service = site.service(&[]).await;
    let adapter = site.registered_adapter("production", &[&service], &plane, &[]).await;
    let opa = Opa::start(&site, "caches", REGO).await;
    plane.apply(&peers(&site, &opa)).await.unwrap();
    for judge in JUDGES {
        plane.apply(&format!("{}\n{}", namespace(judge), fixtures::cache(judge, "hot"))).await.unwrap();
        let refused =
            async || patch(&plane, judge, "", "All", json!({ "spec": { "engine": "other" } })).await.is_err();
        eventually("the rule is enforced", async || holds(refused().await == (judge != "nothing"), judge))
            .await;
    }

    table::header(
        "One client's allowed patch of a custom resource, in µs",
        &["Judged by", "p50", "Added", "p99"],
    );
    let samples = alternate(2 * options.rounds + 1, JUDGES.len(), async |which| {
        let call = async |number| {
            patch(&plane, JUDGES[which], "", "All", json!({ "spec": { "workers": number } })).await.unwrap()
        };
        measure(&[], vec![call], Pace::Flat, options.duration() / 2).await
    })
    .await;
    for (judge, sample) in JUDGES.iter().zip(&samples) {
        table::row(&[
            (*judge).into(),
            number(sample.p50),
            format!("{:.0}", sample.p50 - samples[0].p50),
            number(sample.p99),
        ]);
    }
    busy_object(&plane, &adapter).await;
    token_request(options, &plane).await;
}

/// An operator's usual writes: mostly status, some labels and finalizers, now and then the spec.
async fn busy_object(plane: &ControlPlane, adapter: &Server) {
    const WRITES: usize = 200;
    let reviews = async || adapter.metric("verdict_adapter_reviews_total", &[]).await;
    let before = reviews().await;
    for count in 0..WRITES {
        let (subresource, change) = match count % 20 {
            0 => ("", json!({ "spec": { "workers": count + 2 } })),
            1 | 2 => ("", json!({ "metadata": { "labels": { "pass": count.to_string() } } })),
            3 => ("", json!({ "metadata": { "finalizers": [format!("example.com/pass-{count}")] } })),
            _ => ("status", json!({ "status": { "workers": count } })),
        };
        patch(plane, "verdict", subresource, "", change).await.unwrap();
    }
    table::header(
        "A busy object: 80% status, 10% labels, 5% finalizers, 5% spec",
        &["Writes", "Sent to Verdict"],
    );
    table::row(&[WRITES.to_string(), (reviews().await - before).to_string()]);
}

async fn token_request(options: &Options, plane: &ControlPlane) {
    let mut pod: Value = serde_json::from_slice(&Body::new(workloads::pod(2).to_string()).nth(0)).unwrap();
    pod["spec"]["volumes"][0] = json!({ "name": "scratch", "projected": { "sources": [{ "serviceAccountToken": { "path": "token" } }] } });
    pod["spec"]["serviceAccountName"] = "web".into();
    let account = json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": "web", "namespace": "shop" } });
    plane.apply(&format!("{}\n{account}\n{pod}", namespace("shop"))).await.unwrap();
    let uid = plane.get("/api/v1/namespaces/shop/pods/web").await["metadata"]["uid"].take();
    let token = json!({
        "metadata": account["metadata"],
        "spec": { "audiences": ["https://kubernetes.default.svc"], "boundObjectRef": { "apiVersion": "v1", "kind": "Pod", "name": "web", "uid": uid } },
    });
    let request = workloads::request(
        ["", "TokenRequest", "serviceaccounts/token"],
        Value::Null,
        token,
        workloads::kubelet(),
    );
    let site = Site::new(workloads::POLICIES).await;
    let service = site.service(&[]).await;
    let adapter = site.adapter("production", &[&service], &["--kubeconfig", &arg(&plane.kubeconfig)]).await;
    let sample = Webhook::of(&[&adapter, &service])
        .measure(&Body::new(fixtures::review(&request)), true, Pace::Fixed(500.0), options.duration())
        .await;
    table::header(
        "A kubelet's token request with its lookup of the Pod, 500 a second",
        &["CPU µs, adapter and service", "p50 µs", "p99 µs"],
    );
    table::row(&[sample.cpu, sample.p50, sample.p99].map(number));
}

async fn patch(
    plane: &ControlPlane,
    namespace: &str,
    subresource: &str,
    dry_run: &str,
    patch: Value,
) -> Result<(), String> {
    let target =
        Target { api_version: "example.com/v1", plural: "caches", namespace, name: "hot", subresource };
    let verb = Verb::Patch("application/merge-patch+json");
    plane
        .cluster
        .api()
        .send(verb, &target, &[("dryRun", dry_run)], patch.to_string().into())
        .await
        .map(drop)
        .map_err(|error| error.to_string())
}

fn namespace(name: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } })
}

/// The same rule as a webhook to OPA, and as a ValidatingAdmissionPolicy of the API server's own.
fn peers(site: &Site, opa: &Opa) -> String {
    let Endpoint { address, .. } = &opa.endpoint;
    let bundle =
        base64::engine::general_purpose::STANDARD.encode(std::fs::read(site.path("pki/ca.crt")).unwrap());
    let only_in = |name: &str| json!({ "matchLabels": { "kubernetes.io/metadata.name": name } });
    let rules = json!([{ "apiGroups": ["example.com"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["caches"] }]);
    let object = |kind: &str, member: &str, content: Value| {
        json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": "peer" }, member: content }).to_string()
    };
    let webhook = json!({
        "name": "opa.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": rules, "namespaceSelector": only_in("opa"),
        "clientConfig": { "url": format!("https://{address}{}", opa.path), "caBundle": bundle },
    });
    let unchanged = ["engine", "tier", "size", "options"]
        .map(|field| json!({ "expression": format!("object.spec.?{field} == oldObject.spec.?{field}") }));
    let policy = json!({ "matchConstraints": { "resourceRules": rules, "namespaceSelector": only_in("in-process") }, "validations": unchanged });
    [
        object("ValidatingWebhookConfiguration", "webhooks", json!([webhook])),
        object("ValidatingAdmissionPolicy", "spec", policy),
        object(
            "ValidatingAdmissionPolicyBinding",
            "spec",
            json!({ "policyName": "peer", "validationActions": ["Deny"] }),
        ),
    ]
    .join("\n")
}
