//! Under each fault: no wrong allow, an answer before the API server's deadline, and recovery with no restart.

mod disturbances;

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use disturbances::{CLEAR, Link, Weather};
use http_body_util::{BodyExt, Full, StreamBody};
use serde_json::{Value, json};
use verdict_e2e::fixtures::{
    CACHE_CRD, allowed_review, cache_policy, cache_policy_set, cache_update, denied_review, review,
};
use verdict_e2e::{
    Collector, ControlPlane, Endpoint, Http, Server, Site, arg, eventually, free_port, holds, verdict,
};
use verdict_runtime::certs::Authority;

const RECOVERY: &str = "/validate/recovery/0123456789abcdef";
const IGNORE: &str = "/validate/ignore/0123456789abcdef";

/// The status code of the answer, or 200 for an allow. Like the API server, it gives up at the timeout.
async fn code(endpoint: &Endpoint, path: &str, body: String) -> u64 {
    let path = format!("{path}?timeout=4s");
    let reply = tokio::time::timeout(Duration::from_secs(4), endpoint.post(&path, body))
        .await
        .expect("an answer before the deadline")
        .unwrap();
    if reply.is_allowed() { 200 } else { reply.response()["status"]["code"].as_u64().unwrap() }
}

async fn verdicts(endpoint: &Endpoint) -> (u64, u64) {
    tokio::join!(code(endpoint, "/validate", allowed_review()), code(endpoint, "/validate", denied_review()))
}

async fn recovers(endpoint: &Endpoint) {
    eventually("the verdicts are right", async || {
        let seen = verdicts(endpoint).await;
        assert_ne!(seen.1, 200, "a wrong allow");
        holds(seen == (200, 403), seen)
    })
    .await;
}

/// Each failure policy decides, as it should when the service cannot be reached.
async fn assert_unreachable(endpoint: &Endpoint) {
    let codes = tokio::join!(
        verdicts(endpoint),
        code(endpoint, RECOVERY, denied_review()),
        code(endpoint, IGNORE, denied_review())
    );
    assert_eq!(codes, ((503, 503), 200, 200));
}

/// A service, and an adapter that already reaches it through a link.
async fn over_a_link() -> (Site, Server, Link, Server) {
    let site = Site::new(&cache_policy_set()).await;
    let service = site.service(&[]).await;
    let link = Link::to(service.endpoint.address).await;
    let adapter = site.adapter("production", &[], &[&format!("--service=https://{}", link.address)]).await;
    recovers(&adapter.endpoint).await;
    (site, service, link, adapter)
}

#[tokio::test]
async fn a_slow_or_partitioned_network() {
    let (_site, _service, link, adapter) = over_a_link().await;

    link.weather.send_replace(Weather::Delayed(Duration::from_millis(100)));
    assert_eq!(verdicts(&adapter.endpoint).await, (200, 403));
    let large = review(&cache_update(json!({ "image": "x".repeat(6 << 20) })));
    assert!(adapter.endpoint.post("/validate", large).await.unwrap().is_allowed());

    link.weather.send_replace(Weather::Partitioned);
    assert_unreachable(&adapter.endpoint).await;
    adapter.logged(&["cannot connect to the decision service"]).await;
    assert_unreachable(&adapter.endpoint).await;

    link.weather.send_replace(CLEAR);
    recovers(&adapter.endpoint).await;
}

#[tokio::test]
async fn a_writer_cannot_make_a_distant_service_seem_unreachable() {
    let (_site, _service, link, adapter) = over_a_link().await;
    link.weather.send_replace(Weather::Delayed(Duration::from_millis(300)));

    let large = review(&cache_update(json!({ "engine": "x".repeat(8 << 20) })));
    for (timeout, traceparent, body, code) in
        [("1s", 55, denied_review(), 429), ("10s", 40_000, denied_review(), 403), ("4s", 55, large, 429)]
    {
        let request = http::Request::builder().method("POST").header("traceparent", "0".repeat(traceparent));
        let mut connection = adapter.endpoint.connect(Http::One).await.unwrap();
        let reply =
            connection.send(request, &format!("{RECOVERY}?timeout={timeout}"), body.into()).await.unwrap();
        let status = &reply.response()["status"];
        assert_eq!(status["code"], code, "{timeout}: {reply:?}");
        assert_eq!(status["details"]["retryAfterSeconds"] == 1, code == 429);
    }
}

