//! `verdict diff`.

use serde_json::json;

use crate::support::{Scratch, WEB};

#[test]
fn it_shows_what_changed_in_meaning() {
    let scratch = Scratch::new();
    let with = |rest: &str| format!("{WEB}          {rest}\n");
    scratch.write("a.yaml", with("resources: {limits: {memory: 1Gi, cpu: 0.5}}"));
    scratch.write("b.yaml", with("resources: {limits: {cpu: 500m, memory: 1024Mi}}"));
    assert_eq!(scratch.verdict("diff a.yaml b.yaml").exits(0).stdout, "");

    scratch.write("b.yaml", with("env: [{name: MODE, value: fast}]").replace("replicas: 2", "replicas: 3"));
    let expected = "\
Deployment web
  ~ spec.replicas: 2 -> 3
  + spec.template.spec.containers[name=app].env[name=MODE]:
    + name: MODE
    + value: fast
";
    assert_eq!(scratch.verdict("diff web.yaml - < b.yaml").exits(1).stdout, expected);
    let lines = scratch.verdict("diff web.yaml b.yaml --ignore spec.template -o json").exits(1).lines();
    assert_eq!(
        lines[0]["changes"],
        json!([{ "path": "spec.replicas", "change": "replaced", "old": 2, "new": 3 }])
    );
    scratch.verdict("diff web.yaml b.yaml --only metadata").exits(0);
    scratch.verdict("diff web.yaml missing.yaml").exits(2).complains("cannot read missing.yaml");
}

#[test]
fn a_long_text_is_compared_by_lines() {
    let config = |middle: &str| {
        let text = format!("{0}{middle}\n{0}", "same\n".repeat(50));
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "c" }, "data": { "app.ini": text } }).to_string()
    };
    let ran = Scratch::empty()
        .write("a.json", config("x=1"))
        .write("b.json", config("x=2"))
        .verdict("diff a.json b.json");
    assert_eq!(ran.exits(1).prints("    - x=1\n    + x=2\n").stdout.lines().count(), 8);
}

#[test]
fn it_takes_the_arguments_in_kubectls_order() {
    let scratch = Scratch::empty();
    scratch
        .write("LIVE-1/apps.v1.Deployment.default.web", WEB)
        .write("LIVE-1/apps.v1.Deployment.default.new", "");
    scratch.write("MERGED-2/apps.v1.Deployment.default.web", WEB);
    scratch.verdict("LIVE-1 MERGED-2 diff").exits(0);
    scratch.write("MERGED-2/apps.v1.Deployment.default.new", WEB.replace("name: web", "name: new"));
    scratch.verdict("LIVE-1 MERGED-2").exits(1).prints("+ Deployment new");
    scratch.verdict("MERGED-2 LIVE-1 diff -o json").exits(1).prints("\"removed\"");
}
