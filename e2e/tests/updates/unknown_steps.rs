//! Every step that may be a respelling, in both directions and by every verb, with no Go types.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};
use verdict_e2e::fixtures::update_policy;
use verdict_e2e::{ControlPlane, Site, eventually, holds};

use crate::other_webhook::other_webhook;
use crate::{GADGET_CRD, enforce};

const GADGETS: &str = "/apis/example.com/v1/namespaces/default/gadgets";

/// Two specs that a Go client may turn into each other, and the merge patch to each.
fn steps() -> Vec<[(Value, Value); 2]> {
    let added = |key: &str, zero: Value| {
        [(json!({}), json!({ key: null })), (json!({ key: zero }), json!({ key: zero }))]
    };
    let replaced =
        |key: &str, values: [Value; 2]| values.map(|value| (json!({ key: value }), json!({ key: value })));
    let spot = json!({ "block": { "spot": false } });
    let forwards = [
        added("flag", json!(false)),
        added("count", json!(0)),
        added("text", json!("")),
        added("block", json!({})),
        added("block", json!({ "spot": false })),
        added("backup", json!({ "enabled": false, "keep": 7 })),
        added("tuned", json!({ "attempts": 3 })),
        [(json!({ "block": {} }), json!({ "block": { "spot": null } })), (spot.clone(), spot)],
        replaced("text", [json!("1h"), json!("60m")]),
        replaced("pools", [json!([{ "name": "a" }]), json!([{ "name": "a", "spare": 0 }])]),
    ];
    forwards.into_iter().flat_map(|[one, other]| [[one.clone(), other.clone()], [other, one]]).collect()
}

fn with_replicas(spec: &Value, replicas: u8) -> Value {
    let mut spec = spec.clone();
    spec["replicas"] = replicas.into();
    spec
}

fn gadget(name: &str, spec: Value) -> Value {
    json!({ "apiVersion": "example.com/v1", "kind": "Gadget", "metadata": { "name": name }, "spec": spec })
}

/// Writes each gadget's spec, or sends the patch that stands beside it.
async fn write_all(plane: &ControlPlane, verb: &str, writes: &[(String, Value, Value)]) {
    let manifests =
        String::from_iter(writes.iter().map(|(name, spec, _)| gadget(name, spec.clone()).to_string()));
    match verb {
        "client" => drop(plane.apply(&manifests).await.unwrap()),
        "server" => {
            drop(plane.kubectl_with_input(&["apply", "--server-side", "-f", "-"], &manifests).await.unwrap())
        }
        _ => {
            for (name, spec, patch) in writes {
                let path = format!("{GADGETS}/{name}");
                let mut stored = plane.get(&path).await;
                let answer = match verb {
                    _ if stored.is_null() => plane.admin.create(GADGETS, &gadget(name, spec.clone())).await,
                    "merge" => plane.admin.patch(&path, &json!({ "spec": patch })).await,
                    _ => {
                        stored["spec"] = spec.clone();
                        plane.admin.send("PUT", &path, &stored).await
                    }
                };
                answer.unwrap_or_else(|refusal| panic!("{verb} of {spec}: {refusal}"));
            }
        }
    }
}

async fn round_trips_change_nothing(plane: &ControlPlane, round: &str) {
    for verb in ["put", "merge", "client", "server"] {
        let steps = steps();
        let name = |number| format!("{round}-{verb}-{number}");
        let writes = |side: usize, replicas| -> Vec<_> {
            let write = |(number, step): (usize, &[(Value, Value); 2])| {
                (name(number), with_replicas(&step[side].0, replicas), with_replicas(&step[side].1, replicas))
            };
            steps.iter().enumerate().map(write).collect()
        };
        write_all(plane, verb, &writes(0, 1)).await;
        for replicas in [1, 2] {
            write_all(plane, verb, &writes(1, replicas)).await;
            let mut stored = Vec::new();
            for (number, [(spec, _), _]) in steps.iter().enumerate() {
                stored.push(plane.get(&format!("{GADGETS}/{}", name(number))).await);
                let mut expected = with_replicas(spec, replicas);
                expected["mode"] = "fast".into();
                assert_eq!(stored[number]["spec"], expected, "{}", name(number));
            }
            write_all(plane, verb, &writes(1, replicas)).await;
            for (number, before) in stored.iter().enumerate() {
                assert_eq!(&plane.get(&format!("{GADGETS}/{}", name(number))).await, before);
            }
        }
    }
}

#[tokio::test]
async fn nothing_is_stored_and_nothing_refused_also_beside_a_webhook_that_fills_in_zeros() {
    let plane = ControlPlane::start(&[]).await;
    plane.define(GADGET_CRD).await;
    let mutable = "mutable: [spec.replicas, spec.backup.keep]";
    let site = Site::new(&update_policy("gadgets", "gadgets.example.com", mutable)).await;
    let _servers = enforce(&site, &plane).await;
    round_trips_change_nothing(&plane, "alone").await;

    // The API server calls webhooks by name, so one comes before Verdict's and one after.
    for name in ["defaults", "zeros"] {
        let was_called = Arc::new(AtomicBool::new(false));
        let seen = was_called.clone();
        let fill = move |request: &Value| {
            seen.store(true, Relaxed);
            let zeros = [("flag", json!(false)), ("block", json!({}))].into_iter();
            let missing = zeros.filter(|(key, _)| request["object"]["spec"][key].is_null());
            missing
                .map(|(key, zero)| json!({ "op": "add", "path": format!("/spec/{key}"), "value": zero }))
                .collect()
        };
        other_webhook(&plane, &site, (name, "Never"), fill).await;
        let (path, label) =
            (format!("{GADGETS}/alone-put-0"), json!({ "metadata": { "labels": { "a": "b" } } }));
        eventually("the other webhook is called", async || {
            was_called.store(false, Relaxed);
            let stored = plane.admin.dry_run().patch(&path, &label).await?;
            holds(was_called.load(Relaxed), stored)
        })
        .await;
        round_trips_change_nothing(&plane, name).await;
        plane.kubectl(&["delete", "mutatingwebhookconfiguration", name]).await.unwrap();
    }
}
