//! An UpdatePolicy's `rules`, `unordered` and `defaults`, and steps that may be respellings.

use serde_json::{Value, json};
use verdict_engine::PolicySet;
use verdict_model::{GroupVersionResource, Part, Reply, Topic, Verdict};

use crate::driver;
use crate::support::{CRD, Update, policy, try_load, widget_set};

fn ask(set: &PolicySet, topic: Topic, old: Value, new: Value) -> Verdict {
    driver::decide(set, Update::of_spec(old, new).question(topic), &|_| unreachable!()).0
}

/// Each step is two values of one field, `null` for none, and the words of its denial.
fn assert_steps(settings: &str, field: &str, steps: Value) {
    let set = widget_set(settings);
    for step in steps.as_array().unwrap() {
        let spec = |value: &Value| if value.is_null() { json!({}) } else { json!({ field: value }) };
        let verdict = ask(&set, Topic::default(), spec(&step[0]), spec(&step[1]));
        let (message, words) = (verdict.message(), step[2].as_str());
        assert_eq!(verdict.is_allowed(), words.is_none(), "{settings}: {step}: {message}");
        assert!(message.contains(words.unwrap_or_default()), "{settings}: {step}: {message}");
    }
}

#[test]
fn a_field_may_be_set_once_or_only_grow() {
    let once = "may be set once";
    let steps =
        json!([[null, 1], [0, 1], [1, 1.0], [1, 2, once], [1, null, once], [1, 0, "a zero counts as unset"]]);
    assert_steps("rules: [{paths: [spec.count], allow: [set]}]", "count", steps);
    let steps = json!([
        ["1Gi", "2000Mi"],
        ["1Gi", "1024Mi"],
        ["1Gi", "1G", "may only grow"],
        ["1Gi", null, "may only grow"]
    ]);
    assert_steps("rules: [{paths: [spec.size], allow: [increase]}]", "size", steps);
    let steps = json!([
        ["1h", "59m"],
        ["1h", "60m"],
        ["1h", "61m", "may only shrink"],
        ["1h", "soon", "must be a duration"]
    ]);
    assert_steps("rules: [{paths: [spec.interval], allow: [decrease], as: duration}]", "interval", steps);
    let steps = json!([["1", "1000m"], ["512m", "8h32m", "must be a quantity"]]);
    assert_steps("rules: [{paths: [spec.interval], as: quantity}]", "interval", steps);
}

#[test]
fn a_version_moves_by_its_order_and_step() {
    let steps = json!([
        ["v1.9.0", "1.10.7"],
        ["1.2.0-rc.1", "1.2.0"],
        ["1.2.0", "1.4.0", "one minor version at a time"],
        ["1.9.0", "2.0.0", "one minor version at a time"],
        ["1.2.0", "1.2.0-rc.1", "may only grow"],
        ["1.2.0", "latest", "must be a semantic version"],
    ]);
    assert_steps(
        "rules: [{paths: [spec.interval], allow: [increase], as: semver, maxStep: minor}]",
        "interval",
        steps,
    );
}

#[test]
fn transitions_start_from_the_default_too() {
    let steps = json!([
        ["fast", "safe"],
        [null, "safe"],
        ["safe", "fast", "this value is final"],
        ["safe", null, "final"]
    ]);
    assert_steps("rules: [{paths: [spec.mode], transitions: {fast: [safe]}}]", "mode", steps);
}

#[test]
fn a_denial_names_the_item_of_a_list() {
    let [one, two] = [1, 2].map(|number| json!({ "number": number, "backend": "a" }));
    let steps = json!([
        [[one], [one, two]],
        [[one, two], [two], "spec.listeners[number=1,transport=TCP]: "],
        [[one], [{ "number": 1, "backend": "b" }], "spec.listeners[number=1,transport=TCP].backend: "],
    ]);
    let rules =
        "rules: [{paths: ['spec.listeners[*]'], allow: [set, edit]}, {paths: ['spec.listeners[*].backend']}]";
    assert_steps(rules, "listeners", steps);
    let steps = json!([
        [["a", "b"], ["b", "a"]],
        [["a", "b"], ["b", "a", "c"], "\"c\""],
        [["a", "a", "b"], ["a", "b", "b"], "spec.args"]
    ]);
    assert_steps("unordered: [{path: spec.args}]", "args", steps);
}

