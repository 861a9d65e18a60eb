//! The dashboard and the alerts, against a Prometheus that scrapes the fleet.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use verdict_e2e::fixtures::{HOT_CACHE, cache_policy};
use verdict_e2e::probes::flood;
use verdict_e2e::{Endpoint, Process, arg, eventually, free_port, holds, in_repository, program};

use crate::two_clusters::Fleet;

const FILES: &str = "deploy/helm/verdict/files";

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    words.filter(|word| word.starts_with("verdict_")).collect()
}

#[tokio::test]
async fn the_dashboard_and_the_alerts_read_real_metrics() {
    let fleet = Fleet::start().await;
    let (site, address) = (&fleet.site, ([127, 0, 0, 1], free_port()).into());
    // Its account has no rights, so its own policy is held back.
    fleet.staging.kubectl(&["create", "serviceaccount", "powerless"]).await.unwrap();
    let account = arg(fleet.staging.kubeconfig_of_account("default", "powerless").await);
    let own = site.write("own.yaml", cache_policy("own", "namespaceSelector: {matchLabels: {team: a}}"));
    let flags = ["--kubeconfig", &account, "--no-register", "--policies", &own];
    let follower = site.follower("staging", &[fleet.replicas[1].url()], &flags).await;
    let targets: Vec<_> = fleet
        .replicas
        .iter()
        .chain(&fleet.adapters)
        .chain([&follower])
        .map(|server| server.admin.address)
        .collect();
    let settings = json!({
        "global": { "scrape_interval": "1s" }, "rule_files": [in_repository(FILES).join("alerts.yaml")],
        "scrape_configs": [{ "job_name": "verdict", "static_configs": [{ "targets": targets }] }],
    });
    let args = [
        format!("--config.file={}", site.write("prometheus.json", settings.to_string())),
        format!("--storage.tsdb.path={}", arg(site.path("series"))),
        format!("--web.listen-address={address}"),
    ];
    let _process = Process::spawn(&program("prometheus"), &args, &[], site.path("prometheus.log"));
    let prometheus = Endpoint { address, tls: None };
    let finds = async |query: &str| {
        let parameters = form_urlencoded::Serializer::new(String::new()).append_pair("query", query).finish();
        eventually(&format!("{query} finds something"), async || {
            let reply = prometheus.get(&format!("/api/v1/query?{parameters}")).await?;
            let answer: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
            holds(answer["data"]["result"][0].is_object(), reply)
        })
        .await;
    };

    // Some series appear only when their event has happened.
    drop(flood(site, &fleet.replicas[0]).await);
    let unfit = cache_policy("unfit", "guard: [spec.workers, spec.absent], action: Audit");
    let idle = verdict_e2e::fixtures::update_policy("idle", "services", "guard: [spec.type]");
    let file = site.write("policies/unfit.yaml", unfit + &idle);
    eventually("the mistake is found", async || {
        fleet.production.admin.dry_run().patch(HOT_CACHE, &json!({ "spec": { "workers": 2 } })).await?;
        holds(fleet.replicas[0].metric("verdict_policy_schema_mistakes", &["unfit"]).await == 1.0, "not yet")
    })
    .await;

    let [alerts, dashboard] = ["alerts.yaml", "dashboard.json"].map(|name| read(&format!("{FILES}/{name}")));
    for name in metric_names(&[&*alerts, &dashboard, &read("docs/runbook.md")].join("\n")) {
        finds(name).await;
    }
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    for target in
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        finds(&target["expr"].as_str().unwrap().replace("$__rate_interval", "1m").replace("$cluster", ".*"))
            .await;
    }
    fs::remove_file(file).unwrap();
    for replica in &fleet.replicas {
        replica.metric_becomes("verdict_policies_loaded", &[], 2.0).await;
    }
}
