//! The servers at and past their bounds. A run fails if one exceeds the chart's memory limit, if a forbidden write
//! is allowed, or if an ordinary review is not judged meanwhile.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use clap::ValueEnum;
use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use verdict_client::Call;
use verdict_e2e::fixtures::{allowed_review, cache_policy_set, cache_update, review};
use verdict_e2e::{Endpoint, Http, Server, Site, eventually, holds};

use crate::Options;
use crate::table::{self, mebibytes, number};

const ADAPTER_LIMIT: u64 = 256 << 20;
const SERVICE_LIMIT: u64 = 512 << 20;
const FLOOD: usize = 200;
const LARGE_BYTES: usize = 6 << 20;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Trial {
    /// One long string.
    LargeReviews,
    LargeReviewsOverH2,
    /// As many values as the bytes can hold, which is the most that parsing can cost.
    DenseReviews,
    OversizedReviews,
    LargeRpcsFromTwoClusters,
    StalledCallers,
    TricklingCallers,
    CallersThatHangUp,
    IdleConnections,
}

pub async fn run(options: &Options) {
    let columns = ["Trial", "Server", "Answers", "Seconds", "Slowest ordinary review, ms", "Peak MiB"];
    table::header("At and past the bounds", &columns);
    let is_chosen = |trial: &Trial| format!("{trial:?}").contains(&options.only);
    for trial in Trial::value_variants().iter().copied().filter(is_chosen) {
        let site = Site::new(&cache_policy_set()).await;
        site.certs(&["--cluster", "third"]).await;
        let service = site.service(&[]).await;
        let adapter = site.adapter("third", &[&service], &[]).await;
        put(trial, &site, "adapter, service", &[(&adapter, ADAPTER_LIMIT), (&service, SERVICE_LIMIT)]).await;
        if matches!(trial, Trial::LargeReviews | Trial::DenseReviews) {
            put(trial, &site, "standalone", &[(&site.standalone(&[]).await, SERVICE_LIMIT)]).await;
        }
    }
}

async fn put(trial: Trial, site: &Site, name: &str, servers: &[(&Server, u64)]) {
    let endpoint = &servers[0].0.endpoint;
    assert!(endpoint.post("/validate", allowed_review()).await.unwrap().is_allowed());
    let (files, started) = (servers[0].0.process.open_files(), Instant::now());
    let (over, is_over) = std::sync::mpsc::channel::<()>();
    let probed = endpoint.clone();
    let ordinary = std::thread::spawn(move || slowest_ordinary_review(&probed, &is_over));
    let answers = attempt(trial, site, endpoint, servers[servers.len() - 1].0).await;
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
}

/// It has a thread of its own, so that the work of making the flood does not count as the servers'.
#[tokio::main(flavor = "current_thread")]
async fn slowest_ordinary_review(endpoint: &Endpoint, is_over: &Receiver<()>) -> Duration {
    let mut connection = endpoint.connect(Http::One).await.unwrap();
    let mut slowest = Duration::ZERO;
    while is_over.try_recv() == Err(TryRecvError::Empty) {
        let asked = Instant::now();
        let reply = connection.post("/validate", allowed_review()).await.unwrap();
        assert!(reply.is_allowed(), "{reply:?}");
        slowest = slowest.max(asked.elapsed());
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    slowest
}

/// A forbidden update, as an AdmissionRequest of about this size.
fn forbidden(bytes: usize, is_dense: bool) -> serde_json::Value {
    cache_update(
        json!({ "engine": if is_dense { json!(vec![0; bytes / 2]) } else { json!("x".repeat(bytes)) } }),
    )
}

async fn attempt(trial: Trial, site: &Site, endpoint: &Endpoint, service: &Server) -> Vec<String> {
    let body = |bytes, is_dense| Bytes::from(review(&forbidden(bytes, is_dense)));
    match trial {
        Trial::LargeReviews => flood(endpoint, Http::One, body(LARGE_BYTES, false)).await,
        Trial::LargeReviewsOverH2 => flood(endpoint, Http::Two, body(LARGE_BYTES, false)).await,
        Trial::DenseReviews => flood(endpoint, Http::One, body(LARGE_BYTES, true)).await,
        Trial::OversizedReviews => flood(endpoint, Http::One, body(25 << 20, false)).await,
        Trial::LargeRpcsFromTwoClusters => {
            let request =
                verdict_adapter::review::parse_request(&forbidden(LARGE_BYTES, true).to_string().into())
                    .unwrap();
            let clients = ["production", "staging"].map(|cluster| site.client(cluster, &[service]));
            let call = async |client: &verdict_client::Client| match client
                .validate(&request, &Call::default())
                .await
            {
                Ok(answer) => Some(answer.decision.unwrap())
                    .filter(|decision| !decision.allowed)
                    .expect("a wrong allow")
                    .code
                    .to_string(),
                Err(status) => format!("{:?}", status.code()),
            };
            join_all(clients.iter().cycle().take(FLOOD).map(call)).await
        }
        Trial::StalledCallers | Trial::TricklingCallers | Trial::CallersThatHangUp => {
            let sizes = [10_000, LARGE_BYTES].map(|bytes| body(bytes, false));
            join_all(sizes.iter().cycle().take(2 * FLOOD).map(|body| misbehave(trial, endpoint, body))).await
        }
        Trial::IdleConnections => {
            let mut held = Vec::new();
            for _ in 0..2500 {
                held.push(endpoint.connect_tls(Http::One).await);
            }
            held.iter()
                .map(|connection| if connection.is_ok() { "accepted" } else { "refused" }.to_owned())
                .collect()
        }
    }
}

async fn flood(endpoint: &Endpoint, http: Http, body: Bytes) -> Vec<String> {
    let post = async |_| {
        let reply = endpoint
            .connect(http)
            .await
            .unwrap()
            .post("/validate/recovery/0123456789abcdef?timeout=10s", body.clone())
            .await
            .unwrap();
        assert!(!reply.is_allowed(), "a wrong allow: {reply:?}");
        reply.response()["status"]["code"]
            .as_u64()
            .map_or(format!("HTTP {}", reply.status), |code| code.to_string())
    };
    join_all((0..FLOOD).map(post)).await
}

/// Sends the start of a review, and then not the rest.
async fn misbehave(trial: Trial, endpoint: &Endpoint, body: &Bytes) -> String {
    let (mut reader, mut writer) = tokio::io::split(endpoint.connect_tls(Http::One).await.unwrap());
    let head = format!(
        "POST /validate?timeout=10s HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    writer.write_all(&[head.as_bytes(), &body[..5000]].concat()).await.unwrap();
    writer.flush().await.unwrap();
    if trial == Trial::CallersThatHangUp {
        return "gone".to_owned();
    }
    let trickle = async {
        while trial == Trial::TricklingCallers && writer.write_all(b"x").await.is_ok() {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        std::future::pending().await
    };
    let mut answer = Vec::new();
    tokio::select! {
        _ = reader.read_to_end(&mut answer) => {}
        () = trickle => {}
    }
    let answer = String::from_utf8_lossy(&answer);
    assert!(!answer.contains("\"allowed\":true"), "a wrong allow");
    answer.split_once("\"code\":").map_or("closed", |(_, rest)| &rest[..3]).to_owned()
}
