//! How `verdict check` grows with its input.

use serde_json::{Value, json};
use tokio::process::Command;
use verdict_e2e::{Site, verdict};

use crate::Options;
use crate::table::{self, mebibytes, number};

const KINDS: [usize; 2] = [1_000, 10_000];
const VIOLATIONS: usize = 30_000;
/// Prints peak KiB, then user and system seconds. GNU time cuts seconds to hundredths, too coarse for the small run.
const TIMED: &str = r#"TIMEFORMAT='%3U %3S'; time /usr/bin/time -f %M "$@""#;

pub async fn run(options: &Options) {
    let site = Site::new("").await;
    let columns = KINDS.map(|count| count.to_string());
    table::header(
        "CPU seconds of `check`, for so many CRDs, policies and edits",
        &["CRDs are", &columns[0], &columns[1], "Ratio"],
    );
    for (row, file) in
        [("among the policies", "policies/crds.json"), ("among the manifests", "new/crds.json")]
    {
        let mut seconds = Vec::new();
        for count in KINDS.into_iter().filter(|_| row.contains(&options.only)) {
            site.write(file, lines(count, definition));
            site.write("policies/main.yaml", lines(count, policy));
            site.write("old.json", lines(count, |kind| object(kind, "a", "old")));
            site.write("new/objects.json", lines(count, |kind| object(kind, "a", "new")));
            seconds.push(measure(&site, options, "json", count).await.0);
            site.write(file, "");
        }
        if let [small, large] = seconds[..] {
            table::row(&[row.to_owned(), number(small), number(large), number(large / small)]);
        }
    }

    table::header(&format!("Peak MiB of `check` with {VIOLATIONS} violations"), &["Output", "MiB"]);
    site.write("policies/main.yaml", format!("{}{}", definition(0), policy(0)));
    site.write("old.json", lines(VIOLATIONS, |name| object(0, &format!("n{name}"), "old")));
    site.write("new/objects.json", lines(VIOLATIONS, |name| object(0, &format!("n{name}"), "new")));
    for format in ["text", "json", "sarif"].into_iter().filter(|format| format.contains(&options.only)) {
        table::row(&[format.to_owned(), mebibytes(measure(&site, options, format, VIOLATIONS).await.1)]);
    }
}

/// The median run's CPU seconds and peak bytes.
async fn measure(site: &Site, options: &Options, format: &str, denials: usize) -> (f64, u64) {
    let mut samples = Vec::new();
    for _ in 0..options.rounds {
        let mut command = Command::new("bash");
        command.args(["-c", TIMED, "-"]).arg(verdict()).current_dir(site.path(""));
        command.args(["check", "-p", "policies", "--old", "old.json", "-o", format, "new"]);
        let output = verdict_e2e::run(&mut command, "").await;
        assert!(
            output.code == Some(1) && output.stdout.matches("may not change").count() >= denials,
            "{}",
            output.stderr
        );
        let figures = output.stderr.split_whitespace().rev().take(3);
        let figures: Vec<f64> = figures.map(|figure| figure.parse().expect("a number")).collect();
        samples.push((figures[0] + figures[1], figures[2] as u64 * 1024));
    }
    samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    samples[samples.len() / 2]
}

fn lines(count: usize, one: impl Fn(usize) -> Value) -> String {
    (0..count).map(|number| format!("{}\n", one(number))).collect()
}

fn definition(kind: usize) -> Value {
    let spec = json!({ "type": "object", "properties": { "zone": { "type": "string" } } });
    let schema = json!({ "openAPIV3Schema": { "type": "object", "properties": { "spec": spec } } });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": { "name": format!("k{kind}s.example.com") },
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": { "kind": format!("K{kind}"), "plural": format!("k{kind}s") },
            "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
        },
    })
}

fn policy(kind: usize) -> Value {
    let spec = json!({ "resources": [format!("k{kind}s.example.com")] });
    json!({ "apiVersion": "verdict.dev/v1", "kind": "UpdatePolicy", "metadata": { "name": format!("p{kind}") }, "spec": spec })
}

fn object(kind: usize, name: &str, zone: &str) -> Value {
    json!({ "apiVersion": "example.com/v1", "kind": format!("K{kind}"), "metadata": { "name": name }, "spec": { "zone": zone } })
}
