//! The main job: a real API server, through the adapter and the decision service, refuses an edit to a guarded field.

use base64::Engine as _;
use serde_json::json;
use verdict_e2e::fixtures::{CACHE_CRD, cache, cache_policy};
use verdict_e2e::{Collector, ControlPlane, Server, Site, eventually, free_port, holds};

/// Registers the adapter by hand, for every update of a cache.
async fn register(plane: &ControlPlane, site: &Site, adapter: &Server) {
    let bundle =
        base64::engine::general_purpose::STANDARD.encode(std::fs::read(site.path("pki/ca.crt")).unwrap());
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": { "name": "by-hand" },
        "webhooks": [{
            "name": "by-hand.verdict.dev", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": { "url": format!("{}/validate", adapter.url()), "caBundle": bundle },
            "rules": [{ "apiGroups": ["example.com"], "apiVersions": ["*"], "operations": ["*"], "resources": ["caches/*"] }],
        }],
    });
    plane.apply(&configuration.to_string()).await.unwrap();
    eventually("the webhook is called", async || {
        let refused = plane
            .kubectl(&[
                "patch",
                "cache/hot",
                "--dry-run=server",
                "--type=merge",
                "-p",
                r#"{"spec":{"engine":"x"}}"#,
            ])
            .await;
        holds(refused.as_ref().is_err_and(|error| error.contains("spec.engine")), refused)
    })
    .await;
}

async fn patch(plane: &ControlPlane, name: &str, patch: serde_json::Value) -> Result<String, String> {
    plane.kubectl(&["patch", "cache", name, "--type=merge", "-p", &patch.to_string()]).await
}

#[tokio::test]
async fn kubectl_may_change_only_what_the_policy_allows() {
    let plane = ControlPlane::start(&[]).await;
    plane.define(CACHE_CRD).await;
    let mut hot = cache("default", "hot");
    hot["metadata"]["finalizers"] = json!(["example.com/cleanup"]);
    plane.apply(&format!("{hot}\n{}", cache("default", "plain"))).await.unwrap();

    let policy = cache_policy("caches", "mutable: [spec.workers], message: Make a new cache instead.");
    let site = Site::new(&format!("{CACHE_CRD}{policy}")).await;
    let service = site.service(&[]).await;
    let adapter = site.adapter("production", &[&service], &[]).await;
    register(&plane, &site, &adapter).await;

    plane.kubectl(&["scale", "cache/hot", "--replicas=3"]).await.unwrap();
    patch(&plane, "hot", json!({ "spec": { "size": "2048Mi" } })).await.unwrap();
    plane.kubectl(&["delete", "cache/hot", "--wait=false"]).await.unwrap();
    patch(&plane, "hot", json!({ "metadata": { "finalizers": null }, "spec": { "size": "2Gi" } }))
        .await
        .unwrap();
    assert!(plane.get("/apis/example.com/v1/namespaces/default/caches/hot").await.is_null());

    let denial = patch(
        &plane,
        "plain",
        json!({ "spec": { "engine": "lfu", "size": "3Gi", "options": { "a": "b" }, "workers": 9 } }),
    )
    .await
    .unwrap_err();
    for expected in [
        "(Forbidden)",
        "UpdatePolicy \"caches\"",
        "spec.engine: may not change from \"lru\" to \"lfu\"",
        "spec.size: may not change from \"2Gi\" to \"3Gi\"",
        "spec.options[a]: may not change from unset to \"b\"",
        "only these may change: spec.workers",
        "Make a new cache instead.",
    ] {
        assert!(denial.contains(expected), "{expected} is missing from: {denial}");
    }
    let line = service.logged(&["\"outcome\":\"denied\"", "\"name\":\"plain\""]).await;
    assert_eq!((&line["cluster"], &line["user"]), (&json!("production"), &json!("admin")));

    let path = "/apis/example.com/v1/namespaces/default/caches/plain";
    let before = plane.get(path).await;
    let mut edited = cache("default", "plain");
    edited["spec"]["engine"] = "lfu".into();
    let forced = plane.kubectl_with_input(&["apply", "--force", "-f", "-"], &edited.to_string()).await;
    assert!(forced.unwrap_err().contains("spec.engine"));
    assert_eq!(plane.get(path).await, before);

    site.write("policies/fixed-size.yaml", cache_policy("fixed-size", "guard: [spec.workers]"));
    let refusal = eventually("scaling is refused", async || {
        plane
            .kubectl(&["scale", "cache/plain", "--replicas=5", "--dry-run=server"])
            .await
            .err()
            .ok_or("allowed".to_owned())
    })
    .await;
    assert!(refusal.contains("spec.workers: may not change from 1 to 5"), "{refusal}");
    assert!(plane.kubectl(&["scale", "cache/plain", "--replicas=5"]).await.is_err());
}

#[tokio::test]
async fn one_trace_runs_from_the_api_server_to_the_service() {
    let port = free_port();
    let collector = Collector::start(port).await;
    let mut site = Site::new(&cache_policy("caches", "")).await;
    site.env = Collector::env(port);
    let tracing = json!({
        "apiVersion": "apiserver.config.k8s.io/v1beta1", "kind": "TracingConfiguration",
        "endpoint": collector.address.to_string(), "samplingRatePerMillion": 1_000_000,
    });
    let plane = ControlPlane::start(&[&format!(
        "--tracing-config-file={}",
        site.write("tracing.json", tracing.to_string())
    )])
    .await;
    plane.define(CACHE_CRD).await;
    plane.apply(&cache("default", "hot").to_string()).await.unwrap();
    let service = site.service(&[]).await;
    let adapter =
        site.adapter("production", &[&service], &["--kubeconfig", plane.kubeconfig.to_str().unwrap()]).await;
    register(&plane, &site, &adapter).await;

    let chain = eventually("the spans of one denial have arrived", async || {
        let spans = collector.spans();
        let decided = spans
            .iter()
            .find(|span| span.attributes.get("verdict.outcome").is_some_and(|outcome| outcome == "denied"));
        let chain = std::iter::successors(decided, |child| {
            spans.iter().find(|span| span.id == child.parent_id && span.trace_id == child.trace_id)
        });
        let chain: Vec<_> = chain.take(4).cloned().collect();
        holds(chain.len() == 4, &chain).map(|()| chain)
    })
    .await;
    let services: Vec<_> = chain.iter().map(|span| span.service.as_str()).collect();
    assert_eq!(services, ["verdict-service", "verdict-adapter", "verdict-adapter", "apiserver"]);
    assert_eq!(chain[0].attributes["verdict.diff_cache.misses"], "1");
    let lookup = collector.spans().into_iter().find(|span| span.name == "lookup").unwrap();
    assert_eq!(
        (lookup.attributes["verdict.need"].as_str(), &lookup.parent_id),
        ("schema of caches", &chain[2].id)
    );
}
