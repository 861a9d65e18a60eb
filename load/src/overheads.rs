//! What the diff cache and tracing cost, or save.

use serde_json::Value;
use verdict_e2e::{Collector, Site, fixtures, free_port};

use crate::body::{Body, COUNTER};
use crate::measure::{Pace, Webhook, alternate};
use crate::table::{self, number};
use crate::{Options, peers, workloads};

const RESPELLINGS: [(&str, &str); 6] = [
    ("16Gi", "16384Mi"),
    ("2Gi", "2048Mi"),
    ("1Gi", "1024Mi"),
    ("512Mi", "0.5Gi"),
    ("250m", "0.25"),
    ("1", "1000m"),
];

pub async fn run(options: &Options) {
    table::header(
        "CPU µs per decision with and without a feature",
        &["Feature", "Traffic", "With", "Without", "With ÷ without"],
    );
    let (small, large) = (peers::review(options, "cacheruntime-denied"), peers::review(options, "large"));
    let mut site = Site::new(&format!("{}\n---\n{}", small.policies, workloads::POLICIES)).await;
    let deployment = Body::new(fixtures::review(&workloads::deployment_update(600, false))).nth(0);
    let deployment: Value = serde_json::from_slice(&deployment).unwrap();
    let large_review: Value = serde_json::from_slice(&large.body.nth(0)).unwrap();
    let traffic = [
        ("misses, small", small.body.clone(), false),
        (
            "misses, large",
            edited(large_review.clone(), |spec| spec["worker"]["env"][0]["value"] = COUNTER.into()),
            false,
        ),
        ("a repeat of `large`, all keys reversed, a few amounts respelled", respelled(&large_review), true),
        (
            "a repeat of 600 containers, all keys reversed, all amounts respelled",
            respelled(&deployment),
            true,
        ),
    ];
    let services = [site.service(&[]).await, site.service(&["--diff-cache-mib=0"]).await];
    let adapters = [
        site.adapter("production", &[&services[0]], &[]).await,
        site.adapter("production", &[&services[1]], &[]).await,
    ];
    let webhooks = [0, 1]
        .map(|which| Webhook { servers: vec![&services[which].process], ..Webhook::of(&[&adapters[which]]) });
    for (name, body, allowed) in traffic.iter().filter(|(name, ..)| name.contains(&options.only)) {
        compare(options, ["diff cache, in the service", name], &webhooks, body, *allowed).await;
    }

    let port = free_port();
    let collector = Collector::start(port).await;
    let sampler = [("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"), ("OTEL_TRACES_SAMPLER_ARG", "0.01")];
    site.env = Collector::env(port)
        .into_iter()
        .take(1)
        .chain(sampler.map(|(key, value)| (key.to_owned(), value.to_owned())))
        .collect();
    let service = site.service(&[]).await;
    let adapter = site.adapter("production", &[&service], &[]).await;
    let webhooks = [Webhook::of(&[&adapter, &service]), Webhook::of(&[&adapters[0], &services[0]])];
    let allowed = peers::review(options, "cacheruntime-allowed");
    if allowed.name.contains(&options.only) {
        compare(options, ["tracing at 1%, in both", allowed.name], &webhooks, &allowed.body, true).await;
        verdict_e2e::eventually("spans arrive", async || {
            verdict_e2e::holds(!collector.spans().is_empty(), "none")
        })
        .await;
    }
}

async fn compare(
    options: &Options,
    names: [&str; 2],
    webhooks: &[Webhook<'_>; 2],
    body: &Body,
    allowed: bool,
) {
    let samples = alternate(options.rounds, 2, async |which| {
        webhooks[which].measure(body, allowed, Pace::Flat, options.duration()).await
    })
    .await;
    let (with, without) = (samples[0].cpu, samples[1].cpu);
    table::row(&[&names.map(String::from)[..], &[with, without, with / without].map(number)].concat());
}

fn edited(mut review: Value, edit: impl FnOnce(&mut Value)) -> Body {
    edit(&mut review["request"]["object"]["spec"]);
    Body::new(review.to_string())
}

/// The new object has every key of its spec in reverse order, and its amounts in other units.
fn respelled(review: &Value) -> Body {
    fn reversed(value: &Value) -> String {
        match value {
            Value::Object(members) => {
                let members = members
                    .iter()
                    .rev()
                    .map(|(key, value)| format!("{}:{}", Value::from(key.as_str()), reversed(value)));
                format!("{{{}}}", members.collect::<Vec<_>>().join(","))
            }
            Value::Array(items) => format!("[{}]", items.iter().map(reversed).collect::<Vec<_>>().join(",")),
            scalar => {
                let respelling = RESPELLINGS.iter().find(|(usual, _)| scalar == usual);
                respelling.map_or_else(|| scalar.to_string(), |(_, other)| format!("\"{other}\""))
            }
        }
    }
    let mut review = review.clone();
    let spec = std::mem::replace(&mut review["request"]["object"]["spec"], "SPEC".into());
    Body::new(review.to_string().replace("\"SPEC\"", &reversed(&spec)))
}
