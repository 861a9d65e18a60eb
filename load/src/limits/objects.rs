//! Policy objects up to their bound and past it, and a standing audit, while ordinary reviews go on.

use std::sync::mpsc;
use std::time::Instant;

use futures_util::{StreamExt, stream};
use serde_json::json;
use verdict_e2e::fixtures::{CACHE_CRD, cache_policy_set};
use verdict_e2e::ingresses::{UNIQUE_HOSTS, store_many};
use verdict_e2e::{ControlPlane, Server, Site, arg, eventually, holds};

use super::{SERVICE_LIMIT, slowest_ordinary_review};
use crate::table::{self, mebibytes, number};

pub const NAME: &str = "PolicyObjects";
const PATH: &str = "/apis/verdict.dev/v1/updatepolicies";
/// Each has about 120 KiB of paths. This many just fit.
const LARGE_OBJECTS: usize = 100;
const AUDITED: usize = 3000;

pub async fn run() {
    table::header(
        "Policy objects, and a standing audit",
        &["Phase", "Seconds", "Slowest ordinary review, ms", "Peak MiB"],
    );
    let (site, plane) =
        (Site::new(&(cache_policy_set() + "---\n" + UNIQUE_HOSTS)).await, ControlPlane::start(&[]).await);
    plane.define(CACHE_CRD).await;
    plane.define_policy_kinds().await;
    store_many(&plane, AUDITED).await;
    let kubeconfig = format!("--kubeconfig={}", arg(&plane.kubeconfig));

    let server = site.standalone(&[&kubeconfig, "--audit-interval=1s"]).await;
    let audited = server.metric_becomes("verdict_audit_objects", &[], AUDITED as f64);
    phase("An audit of 3,000 Ingresses", &server, audited).await;
    drop(server);

    let server = site.standalone(&[&kubeconfig]).await;
    phase("As many large objects as fit", &server, async {
        create(&plane, 0..LARGE_OBJECTS).await;
        server.metric_becomes("verdict_policy_object", &[], LARGE_OBJECTS as f64).await;
        eventually("they are loaded", async || {
            let loaded = server.metric("verdict_policies_loaded", &[]).await;
            holds(loaded > LARGE_OBJECTS as f64, loaded)
        })
        .await;
    })
    .await;
    phase("Too many", &server, async {
        create(&plane, LARGE_OBJECTS..LARGE_OBJECTS + 20).await;
        server.logged(&["cannot list the policy objects", "12 MiB"]).await;
        assert!(server.metric("verdict_policies_loaded", &[]).await > LARGE_OBJECTS as f64);
    })
    .await;
}

async fn create(plane: &ControlPlane, numbers: std::ops::Range<usize>) {
    let create = async |number| {
        let guard = Vec::from_iter((0..4000).map(|key| format!("metadata.labels[k{number:04}-{key:04}]")));
        let policy = json!({
            "apiVersion": "verdict.dev/v1", "kind": "UpdatePolicy", "metadata": { "name": format!("p{number}") },
            "spec": { "resources": ["configmaps"], "guard": guard },
        });
        plane.admin.create(PATH, &policy).await.unwrap();
    };
    stream::iter(numbers).for_each_concurrent(4, create).await;
}

async fn phase(name: &str, server: &Server, work: impl Future<Output = ()>) {
    let (started, (over, is_over), probed) = (Instant::now(), mpsc::channel::<()>(), server.endpoint.clone());
    let ordinary = std::thread::spawn(move || slowest_ordinary_review(&probed, &is_over));
    work.await;
    drop(over);
    let (slowest, peak) = (ordinary.join().unwrap(), server.process.peak_memory());
    table::row(&[
        name.into(),
        number(started.elapsed().as_secs_f64()),
        number(slowest.as_secs_f64() * 1e3),
        mebibytes(peak),
    ]);
    assert!(peak < SERVICE_LIMIT, "over the memory limit");
}