#[test]
fn a_second_item_with_an_old_key_cannot_hide_an_edit() {
    let [old, edited, other] =
        [("a", "x"), ("a", "y"), ("b", "y")].map(|(key, value)| json!({ "key": key, "value": value }));
    let steps = json!([
        [[old], [other, old]],
        [[old], [old, edited], "[key=a].value"],
        [[old], [edited, old], "[key=a].value"],
        [[old, edited], [old, edited, other]]
    ]);
    let rules = "rules: [{paths: ['spec.tolerations[*]'], allow: [set, edit]}, {paths: ['spec.tolerations[*].value']}]";
    assert_steps(
        &format!("unordered: [{{path: spec.tolerations, keys: [key]}}], {rules}"),
        "tolerations",
        steps,
    );
}

#[test]
fn a_default_in_the_operators_code_stands_in() {
    assert_steps(
        "defaults: {spec.count: 300}",
        "count",
        json!([[null, 300], [300, null], [null, 301, "spec.count"]]),
    );
}

#[test]
fn a_condition_is_asked_only_about_a_change_and_its_error_never_allows() {
    let set = widget_set(
        "mutable: [spec.enabled], rules: [{paths: [spec.count], allow: [edit], when: object.spec.enabled}]",
    );
    for (new, is_allowed) in [
        (json!({ "count": 2, "enabled": true }), true),
        (json!({ "count": 2, "enabled": false }), false),
        (json!({ "count": 2 }), false),
        (json!({ "count": 1.0 }), true),
    ] {
        assert_eq!(
            ask(&set, Topic::default(), json!({ "count": 1 }), new.clone()).is_allowed(),
            is_allowed,
            "{new}"
        );
    }
}

#[test]
fn no_interface_plainly_allows_a_step_that_may_be_a_change() {
    let step = |set: &PolicySet, topic| {
        ask(set, topic, json!({ "interval": "1h" }), json!({ "interval": "60m", "enabled": false }))
    };
    let [mutate, validate] = [
        || Topic::Mutate { entry: String::new(), allows_mutation: false },
        || Topic::Validate { entry: String::new(), follows_mutation: true },
    ];
    let set = widget_set("");
    let kept = step(&set, mutate());
    let patch: Value = serde_json::from_slice(&kept.decision.patch).unwrap();
    let mut restored = Vec::from_iter(
        patch.as_array().unwrap().iter().map(|one| (one["path"].as_str().unwrap(), &one["value"])),
    );
    restored.sort_by_key(|(path, _)| *path);
    assert_eq!(restored, [("/spec/enabled", &Value::Null), ("/spec/interval", &json!("1h"))]);
    assert!(kept.is_allowed() && kept.warnings.len() == 1, "{:?}", kept.warnings);
    assert!(step(&set, validate()).message().contains("`verdict types`"));
    let asked = step(&set, Topic::Update(None));
    assert!(!asked.is_allowed() && asked.decision.patch == kept.decision.patch);
    assert_eq!(step(&set, Topic::default()).warnings.len(), 1);
    assert!(step(&widget_set("mutable: [spec.interval, spec.enabled]"), mutate()).decision.patch.is_empty());
}

#[test]
fn a_setting_that_can_do_nothing_is_refused() {
    for (settings, words) in [
        ("presence: ['spec.options[*]']", "`presence` does nothing"),
        ("mutable: [spec.enabled], presence: [spec.enabled]", "`presence` does nothing"),
        ("unordered: [{path: spec.count}]", "is no list"),
        ("unordered: [{path: spec.tolerations, keys: [name]}]", "have no field name"),
        ("defaults: {spec.count: many}", "not of that field's type"),
        ("rules: [{paths: [spec.mode], allow: [increase]}]", "has no order"),
        ("rules: [{paths: [spec.count], allow: [increase], maxStep: minor}]", "maxStep needs"),
        ("rules: [{paths: [spec.count], when: 'object.spec.?enabeld.orValue(false)'}]", "enabeld"),
    ] {
        let own = policy("p", &format!("resources: [widgets.example.com], {settings}"));
        let error = try_load(&format!("{CRD}{own}")).unwrap_err();
        assert!(error.contains(words), "{settings}: {error}");
    }
}

