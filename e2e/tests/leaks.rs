//! No value of a Secret, and no token, reaches a log, a span, a metric or a message, whatever path a request takes.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use tokio::process::Command;
use verdict_client::Call;
use verdict_e2e::fixtures::update_policy;
use verdict_e2e::planted::{MARKER, POLICIES, assert_clean, reviews, secret};
use verdict_e2e::{Collector, ControlPlane, Server, Site, arg, eventually, free_port, holds, run, verdict};

#[tokio::test]
async fn the_servers_show_no_marker() {
    let port = free_port();
    let collector = Collector::start(port).await;
    let plane = ControlPlane::start(&[]).await;
    plane
        .apply(&format!(
            "{}\n{}",
            secret("kube-public", "parameter", "parameter"),
            secret("default", "planted", "old")
        ))
        .await
        .unwrap();
    let mut site = Site::new(POLICIES).await;
    site.env = Collector::env(port);
    let (verbose, kubeconfig) = ("--log-level=trace", format!("--kubeconfig={}", arg(&plane.kubeconfig)));
    let stranger = format!("--kubeconfig={}", arg(plane.kubeconfig_for("stranger", MARKER)));
    let service = site.service(&[verbose]).await;
    let webhooks = [
        site.registered_adapter("production", &[&service], &plane, &[verbose]).await,
        site.adapter("production", &[&service], &[verbose, &kubeconfig]).await,
        site.adapter("production", &[&service], &[verbose, &kubeconfig, "--send-secret-values"]).await,
        site.adapter("production", &[&service], &[verbose, &stranger]).await,
        site.standalone(&[verbose, &kubeconfig]).await,
    ];

    let change = json!({ "stringData": { "key": format!("{MARKER}-patched") } }).to_string();
    let denial = eventually("the change is refused", async || {
        plane
            .kubectl(&["patch", "secret/planted", "--dry-run=server", "-p", &change])
            .await
            .err()
            .filter(|error| error.contains("data[key]"))
            .ok_or("allowed".to_owned())
    })
    .await;
    assert!(denial.contains("--send-secret-values"), "{denial}");
    assert_clean("kubectl's output", &denial);
    for (webhook, body) in
        webhooks[1..].iter().flat_map(|webhook| reviews().into_iter().map(move |body| (webhook, body)))
    {
        for path in ["/mutate", "/validate"] {
            assert_clean("an answer", &webhook.endpoint.post(path, body.clone()).await.unwrap().text());
        }
    }

    let (client, call) = (site.client("production", &[&service]), Call::default());
    let [old, new] =
        ["old", "new"].map(|version| bytes::Bytes::from(secret("default", "planted", version).to_string()));
    let admitted = verdict_proto::ValidateAdmittedRequest {
        desired: old.clone(),
        admitted: new.clone(),
        ..Default::default()
    };
    let diff = verdict_proto::DiffRequest { old_object: old, object: new, ..Default::default() };
    assert_clean(
        "an RPC's answer",
        &format!(
            "{:?}",
            (
                client.validate_admitted(&admitted, &call).await.unwrap(),
                client.diff(&diff, &call).await.unwrap()
            )
        ),
    );
    assert_eq!(
        service.metric("verdict_diff_cache_misses_total", &[]).await,
        0.0,
        "a Secret's diff was cached"
    );

    let key =
        plane.get("/api/v1/namespaces/verdict-system/secrets/verdict-webhook-tls").await["data"]["tls.key"]
            .take();
    assert_ends_clean(webhooks.into_iter().chain([service]), &collector, key.as_str().unwrap()).await;
    eventually("the spans of failures have arrived", async || {
        holds(collector.spans().iter().any(|span| !span.status_message.is_empty()), "none")
    })
    .await;
    assert_clean("spans", &format!("{:?}", collector.spans()));
}

