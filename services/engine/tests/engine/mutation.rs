//! The mutating phase, by way of MutatingAdmissionPolicy.

use serde_json::{Value, json};
use verdict_engine::PolicySet;
use verdict_model::{
    AdmissionRequest, GroupVersionResource, Need, Operation, Part, Question, Reply, Topic, Verdict,
};

use crate::driver;
use crate::support::{policy, try_load};

const DIGEST: &str = "0123456789012345678901234567890123456789012=";

/// A policy and its binding. `constraints` and `spec` are the insides of YAML flow mappings.
pub fn mutator(name: &str, constraints: &str, spec: &str, expression: &str) -> String {
    let [patch_type, field] = if expression.starts_with("Object") {
        ["ApplyConfiguration", "applyConfiguration"]
    } else {
        ["JSONPatch", "jsonPatch"]
    };
    let reinvocation = if spec.contains("reinvocationPolicy") { "" } else { "reinvocationPolicy: Never," };
    let head = format!(
        "---\napiVersion: admissionregistration.k8s.io/v1\nmetadata: {{name: {name}}}\nkind: MutatingAdmissionPolicy"
    );
    format!(
        "{head}\nspec: {{matchConstraints: {{{constraints}}}, mutations: [{{patchType: {patch_type}, {field}: {{expression: {}}}}}], {reinvocation} {spec}}}\n\
         {head}Binding\nspec: {{policyName: {name}}}\n",
        json!(expression)
    )
}

const EVERYTHING: &str =
    "resourceRules: [{apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: ['*']}]";

fn appender(name: &str, spec: &str) -> String {
    mutator(name, EVERYTHING, spec, &format!("Object{{data: {{'trail': object.data.trail + '{name}'}}}}"))
}

fn set_of(documents: &[String]) -> PolicySet {
    try_load(&documents.concat()).unwrap().set
}

fn question(resource: &str, object: &Value, entry: &str) -> Question {
    let request = AdmissionRequest {
        resource: GroupVersionResource { group: "", version: "v1", resource }.into_owned(),
        namespace: "shop".into(),
        object: object.to_string().into(),
        ..AdmissionRequest::default()
    };
    Question::new(Topic::Mutate { entry: entry.into(), allows_mutation: true }, request)
}

fn trail(entry: &str) -> Question {
    question("configmaps", &json!({ "metadata": {}, "data": { "trail": "-" } }), entry)
}

fn decide(set: &PolicySet, question: &Question) -> Verdict {
    driver::ask(set, "default", question).unwrap().done().unwrap()
}

fn patch(verdict: &Verdict) -> Value {
    serde_json::from_slice(&verdict.decision.patch).unwrap_or_default()
}

#[test]
fn policies_run_by_name_and_then_those_that_ask_to_be_reinvoked() {
    let set = set_of(&[appender("c", ""), appender("a", "reinvocationPolicy: IfNeeded"), appender("b", "")]);
    let verdict = decide(&set, &trail(""));
    assert_eq!(patch(&verdict), json!([{ "op": "replace", "path": "/data/trail", "value": "-abca" }]));
    assert!(verdict.decision.results.iter().all(|result| result.changed == ["data[trail]"]));
}

#[test]
fn nothing_changes_for_a_caller_that_does_not_allow_it() {
    let question =
        Question { topic: Topic::Mutate { entry: String::new(), allows_mutation: false }, ..trail("") };
    let verdict = decide(&set_of(&[appender("a", "")]), &question);
    assert!(verdict.decision.patch.is_empty() && verdict.decision.results.is_empty());
}

#[test]
fn the_entries_of_an_older_plan_apply_each_policy_once() {
    let older = set_of(&[
        appender("a", "reinvocationPolicy: IfNeeded, failurePolicy: Ignore"),
        policy("u", "resources: [configmaps], guard: [data]"),
    ]);
    let newer = set_of(&[appender("a", ""), appender("b", "reinvocationPolicy: IfNeeded")]);
    let view = older.view("default").unwrap();
    let mut values = Vec::new();
    for reinvoked in [false, true] {
        let entry = view
            .plan(&older)
            .mutating_entries
            .iter()
            .find(|entry| entry.filter.reinvoked == reinvoked)
            .unwrap();
        values.push(patch(&decide(&newer, &trail(&entry.id)))[0]["value"].clone());
    }
    assert_eq!(values, [json!("-abb"), Value::Null]);
}

#[test]
fn nothing_that_was_held_back_is_read_or_written() {
    let secret =
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "s" }, "data": { "a": DIGEST } });
    let step = |fields: &str| format!("[JSONPatch{{{fields}}}]");
    for (expression, needed) in [
        ("Object{metadata: Object.metadata{labels: {'a': 'b'}}, data: {'b': 'eA=='}}".to_owned(), None),
        (step("op: 'remove', path: '/data/a'"), None),
        ("Object{data: {'b': object.data.a}}".to_owned(), Some(Part::SecretValues)),
        (format!("Object{{type: 'x{DIGEST}'}}"), Some(Part::SecretValues)),
        (step("op: 'replace', path: '/data', value: object.data"), Some(Part::SecretValues)),
        (step("op: 'copy', from: '/data/a', path: '/data/b'"), Some(Part::SecretValues)),
        (step("op: 'move', from: 'x/data', path: '/stringData'"), Some(Part::SecretValues)),
        (step("op: 'test', path: '/data/a', value: 'eA=='"), Some(Part::SecretValues)),
        (step("op: 'replace', path: '/metadata', value: {'name': 's'}"), Some(Part::ManagedFields)),
        (step("op: 'remove', path: '/metadata/managedFields/0'"), Some(Part::ManagedFields)),
        (step("op: 'replace', path: '', value: {'kind': 'Secret'}"), Some(Part::ManagedFields)),
    ] {
        let mut question = question("secrets", &secret, "");
        question.request.omitted = vec![Part::ManagedFields, Part::SecretValues];
        match driver::ask(&set_of(&[mutator("p", EVERYTHING, "", &expression)]), "default", &question)
            .unwrap()
        {
            Reply::Needs(needs) => assert_eq!(needs, Vec::from_iter(needed.map(Need::Part)), "{expression}"),
            Reply::Done(verdict) => {
                assert!(needed.is_none() && patch(&verdict).is_array(), "{expression}: {verdict:?}");
                assert!(!patch(&verdict).to_string().contains(DIGEST));
            }
        }
    }
}

