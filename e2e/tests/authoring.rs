//! The commands for policy authors, against a real API server.

#[path = "../../services/cli/tests/commands/markdown.rs"]
mod markdown;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;
use verdict_e2e::fixtures::{CACHE_CRD, cache, cache_policy};
use verdict_e2e::{
    ControlPlane, Output, Process, Site, arg, eventually, free_port, holds, in_repository, program, run,
    verdict,
};

const BARE: &str = include_str!("manifests/bare.yaml");

const POLICIES: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: pinned}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {tier: gold}}
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]
  validations:
    - expression: object.spec.replicas <= 3
      messageExpression: request.userInfo.username + ' asks for too many'
    - expression: object.spec.template.spec.containers.all(c, c.imagePullPolicy != 'Always')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: pinned}
spec: {policyName: pinned, validationActions: [Deny]}
---
apiVersion: verdict.dev/v1
kind: UpdatePolicy
metadata: {name: deployments}
spec: {resources: [deployments.apps], mutable: [spec.replicas, 'spec.template.spec.containers[*].image']}
";

const NAMESPACES: &str = "
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: gold, labels: {tier: gold}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: plain}}
";

/// The environment of a shell that has `verdict`, and `kubectl` for this control plane.
fn environment(site: &Site, plane: &ControlPlane) -> Vec<(String, String)> {
    let [own, tools] = [verdict(), program("kubectl")].map(|path| arg(path.parent().unwrap()));
    let path = format!("{own}:{tools}:{}", std::env::var("PATH").unwrap());
    let pairs =
        [("PATH", path), ("KUBECONFIG", arg(&plane.kubeconfig)), ("KUBECACHEDIR", arg(site.path(".cache")))];
    pairs.map(|(name, value)| (name.to_owned(), value)).into()
}

async fn shell(site: &Site, plane: &ControlPlane, script: &str) -> Output {
    run(
        Command::new("sh").args(["-ec", script]).current_dir(site.path("")).envs(environment(site, plane)),
        "",
    )
    .await
}

/// Asserts the exit status, and returns all that was printed.
#[track_caller]
fn exits(code: i32, output: Output) -> String {
    assert_eq!(output.code, Some(code), "{}{}", output.stdout, output.stderr);
    output.stdout + &output.stderr
}

fn lines(output: &Output) -> Vec<Value> {
    output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn verdicts(output: &Output) -> BTreeMap<String, bool> {
    lines(output)
        .iter()
        .map(|line| (line["name"].as_str().unwrap().to_owned(), line["allowed"] == true))
        .collect()
}

/// A Deployment, with a merge patch of its spec and one of its container.
fn deployment(namespace: &str, name: &str, spec: Value, container: Value) -> String {
    let mut object = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "namespace": namespace, "name": name },
        "spec": {
            "selector": { "matchLabels": { "app": name } },
            "template": {
                "metadata": { "labels": { "app": name } },
                "spec": { "containers": [{ "name": "app", "image": "web:1", "workingDir": "/srv", "resources": { "limits": { "memory": "1Gi" } } }] },
            },
        },
    });
    for (pointer, patch) in [("/spec", spec), ("/spec/template/spec/containers/0", container)] {
        let members = object.pointer_mut(pointer).unwrap().as_object_mut().unwrap();
        members.extend(patch.as_object().unwrap().clone());
        members.retain(|_, value| !value.is_null());
    }
    format!("{object}\n")
}

