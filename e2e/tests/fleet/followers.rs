//! Followers in real clusters: through an outage, behind a slow link, and as `verdict status` shows them.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use verdict_e2e::fixtures::{
    CACHE_CRD, HOT_CACHE, cache_policy, cluster, forbidden_edit, store_hot_cache, update_policy,
};
use verdict_e2e::{Balancer, ControlPlane, Server, Site, Weather, eventually, holds};

const STORE: &str = "/api/v1/namespaces/verdict-system/secrets/verdict-fleet-policies";
const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/verdict";
const NO_HOST_NETWORK: &str = "---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: no-host-network}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: '!object.spec.?hostNetwork.orValue(false)', message: it shares the host network}]
";

async fn follower(site: &Site, cluster: &str, urls: &[String], plane: &ControlPlane) -> Server {
    site.start_registered(
        &Vec::from_iter(site.follower_args(cluster, urls).iter().map(String::as_str)),
        plane,
    )
    .await
}

async fn create_pod(plane: &ControlPlane, namespace: &str, host_network: bool) -> Result<Value, String> {
    let spec = json!({ "hostNetwork": host_network, "containers": [{ "name": "a", "image": "a" }] });
    let pod = json!({ "metadata": { "generateName": "a-" }, "spec": spec });
    plane.admin.create(&format!("/api/v1/namespaces/{namespace}/pods"), &pod).await
}

async fn until_stored(site: &Site, urls: &[String], plane: &ControlPlane) {
    eventually("the current set is stored", async || {
        let (status, stored) = (site.status(urls, &[]).await, plane.get(STORE).await["metadata"].clone());
        holds(
            status.code == Some(0)
                && status.rows[0]["revision"] == stored["annotations"]["verdict.dev/revision"],
            (status, stored),
        )
    })
    .await;
}

/// A CRD whose description does not compress, and so needs a second Secret.
fn large_definition() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = String::from_iter(std::iter::repeat_with(|| random.alphanumeric()).take(1500 << 10));
    CACHE_CRD.replacen(
        "openAPIV3Schema:\n",
        &format!("openAPIV3Schema:\n          description: a{noise}\n"),
        1,
    )
}

#[tokio::test]
async fn a_follower_that_restarts_in_an_outage_enforces_and_later_catches_up() {
    let plane = ControlPlane::start(&[]).await;
    // This one would keep the follower from storing a second set, were its own Secrets not left out.
    let frozen = update_policy("frozen", "secrets", "guard: [data]");
    let site = Site::new(&(cluster("production", "") + &frozen)).await;
    let mut service = site.service(&[]).await;
    let urls = [service.url()];
    let mut follower = follower(&site, "production", &urls, &plane).await;
    until_stored(&site, &urls, &plane).await;
    site.write("policies/pods.yaml", large_definition() + NO_HOST_NETWORK);
    service.metric_becomes("verdict_policies_loaded", &[], 2.0).await;
    until_stored(&site, &urls, &plane).await;
    assert_eq!(plane.get(STORE).await["metadata"]["annotations"]["verdict.dev/pieces"], "2");

    service.process.kill();
    follower.process.restart();
    follower.ready().await;
    for namespace in ["default", "kube-system"] {
        create_pod(&plane, namespace, false).await.unwrap();
        assert!(create_pod(&plane, namespace, true).await.unwrap_err().contains("shares the host network"));
    }
    assert_eq!(follower.metric("verdict_follower_connected", &[]).await, 0.0);

    // No other cluster takes the copy, as after a backup was restored there.
    let flags = ["--kubeconfig", &verdict_e2e::arg(&plane.kubeconfig)];
    let other = site.follower("staging", &urls, &flags).await;
    other.logged(&["cannot use the stored set", "it is for cluster production"]).await;
    assert_eq!(other.admin.get("/readyz").await.unwrap().status, 503);
    drop(other);

    // A copy that is damaged is never enforced, nor taken for a set with no policies.
    plane.admin.patch(STORE, &json!({ "data": { "policies": "AAAA" } })).await.unwrap();
    follower.process.restart();
    follower.logged(&["cannot use the stored set", "digest"]).await;
    assert!(create_pod(&plane, "default", true).await.is_err());

    std::fs::remove_file(site.path("policies/pods.yaml")).unwrap();
    service.process.restart();
    assert_eq!(site.status(&urls, &["--wait=80s"]).await.code, Some(0));
    until_stored(&site, &urls, &plane).await;
    create_pod(&plane, "default", true).await.unwrap();
}