#[test]
fn a_value_that_one_policy_copies_out_of_a_secret_keeps_the_next_ones_words_out_of_logs() {
    let copy = mutator("a", EVERYTHING, "", "[JSONPatch{op: 'copy', from: '/data/a', path: '/type'}]");
    let quote = mutator("b", EVERYTHING, "", "Object{type: {'k': 'v'}[object.type]}");
    let verdict = decide(
        &set_of(&[copy, quote]),
        &question("secrets", &json!({ "metadata": {}, "data": { "a": "eA==" } }), ""),
    );
    assert!(!verdict.is_allowed() && verdict.decision.results.iter().all(|result| result.quotes_secret));
}

#[test]
fn a_change_that_an_update_policy_forbids_is_denied_in_both_names() {
    let mut question = trail("");
    (question.request.operation, question.request.old_object) =
        (Operation::Update, question.request.object.clone());
    let with_guard = |guard: &str| {
        set_of(&[appender("a", ""), policy("frozen", &format!("resources: [configmaps], guard: [{guard}]"))])
    };
    let verdict = decide(&with_guard("data"), &question);
    for words in ["UpdatePolicy \"frozen\"", "MutatingAdmissionPolicy \"a\" changed data[trail]"] {
        assert!(verdict.message().contains(words), "{}", verdict.message());
    }
    assert!(verdict.decision.patch.is_empty() && decide(&with_guard("binaryData"), &question).is_allowed());
}

#[test]
fn a_failed_mutation_denies_as_in_the_api_server_or_is_logged() {
    let broken = |spec| {
        set_of(&[
            mutator("p", EVERYTHING, spec, "Object{data: {'a': object.data.absent}}"),
            appender("z", ""),
        ])
    };
    let denied = decide(&broken(""), &trail(""));
    assert_eq!((denied.code(), denied.reason(), patch(&denied)), (403, "Invalid", Value::Null));
    assert!(denied.message().starts_with("policy 'p' with binding 'p' denied request: "));
    let ignored = decide(&broken("failurePolicy: Ignore"), &trail(""));
    assert_eq!(
        (ignored.decision.failures().count(), ignored.warnings.len(), patch(&ignored)[0]["value"].take()),
        (1, 0, json!("-z"))
    );
}

#[test]
fn one_policy_in_two_versions_of_its_api_is_refused() {
    let twice = appender("a", "") + &appender("a", "").replace("k8s.io/v1", "k8s.io/v1beta1");
    assert!(try_load(&twice).err().unwrap().contains("a second MutatingAdmissionPolicy"));
}

#[test]
fn a_change_that_may_never_be_stored_is_left_to_validation() {
    let service = json!({ "metadata": {}, "spec": { "ports": [{ "port": 80, "protocol": "TCP", "nodePort": 30000 }] } });
    for (resource, object, operation) in [
        (
            "secrets",
            json!({ "metadata": {}, "data": { "a": DIGEST } }),
            "op: 'add', path: '/data/a', value: 'eA=='",
        ),
        ("services", service, "op: 'remove', path: '/spec/ports/0/nodePort'"),
    ] {
        let guard = if resource == "secrets" { "data" } else { "spec" };
        let frozen = policy("frozen", &format!("resources: [{resource}], guard: [{guard}]"));
        let set = set_of(&[mutator("a", EVERYTHING, "", &format!("[JSONPatch{{{operation}}}]")), frozen]);
        let mut question = question(resource, &object, "");
        let request = &mut question.request;
        (request.operation, request.old_object) = (Operation::Update, request.object.clone());
        request.omitted = vec![Part::SecretValues];
        let verdict = decide(&set, &question);
        assert!(verdict.is_allowed() && patch(&verdict).is_array(), "{resource}: {}", verdict.message());
    }
}

#[test]
fn a_policy_is_reinvoked_for_a_label_of_the_writers_that_another_could_have_added() {
    let selected = format!("{EVERYTHING}, objectSelector: {{matchLabels: {{tier: app}}}}");
    let set = set_of(&[
        mutator("harden", &selected, "reinvocationPolicy: IfNeeded", "Object{data: {'hardened': 'yes'}}"),
        mutator("label", EVERYTHING, "", "Object{metadata: Object.metadata{labels: {'tier': 'app'}}}"),
    ]);
    let view = set.view("default").unwrap();
    let again = view.plan(&set).mutating_entries.iter().find(|entry| entry.filter.reinvoked).unwrap();
    for (owned, is_applied) in [(json!({ "f:tier": {} }), true), (json!({}), false)] {
        let owners = json!([{ "manager": "kubectl", "fieldsV1": { "f:metadata": { "f:labels": owned } } }]);
        let object = json!({ "metadata": { "labels": { "tier": "app" }, "managedFields": owners } });
        let verdict = decide(&set, &question("configmaps", &object, &again.id));
        assert_eq!(patch(&verdict).is_array(), is_applied);
    }
}
