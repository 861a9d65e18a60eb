//! Policies as Kubernetes objects.

use serde_json::{Value, json};
use tokio::process::Command;
use verdict_e2e::fixtures::{
    CACHE_CRD, HOT_CACHE, cache_policy, cluster, forbidden_edit, store_hot_cache, update_policy,
};
use verdict_e2e::{ControlPlane, Site, arg, eventually, holds, in_repository, run, verdict};

const POLICIES: &str = "/apis/verdict.dev/v1/updatepolicies";

/// Waits until the object's current generation has this reason, and returns the message.
async fn until_reason(plane: &ControlPlane, object: &str, reason: &str) -> String {
    eventually(&format!("{object} is {reason}"), async || {
        let object = plane.get(&format!("/apis/verdict.dev/v1/{object}")).await;
        let condition = &object["status"]["conditions"][0];
        let is_current = condition["observedGeneration"] == object["metadata"]["generation"];
        holds(is_current && condition["reason"] == reason, condition)?;
        assert_eq!(condition["status"] == "True", reason == "Enforced");
        Ok(condition["message"].as_str().unwrap().to_owned())
    })
    .await
}

async fn refusal(plane: &ControlPlane, patch: &Value) -> String {
    plane.admin.dry_run().patch(HOT_CACHE, patch).await.unwrap_err()
}

#[tokio::test]
async fn an_object_is_enforced_says_so_and_keeps_its_last_good_version() {
    let (plane, site) = (
        &ControlPlane::start(&[]).await,
        Site::new(&update_policy("maps", "configmaps", "guard: [data]")).await,
    );
    store_hot_cache(plane, CACHE_CRD).await;
    let args = ["standalone", "--policies", &arg(site.path("policies")), "--shutdown-delay=0s"];
    let mut server = site.start_registered(&args, plane).await;
    plane.define_policy_kinds().await;

    // Once kubectl has waited, no write gets past it.
    plane.apply(&cache_policy("caches", "mutable: [spec.workers]")).await.unwrap();
    plane.kubectl(&["wait", "--for=condition=Ready", "--timeout=90s", "updatepolicy/caches"]).await.unwrap();
    assert!(refusal(plane, &forbidden_edit()).await.contains("UpdatePolicy \"caches\""));
    let scaled = json!({ "spec": { "workers": 2, "size": "2048Mi" } });
    plane.admin.dry_run().patch(HOT_CACHE, &scaled).await.unwrap();

    // Were the API server to drop what it does not know, the last two would exempt more than they say.
    for (spec, words) in [
        ("mutible: [spec.engine]", "generation 1 stays in force, as spec.mutible: unknown field"),
        ("guard: [spec.engin]", "spec.guard[0]"),
        (
            "exemptions: [{reason: r, groups: ['system:masters'], namespace: [other]}]",
            "unknown field `namespace`",
        ),
        (
            "exemptions: [{reason: r, groups: ['system:masters'], namespaces: null}]",
            "`namespaces` of an exemption is empty",
        ),
    ] {
        plane
            .kubectl_with_input(&["replace", "--validate=false", "-f", "-"], &cache_policy("caches", spec))
            .await
            .unwrap();
        let message = until_reason(plane, "updatepolicies/caches", "Invalid").await;
        assert!(message.contains(words), "{message}");
        assert!(refusal(plane, &forbidden_edit()).await.contains("spec.engine"));
    }
    let others = [
        ("broken", "Invalid", cache_policy("broken", "guard: ['spec[']")),
        ("jailer", "Invalid", update_policy("jailer", "updatepolicies.verdict.dev", "guard: [status]")),
        ("images", "Enforced", cache_policy("images", "guard: [spec.image]")),
        ("later", "ResourceNotServed", update_policy("later", "queues.example.com", "")),
        (
            "elsewhere",
            "NotSelected",
            cache_policy("elsewhere", "clusterSelector: {matchLabels: {verdict.dev/name: other}}"),
        ),
    ];
    plane.apply(&String::from_iter(others.iter().map(|(.., manifest)| manifest.as_str()))).await.unwrap();
    for (name, reason, _) in &others {
        until_reason(plane, &format!("updatepolicies/{name}"), reason).await;
    }
    let table = plane.kubectl(&["get", "updatepolicies"]).await.unwrap();
    let row = |name: &str| {
        Vec::from_iter(table.lines().find(|line| line.starts_with(name)).unwrap().split_whitespace().take(3))
            .join(" ")
    };
    assert_eq!(
        [row("NAME"), row("caches"), row("images")],
        ["NAME READY REASON", "caches False Invalid", "images True Enforced"]
    );
    assert_eq!(server.metric("verdict_policy_object", &["reason=\"Invalid\""]).await, 3.0);

    // A new process knows the last good version from its first review on, and has nothing to write.
    let before =
        (plane.get(POLICIES).await["items"].clone(), plane.webhook_configuration().await["webhooks"].clone());
    server.stop().await;
    server.process.restart();
    server.ready().await;
    assert!(refusal(plane, &forbidden_edit()).await.contains("spec.engine"));
    plane.admin.dry_run().patch(HOT_CACHE, &scaled).await.unwrap();
    server.metric_becomes("verdict_policy_object", &["reason=\"Enforced\""], 1.0).await;
    assert_eq!(
        (plane.get(POLICIES).await["items"].clone(), plane.webhook_configuration().await["webhooks"].clone()),
        before
    );

    plane.define(&CACHE_CRD.replace("caches", "queues").replace("Cache", "Queue")).await;
    until_reason(plane, "updatepolicies/later", "Enforced").await;
    let printed = site
        .write("printed.yaml", plane.kubectl(&["get", "updatepolicy/images", "-o", "yaml"]).await.unwrap());
    run(Command::new(verdict()).args(["check", "--policies", &printed]), "").await.result().unwrap();

    plane.admin.delete(&format!("{POLICIES}/caches")).await.unwrap();
    plane.admin.until_allowed(HOT_CACHE, &forbidden_edit()).await;
    let image = json!({ "spec": { "image": "cache:2" } });
    assert!(refusal(plane, &image).await.contains("UpdatePolicy \"images\""));
    plane.kubectl(&["delete", "crd", "updatepolicies.verdict.dev"]).await.unwrap();
    plane.admin.until_allowed(HOT_CACHE, &image).await;
}

