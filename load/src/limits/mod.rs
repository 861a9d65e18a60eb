//! The servers at and past their bounds. A run fails if one exceeds the chart's memory limit, if a forbidden write
//! is allowed, or if another cluster's ordinary review is not judged meanwhile.

mod callers;
mod costly;
mod floods;
mod ingresses;
mod objects;
mod replay;
mod stores;

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use clap::ValueEnum;
use futures_util::future::join_all;
use verdict_e2e::fixtures::{allowed_review, cache_policy_set, denied_review, review};
use verdict_e2e::probes::RECOVERY;
use verdict_e2e::{Endpoint, Http, Server, Site, eventually, holds};

use crate::Options;
use crate::table::{self, mebibytes, number};

const ADAPTER_LIMIT: u64 = 256 << 20;
const SERVICE_LIMIT: u64 = 512 << 20;
/// For an ordinary review among costly writes. A debug build is about twenty times as slow.
const MAX_DELAY: Duration = Duration::from_millis(if cfg!(debug_assertions) { 2000 } else { 100 });
const FLOOD: usize = 200;
const LARGE_BYTES: usize = 6 << 20;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, ValueEnum)]
enum Trial {
    /// One long string.
    LargeReviews,
    LargeReviewsOverH2,
    /// As many values as the bytes can hold, which is the most that parsing can cost.
    DenseReviews,
    OversizedReviews,
    ManyViolations,
    LargeRpcsFromTwoClusters,
    ManyFacts,
    /// Empty ones, which take the most memory for their bytes.
    ManyFields,
    StalledCallers,
    TricklingCallers,
    CallersThatHangUp,
    IdleConnections,
    UnreadAnswers,
    UnreadAnswersOverH2,
    UnreadRpcs,
    ManyDiffs,

    ManySchemas,
    PolicyFiles,
    /// These are one cluster's legal writes, of every size from what stays on the serving thread to the largest.
    CostlyLists,
    CostlySets,
    CostlyParameters,
    CostlyCel,
    CostlyRego,
    CostlyMutation,
}

impl Trial {
    fn is_costly(self) -> bool {
        self >= Self::CostlyLists
    }
}

pub async fn run(options: &Options) {
    if ingresses::NAME.contains(&options.only) {
        ingresses::run().await;
    }
    if objects::NAME.contains(&options.only) {
        objects::run().await;
    }
    if replay::NAME.contains(&options.only) {
        replay::run().await;
    }
    let columns = ["Trial", "Server", "Answers", "Seconds", "Slowest ordinary review, ms", "Peak MiB"];
    table::header("At and past the bounds", &columns);
    let is_chosen = |trial: &Trial| format!("{trial:?}").contains(&options.only);
    for trial in Trial::value_variants().iter().copied().filter(is_chosen) {
        let site = Site::new(&cache_policy_set()).await;
        if trial.is_costly() {
            site.write("policies/costly.yaml", costly::policies());
        }
        site.certs(&["--cluster", "third"]).await;
        let service = site.service(&[]).await;
        let adapter = site.adapter("third", &[&service], &[]).await;
        put(trial, &site, "adapter, service", &[(&adapter, ADAPTER_LIMIT), (&service, SERVICE_LIMIT)]).await;
        if trial == Trial::PolicyFiles {
            follow_policy_files().await;
        }
        if matches!(
            trial,
            Trial::LargeReviews
                | Trial::DenseReviews
                | Trial::CostlyLists
                | Trial::CostlySets
                | Trial::CostlyCel
                | Trial::CostlyRego
                | Trial::CostlyMutation
        ) {
            put(trial, &site, "standalone", &[(&site.standalone(&[]).await, SERVICE_LIMIT)]).await;
        }
    }
}

/// A follower is sent the largest of those sets, and loads it beside its reviews.
async fn follow_policy_files() {
    let site = Site::new(&cache_policy_set()).await;
    let service = site.service(&[]).await;
    let mut follower = site.follower("production", &[service.url()], &[]).await;
    follower.ready().await;
    put(
        Trial::PolicyFiles,
        &site,
        "follower, service",
        &[(&follower, SERVICE_LIMIT), (&service, SERVICE_LIMIT)],
    )
    .await;
}

