//! Verdict judges what the API server stores: odd JSON, and the largest and deepest objects that it takes.

use bytes::Bytes;
use serde_json::json;
use verdict_cluster::{Target, Verb};
use verdict_e2e::{ControlPlane, Site, eventually, holds};

const POLICIES: &str = "
{apiVersion: verdict.dev/v1, kind: UpdatePolicy, metadata: {name: blobs}, spec: {resources: [blobs.example.com], mutable: [spec.free]}}
---
{apiVersion: verdict.dev/v1, kind: UpdatePolicy, metadata: {name: maps}, spec: {resources: [configmaps], guard: [data], mutable: ['data[free]']}}
";
/// Well past the 128 levels at which common JSON libraries stop.
const SCHEMA_DEPTH: usize = 300;

const BLOB: Target<'static> = Target {
    api_version: "example.com/v1",
    plural: "blobs",
    namespace: "default",
    name: "one",
    subresource: "",
};

fn nested(open: &str, leaf: &str, close: &str, depth: usize) -> String {
    format!("{}{leaf}{}", open.repeat(depth), close.repeat(depth))
}

fn definition() -> String {
    let quantity = r#"{"x-kubernetes-int-or-string":true,"pattern":"^[0-9]+([KMGTPE]i)?$"}"#;
    let schema = json!({ "type": "object", "properties": { "spec": {
        "type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": { "deep": "DEEP" },
    }}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": { "name": "blobs.example.com" },
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": { "kind": "Blob", "plural": "blobs" },
            "versions": [{ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": schema } }],
        },
    });
    definition
        .to_string()
        .replace("\"DEEP\"", &nested(r#"{"type":"object","properties":{"a":"#, quantity, "}}", SCHEMA_DEPTH))
}

async fn patch(
    plane: &ControlPlane,
    target: &Target<'_>,
    dry_run: &str,
    body: impl Into<Bytes>,
) -> Result<Bytes, String> {
    let verb = Verb::Patch("application/merge-patch+json");
    plane
        .cluster
        .api()
        .send(verb, target, &[("dryRun", dry_run)], body.into())
        .await
        .map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_write_is_refused_exactly_when_it_would_change_what_is_stored() {
    let plane = ControlPlane::start(&[]).await;
    let create = async |target: Target<'_>, body: String| {
        plane
            .cluster
            .api()
            .send(Verb::Create, &Target { name: "", ..target }, &[], body.into())
            .await
            .map_err(|error| error.to_string())
    };
    create(
        Target {
            api_version: "apiextensions.k8s.io/v1",
            plural: "customresourcedefinitions",
            ..Target::default()
        },
        definition(),
    )
    .await
    .unwrap();
    let deep = |amount: &str| nested(r#"{"a":"#, amount, "}", SCHEMA_DEPTH);
    let spec =
        format!(r#"{{"text":"a\ufffd","big":9007199254740993,"float":1e300,"deep":{}}}"#, deep("\"1Ki\""));
    let blob = format!(
        r#"{{"apiVersion":"example.com/v1","kind":"Blob","metadata":{{"name":"one"}},"spec":{spec}}}"#
    );
    eventually("blobs are served", async || create(BLOB, blob.clone()).await).await;
    // Each of these characters takes six bytes in a review.
    let map = Target { api_version: "v1", plural: "configmaps", ..BLOB };
    let filled = |key: &str, character: &str| {
        json!({ "metadata": { "name": "one" }, "data": { key: character.repeat(1_000_000) } }).to_string()
    };
    create(map, filled("free", "<")).await.unwrap();

    let bodies: [&[u8]; 11] = [
        br#"{"spec":{"text":"other","text":"a\ufffd"}}"#,
        br#"{"spec":{"text":"a\ufffd","text":"other"}}"#,
        br#"{"spec":{"free":1},"spec":{"t\u0065xt":"other"}}"#,
        br#"{"spec":{"fre\u0065":1}}"#,
        br#"{"spec":{"Free":1}}"#,
        br#"{"spec":{"text":"a\ud800"}}"#,
        b"{\"spec\":{\"text\":\"a\xff\"}}",
        br#"{"spec":{"text":"a\ud800\ud800"}}"#,
        br#"{"spec":{"big":9007199254740992}}"#,
        br#"{"spec":{"float":10e299}}"#,
        br#"{"spec":{"float":1.0000000000000002e300}}"#,
    ];
    let guarded_part = |object: Bytes| {
        let document = verdict_value::Document::parse(&object).unwrap();
        format!(
            "{:?}",
            document
                .root()
                .members_at(&["spec"])
                .filter(|(key, _)| *key != "free")
                .map(|(key, value)| (key, value.raw()))
                .collect::<Vec<_>>()
        )
    };
    let stored = guarded_part(patch(&plane, &BLOB, "All", "{}").await.unwrap());
    let mut changes = Vec::new();
    for body in bodies {
        changes.push(guarded_part(patch(&plane, &BLOB, "All", body).await.unwrap()) != stored);
    }
    assert!(changes.contains(&true) && changes.contains(&false));

    let site = Site::new(POLICIES).await;
    let service = site.service(&[]).await;
    let _adapter = site.registered_adapter("production", &[&service], &plane, &[]).await;
    let is_refused = async |target: &Target<'_>, body: Bytes| match patch(&plane, target, "All", body).await {
        Err(error) => holds(error.contains("refuses this request"), error).map(|()| true).unwrap(),
        Ok(_) => false,
    };
    eventually("the webhook is called", async || holds(is_refused(&BLOB, bodies[1].into()).await, "allowed"))
        .await;
    // Twice, so that the second answers come from the cache.
    for (body, changes) in bodies.into_iter().zip(changes).cycle().take(2 * bodies.len()) {
        assert_eq!(is_refused(&BLOB, body.into()).await, changes, "{}", String::from_utf8_lossy(body));
    }
    for (target, body, refused) in [
        (&BLOB, format!(r#"{{"spec":{{"deep":{}}}}}"#, deep("1024")), false),
        (&BLOB, format!(r#"{{"spec":{{"deep":{}}}}}"#, deep("1025")), true),
        (&BLOB, format!(r#"{{"spec":{{"free":{}}}}}"#, nested("[", "", "]", 9_000)), false),
        (&map, filled("free", ">"), false),
        (&map, r#"{"data":{"other":""}}"#.to_owned(), true),
    ] {
        assert_eq!(is_refused(target, body.into()).await, refused);
    }
}