#[tokio::test]
async fn an_object_adds_to_a_fleets_policies_and_weakens_none() {
    let site =
        Site::new(&(cluster("production", "") + &cache_policy("caches", "guard: [spec.engine]"))).await;
    let (plane, service) = (&ControlPlane::start(&[]).await, site.service(&[]).await);
    store_hot_cache(plane, CACHE_CRD).await;
    plane.define_policy_kinds().await;
    let urls = [service.url()];
    let args = site.follower_args("production", &urls);
    let _follower = site.start_registered(&Vec::from_iter(args.iter().map(String::as_str)), plane).await;

    for spec in [
        "guard: [spec.engine], action: Warn, failurePolicy: Ignore",
        "guard: [spec.engine], exemptions: [{reason: r, groups: ['system:masters']}]",
        "mutable: [spec.engine]",
    ] {
        plane
            .kubectl_with_input(&["apply", "--server-side", "-f", "-"], &cache_policy("caches", spec))
            .await
            .unwrap();
        until_reason(plane, "updatepolicies/caches", "Enforced").await;
        assert!(refusal(plane, &forbidden_edit()).await.contains("spec.engine"), "{spec}");
    }
    assert!(refusal(plane, &json!({ "spec": { "image": "cache:2" } })).await.contains("spec.image"));
    site.until_states(&urls, "production=enforcing").await;
    let overriding = "{apiVersion: verdict.dev/v1, kind: Override, metadata: {name: o}, spec: {policies: ['*'], action: Warn}}";
    assert!(plane.apply(&format!("---\n{overriding}")).await.unwrap_err().contains("no matches for kind"));

    // That its twin is in force says nothing about the object.
    let elsewhere =
        json!({ "spec": { "clusterSelector": { "matchLabels": { "verdict.dev/name": "other" } } } });
    plane.admin.patch(&format!("{POLICIES}/caches"), &elsewhere).await.unwrap();
    until_reason(plane, "updatepolicies/caches", "NotSelected").await;
    plane.apply(&cache_policy("broken", "mutible: []")).await.unwrap();
    site.until_states_with(&urls, "production=degraded", "mutible").await;

    let paused = json!({ "metadata": { "annotations": { "verdict.dev/paused": "true" } } });
    plane.apply(&cache_policy("sizes", "guard: [spec.size]")).await.unwrap();
    plane
        .admin
        .patch("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/verdict", &paused)
        .await
        .unwrap();
    until_reason(plane, "updatepolicies/sizes", "Paused").await;
}

