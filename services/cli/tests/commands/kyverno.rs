//! `verdict test` on Kyverno's own tests.

use crate::support::Scratch;

const POLICIES: &str = "
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: named}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}
  matchConditions: [{name: a, expression: object.metadata.name != 'left'}]
  validations: [{expression: object.metadata.name == namespaceObject.metadata.labels.only}]
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: marked}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: 'Object{immutable: true}'}}]
";

fn suite(folder: &str, results: &str) -> Scratch {
    let map = |name| format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n");
    let test = format!(
        "policies: [../policies.yaml]\nresources: [maps.yaml]\nvalues: {{namespaceSelector: [{{name: default, labels: {{only: good}}}}]}}\nresults: [{results}]"
    );
    let scratch = Scratch::empty();
    scratch
        .write("set/policies.yaml", POLICIES)
        .write(&format!("set/{folder}/kyverno-test.yaml"), test)
        .write(&format!("set/{folder}/maps.yaml"), ["good", "bad", "left"].map(map).concat())
        .write(&format!("set/{folder}/patched.yaml"), map("good") + "immutable: true\n" + &map("bad"));
    scratch
}

const RIGHT: &str = "{policy: named, resources: [good], result: pass}, {policy: named, resources: [default/bad], result: fail},
  {policy: named, resources: [left], result: skip}, {policy: marked, resources: [good], result: pass, patchedResources: patched.yaml}";

#[test]
fn each_result_is_a_case_even_in_a_hidden_folder() {
    let scratch = suite(".kyverno-test", RIGHT);
    scratch.verdict("test set").exits(0).prints("4 passed, 0 failed");
    scratch.verdict("test set --filter marked").exits(0).prints("1 passed, 0 failed");
}

#[test]
fn an_ignored_error_in_a_condition_is_a_skip() {
    let scratch = suite("tests", "{policy: named, resources: [good], result: skip}");
    let erring =
        POLICIES.replace("object.metadata.name != 'left'}]", "object.none}]\n  failurePolicy: Ignore");
    scratch.write("set/policies.yaml", erring).verdict("test set").exits(0).prints("1 passed, 0 failed");
}

#[test]
fn a_wrong_expectation_fails() {
    for (result, words) in [
        ("policy: named, resources: [bad], result: pass", "expected pass, got fail"),
        ("policy: named, resources: [left], result: pass", "expected pass, got skip"),
        ("policy: named, resources: [bad], result: fail, operation: DELETE", "expected fail, got no result"),
        (
            "policy: marked, resources: [bad], result: pass, patchedResources: patched.yaml",
            "immutable: expected nothing, got true",
        ),
    ] {
        suite("tests", &format!("{{{result}}}")).verdict("test set").exits(1).prints(words);
    }
    suite("tests", "{policy: nmaed, resources: [bad], result: fail}")
        .verdict("test set")
        .exits(2)
        .complains("did you mean `named`");
}

#[test]
fn a_test_and_its_fixtures_are_no_part_of_the_policy_set() {
    let scratch = suite("tests", RIGHT);
    scratch.write("secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a}}");
    let ran = scratch.verdict("check --policies set secret.yaml").exits(0);
    assert!(!ran.stderr.contains("set/tests"), "{}", ran.stderr);
}

#[test]
fn the_values_name_the_kinds_of_subresources() {
    let policy = "
apiVersion: admissionregistration.k8s.io/v1alpha1
kind: MutatingAdmissionPolicy
metadata: {name: zoned}
spec:
  reinvocationPolicy: Never
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]}
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: \"add\", path: \"/metadata/labels\", value: {\"zone\": \"a\"}}]'}}]
";
    let binding =
        |more| format!("apiVersion: v1\nkind: Binding\nmetadata: {{name: web{more}}}\ntarget: {{name: a}}\n");
    let run = |subresource: &str| {
        let values = format!(
            "{{subresources: [{{parentResource: {{version: v1}}, subresource: {{version: v1, {subresource}}}}}]}}"
        );
        let result = "{policy: zoned, resources: [web], result: pass, patchedResources: patched.yaml}";
        Scratch::empty()
            .write("policy.yaml", policy)
            .write("binding.yaml", binding(""))
            .write("patched.yaml", binding(", labels: {zone: a}"))
            .write("kyverno-test.yaml", format!("policies: [policy.yaml]\nresources: [binding.yaml]\nvalues: {values}\nresults: [{result}]"))
            .verdict("test .")
    };
    run("kind: Binding, name: pods/binding").exits(0).prints("1 passed, 0 failed");
    run("kind: Eviction, name: pods/eviction").exits(1).prints("metadata.labels: expected");
    run("kind: Binding, name: binding").exits(2);
}
