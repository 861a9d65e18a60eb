//! Keeping the configuration right, whatever others do to it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use verdict_e2e::fixtures::{
    HOT_CACHE, allowed_review, cache_policy, cache_policy_set, forbidden_edit, update_policy,
};
use verdict_e2e::{Balancer, ControlPlane, Server, Site, arg, eventually, free_port, holds};

use crate::{CONFIGURATION, stage};

const WRITES: &str = "verdict_adapter_registration_writes_total";
const DENIAL: &str = "spec.engine: may not change";

#[tokio::test]
async fn the_adapter_looks_after_its_configuration() {
    let site = Site::new(&cache_policy_set()).await;
    let (plane, balancer) = stage(&api_server_flags(&site).each_ref().map(String::as_str)).await;
    let service = site.service(&[]).await;
    let authority = arg(site.path("pki/ca.crt"));
    let flags = ["--client-ca", &authority, "--client-name=production"];
    let adapter = site.adapter_replica("production", &[&service], (&plane, &balancer), &flags).await;
    balancer.send_to(&[&adapter]);
    plane.admin.until_refused(HOT_CACHE, &forbidden_edit(), DENIAL).await;

    only_the_api_server_may_call(&site, &service).await;
    edits_and_deletion_are_repaired(&plane).await;
    the_off_switch_is_respected(&plane, &adapter).await;
    an_audit_policy_shows_in_the_audit_log(&site, &plane).await;
    adapters_that_disagree_do_not_flap(&site, (&plane, &balancer), &service, &adapter).await;
    drop(adapter);
    a_missing_rule_is_named(&site, &plane, &service).await;
}

