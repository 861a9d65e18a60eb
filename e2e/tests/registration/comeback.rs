//! The writes by which a node comes back or joins pass in an outage, and their lookalikes do not.

use serde_json::{Value, json};
use verdict_e2e::fixtures::update_policy;

use crate::fates::Fate::{Denied, FailsOpen, Free, Judged};
use crate::fates::{Write, assert_fates};
use crate::stage;

const EVERYTHING: &str = include_str!("../../fixtures/everything-policy.yaml");
const NODE_RESTRICTION: &str =
    "---\napiVersion: verdict.dev/v1\nkind: NodeRestrictionPolicy\nmetadata: {name: nodes}\nspec: {}\n";
const TOKEN: &str = "/api/v1/namespaces/default/serviceaccounts/plugin/token";
const POD_STATUS: &str = "/api/v1/namespaces/default/pods/plugin/status";
const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";

fn signing_request(signer: &str) -> Value {
    let key = rcgen::KeyPair::generate().unwrap();
    let pem = rcgen::CertificateParams::default().serialize_request(&key).unwrap().pem().unwrap();
    let request = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, pem);
    json!({ "metadata": { "name": "a" }, "spec": { "request": request, "signerName": signer, "usages": ["client auth"] } })
}

#[tokio::test]
async fn a_node_comes_back_or_joins_while_verdict_is_down() {
    // It is off by default in 1.30.
    let plane = &stage(&["--feature-gates=ServiceAccountTokenNodeBinding=true"]).await.0;
    let admin = &plane.admin;
    let store = async |plural: &str, name: &str, spec: Value| {
        let object = json!({ "metadata": { "name": name }, "spec": spec });
        admin.create(&format!("/api/v1/{plural}"), &object).await.unwrap()["metadata"]["uid"].clone()
    };
    let node = store("nodes", "a", json!({})).await;
    store("namespaces/default/serviceaccounts", "plugin", Value::Null).await;
    let spec = json!({ "nodeName": "a", "serviceAccountName": "plugin", "containers": [{ "name": "a", "image": "a" }] });
    let pod = store("namespaces/default/pods", "plugin", spec.clone()).await;

    let [kubelet, stranger] =
        ["a", "b"].map(|name| admin.impersonating(&format!("system:node:{name}"), &["system:nodes"]));
    let account = |name: &str| admin.impersonating(&format!("system:serviceaccount:{name}"), &[]);
    let [controller, lookalike, daemon_sets, slices] = [
        "kube-system:node-controller",
        "default:node-controller",
        "kube-system:daemon-set-controller",
        "kube-system:endpointslice-controller",
    ]
    .map(account);
    let [agent, far_agent] = ["a", "b"].map(|node| account("default:plugin").on_node(node));
    let joining = admin.impersonating("system:bootstrap:a", &["system:bootstrappers"]);
    let api_server = admin.impersonating("system:apiserver", &[]);

    let create = |fate, user, path: &str, object| Write::new(fate, user, "POST", path, object);
    let patch = |fate, user, path: &str, body| Write::new(fate, user, "PATCH", path, body);
    let bound = |kind: &str, name: &str, uid: &Value| json!({ "spec": { "boundObjectRef": { "apiVersion": "v1", "kind": kind, "name": name, "uid": uid } } });
    let ready = || json!({ "status": { "conditions": [{ "type": "Ready", "status": "True" }] } });
    let untainted = || json!({ "spec": { "taints": null } });
    let label = |key: &str| json!({ "metadata": { "labels": { key: "a" } } });
    let slice = || json!({ "metadata": { "name": "a" }, "addressType": "IPv4" });
    let (node_a, node_status) = ("/api/v1/nodes/a", "/api/v1/nodes/a/status");

    let wildcard = vec![
        create(Free, &kubelet, TOKEN, bound("Pod", "plugin", &pod)),
        create(Judged, &kubelet, TOKEN, bound("Node", "a", &node)),
        create(Judged, &kubelet, TOKEN, json!({ "spec": {} })),
        create(Judged, admin, TOKEN, bound("Pod", "plugin", &pod)),
        patch(Free, &kubelet, POD_STATUS, ready()),
        patch(Judged, &kubelet, POD_STATUS, label("plain")),
        patch(Judged, &stranger, POD_STATUS, ready()),
        patch(Free, &controller, node_a, untainted()),
        patch(FailsOpen, &controller, node_a, label("forbidden")),
        patch(Judged, &lookalike, node_a, untainted()),
        Write::new(Judged, &controller, "DELETE", node_a, Value::Null),
        patch(Free, &agent, node_status, ready()),
        patch(Denied, &agent, node_status, label("forbidden")),
        patch(Judged, &agent, node_a, untainted()),
        patch(Judged, &far_agent, node_status, ready()),
        create(Free, &joining, REQUESTS, signing_request("kubernetes.io/kube-apiserver-client-kubelet")),
        create(Judged, &joining, REQUESTS, signing_request("kubernetes.io/kube-apiserver-client")),
        create(Free, &slices, SLICES, slice()),
        create(Free, &api_server, SLICES, slice()),
        create(Judged, admin, SLICES, slice()),
        // A tenant could have this retried until an outage lets it through.
        create(
            Judged,
            &daemon_sets,
            "/api/v1/namespaces/default/pods",
            json!({ "metadata": { "name": "b" }, "spec": spec }),
        ),
    ];
    let restricted = vec![
        create(Free, &kubelet, TOKEN, bound("Pod", "plugin", &pod)),
        create(FailsOpen, &stranger, TOKEN, bound("Pod", "plugin", &pod)),
        create(Denied, &kubelet, TOKEN, json!({ "spec": {} })),
        patch(Free, &kubelet, POD_STATUS, ready()),
        patch(Denied, &stranger, POD_STATUS, ready()),
    ];
    let own_taint = json!({ "spec": { "taints": [{ "key": "a", "effect": "NoSchedule" }] } });
    let naming_nodes =
        vec![patch(Free, &controller, node_a, untainted()), patch(Denied, admin, node_a, own_taint)];
    for (policies, writes) in [
        (EVERYTHING.to_owned(), wildcard),
        (NODE_RESTRICTION.to_owned(), restricted),
        (update_policy("taints", "nodes", "guard: [spec.taints]"), naming_nodes),
    ] {
        assert_fates(plane, &policies, &writes).await;
    }
}