#[tokio::test]
async fn a_replica_that_accepts_and_never_answers() {
    let site = Site::new(&cache_policy_set()).await;
    let replicas = [site.service(&[]).await, site.service(&[]).await];
    let adapter = site.adapter("production", &[&replicas[0], &replicas[1]], &[]).await;
    let decides = async |replica: &Server| {
        let before = replica.metric("verdict_decisions_total", &[]).await;
        eventually("the replica decides", async || {
            recovers(&adapter.endpoint).await;
            holds(replica.metric("verdict_decisions_total", &[]).await > before, "it is idle")
        })
        .await;
    };
    decides(&replicas[0]).await;
    decides(&replicas[1]).await;

    replicas[0].process.signal("STOP");
    for _ in 0..20 {
        assert_eq!(verdicts(&adapter.endpoint).await, (200, 403));
    }
    replicas[1].process.signal("STOP");
    assert_unreachable(&adapter.endpoint).await;
    replicas.iter().for_each(|replica| replica.process.signal("CONT"));
    decides(&replicas[0]).await;
}

#[tokio::test]
async fn an_api_server_that_stalls_or_restarts() {
    let mut plane = ControlPlane::start(&[]).await;
    plane.define(CACHE_CRD).await;
    plane.kubectl(&["label", "namespace/default", "guarded=yes"]).await.unwrap();
    let site = Site::new(&cache_policy(
        "caches",
        "mutable: [spec.workers], namespaceSelector: {matchLabels: {guarded: 'yes'}}",
    ))
    .await;
    let service = site.service(&[]).await;
    let adapter = site.adapter("production", &[&service], &["--kubeconfig", &arg(&plane.kubeconfig)]).await;
    recovers(&adapter.endpoint).await;

    // A request that is short of a fact is denied in the recovery namespaces too.
    let elsewhere = denied_review().replace(r#""namespace":"default""#, r#""namespace":"new""#);
    plane.api_server.signal("STOP");
    let codes = tokio::join!(
        code(&adapter.endpoint, "/validate", elsewhere.clone()),
        code(&adapter.endpoint, RECOVERY, elsewhere.clone())
    );
    assert_eq!(codes, (500, 500));

    plane.api_server.restart();
    assert_ne!(verdicts(&adapter.endpoint).await.1, 200);
    plane.ready().await;
    recovers(&adapter.endpoint).await;
    plane.kubectl(&["label", "namespace/default", "guarded-"]).await.unwrap();
    eventually("the new labels are followed", async || {
        holds(verdicts(&adapter.endpoint).await == (200, 200), "still denied")
    })
    .await;
}

/// An API server with one Namespace, whose label changes in the part of history that `expire` makes it forget.
/// If it `throttles`, it then ends the watch as usual and refuses each new one.
async fn forgetful_api_server(
    expire: tokio::sync::watch::Receiver<bool>,
    gets: Arc<AtomicUsize>,
    throttles: bool,
) -> SocketAddr {
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    let answer = move |request: http::Request<hyper::body::Incoming>| {
        let (mut expire, is_expired) = (expire.clone(), *expire.borrow());
        let namespace = json!({ "metadata": { "name": "default", "labels": { "guarded": if is_expired { "yes" } else { "no" } } } });
        let whole = |json: Value| Full::new(Bytes::from(json.to_string())).boxed();
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
        if is_watch && is_expired && throttles {
            return std::future::ready(http::Response::builder().status(429).body(whole(json!({}))));
        }
        let body = match request.uri().path() {
            "/api/v1" => whole(json!({ "resources": [{ "name": "namespaces", "kind": "Namespace" }] })),
            "/api/v1/namespaces" if is_watch => {
                StreamBody::new(futures_util::stream::once(async move {
                    let _ = expire.wait_for(|now| *now != is_expired).await;
                    let gone = json!({ "type": "ERROR", "object": { "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410 } });
                    Ok(hyper::body::Frame::data(Bytes::from(if throttles { String::new() } else { format!("{gone}\n") })))
                }))
                .boxed()
            }
            "/api/v1/namespaces" => whole(json!({ "metadata": { "resourceVersion": "1" }, "items": [namespace] })),
            "/api/v1/namespaces/default" => {
                gets.fetch_add(1, Ordering::Relaxed);
                whole(namespace)
            }
            _ => return std::future::ready(http::Response::builder().status(404).body(whole(json!({})))),
        };
        std::future::ready(Ok(http::Response::new(body)))
    };
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = hyper::service::service_fn(answer.clone());
            tokio::spawn(
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(hyper_util::rt::TokioIo::new(stream), service),
            );
        }
    });
    address
}

#[tokio::test]
async fn a_watch_that_ends_with_410() {
    a_change_is_seen_though_the_watch_missed_it(false).await;
}

#[tokio::test]
async fn a_watch_that_is_throttled() {
    a_change_is_seen_though_the_watch_missed_it(true).await;
}

async fn a_change_is_seen_though_the_watch_missed_it(throttles: bool) {
    let ((expire, expired), gets) = (tokio::sync::watch::channel(false), Arc::new(AtomicUsize::new(0)));
    let server = format!("http://{}", forgetful_api_server(expired, gets.clone(), throttles).await);
    let policy =
        cache_policy("caches", "mutable: [spec.workers], namespaceSelector: {matchLabels: {guarded: 'yes'}}");
    let site = Site::new(&format!("{CACHE_CRD}{policy}")).await;
    let kubeconfig = json!({
        "current-context": "c", "contexts": [{ "name": "c", "context": { "cluster": "c" } }], "clusters": [{ "name": "c", "cluster": { "server": server } }],
    });
    let standalone =
        site.standalone(&["--kubeconfig", &site.write("kubeconfig", kubeconfig.to_string())]).await;
    let watch_gives = async |expected| {
        eventually("the watch answers, with no GET", async || {
            let before = gets.load(Ordering::Relaxed);
            let seen = (verdicts(&standalone.endpoint).await, gets.load(Ordering::Relaxed) - before);
            holds(seen == (expected, 0), seen)
        })
        .await;
    };
    watch_gives((200, 200)).await;
    expire.send_replace(true);
    eventually("the change is seen", async || {
        holds(verdicts(&standalone.endpoint).await == (200, 403), "allowed")
    })
    .await;
    if !throttles {
        watch_gives((200, 403)).await;
    }
}

#[tokio::test]
async fn a_collector_that_is_down() {
    let (mut site, port) = (Site::new(&cache_policy_set()).await, free_port());
    site.env = Collector::env(port);
    let service = site.service(&[]).await;
    let adapter = site.adapter("production", &[&service], &[]).await;
    // More spans than the exporter's queue holds.
    let mut connection = adapter.endpoint.connect(Http::One).await.unwrap();
    for _ in 0..1200 {
        assert_eq!(
            connection.post("/validate", denied_review()).await.unwrap().response()["status"]["code"],
            403
        );
    }
    adapter.logged(&["cannot export traces"]).await;
    let collector = Collector::start(port).await;
    eventually("spans arrive again", async || {
        recovers(&adapter.endpoint).await;
        holds(collector.spans().iter().any(|span| span.service == "verdict-service"), "none")
    })
    .await;
}

#[tokio::test]
async fn a_tracing_setting_that_cannot_be_followed() {
    let mut site = Site::new(&cache_policy_set()).await;
    for (name, value) in [
        ("OTEL_TRACES_SAMPLER", "parentbased_jaeger_remote"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0"),
    ] {
        site.env = [Collector::env(free_port()), vec![(name.to_owned(), value.to_owned())]].concat();
        let standalone = site.standalone(&[]).await;
        standalone.logged(&["traces will not be exported", value]).await;
        recovers(&standalone.endpoint).await;
    }
}

#[tokio::test]
async fn a_log_reader_that_stalls() {
    let site = Site::new(&cache_policy_set()).await;
    let [address, admin] = [(); 2].map(|()| SocketAddr::from((Ipv4Addr::LOCALHOST, free_port())));
    let mut command = tokio::process::Command::new(verdict());
    command.args([
        "standalone",
        "--policies",
        &arg(site.path("policies")),
        "--tls-dir",
        &arg(site.path("pki/server")),
    ]);
    command.args([format!("--listen={address}"), format!("--admin-listen={admin}")]);
    let mut child = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let (endpoint, admin) = (
        Endpoint::trusting(address, &std::fs::read(site.path("pki/ca.crt")).unwrap()),
        Endpoint { address: admin, tls: None },
    );
    eventually("it is ready", async || admin.get("/readyz").await).await;

    let options: Value = (0..20).map(|key| (format!("{key}{}", "k".repeat(900)), "v")).collect();
    let (wordy, mut connection) =
        (review(&cache_update(json!({ "options": options }))), endpoint.connect(Http::One).await.unwrap());
    while admin.get("/metrics").await.unwrap().text().contains("verdict_log_lines_dropped_total 0") {
        for _ in 0..50 {
            assert_eq!(
                connection.post("/validate", wordy.clone()).await.unwrap().response()["status"]["code"],
                403
            );
        }
    }
    assert_eq!(verdicts(&endpoint).await, (200, 403));

    let mut lines =
        tokio::io::AsyncBufReadExt::lines(tokio::io::BufReader::new(child.stderr.take().unwrap()));
    let is_read = tokio::spawn(async move {
        while !serde_json::from_str::<Value>(&lines.next_line().await.unwrap().unwrap()).unwrap()["name"]
            .eq("later")
        {}
    });
    eventually("new lines are written, and all are whole", async || {
        code(&endpoint, "/validate", denied_review().replace("\"hot\"", "\"later\"")).await;
        holds(is_read.is_finished(), "not yet")
    })
    .await;
    is_read.await.unwrap();
}

#[tokio::test]
async fn a_half_written_policy_file() {
    let site = Site::new(&cache_policy_set()).await;
    site.write(
        "policies/other.yaml",
        "{apiVersion: verdict.dev/v1, kind: FederatedQuotaPolicy, metadata: {name: other}}",
    );
    let standalone = site.standalone(&[]).await;
    let whole = cache_policy_set();
    for (refusals, length) in [0, whole.len() - 20].into_iter().enumerate() {
        std::fs::write(site.path("policies/main.yaml"), &whole[..length]).unwrap();
        eventually("the file is refused", async || {
            assert_eq!(verdicts(&standalone.endpoint).await, (200, 403));
            holds(
                standalone.metric("verdict_policy_reload_failures_total", &[]).await > refusals as f64,
                "not yet",
            )
        })
        .await;
    }
    std::fs::write(site.path("policies/main.yaml"), whole.replace("spec.image", "spec.engine")).unwrap();
    eventually("the finished file is loaded", async || {
        holds(verdicts(&standalone.endpoint).await == (200, 200), "not yet")
    })
    .await;
    assert_eq!(standalone.metric("verdict_policy_reload_ok", &[]).await, 1.0);
}

#[tokio::test]
async fn an_expired_certificate_on_either_side() {
    for folder in ["pki/clusters/production", "pki/server"] {
        let site = Site::new(&cache_policy_set()).await;
        let read = |name| std::fs::read_to_string(site.path(name)).unwrap();
        let authority = Authority::from_pem(&read("pki/ca.crt"), &read("pki/ca.key")).unwrap();
        let hosts = ["127.0.0.1".to_owned()];
        for (name, content) in
            [("tls.crt", read("pki/server/tls.crt")), ("tls.key", read("pki/server/tls.key"))]
        {
            site.write(&format!("webhook/{name}"), content);
        }
        let expired = if folder == "pki/server" {
            authority.server(&hosts, Duration::ZERO)
        } else {
            authority.client("production", Duration::ZERO)
        }
        .unwrap();
        site.write(&format!("{folder}/tls.crt"), &expired.chain);
        site.write(&format!("{folder}/tls.key"), &expired.key);
        eventually("it has expired", async || holds(expired.certificate().unwrap().has_expired(), "valid"))
            .await;

        let service = site.service(&[]).await;
        let (args, own) = (
            site.adapter_args("production", &[&service]),
            format!("--tls-dir={}", arg(site.path("webhook"))),
        );
        let adapter =
            site.start(&args.iter().chain([&own]).map(String::as_str).collect::<Vec<_>>(), free_port()).await;
        assert_unreachable(&adapter.endpoint).await;
        adapter.logged(&["cannot connect", "xpired"]).await;
        site.certs(&["--renew"]).await;
        recovers(&adapter.endpoint).await;
    }
}
