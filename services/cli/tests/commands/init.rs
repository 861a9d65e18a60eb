//! `verdict init`, the schemas for editors, and completions.

use std::fs;

use crate::support::{Scratch, in_repository};

#[test]
fn a_starter_passes_its_own_cases() {
    for resource in
        ["deployments.apps", "Service", "cm", "secrets", "hpa", "roles", "cronjobs", "widgets.example.com"]
    {
        let scratch = Scratch::empty();
        scratch.verdict(&format!("init {resource}")).exits(0);
        assert_eq!(scratch.verdict("test --require-coverage policies").exits(0).stderr, "", "{resource}");
    }
}

#[test]
fn it_overwrites_nothing_and_names_the_nearest_resource() {
    let scratch = Scratch::empty();
    scratch.write("policies/services.cases.yaml", "mine");
    scratch.verdict("init services").exits(2).complains("exists already");
    assert_eq!(scratch.read("policies/services.cases.yaml"), "mine");
    assert!(!scratch.path().join("policies/services.yaml").exists());
    scratch.verdict("init deploymnts").exits(2).complains("did you mean deployments?");
}

#[test]
fn a_crd_is_copied_only_if_it_lies_elsewhere_and_cannot_name_a_path() {
    let crd = fs::read_to_string(in_repository("examples/tutorial/crd.yaml")).unwrap();
    let scratch = Scratch::empty();
    scratch
        .write("policies/crd.yaml", &crd)
        .write("odd.yaml", crd.replace("plural: queues", "plural: ../queues"));
    scratch.shell("verdict init policies/crd.yaml; verdict test policies").exits(0);
    scratch.verdict("init odd.yaml --out odd").exits(2).complains("not the name of a resource");
}

#[test]
fn the_committed_schemas_are_current() {
    let scratch = Scratch::empty();
    scratch.verdict("init services").exits(0);
    let ran = scratch.shell(&format!("diff -r policies/.schemas '{}'", in_repository("schemas").display()));
    assert_eq!(ran.code, 0, "copy the .schemas that `verdict init` writes to schemas/\n{}", ran.stdout);
}

#[test]
fn completions_know_the_flags() {
    Scratch::empty().verdict("completions bash").exits(0).prints("--main-container");
}

fn definition(plural: &str, group: &str, properties: &str) -> String {
    format!(
        "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: {plural}.{group}}}\n\
         spec: {{group: {group}, scope: Namespaced, names: {{plural: {plural}, kind: K{plural}}}, versions: [{{name: v1, \
         served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, properties: {{{properties}}}}}}}}}]}}\n"
    )
}

#[test]
fn a_bundle_gets_a_policy_for_each_resource_and_denies_only_where_no_controller_seems_to_write() {
    let spec = |field: &str| format!("spec: {{type: object, properties: {{{field}}}}}");
    let first = [
        definition("pools", "a.example.com", &spec("ports: {type: array, items: {type: integer}}")),
        definition("pools", "b.example.com", &spec("providerID: {type: string}")),
        definition("reports", "a.example.com", "results: {type: string}, summary: {type: integer}"),
    ];
    let second = [
        definition(
            "hosts",
            "a.example.com",
            &spec("ip: {type: string, description: It is set by the controller.}"),
        ),
        definition("marks", "a.example.com", "status: {type: object}"),
    ];
    let scratch = Scratch::empty();
    scratch.write("first.yaml", first.concat()).write("second.yaml", second.concat());
    scratch
        .verdict("init first.yaml second.yaml services")
        .exits(0)
        .complains("marks.a.example.com has no field");
    scratch.verdict("test --require-coverage policies").exits(0);
    for (name, action) in [
        ("pools-a-example-com", "Deny"),
        ("pools-b-example-com", "Warn"),
        ("reports", "Warn"),
        ("hosts", "Warn"),
        ("services", "Deny"),
    ] {
        assert!(
            scratch.read(&format!("policies/{name}.yaml")).contains(&format!("\n  action: {action}\n")),
            "{name}"
        );
    }
}

#[test]
fn the_rules_in_the_comments_load_once_uncommented() {
    let scratch = Scratch::empty();
    scratch.verdict("init widgets.example.com").exits(0);
    let uncommented = scratch
        .read("policies/widgets.yaml")
        .replace("# rules:", "rules:")
        .replace("#   - {paths", "  - {paths");
    scratch.write("policies/widgets.yaml", uncommented).verdict("test policies").exits(0);
}

#[test]
fn go_source_gives_each_crd_its_types() {
    let scratch = Scratch::empty();
    scratch
        .write(
            "crd.yaml",
            definition("pools", "example.com", "spec: {type: object, properties: {spot: {type: boolean}}}"),
        )
        .write("api/go.mod", "module example.com/api\n")
        .write(
            "api/v1/types.go",
            "// +groupName=example.com\npackage v1\ntype Kpools struct { Spec Spec `json:\"spec\"` }\n\
             type Spec struct { Spot *bool `json:\"spot,omitempty\"` }\n",
        )
        .write("old.yaml", "{apiVersion: example.com/v1, kind: Kpools, metadata: {name: a}, spec: {}}")
        .write(
            "new.yaml",
            "{apiVersion: example.com/v1, kind: Kpools, metadata: {name: a}, spec: {spot: false}}",
        );
    scratch.verdict("init crd.yaml --out plain").exits(0);
    scratch.verdict("check --policies plain --old old.yaml new.yaml").exits(0).prints("spec.spot");
    scratch.verdict("init crd.yaml --go api").exits(0);
    scratch.verdict("check --policies policies --old old.yaml new.yaml").exits(1).prints("spec.spot");
}

#[test]
fn a_crd_may_be_repeated_but_not_contradicted() {
    let crd = fs::read_to_string(in_repository("examples/tutorial/crd.yaml")).unwrap();
    let scratch = Scratch::empty();
    scratch.write("a.yaml", &crd).write("b.yaml", &crd).write("c.yaml", crd.replace("Namespaced", "Cluster"));
    scratch.verdict("init a.yaml c.yaml").exits(2).complains("has another definition in a.yaml");
    scratch.shell("verdict init a.yaml b.yaml; verdict test policies").exits(0);
}
