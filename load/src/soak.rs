//! Mixed traffic for a long time, through an adapter and a follower, while policies reload, policy objects and
//! looked-up objects change, certificates rotate and a replica restarts.
//! The run fails on any wrong or missing verdict, and if memory or open files grow.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;
use verdict_e2e::ingresses::{self, UNIQUE_HOSTS};
use verdict_e2e::{ControlPlane, Http, Server, Site, arg, fixtures};

use crate::body::Body;
use crate::measure::median;
use crate::table::{self, number};
use crate::{Options, workloads};

const CALLERS: usize = 8;
const INGRESSES: usize = 200;
const PAUSE_PER_CALLER: Duration = Duration::from_millis(8);
const DISTURBANCE_INTERVAL: Duration = Duration::from_secs(5);
/// What the last quarter may have beyond the second. The first is for warming up.
const MEMORY_SLACK: f64 = 1.15;
const FILES_SLACK: f64 = 3.0;

pub async fn run(options: &Options) {
    let site = Site::new(workloads::POLICIES).await;
    site.write("policies/hosts.yaml", UNIQUE_HOSTS);
    site.write("policies/caches.yaml", fixtures::cache_policy_set());
    let plane = ControlPlane::start(&[]).await;
    plane.define(fixtures::CACHE_CRD).await;
    plane.define_policy_kinds().await;
    ingresses::store_many(&plane, INGRESSES).await;
    let (steady, mut restarted) = (site.service(&[]).await, site.service(&["--shutdown-delay=200ms"]).await);
    let flags = ["--allow-mutation", "--kubeconfig", &arg(&plane.kubeconfig), "--namespace=default"];
    let adapter = site.adapter("production", &[&steady, &restarted], &flags).await;
    let flags = [&flags[..], &["--audit-interval=20s"]].concat();
    let mut follower = site.follower("staging", &[steady.url(), restarted.url()], &flags).await;
    follower.ready().await;
    let end = Instant::now() + Duration::from_secs_f64(60.0 * options.minutes);

    let review = |request| Body::new(fixtures::review(&request));
    let mut small = vec![
        (review(workloads::deployment_update(2, false)), true),
        (review(workloads::deployment_update(3, true)), false),
        (review(workloads::pod_status_update(2)), true),
        (review(workloads::node_label_update(10)), true),
        (review(workloads::quota_creation(3)), true),
    ];
    let [kyverno, rego, mutated] = [["Sandbox", "sandboxes"], ["Runner", "runners"], ["Worker", "workers"]]
        .map(|kind| workloads::custom_creation(kind, 2));
    for text in [workloads::pod_creation(2), kyverno, rego].iter().map(fixtures::review) {
        small.extend([
            (Body::new(text.replace("registry.example.com", "example.org")), false),
            (Body::new(text), true),
        ]);
    }
    let mutated = review(mutated);
    let respelled = review(fixtures::cache_update(json!({ "spot": {} })));
    let large = (review(workloads::deployment_update(1500, false)), true);
    let call = async |caller: usize| {
        let mut count = 0_u64;
        while Instant::now() < end {
            let endpoint = &[&adapter, &follower][caller / 2 % 2].endpoint;
            let mut connection = endpoint.connect([Http::One, Http::Two][caller % 2]).await.unwrap();
            for body in [&mutated, &respelled] {
                let patched = connection.post("/mutate", body.nth(count)).await.unwrap().response();
                assert!(patched["patch"].is_string(), "no patch: {patched}");
            }
            let [.., taken] = ingresses::numbered(count as usize % INGRESSES);
            assert!(ingresses::claim(endpoint, &taken).await.unwrap_err().contains("belongs to"));
            ingresses::claim(endpoint, "free.example.com").await.unwrap();
            for (body, allowed) in small.iter().cycle().take(200).chain([&large]) {
                count += 1;
                let response = connection
                    .post("/validate", body.nth(count * CALLERS as u64 + caller as u64))
                    .await
                    .unwrap()
                    .response();
                let code = response["status"]["code"].as_u64();
                assert!(
                    response["allowed"] == *allowed && matches!(code, None | Some(403 | 422)),
                    "a wrong verdict: {response}"
                );
                tokio::time::sleep(PAUSE_PER_CALLER).await;
            }
        }
        count
    };

    let watched = [("adapter", &adapter), ("service", &steady), ("follower", &follower)];
    let disturb = async {
        let mut samples = Vec::new();
        while Instant::now() < end {
            tokio::time::sleep(DISTURBANCE_INTERVAL).await;
            samples.push(watched.map(|(_, server)| {
                [server.process.memory() as f64 / f64::from(1 << 20), server.process.open_files() as f64]
            }));
            disturb(samples.len(), &site, &mut restarted).await;
            change_objects(samples.len(), &plane).await;
        }
        samples
    };
    let (counts, samples) = tokio::join!(join_all((0..CALLERS).map(call)), disturb);

    let title = format!(
        "{} minutes, {} right verdicts, {} disturbances",
        options.minutes,
        counts.iter().sum::<u64>(),
        samples.len()
    );
    table::header(&title, &["Process", "Median by quarter", "First", "Second", "Third", "Last"]);
    let mut is_flat = true;
    for (which, (name, _)) in watched.iter().enumerate() {
        for (figure, unit) in ["PSS MiB", "open files"].into_iter().enumerate() {
            let quarters = samples
                .chunks(samples.len().div_ceil(4))
                .map(|quarter| median(quarter.iter().map(|sample| sample[which][figure]).collect()));
            let quarters: Vec<f64> = quarters.collect();
            table::row(
                &[name.to_string(), unit.to_owned()]
                    .into_iter()
                    .chain(quarters.iter().copied().map(number))
                    .collect::<Vec<_>>(),
            );
            is_flat &= quarters[quarters.len() - 1]
                <= if figure == 0 { quarters[1] * MEMORY_SLACK } else { quarters[1] + FILES_SLACK };
        }
    }
    assert!(is_flat, "memory or open files grew");
}

/// Replaces the one policy object by another, and touches an Ingress.
async fn change_objects(step: usize, plane: &ControlPlane) {
    plane.admin.delete("/apis/verdict.dev/v1/updatepolicies").await.unwrap();
    plane.apply(&fixtures::cache_policy(&format!("caches-{step}"), "guard: [spec.engine]")).await.unwrap();
    let [namespace, name, _] = ingresses::numbered(step % INGRESSES);
    let patch = json!({ "metadata": { "labels": { "touched": step.to_string() } } });
    plane.admin.patch(&format!("{}/{name}", ingresses::path(&namespace)), &patch).await.unwrap();
}

async fn disturb(step: usize, site: &Site, replica: &mut Server) {
    match step % 4 {
        0 => {
            _ = site.write(
                "policies/changing.yaml",
                fixtures::update_policy(&format!("services-{step}"), "services", ""),
            )
        }
        1 => site.certs(&["--renew"]).await,
        gently => {
            if gently == 2 {
                replica.process.signal("TERM");
                assert!(replica.process.exited().await.success());
            }
            replica.process.restart();
            replica.ready().await;
        }
    }
}
