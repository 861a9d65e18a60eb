//! How the cost grows with the job, and how long a large set takes to load.

use std::time::Instant;

use serde_json::Value;
use verdict_e2e::{Site, fixtures};

use crate::body::Body;
use crate::measure::{Pace, Webhook, alternate, median};
use crate::table::{self, number};
use crate::{Options, workloads};

/// Something that grows, and the policies and the request for each size of it.
struct Growth {
    name: &'static str,
    size: usize,
    policies: fn(usize) -> String,
    request: fn(usize) -> Value,
    allowed: bool,
}

const OBJECT: Growth = Growth {
    name: "keys of the object",
    size: 1000,
    policies: |_| workloads::POLICIES.to_owned(),
    request: workloads::config_map_update,
    allowed: true,
};
const LIST: Growth = Growth {
    name: "items of a keyed list",
    size: 100,
    request: |size| workloads::deployment_update(size, false),
    ..OBJECT
};
const GROWTHS: [Growth; 4] = [
    OBJECT,
    LIST,
    Growth {
        name: "violations",
        request: |size| workloads::deployment_update(size, true),
        allowed: false,
        ..LIST
    },
    Growth {
        name: "matching policies",
        policies: |count| update_policies(count, 1),
        request: |_| workloads::deployment_update(2, false),
        ..LIST
    },
];

pub async fn run(options: &Options) {
    table::header(
        "Ten times the job, in CPU µs of adapter and service",
        &["What grows", "From", "µs", "At ten times", "Ratio"],
    );
    for Growth { name, size, policies, request, allowed } in
        GROWTHS.into_iter().filter(|growth| growth.name.contains(&options.only))
    {
        let mut runs = Vec::new();
        for size in [size, 10 * size] {
            let site = Site::new(&policies(size)).await;
            let service = site.service(&[]).await;
            runs.push((
                site.adapter("production", &[&service], &[]).await,
                service,
                Body::new(fixtures::review(&request(size))),
                site,
            ));
        }
        let samples = alternate(options.rounds, 2, async |which| {
            let (adapter, service, body, _) = &runs[which];
            Webhook::of(&[adapter, service]).measure(body, allowed, Pace::Flat, options.duration()).await
        })
        .await;
        table::row(&[
            name.into(),
            size.to_string(),
            number(samples[0].cpu),
            number(samples[1].cpu),
            number(samples[1].cpu / samples[0].cpu),
        ]);
    }

    table::header("From start to ready", &["Policies", "ms"]);
    let stock = options.input("cases/vap-bench/policies.yaml");
    for (name, policies) in [
        ("1,000 UpdatePolicies", update_policies(1000, 1000)),
        ("1,000 ValidatingAdmissionPolicies", crate::vap::copies(&stock, 50)),
    ] {
        let site = Site::new(&policies).await;
        let mut times = Vec::new();
        for _ in 0..options.rounds {
            let started = Instant::now();
            let _service = site.service(&[]).await;
            times.push(started.elapsed().as_secs_f64() * 1e3);
        }
        table::row(&[name.into(), number(median(times))]);
    }
}

/// Policies for Deployments that all differ. One in `teams` selects the namespace `shop`.
pub fn update_policies(count: usize, teams: usize) -> String {
    let policy = |number: usize| {
        let team =
            if number.is_multiple_of(teams) { "shop".to_owned() } else { format!("team-{}", number % teams) };
        format!(
            "---\napiVersion: verdict.dev/v1\nkind: UpdatePolicy\nmetadata: {{name: policy-{number}}}\nspec:\n  resources: [deployments.apps]\n  \
             namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {team}}}}}\n  \
             mutable: ['spec.template.spec.containers[*].image', 'spec.template.metadata.labels[key-{number}]']\n"
        )
    };
    (0..count).map(policy).collect()
}