#[tokio::test]
async fn check_audit_and_the_webhook_agree() {
    let (plane, site) = (ControlPlane::start(&[]).await, Site::new(POLICIES).await);
    let none = || json!({});
    // Each with the verdict on creating it.
    let created = [
        ("defaulted", "gold", none(), none(), true),
        ("large", "gold", json!({ "replicas": 4 }), none(), false),
        ("untagged", "gold", none(), json!({ "image": "web" }), false),
        ("elsewhere", "plain", json!({ "replicas": 4 }), none(), true),
    ];
    // Each with the verdict on applying it over the plain Deployment.
    let edited = [
        ("scaled", "gold", json!({ "replicas": 2 }), json!({ "image": "web:latest" }), true),
        (
            "respelled",
            "gold",
            json!({ "paused": false, "revisionHistoryLimit": 10 }),
            json!({ "resources": { "limits": { "memory": "1024Mi" } } }),
            true,
        ),
        ("trimmed", "plain", none(), json!({ "workingDir": null }), false),
        ("recreated", "plain", json!({ "strategy": { "type": "Recreate" } }), none(), false),
        ("grown", "gold", json!({ "replicas": 4 }), none(), false),
    ];
    let manifest = |(name, namespace, spec, container, _): &(&str, &str, Value, Value, bool)| {
        deployment(namespace, name, spec.clone(), container.clone())
    };
    let all = || created.iter().chain(&edited);
    let expected: BTreeMap<String, bool> = all().map(|case| (case.0.to_owned(), case.4)).collect();
    site.write("namespaces.yaml", NAMESPACES);
    site.write(
        "base.json",
        edited.iter().map(|case| deployment(case.1, case.0, none(), none())).collect::<String>(),
    );
    site.write("new.json", all().map(manifest).collect::<String>());
    exits(
        0,
        shell(
            &site,
            &plane,
            "kubectl apply -f namespaces.yaml -f base.json; kubectl get deployments -A -o yaml > stored.yaml",
        )
        .await,
    );

    let service = site.service(&[]).await;
    let remote = format!("--service {} --client-tls-dir pki/clusters/production", service.url());
    let live = "-p policies --kubeconfig $KUBECONFIG";
    let ways = [
        "-p policies --objects namespaces.yaml --old base.json",
        "-p policies --objects namespaces.yaml --old stored.yaml",
        &format!("{remote} --objects namespaces.yaml --old stored.yaml"),
        live,
        &format!("{remote} --kubeconfig $KUBECONFIG"),
    ];
    let assert_agrees = async |way: &str| {
        let output = shell(&site, &plane, &format!("verdict check {way} -o json new.json")).await;
        assert_eq!(
            (output.code, verdicts(&output)),
            (Some(1), expected.clone()),
            "{way}: {}{}",
            output.stdout,
            output.stderr
        );
    };
    for way in ways {
        assert_agrees(way).await;
    }
    exits(0, shell(&site, &plane, "kubectl get deployments -A -o yaml | diff stored.yaml -").await);

    let adapter = site.registered_adapter("production", &[&service], &plane, &[]).await;
    eventually("the webhook gives the same verdicts", async || {
        let mut seen = BTreeMap::new();
        for case in all() {
            let answer =
                plane.kubectl_with_input(&["apply", "--dry-run=server", "-f", "-"], &manifest(case)).await;
            holds(
                answer.as_ref().err().is_none_or(|error| {
                    error.contains("verdict.dev") || error.contains("with binding 'pinned'")
                }),
                &answer,
            )?;
            seen.insert(case.0.to_owned(), answer.is_ok());
        }
        holds(seen == expected, seen)
    })
    .await;
    // The dry run is now refused by the webhook itself.
    assert_agrees(live).await;

    drop(adapter);
    plane.kubectl(&["delete", "validatingwebhookconfiguration", "verdict"]).await.unwrap();
    eventually("the webhook is gone", async || {
        plane.apply(&created.iter().map(manifest).collect::<String>()).await
    })
    .await;
    let audit = shell(&site, &plane, "verdict audit -p policies --all -o json").await;
    let audited = verdicts(&audit);
    assert!(created.iter().all(|case| audited[case.0] == case.4), "{audited:?}");
    assert!(exits(1, audit).contains("stored objects: UpdatePolicy \"deployments\""));
}