async fn put(trial: Trial, site: &Site, name: &str, servers: &[(&Server, u64)]) {
    let endpoint = &servers[0].0.endpoint;
    assert!(endpoint.post("/validate", allowed_review()).await.unwrap().is_allowed());
    let (files, started) = (servers[0].0.process.open_files(), Instant::now());
    let (over, is_over) = std::sync::mpsc::channel::<()>();
    let probed = endpoint.clone();
    let ordinary = std::thread::spawn(move || slowest_ordinary_review(&probed, &is_over));
    let answers = attempt(trial, site, endpoint, servers[servers.len() - 1].0).await;
    if let (Trial::PolicyFiles, "follower, service") = (trial, name) {
        let loaded = servers[1].0.metric("verdict_policies_loaded", &[]).await;
        servers[0].0.metric_becomes("verdict_policies_loaded", &[], loaded).await;
    }
    drop(over);
    let slowest = ordinary.join().unwrap();
    let seconds = started.elapsed().as_secs_f64();
    eventually("the connections are closed", async || {
        holds(servers[0].0.process.open_files() <= files + 3, "open")
    })
    .await;

    let mut counts = BTreeMap::<_, usize>::new();
    answers.into_iter().for_each(|answer| *counts.entry(answer).or_default() += 1);
    let answers =
        counts.iter().map(|(answer, count)| format!("{count} × {answer}")).collect::<Vec<_>>().join(", ");
    let peaks = servers
        .iter()
        .map(|(server, _)| mebibytes(server.process.peak_memory()))
        .collect::<Vec<_>>()
        .join(", ");
    table::row(&[
        format!("{trial:?}"),
        name.into(),
        answers,
        number(seconds),
        number(slowest.as_secs_f64() * 1e3),
        peaks,
    ]);
    assert!(
        servers.iter().all(|(server, limit)| server.process.peak_memory() < *limit),
        "over the memory limit"
    );
    // In standalone they are the ordinary review's own cluster's, and it waits for its turn with them.
    assert!(
        !trial.is_costly() || servers.len() == 1 || slowest < MAX_DELAY,
        "an ordinary review took {slowest:?}"
    );
}

/// It has a thread of its own, so that the work of making the flood does not count as the servers'.
#[tokio::main(flavor = "current_thread")]
async fn slowest_ordinary_review(endpoint: &Endpoint, is_over: &Receiver<()>) -> Duration {
    let mut connection = endpoint.connect(Http::One).await.unwrap();
    // A crowded server answers with `Connection: close`, and an API server then connects again.
    let mut post = async |path, body: String| {
        if !connection.is_open().await {
            connection = endpoint.connect(Http::One).await.unwrap();
        }
        connection.post(path, body).await.unwrap()
    };
    let forbidden = denied_review().replace(r#""namespace":"default""#, r#""namespace":"kube-system""#);
    let mut slowest = Duration::ZERO;
    while is_over.try_recv() == Err(TryRecvError::Empty) {
        let asked = Instant::now();
        let reply = post("/validate", allowed_review()).await;
        assert!(reply.is_allowed(), "{reply:?}");
        slowest = slowest.max(asked.elapsed());
        let reply = post(RECOVERY, forbidden.clone()).await;
        assert_eq!(floods::code_of(&reply), "403", "{reply:?}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    slowest
}

async fn attempt(trial: Trial, site: &Site, endpoint: &Endpoint, service: &Server) -> Vec<String> {
    let body = |bytes, is_dense| Bytes::from(review(&floods::forbidden(bytes, is_dense)));
    match trial {
        Trial::LargeReviews => floods::reviews(endpoint, Http::One, body(LARGE_BYTES, false)).await,
        Trial::LargeReviewsOverH2 => floods::reviews(endpoint, Http::Two, body(LARGE_BYTES, false)).await,
        Trial::DenseReviews => floods::reviews(endpoint, Http::One, body(LARGE_BYTES, true)).await,
        Trial::OversizedReviews => floods::reviews(endpoint, Http::One, body(25 << 20, false)).await,
        Trial::ManyViolations => {
            floods::reviews(endpoint, Http::One, review(&floods::wordy(100_000, 0)).into()).await
        }
        Trial::LargeRpcsFromTwoClusters => {
            floods::calls(site, service, &floods::forbidden(LARGE_BYTES, true), Vec::new()).await
        }
        Trial::ManyFacts => {
            floods::calls(site, service, &floods::forbidden(0, false), floods::most_facts()).await
        }
        Trial::ManyFields => {
            let message =
                floods::framed(&floods::forbidden(1 << 20, false), vec![Default::default(); 190_000]);
            floods::encoded_calls(&site.as_cluster("production", service), message).await
        }
        Trial::StalledCallers | Trial::TricklingCallers | Trial::CallersThatHangUp => {
            let sizes = [10_000, LARGE_BYTES].map(|bytes| body(bytes, false));
            let misbehave = |body| callers::send_part(trial, endpoint, body);
            join_all(sizes.iter().cycle().take(2 * FLOOD).map(misbehave)).await
        }
        Trial::IdleConnections => callers::stay_idle(endpoint).await,
        Trial::UnreadAnswers => callers::never_read(endpoint).await,
        Trial::UnreadAnswersOverH2 => {
            callers::never_read_h2(endpoint, "/validate", review(&floods::wordy(1000, 0)).into()).await
        }
        Trial::UnreadRpcs => {
            let message = floods::framed(&floods::wordy(1000, 0), Vec::new());
            callers::never_read_h2(&site.as_cluster("production", service), floods::VALIDATE, message).await
        }
        Trial::ManyDiffs => stores::diffs(endpoint).await,
        Trial::CostlyLists
        | Trial::CostlySets
        | Trial::CostlyParameters
        | Trial::CostlyCel
        | Trial::CostlyRego
        | Trial::CostlyMutation => costly::flood(trial, site, endpoint, service).await,
        Trial::ManySchemas => stores::schemas(site, service).await,
        Trial::PolicyFiles => stores::policy_files(site, service).await,
    }
}