#[tokio::test]
async fn no_write_crosses_a_slow_link_and_a_new_policy_does_within_five_seconds() {
    let (plane, site) = (ControlPlane::start(&[]).await, Site::new(NO_HOST_NETWORK).await);
    store_hot_cache(&plane, CACHE_CRD).await;
    let service = site.service(&[]).await;
    let link = Balancer::start(&[&service]).await;
    link.set_weather(Weather::Delayed(Duration::from_millis(40)));
    let follower = follower(&site, "production", &[format!("https://{}", link.address)], &plane).await;

    let written = Instant::now();
    site.write("policies/caches.yaml", cache_policy("caches", ""));
    plane.admin.until_refused(HOT_CACHE, &forbidden_edit(), "spec.engine").await;
    assert!(written.elapsed() < Duration::from_secs(5), "{:?}", written.elapsed());

    // A write that waited for the link at all would now fail.
    link.set_weather(Weather::Partitioned);
    create_pod(&plane, "default", false).await.unwrap();
    assert!(create_pod(&plane, "default", true).await.unwrap_err().contains("shares the host network"));
    assert_eq!(service.metric("verdict_decisions_total", &[]).await, 0.0);
    assert!(follower.metric("verdict_decisions_total", &["production"]).await >= 3.0);
}

#[tokio::test]
async fn status_tells_four_states_apart_across_two_replicas() {
    let (production, staging) = tokio::join!(ControlPlane::start(&[]), ControlPlane::start(&[]));
    let labels = verdict_e2e::fixtures::mutating_policy("labels", "pods", &["Object{}"], json!({}));
    let labels = labels.replace(
        r#"Binding","metadata":{"#,
        r#"Binding","metadata":{"annotations":{"verdict.dev/cluster-selector":"verdict.dev/name=edge"},"#,
    );
    let clusters = String::from_iter(["edge", "gone", "production", "staging"].map(|name| cluster(name, "")));
    let site = Site::new(&(clusters + NO_HOST_NETWORK + &labels)).await;
    site.certs(&["--cluster", "edge"]).await;
    let replicas = [site.service(&[]).await, site.service(&[]).await];
    let urls = replicas.each_ref().map(Server::url);
    let _members = tokio::join!(
        follower(&site, "production", &urls[..1], &production),
        async { site.registered_adapter("staging", &[&replicas[1]], &staging, &[]).await },
        site.follower("edge", &urls[1..], &[]),
    );
    site.until_states(&urls, "edge=degraded gone=absent production=enforcing staging=enforcing").await;

    let off = json!({ "metadata": { "annotations": { "verdict.dev/paused": "true" } }, "webhooks": [] });
    staging.admin.patch(CONFIGURATION, &off).await.unwrap();
    let status = site
        .until_states_with(
            &urls,
            "edge=degraded gone=absent production=enforcing staging=paused",
            "--allow-mutation",
        )
        .await;
    assert!(status.code == Some(1) && status.rows[0]["unenforced"][0]["policy"] == "labels", "{status:?}");
    replicas[1].metric_becomes("verdict_cluster_status", &["staging", "paused"], 1.0).await;
    replicas[1].metric_becomes("verdict_cluster_policies_unenforced", &["edge"], 1.0).await;
}