#[tokio::test]
async fn offline_defaults_are_the_api_servers() {
    let (plane, site) = (ControlPlane::start(&[]).await, Site::new(POLICIES).await);
    site.write("bare.yaml", BARE);
    // With `create` there is no last-applied annotation to lean on.
    let script = "kubectl create -f bare.yaml; kubectl get -f bare.yaml -o json > created.json; verdict diff created.json bare.yaml
        kubectl apply -f bare.yaml; kubectl get -f bare.yaml -o yaml | verdict diff bare.yaml -";
    exits(0, shell(&site, &plane, script).await);

    // Taken for manifests, the stored objects differ from ours in all that our defaults lack.
    let mut stored: Value = serde_json::from_slice(&fs::read(site.path("created.json")).unwrap()).unwrap();
    for item in stored["items"].as_array_mut().unwrap() {
        item["metadata"].as_object_mut().unwrap().retain(|key, _| key == "name" || key == "labels");
    }
    site.write("whole.json", stored.to_string());
    let output = shell(
        &site,
        &plane,
        "verdict diff -o json --ignore status --ignore metadata.namespace bare.yaml whole.json",
    )
    .await;
    let paths = |line: &Value| {
        let changes = line["changes"].as_array().unwrap().iter();
        changes
            .map(|change| format!("{} {}", line["kind"].as_str().unwrap(), change["path"].as_str().unwrap()))
            .collect::<Vec<_>>()
    };
    let mut unknown: Vec<String> = lines(&output).iter().flat_map(paths).collect();
    let allocated_or_admitted = [
        "Deployment spec.template.spec.serviceAccount",
        "Job metadata.labels",
        "Job spec.selector",
        "Job spec.template.metadata.labels",
        "Pod spec.preemptionPolicy",
        "Pod spec.priority",
        "Pod spec.tolerations",
        "Service spec.clusterIP",
        "Service spec.ipFamil",
        "Service spec.ports[port=80,protocol=TCP].nodePort",
    ];
    assert!(unknown.len() >= allocated_or_admitted.len(), "{}{}", output.stdout, output.stderr);
    unknown.retain(|path| !allocated_or_admitted.iter().any(|known| path.starts_with(known)));
    assert_eq!(unknown, [""; 0]);

    site.write("bare.yaml", BARE.replace("memory: 1024Mi", "memory: 2Gi").replace("MARKER", "MARKER-2"));
    let shown = exits(
        1,
        shell(&site, &plane, "KUBECTL_EXTERNAL_DIFF='verdict diff' kubectl diff -f bare.yaml").await,
    );
    assert!(
        shown.contains(r#"resources.limits[memory]: "1Gi" -> "2Gi""#)
            && shown.contains("data[password]: (value hidden)"),
        "{shown}"
    );
    assert!(!shown.contains("MARKER") && !shown.contains("TUFSS0VS"), "{shown}");
}

#[tokio::test]
async fn check_takes_schemas_and_refusals_from_the_cluster() {
    let (plane, site) = (
        ControlPlane::start(&[]).await,
        Site::new(&cache_policy("caches", "mutable: [spec.workers, spec.imag]")).await,
    );
    let check = async |flags: &str, manifests: String| {
        site.write("new.yaml", manifests);
        shell(&site, &plane, &format!("verdict check -p policies --kubeconfig $KUBECONFIG {flags} new.yaml"))
            .await
    };
    let with = |key: &str, value: Value| {
        let mut hot = cache("default", "hot");
        hot["spec"][key] = value;
        hot.to_string()
    };
    assert!(exits(2, check("", with("workers", json!(1))).await).contains("does not serve Cache"));
    let chart = format!(
        "{CACHE_CRD}---\n{}\n---{NAMESPACES}---\n{}",
        cache("gold", "hot"),
        deployment("gold", "web", json!({}), json!({}))
    );
    assert!(exits(0, check("", chart).await).contains("the namespace gold does not exist yet"));

    plane.define(CACHE_CRD).await;
    plane
        .kubectl_with_input(&["apply", "--server-side", "-f", "-"], &with("workers", json!(1)))
        .await
        .unwrap();
    assert!(exits(0, check("", with("size", json!("2048Mi"))).await).contains("did you mean spec.image?"));
    assert!(exits(1, check("", with("workers", json!("many"))).await).contains("the API server refuses it"));
    let without_engine = with("workers", json!(1)).replace(r#""engine":"lru","#, "");
    exits(0, check("", without_engine.clone()).await);
    assert!(exits(1, check("--server-side", without_engine).await).contains("spec.engine"));
}

/// A bound ValidatingAdmissionPolicy that judges new ConfigMaps by one expression.
fn map_policy(name: &str, expression: &str, action: &str) -> String {
    let rules = json!([{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"] }]);
    let spec = json!({ "matchConstraints": { "resourceRules": rules }, "validations": [{ "expression": expression }] });
    let bound = json!({ "policyName": name, "validationActions": [action] });
    [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", bound)]
            .map(|(kind, spec)| json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": name }, "spec": spec }).to_string())
            .concat()
}

#[tokio::test]
async fn audit_pages_through_each_context_and_says_what_it_could_not_judge() {
    let policies = map_policy("even", "int(object.data.n) % 2 == 0", "Deny")
        + &map_policy("small", "int(object.data.n) < 90", "Warn")
        + &map_policy("admins", "request.userInfo.username == 'admin'", "Deny");
    let (plane, site) = (ControlPlane::start(&[]).await, Site::new(&policies).await);
    let map = |n: usize| {
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": format!("c{n}") }, "data": { "n": n.to_string() } }).to_string()
    };
    plane.kubectl_with_input(&["create", "-f", "-"], &(0..100).map(map).collect::<String>()).await.unwrap();

    let output = shell(&site, &plane, "verdict audit -p policies -n default -o json").await;
    assert_eq!(verdicts(&output).values().filter(|allowed| !**allowed).count(), 50);
    assert_eq!(lines(&output).len(), 55);
    let table = exits(1, output).split_whitespace().collect::<Vec<_>>().join(" ");
    for row in [
        "local even 100 50 0 0 0",
        "local small 100 0 10 0 0",
        "\"admins\": it depends on who writes",
        "100 objects: 50 allowed, 50 denied",
    ] {
        assert!(table.contains(row), "{table}");
    }

    plane.kubectl(&["create", "serviceaccount", "blind"]).await.unwrap();
    let blind = plane.kubeconfig_for("blind", &plane.kubectl(&["create", "token", "blind"]).await.unwrap());
    site.write("blind", fs::read_to_string(blind).unwrap().replace("\"local\"", "\"blind\""));
    let shown = exits(
        2,
        shell(
            &site,
            &plane,
            "KUBECONFIG=blind:$KUBECONFIG verdict audit -p policies -n default --all-contexts",
        )
        .await,
    );
    assert!(
        shown.contains("blind: cannot list configmaps: forbidden")
            && shown.contains("50 denied, 0 not judged; not everything"),
        "{shown}"
    );
}

#[tokio::test]
async fn the_tutorial_works_as_written() {
    let (plane, site) = (ControlPlane::start(&[]).await, Site::new("").await);
    exits(
        0,
        shell(
            &site,
            &plane,
            &format!("rm -r policies; cp '{}'/* .", in_repository("examples/tutorial").display()),
        )
        .await,
    );
    let page = fs::read_to_string(in_repository("docs/tutorial.md"))
        .unwrap()
        .replace("8443", &free_port().to_string());
    let mut server = None;
    for step in markdown::steps(&page) {
        if step.heading == "Clean up" {
            server.take().expect("the tutorial starts a server");
        }
        if step.script.starts_with("verdict standalone") {
            let script = format!("cd '{}'; exec {}", site.path("").display(), step.script);
            server = Some(Process::spawn(
                Path::new("/bin/sh"),
                &["-ec", &script],
                &environment(&site, &plane),
                site.path("log"),
            ));
            continue;
        }
        let attempt = async || {
            let output = shell(&site, &plane, &step.script).await;
            step.check(output.code.unwrap(), &(output.stdout + &output.stderr))
        };
        // A dry run can be repeated until the API server has heard of the latest change.
        if step.script.contains("--dry-run") {
            eventually("the step works", attempt).await;
        } else {
            attempt().await.unwrap_or_else(|failure| panic!("{failure}"));
        }
    }
}

#[tokio::test]
async fn audit_goes_on_when_its_list_expires_and_follows_no_proxy() {
    const OBJECTS: usize = 1000;
    let plane = ControlPlane::start(&["--etcd-compaction-interval=1s", "--watch-cache=false"]).await;
    let site = Site::new(&map_policy("any", "true", "Deny")).await;
    let maps = "/api/v1/namespaces/default/configmaps";
    for number in 0..OBJECTS {
        plane.admin.create(maps, &json!({ "metadata": { "name": format!("{number:0200}") } })).await.unwrap();
    }
    let proxy = format!("http://127.0.0.1:{}", verdict_e2e::free_port());
    let mut audit = Command::new(verdict());
    audit
        .args(["audit", "-p", "policies", "-n", "default", "--all", "-o", "json"])
        .current_dir(site.path(""));
    audit.envs(environment(&site, &plane)).envs([("HTTPS_PROXY", &*proxy), ("NO_PROXY", "127.0.0.1")]);
    let mut audit = audit.stdout(std::process::Stdio::piped()).kill_on_drop(true).spawn().unwrap();

    // The audit has begun its list, and soon stands still, as its output is not read.
    tokio::io::AsyncReadExt::read_u8(audit.stdout.as_mut().unwrap()).await.unwrap();
    let page = plane.get(&format!("{maps}?limit=1")).await;
    let rest = format!("{maps}?limit=1&continue={}", page["metadata"]["continue"].as_str().unwrap());
    eventually("a later list has expired", async || {
        holds(plane.cluster.api().get_path(&rest).await.is_err(), "it goes on")
    })
    .await;
    let output = audit.wait_with_output().await.unwrap();
    assert_eq!(
        (output.status.code(), String::from_utf8_lossy(&output.stdout).lines().count()),
        (Some(0), OBJECTS)
    );
    assert!(
        exits(2, shell(&site, &plane, "verdict audit -p policies -n shpo").await)
            .contains("no namespace shpo")
    );
}