#[test]
fn a_rule_about_a_secrets_values_is_never_held_against_their_digests() {
    let resource = GroupVersionResource { group: "", version: "v1", resource: "secrets" };
    let [old, new] = ["YQ==", "Yg=="].map(|value| json!({ "data": { "key": value } }));
    let mut question =
        Update { resource, old, new, ..Update::of_spec(json!({}), json!({})) }.question(Topic::default());
    question.request.omitted = vec![Part::SecretValues];
    for (rule, needs_them) in [("transitions: {YQ==: [Yg==]}", true), ("allow: [set]", false)] {
        let own =
            policy("p", &format!("resources: [secrets], guard: [], rules: [{{paths: ['data[*]'], {rule}}}]"));
        let reply = driver::ask(&try_load(&own).unwrap().set, "default", &question).unwrap();
        assert_eq!(matches!(reply, Reply::Needs(_)), needs_them, "{rule}");
    }
}

#[test]
fn a_default_is_no_way_to_unset_what_can_then_be_set_afresh() {
    let steps = json!([[5, 6], [5, 1, "may only grow"], [5, null, "may only grow or be set"]]);
    assert_steps(
        "defaults: {spec.count: 10}, rules: [{paths: [spec.count], allow: [set, increase]}]",
        "count",
        steps,
    );
    assert_steps(
        "defaults: {spec.count: 10}, rules: [{paths: [spec.count], allow: [increase]}]",
        "count",
        json!([[5, null]]),
    );
}

#[test]
fn a_scale_from_zero_is_judged_from_the_stored_field_which_may_be_absent() {
    let set = widget_set(
        "presence: [spec.count], defaults: {spec.count: 5}, rules: [{paths: [spec.count], allow: [increase]}]",
    );
    for (stored, is_allowed) in [(json!({}), false), (json!({ "count": 0 }), true)] {
        let scale = Update { subresource: "scale", ..Update::of_spec(json!({}), json!({ "replicas": 1 })) };
        let parent = json!({ "metadata": { "name": "one" }, "spec": stored }).to_string();
        let look_up = |_: &_| verdict_model::Answer::Found(parent.clone().into());
        assert_eq!(
            driver::decide(&set, scale.question(Topic::default()), &look_up).0.is_allowed(),
            is_allowed
        );
    }
}

#[test]
fn a_condition_sees_the_stored_status_while_old_values_are_kept() {
    let rule = "guard: [], rules: [{paths: [spec], when: 'has(object.status)'}]";
    let crd = CRD.replace("subresources: {", "subresources: {status: {}, ").replacen(
        "          properties:\n",
        "          properties:\n            status: {type: object}\n",
        1,
    );
    let set = try_load(&(crd + &policy("widgets", &format!("resources: [widgets.example.com], {rule}"))))
        .unwrap()
        .set;
    let mut update = Update::of_spec(json!({ "count": 1 }), json!({ "count": 1, "enabled": false }));
    update.old["status"] = json!({});
    let keeping = update.question(Topic::Mutate { entry: String::new(), allows_mutation: false });
    assert_eq!(driver::decide(&set, keeping, &|_| unreachable!()).0.decision.kept().count(), 1);
}

#[test]
fn a_policy_on_what_no_webhook_is_sent_is_warned_of() {
    let own = policy(
        "hooks",
        "resources: [validatingwebhookconfigurations.admissionregistration.k8s.io], guard: [webhooks]",
    );
    assert!(try_load(&own).unwrap().warnings[0].to_string().contains("no webhook is sent"));
}
