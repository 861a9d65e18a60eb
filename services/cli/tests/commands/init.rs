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
