//! `verdict replay` on a log of a million writes, each with its whole object, as the shipped audit policy records them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use verdict_e2e::fixtures::update_policy;
use verdict_e2e::{Process, Site, arg, verdict};

use crate::{Options, table};

/// How many times each Deployment is written. The first write creates it, and the last is forbidden.
const WRITES_PER_OBJECT: usize = 50;
const IMAGES: &str = "---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: images}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]}
  validations: [{expression: \"object.spec.template.spec.containers.all(c, c.image.startsWith('registry.example.com/'))\"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: images}
spec: {policyName: images, validationActions: [Deny]}
";

pub async fn run(options: &Options) {
    let mutable = "mutable: ['spec.template.spec.containers[*].image']";
    let site = Site::new(&(update_policy("deployments", "deployments.apps", mutable) + IMAGES)).await;
    let objects = options.events.div_ceil(WRITES_PER_OBJECT);
    let (events, log, policies) =
        (objects * WRITES_PER_OBJECT, site.path("audit.log"), arg(site.path("policies")));
    write_log(&log, objects);
    let bytes = log.metadata().unwrap().len();
    let zipped = std::process::Command::new("gzip").args(["-1", "--keep"]).arg(&log).status().unwrap();
    assert!(zipped.success());

    table::header(
        &format!("Replay of {events} writes to {objects} Deployments, {} MiB", table::mebibytes(bytes)),
        &["Log", "Seconds", "Events/s", "Peak MiB"],
    );
    let judged = format!("{} allowed, {objects} denied, 0 not judged", events - objects);
    let same = format!("{events} as before");
    let rows = [
        ("plain", vec![arg(&log)], &judged),
        ("gzipped", vec![arg(&log) + ".gz"], &judged),
        ("plain, with a baseline", vec![arg(&log), format!("--baseline={policies}")], &same),
    ];
    for (name, arguments, wanted) in rows.into_iter().filter(|(name, ..)| name.contains(&options.only)) {
        let (seconds, peak) = replay(&site, &arguments, wanted).await;
        table::row(&[
            name.to_owned(),
            table::number(seconds),
            table::number(events as f64 / seconds),
            table::mebibytes(peak),
        ]);
    }
}

/// Replays under the site's policies, and requires a text in the output. Gives the seconds and the peak memory.
pub async fn replay(site: &Site, arguments: &[String], wanted: &str) -> (f64, u64) {
    let arguments =
        [&["replay".to_owned(), format!("--policies={}", arg(site.path("policies")))], arguments].concat();
    let (started, mut peak, output) = (Instant::now(), 0, site.path("replay.out"));
    File::create(&output).unwrap();
    let mut process = Process::spawn(&verdict(), &arguments, &[], output);
    while let Some(bytes) = peak_memory(process.id()) {
        peak = bytes;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let seconds = started.elapsed().as_secs_f64();
    process.exited().await;
    assert!(process.log().contains(wanted), "{}", process.log());
    (seconds, peak)
}

/// `None` once the process has ended.
fn peak_memory(id: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

fn write_log(path: &Path, objects: usize) {
    let env = Vec::from_iter((0..8).map(
        |number| json!({ "name": format!("SETTING_{number}"), "value": "a value of the usual length" }),
    ));
    let resources =
        json!({ "limits": { "memory": "1Gi" }, "requests": { "cpu": "100m", "memory": "256Mi" } });
    let container = json!({
        "name": "app", "image": "registry.example.com/app:@round", "workingDir": "@directory", "env": env, "resources": resources,
        "ports": [{ "containerPort": 8080, "protocol": "TCP" }], "imagePullPolicy": "IfNotPresent", "terminationMessagePath": "/dev/termination-log",
    });
    let labels = json!({ "app.kubernetes.io/name": "app", "app.kubernetes.io/instance": "@name" });
    let fields = serde_json::Map::from_iter((0..24).map(|number| (format!("f:field{number}"), json!({}))));
    let object = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {
            "name": "@name", "namespace": "shop", "uid": "@name", "resourceVersion": "@version", "labels": labels,
            "managedFields": [{ "manager": "kubectl", "operation": "Update", "fieldsType": "FieldsV1", "fieldsV1": { "f:spec": fields } }],
        },
        "spec": { "replicas": 2, "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": { "containers": [container] } } },
        "status": { "replicas": 2, "readyReplicas": 2, "conditions": [{ "type": "Available", "status": "True", "reason": "MinimumReplicasAvailable" }] },
    });
    let event = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "RequestResponse", "auditID": "@version", "stage": "ResponseComplete",
        "requestURI": "/apis/apps/v1/namespaces/shop/deployments/@name?fieldManager=kubectl", "verb": "@verb",
        "user": { "username": "ci", "groups": ["system:authenticated"] }, "sourceIPs": ["10.0.0.1"], "userAgent": "kubectl/v1.34.0 (linux/amd64)",
        "objectRef": { "resource": "deployments", "namespace": "shop", "name": "@name", "apiGroup": "apps", "apiVersion": "v1" },
        "responseStatus": { "metadata": {}, "code": 200 }, "responseObject": object, "stageTimestamp": "@time",
        "requestObject": { "spec": { "template": { "spec": { "containers": [{ "name": "app", "image": "registry.example.com/app:@round" }] } } } },
    });
    let (event, mut file) = (event.to_string(), BufWriter::new(File::create(path).unwrap()));
    for round in 0..WRITES_PER_OBJECT {
        let event = event
            .replace("@round", &round.to_string())
            .replace("@verb", if round == 0 { "create" } else { "patch" })
            .replace("@directory", if round + 1 == WRITES_PER_OBJECT { "/tmp" } else { "/srv" });
        for number in 0..objects {
            let version = round * objects + number + 1;
            let time = jiff::Timestamp::from_millisecond(1_800_000_000_000 + 10 * version as i64).unwrap();
            let line =
                event.replace("@name", &format!("app-{number}")).replace("@version", &version.to_string());
            writeln!(file, "{}", line.replace("@time", &time.to_string())).unwrap();
        }
    }
    file.flush().unwrap();
}