#[tokio::test]
async fn the_crds_store_every_shipped_policy_as_it_is_written() {
    let plane = ControlPlane::start(&[]).await;
    plane.define_policy_kinds().await;
    let mut kinds = std::collections::BTreeSet::new();
    let shipped = std::fs::read_dir(in_repository("deploy/policies"))
        .unwrap()
        .map(|folder| folder.unwrap().path().join("policies.yaml"));
    for file in shipped
        .filter(|file| file.exists())
        .chain(["fuzz/src/policies.yaml", "load/src/policies.yaml"].map(in_repository))
    {
        for document in verdict_value::yaml::parse(&std::fs::read_to_string(&file).unwrap()).unwrap() {
            let policy: Value = serde_json::from_str(document.json.root().raw()).unwrap();
            let kind =
                verdict_engine::load::object_kinds().into_iter().find(|(kind, _)| policy["kind"] == *kind);
            let Some((kind, plural)) = kind else { continue };
            let stored =
                plane.admin.dry_run().create(&format!("/apis/verdict.dev/v1/{plural}"), &policy).await;
            assert_eq!(stored.unwrap()["spec"], policy["spec"], "{}", file.display());
            kinds.insert(kind);
        }
    }
    assert_eq!(kinds.len(), verdict_engine::load::crds().len());
    assert!(
        plane
            .apply(&cache_policy("caches", "action: Block"))
            .await
            .unwrap_err()
            .contains("Unsupported value")
    );
    plane.apply(&cache_policy("caches", "")).await.unwrap();
    assert!(
        plane.kubectl(&["get", "verdict"]).await.unwrap().contains("no standalone or follower has read it")
    );
}

#[tokio::test]
async fn a_replica_that_cannot_hold_every_object_is_not_ready_without_them() {
    let (plane, site) = (ControlPlane::start(&[]).await, Site::new(&cache_policy("files", "")).await);
    plane.define_policy_kinds().await;
    for number in 0..100 {
        let spec =
            json!({ "resources": ["configmaps"], "guard": ["data"], "message": "m".repeat(127 << 10) });
        let metadata = json!({ "name": format!("p{number}") });
        let policy = json!({ "apiVersion": "verdict.dev/v1", "kind": "UpdatePolicy", "metadata": metadata, "spec": spec });
        plane.admin.create(POLICIES, &policy).await.unwrap();
    }
    let [policies, tls, kubeconfig] =
        [site.path("policies"), site.path("pki/server"), plane.kubeconfig.clone()].map(arg);
    let args = ["standalone", "--policies", &policies, "--tls-dir", &tls, "--kubeconfig", &kubeconfig];
    let mut server = site.launch(&args, verdict_e2e::free_port()).await;
    server.logged(&["cannot list the policy objects", "12 MiB"]).await;
    assert_eq!(server.admin.get("/readyz").await.unwrap().status, 503);
    plane.admin.delete(POLICIES).await.unwrap();
    server.ready().await;
}