/// An audit log, and production's certificate for calling webhooks.
fn api_server_flags(site: &Site) -> [String; 3] {
    let rules =
        json!([{ "level": "Metadata", "verbs": ["patch"], "resources": [{ "group": "example.com" }] }]);
    let audit = json!({ "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules });
    let folder = site.path("pki/clusters/production");
    let user = json!({ "client-certificate": folder.join("tls.crt"), "client-key": folder.join("tls.key") });
    let kubeconfig =
        json!({ "apiVersion": "v1", "kind": "Config", "users": [{ "name": "*", "user": user }] });
    let webhooks = json!({
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": site.write("webhooks.kubeconfig", kubeconfig.to_string()),
    });
    let admission = json!({
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration",
        "plugins": [{ "name": "ValidatingAdmissionWebhook", "configuration": webhooks }],
    });
    [
        format!("--audit-policy-file={}", site.write("audit.json", audit.to_string())),
        format!("--audit-log-path={}", arg(site.path("audit.log"))),
        format!("--admission-control-config-file={}", site.write("admission.json", admission.to_string())),
    ]
}

/// That the API server itself gets through is shown by every other step.
async fn only_the_api_server_may_call(site: &Site, service: &Server) {
    let flags = ["--client-ca", &arg(site.path("pki/ca.crt")), "--client-name=production"];
    let adapter = site.adapter("production", &[service], &flags).await;
    assert!(adapter.endpoint.post("/validate", allowed_review()).await.is_err());
    for (name, status) in [("production", 200), ("staging", 403)] {
        let caller = site.as_cluster(name, &adapter);
        assert_eq!(caller.post("/validate", allowed_review()).await.unwrap().status, status);
    }
}

async fn until_entries_are(plane: &ControlPlane, wanted: &Value) {
    eventually("the entries are restored", async || {
        let stored = plane.webhook_configuration().await;
        holds(stored["webhooks"] == *wanted, stored)
    })
    .await;
}

async fn edits_and_deletion_are_repaired(plane: &ControlPlane) {
    let entries = plane.webhook_configuration().await["webhooks"].clone();
    let set = |path: &str, value: Value| json!([{ "op": "add", "path": path, "value": value }]);
    let foreign_ca = verdict_runtime::certs::Authority::generate(Duration::from_secs(60)).unwrap();
    let foreign_ca =
        base64::Engine::encode(&base64::engine::general_purpose::STANDARD, foreign_ca.certificate());
    let from_the_future =
        json!({ "verdict.dev/revision": "other", "verdict.dev/loaded-at": i64::MAX.to_string() });
    let started = Instant::now();
    for edit in [
        set("/webhooks/0/failurePolicy", json!("Ignore")),
        set("/webhooks/0/matchConditions/-", json!({ "name": "never", "expression": "false" })),
        set("/webhooks/0/objectSelector", json!({ "matchLabels": { "a": "b" } })),
        set("/webhooks/0/clientConfig/caBundle", json!("")),
        set("/webhooks/0/clientConfig/caBundle", json!(foreign_ca)),
        set("/webhooks/1/clientConfig/service/name", json!("elsewhere")),
        json!([{ "op": "remove", "path": "/webhooks/0" }]),
        json!({ "metadata": { "annotations": from_the_future }, "webhooks": [] }),
    ] {
        assert_ne!(plane.admin.patch(CONFIGURATION, &edit).await.unwrap()["webhooks"], entries);
        until_entries_are(plane, &entries).await;
    }
    plane.admin.delete(CONFIGURATION).await.unwrap();
    until_entries_are(plane, &entries).await;
    assert!(started.elapsed() < Duration::from_secs(25), "the repairs waited for a resync");
    plane.admin.until_refused(HOT_CACHE, &forbidden_edit(), DENIAL).await;
}

/// With the very commands of the runbook.
async fn the_off_switch_is_respected(plane: &ControlPlane, adapter: &Server) {
    let runbook = std::fs::read_to_string(verdict_e2e::in_repository("docs/runbook.md")).unwrap();
    let command = async |start: &str| {
        let line = runbook.lines().find(|line| line.starts_with(start)).unwrap();
        let args: Vec<&str> = line.split(' ').skip(1).map(|word| word.trim_matches('\'')).collect();
        plane.kubectl(&args).await.unwrap();
    };
    command("kubectl patch validatingwebhookconfiguration").await;
    adapter.metric_becomes("verdict_adapter_registration_paused", &[], 1.0).await;
    plane.admin.until_allowed(HOT_CACHE, &forbidden_edit()).await;
    assert!(plane.webhook_configuration().await["webhooks"].is_null());
    command("kubectl annotate validatingwebhookconfiguration").await;
    plane.admin.until_refused(HOT_CACHE, &forbidden_edit(), DENIAL).await;
    adapter.metric_becomes("verdict_adapter_registration_paused", &[], 0.0).await;
}

async fn an_audit_policy_shows_in_the_audit_log(site: &Site, plane: &ControlPlane) {
    site.write("policies/images.yaml", cache_policy("images", "guard: [spec.image], action: Audit"));
    let recorded = eventually("the edit is audited", async || {
        plane.admin.dry_run().patch(HOT_CACHE, &json!({ "spec": { "image": "cache:2" } })).await.unwrap();
        let log = std::fs::read_to_string(site.path("audit.log")).unwrap();
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut annotations = events.filter_map(|event| event["annotations"].as_object().cloned()).flatten();
        annotations.find(|(key, _)| key.ends_with(".verdict.dev/audited")).ok_or("not yet".to_owned())
    })
    .await;
    let violations: Value = serde_json::from_str(recorded.1.as_str().unwrap()).unwrap();
    assert_eq!((&violations[0]["policy"], &violations[0]["field"]), (&json!("images"), &json!("spec.image")));
}

/// The second adapter first follows a replica with a newer set, and then has other flags.
async fn adapters_that_disagree_do_not_flap(
    site: &Site,
    cluster: (&ControlPlane, &Balancer),
    service: &Server,
    old: &Server,
) {
    let plane = cluster.0;
    let more = site.write("more.yaml", update_policy("settings", "configmaps", "guard: [data]"));
    let ahead = site.service(&["--policies", &more]).await;
    let differences: [(_, &[&str], _); 2] =
        [(&ahead, &[], "configmaps"), (service, &["--recovery-namespace=rescue"], "rescue")];
    for (service, flags, sign) in differences {
        let new = site.adapter_replica("production", &[service], cluster, flags).await;
        let shows_sign = async |wanted: bool| {
            let stored = plane.webhook_configuration().await;
            holds(stored["webhooks"].to_string().contains(sign) == wanted, &stored).map(|()| stored)
        };
        let settled = eventually("the newer entries are stored", async || shows_sign(true).await).await;
        let writes = old.metric(WRITES, &[]).await;
        // Nothing must happen, and both adapters look several times within this.
        tokio::time::sleep(Duration::from_millis(2500)).await;
        assert_eq!(plane.webhook_configuration().await, settled);
        assert_eq!(old.metric(WRITES, &[]).await, writes);

        // Giving way must not keep the older adapter from repairs.
        drop(new);
        plane.admin.patch(CONFIGURATION, &json!({ "webhooks": [] })).await.unwrap();
        old.metric_becomes(WRITES, &[], writes + 1.0).await;
        shows_sign(false).await.unwrap();
    }
}

async fn a_missing_rule_is_named(site: &Site, plane: &ControlPlane, service: &Server) {
    let kubectl = async |words: &str| plane.kubectl(&words.split(' ').collect::<Vec<_>>()).await.unwrap();
    kubectl("create serviceaccount bare").await;
    let kubeconfig = arg(plane.kubeconfig_of_account("default", "bare").await);
    let (port, folder) = (free_port(), arg(site.path("pki/server")));
    let (url, args) = (format!("https://127.0.0.1:{port}"), site.adapter_args("production", &[service]));
    let flags = ["--kubeconfig", &kubeconfig, "--webhook-url", &url, "--tls-dir", &folder];
    let adapter = site.start(&args.iter().map(String::as_str).chain(flags).collect::<Vec<_>>(), port).await;

    adapter
        .logged(&[
            "registration failed",
            "RBAC rule is missing",
            "[validatingwebhookconfigurations], verbs: [get]",
        ])
        .await;
    assert_eq!(adapter.metric("verdict_adapter_registration_ok", &[]).await, 0.0);
    assert_eq!(
        adapter.endpoint.post("/validate", allowed_review()).await.unwrap().response()["uid"],
        "a-uid"
    );

    kubectl("create clusterrolebinding bare --clusterrole=cluster-admin --serviceaccount=default:bare").await;
    adapter.metric_becomes("verdict_adapter_registration_ok", &[], 1.0).await;
    eventually("the API server calls it", async || {
        let before = adapter.metric("verdict_adapter_reviews_total", &["denied"]).await;
        let answer = plane.admin.patch(HOT_CACHE, &forbidden_edit()).await;
        holds(adapter.metric("verdict_adapter_reviews_total", &["denied"]).await > before, answer)
    })
    .await;
}