#[tokio::test]
async fn a_follower_shows_and_stores_no_marker() {
    let mut site = Site::new(POLICIES).await;
    // A fleet's author may try to read a value out of a report.
    site.write(
        "policies/main.yaml",
        POLICIES.replace(
            r#""a number"}] { to_number(value) > 0 }"#,
            r#"base64.decode(input.review.object.data.key)}] { input.review.operation != "UPDATE" }"#,
        ),
    );
    let port = free_port();
    let collector = Collector::start(port).await;
    site.env = Collector::env(port);
    let rules = json!([{ "level": "RequestResponse", "verbs": ["create", "patch"] }]);
    let logs_everything =
        json!({ "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules }).to_string();
    let flags = [
        format!("--audit-policy-file={}", site.write("audit.yaml", logs_everything)),
        format!("--audit-log-path={}", arg(site.path("audit.log"))),
    ];
    let plane = ControlPlane::start(&flags.each_ref().map(String::as_str)).await;
    plane.define_policy_kinds().await;
    let object = update_policy(
        "own",
        "secrets",
        "guard: [], rules: [{paths: ['data[key]'], allow: [increase], as: semver}]",
    );
    let planted = [secret("kube-public", "parameter", "parameter"), secret("default", "planted", "old")];
    plane.apply(&format!("{}\n{}", planted[0], planted[1])).await.unwrap();
    plane.apply(&object).await.unwrap();

    let service = site.service(&["--log-level=trace"]).await;
    let urls = [service.url()];
    let args = site.follower_args("production", &urls);
    let more = ["--log-level=trace", "--send-secret-values", "--allow-mutation", "--audit-interval=1s"];
    let args = Vec::from_iter(args.iter().map(String::as_str).chain(more));
    let follower = site.start_registered(&args, &plane).await;
    plane.kubectl(&["wait", "--for=condition=Ready", "--timeout=90s", "updatepolicy/own"]).await.unwrap();
    let change = json!({ "stringData": { "key": format!("{MARKER}-patched") } }).to_string();
    let denial = plane.kubectl(&["patch", "secret/planted", "-p", &change]).await.unwrap_err();
    assert!(denial.contains("data[key]"), "{denial}");
    assert_clean("kubectl's output", &denial);

    let status = eventually("the audit has met the Secrets", async || {
        let status = site.status(&urls, &[]).await;
        let is_done = status.rows.first().is_some_and(|row| row["audit"].to_string().contains("Conflicts"));
        holds(is_done, &status).map(|()| status)
    });
    assert_clean("the status", &format!("{:?}", status.await));
    assert_clean("the object", &plane.get("/apis/verdict.dev/v1/updatepolicies/own").await.to_string());
    let stored = eventually("the set is stored", async || {
        let secret = "secret/verdict-fleet-policies";
        plane.kubectl(&["get", secret, "-n", "verdict-system", "-o", "jsonpath={.data.policies}"]).await
    });
    let stored = STANDARD.decode(stored.await).unwrap();
    let unpacked = run(Command::new("gzip").args(["-dc", &site.write("stored.gz", stored)]), "").await;
    assert!(unpacked.stdout.contains("frozen"), "{unpacked:?}");
    assert_clean("the stored set", &unpacked.stdout);

    let (policies, log) = (arg(site.path("policies")), arg(site.path("audit.log")));
    let (kubeconfig, tls) = (arg(&plane.kubeconfig), arg(site.path("pki/clusters/production")));
    assert!(std::fs::read_to_string(&log).unwrap().contains(MARKER));
    for format in ["text", "json"] {
        for args in [
            &["audit", "--all", "--service", &urls[0], "--client-tls-dir", &tls, "--kubeconfig", &kubeconfig]
                [..],
            &["replay", "--all", "--policies", &policies, &log],
            &["replay", "--all", "--policies", &policies, "--kubeconfig", &kubeconfig, &log],
        ] {
            let output = run(Command::new(verdict()).args(args).args(["-o", format]), "").await;
            assert!(format == "text" || output.stdout.contains("planted"), "{output:?}");
            assert_clean(args[0], &(output.stdout + &output.stderr));
        }
    }
    assert_ends_clean([follower, service], &collector, "PRIVATE KEY").await;
}

/// Shutting down flushes every line and span.
async fn assert_ends_clean(servers: impl IntoIterator<Item = Server>, collector: &Collector, key: &str) {
    for mut server in servers {
        assert_clean("metrics", &server.metrics().await);
        let Server { process, .. } = &mut server;
        process.signal("INT");
        process.exited().await;
        assert_clean("a log", &process.log());
        assert!(!process.log().contains(key) && !process.log().contains("PRIVATE KEY"));
    }
    eventually("spans have arrived", async || holds(!collector.spans().is_empty(), "none")).await;
    assert_clean("spans", &format!("{:?}", collector.spans()));
}
