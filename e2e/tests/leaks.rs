//! No value of a Secret, and no token, reaches a log, a span, a metric or a message, whatever path a request takes.

use base64::Engine as _;
use serde_json::{Value, json};
use tokio::process::Command;
use verdict_client::Call;
use verdict_e2e::fixtures::review;
use verdict_e2e::{Collector, ControlPlane, Server, Site, arg, eventually, free_port, holds, run, verdict};

const MARKER: &str = "PLANTED";

const POLICIES: &str = r#"
apiVersion: verdict.dev/v1
kind: UpdatePolicy
metadata: {name: frozen}
spec: {resources: [secrets], guard: [data, stringData, metadata], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}}
---
{apiVersion: verdict.dev/v1, kind: NodeRestrictionPolicy, metadata: {name: kubelets}}
---
{apiVersion: verdict.dev/v1, kind: OwnershipPolicy, metadata: {name: own}, spec: {rules: [{owned: [data, stringData, metadata], allowOnly: {data: []}}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: reads}
spec:
  paramKind: {apiVersion: v1, kind: Secret}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [secrets]}]
  validations:
    - expression: int(object.data.key) > 0
    - expression: object.metadata.labels[params.data.key] == ''
    - expression: duration(object.stringData.key) > duration('1s') || timestamp(object.data.key) > timestamp(0)
    - expression: quantity(object.data.key).isInteger() || ip(params.data.key).isLoopback() || semver(object.data.key).major() > 0
    - expression: "'a'.matches(object.metadata.annotations['kubectl.kubernetes.io/last-applied-configuration'] + '(')"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: reads}
spec:
  policyName: reads
  validationActions: [Warn, Audit]
  paramRef: {name: parameter, namespace: kube-public, parameterNotFoundAction: Deny}
"#;

fn encoded(text: &str) -> String {
    base64::engine::general_purpose::STANDARD.encode(text)
}

fn secret(namespace: &str, name: &str, version: &str) -> Value {
    let value = format!("{MARKER}-{version}");
    json!({
        "apiVersion": "v1", "kind": "Secret", "data": { "key": encoded(&value) }, "stringData": { "key": value },
        "metadata": { "name": name, "namespace": namespace, "annotations": { "kubectl.kubernetes.io/last-applied-configuration": value } },
    })
}

fn assert_clean(place: &str, text: &str) {
    assert!(!text.is_empty(), "{place} is empty");
    let leak = text.lines().find(|line| line.contains(MARKER) || line.contains(&encoded(&MARKER[..6])));
    assert_eq!(leak, None, "in {place}");
}

/// Good, refused and broken reviews that all hold the marker.
fn reviews() -> Vec<String> {
    let request = |kind: &str, [group, resource, subresource]: [&str; 3], old: Value, new: Value| {
        review(&json!({
            "kind": { "group": group, "version": "v1", "kind": kind }, "resource": { "group": group, "version": "v1", "resource": resource },
            "subResource": subresource, "name": "planted", "namespace": "default", "userInfo": { "username": "system:node:a", "groups": ["system:nodes"] },
            "operation": if old.is_null() { "CREATE" } else { "UPDATE" }, "oldObject": old, "object": new,
        }))
    };
    let update = request(
        "Secret",
        ["", "secrets", ""],
        secret("default", "planted", "old"),
        secret("default", "planted", "new"),
    );
    let damages = [
        ("\"stringData\"", "\"data\""),
        ("-new\"", "-new"),
        ("-new", "\\x"),
        ("\"UPDATE\"", "\"OTHER\""),
        ("\"oldObject\"", "\"other\""),
    ];
    let damaged = damages.map(|(good, bad)| update.replace(good, bad));
    let tokens = [
        request(
            "TokenRequest",
            ["", "serviceaccounts", "token"],
            Value::Null,
            json!({ "spec": {}, "status": { "token": MARKER } }),
        ),
        request(
            "TokenReview",
            ["authentication.k8s.io", "tokenreviews", ""],
            Value::Null,
            json!({ "spec": { "token": MARKER } }),
        ),
    ];
    [update[..update.len() - 200].to_owned(), update].into_iter().chain(damaged).chain(tokens).collect()
}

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
        assert_clean("an answer", &webhook.endpoint.post("/validate", body).await.unwrap().text());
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

    // Shutting down flushes every line and span.
    let key =
        plane.get("/api/v1/namespaces/verdict-system/secrets/verdict-webhook-tls").await["data"]["tls.key"]
            .take();
    for mut server in webhooks.into_iter().chain([service]) {
        assert_clean("metrics", &server.metrics().await);
        let Server { process, .. } = &mut server;
        process.signal("INT");
        process.exited().await;
        assert_clean("a log", &process.log());
        assert!(!process.log().contains(key.as_str().unwrap()) && !process.log().contains("PRIVATE KEY"));
    }
    eventually("spans have arrived", async || {
        holds(collector.spans().iter().any(|span| !span.status_message.is_empty()), "none")
    })
    .await;
    assert_clean("spans", &format!("{:?}", collector.spans()));
}

#[tokio::test]
async fn the_commands_show_no_marker() {
    let site = Site::new(POLICIES).await;
    let [old, new] = ["old", "new"]
        .map(|version| site.write(version, format!("{:#}", secret("default", "planted", version))));
    let objects = site.write("objects", secret("kube-public", "parameter", "parameter").to_string());
    let broken =
        site.write("broken.yaml", format!("kind: Secret\nstringData:\n  key: {MARKER}\n  key: \"{MARKER}\n"));
    let kubeconfig = site.write("kubeconfig", format!("users: [{{name: a, user: {{token: {MARKER}}}}}\n"));
    let policies = arg(site.path("policies"));
    let check = ["check", "--policies", &policies];
    let mut commands = vec![
        vec!["diff", &old, &new],
        vec!["diff", &old, &broken],
        [&check[..], &["--policies", &broken]].concat(),
        [&check[..], &["--policies", &objects]].concat(),
        [&check[..], &["--desired", &old, &new]].concat(),
        vec!["audit", "--policies", &policies, "--kubeconfig", &kubeconfig],
        vec!["standalone", "--policies", &policies, "--listen=127.0.0.1:0", "--kubeconfig", &kubeconfig],
    ];
    for format in ["text", "json", "sarif"] {
        commands.push([&check[..], &["--old", &old, "--objects", &objects, "-o", format, &new]].concat());
    }
    let files: Vec<String> = reviews()
        .iter()
        .enumerate()
        .map(|(number, body)| site.write(&format!("review-{number}.json"), body))
        .collect();
    commands.extend(files.iter().map(|file| [&check[..], &["--explain", file]].concat()));
    for args in commands {
        let output = run(Command::new(verdict()).args(&args), "").await;
        assert!(!output.stderr.contains("Usage:"), "{output:?}");
        assert_clean(&args.join(" "), &(output.stdout + &output.stderr));
    }
}
