//! UpdatePolicy, the fields that all policies share, and what the Plan makes of them.

use serde_json::{Value, json};
use verdict_model::{Action, GroupVersionResource, Need, Reason, Topic};

use crate::driver;
use crate::support::{CRD, Update, policy, try_load, widget_set};

#[test]
fn a_change_counts_by_its_meaning() {
    let set = widget_set("");
    for (old, new, expected) in [
        (
            json!({}),
            json!({"count": 0, "enabled": false, "interval": "0s", "size": "0", "port": 0, "args": [], "options": {}}),
            vec![],
        ),
        (
            json!({}),
            json!({"mode": "fast", "retry": {"attempts": 3}, "since": "0001-01-01T00:00:00Z", "new": null}),
            vec![],
        ),
        (
            json!({"size": "2Gi", "interval": "1h", "count": 1}),
            json!({"size": 2147483648_u64, "interval": "1h0m0s", "count": 1.0}),
            vec![],
        ),
        (json!({"since": "2030-01-01T01:00:00.5+01:00"}), json!({"since": "2030-01-01T00:00:00Z"}), vec![]),
        (json!({"zones": ["a", "b"]}), json!({"zones": ["b", "a"]}), vec![]),
        (
            json!({"spans": [{"size": "1Ki"}, {"size": 1}]}),
            json!({"spans": [{"size": 1, "shared": false}, {"size": 1024}]}),
            vec![],
        ),
        (
            json!({"listeners": [{"number": 53}]}),
            json!({"listeners": [{"number": 53, "transport": "TCP"}]}),
            vec![],
        ),
        (json!({}), json!({"interval": "0", "port": "0"}), vec!["spec.interval", "spec.port"]),
        (
            json!({"port": 80, "options": {"a": "1Gi"}}),
            json!({"port": "80", "options": {"a": "1024Mi"}}),
            vec!["spec.options[a]", "spec.port"],
        ),
        (
            json!({}),
            json!({"options": {"a=b": ""}, "limits": {"cpu": 0}}),
            vec!["spec.limits[cpu]", r"spec.options[a\=b]"],
        ),
        (
            json!({"retry": {"attempts": 0}, "mode": "safe"}),
            json!({}),
            vec!["spec.mode", "spec.retry.attempts"],
        ),
        (
            json!({"args": ["a", "b"], "zones": ["a"]}),
            json!({"args": ["b", "b"], "zones": ["b"]}),
            vec!["spec.args[0]", "spec.zones"],
        ),
        (
            json!({"spans": [{"size": 1}]}),
            json!({"spans": [{"size": 1, "shared": true}]}),
            vec!["spec.spans"],
        ),
        (
            json!({"listeners": [{"number": 1}, {"number": 2}]}),
            json!({"listeners": [{"number": 2}, {"number": 1}]}),
            vec!["spec.listeners"],
        ),
        (json!({}), json!({"listeners": [{"number": 53}]}), vec!["spec.listeners[number=53,transport=TCP]"]),
        (
            json!({"tolerations": [{}]}),
            json!({"tolerations": [{"key": "", "tolerationSeconds": 0}]}),
            vec!["spec.tolerations[0].tolerationSeconds"],
        ),
        (json!({"raw": {}}), json!({"raw": {"a": null, "b": []}}), vec!["spec.raw.a", "spec.raw.b"]),
        (json!({"count": 9007199254740993_u64}), json!({"count": 9007199254740992_u64}), vec!["spec.count"]),
    ] {
        assert_eq!(Update::of_spec(old.clone(), new.clone()).refused(&set), expected, "{old} to {new}");
    }
}

#[test]
fn patterns_choose_what_counts() {
    let listeners = |items| json!({ "listeners": items });
    let one = "'spec.listeners[number=1,transport=TCP].backend'";
    for (rules, old, new, refused) in [
        (
            "mutable: ['spec.listeners[*].backend']".into(),
            listeners(json!([{"number": 1}])),
            listeners(json!([{"number": 1, "backend": "b"}])),
            false,
        ),
        ("mutable: ['spec.listeners[*].backend']".into(), json!({}), listeners(json!([{"number": 1}])), true),
        (
            "mutable: ['spec.options[log.*]']".into(),
            json!({}),
            json!({"options": {"log.level": "debug"}}),
            false,
        ),
        (
            "mutable: ['spec.options[log]']".into(),
            json!({}),
            json!({"options": {"log.level": "debug"}}),
            true,
        ),
        ("guard: ['spec.args[0]']".into(), json!({"args": ["a"]}), json!({"args": ["a", "b"]}), true),
        ("presence: [spec.enabled]".into(), json!({}), json!({"enabled": false}), true),
        (
            "loose: [spec.raw]".into(),
            json!({"raw": {"size": "1Ki"}}),
            json!({"raw": {"size": 1024, "a": {"b": "", "c": 0}}}),
            false,
        ),
        ("loose: [spec.raw]".into(), json!({"raw": {"unit": "m"}}), json!({"raw": {"unit": "k"}}), true),
        (
            format!("guard: [{one}]"),
            listeners(json!([{"number": 1}])),
            listeners(json!([{"number": 1}, {"number": 2}])),
            false,
        ),
        // A repeated key turns the list atomic, and must not get around the guard.
        (
            format!("guard: [{one}]"),
            listeners(json!([{"number": 1}, {"number": 2}])),
            listeners(json!([{"number": 1}, {"number": 1, "backend": "x"}])),
            true,
        ),
    ] {
        let rules: String = rules;
        assert_eq!(
            !Update::of_spec(old, new.clone()).refused(&widget_set(&rules)).is_empty(),
            refused,
            "{rules}: {new}"
        );
    }
}

#[test]
fn says_what_it_assumed_and_when_the_schema_was_missing() {
    let update = Update::of_spec(json!({"size": "1Ki"}), json!({"size": 1024, "enabled": false}));
    assert_eq!(
        update.ask(&widget_set(""), |verdict| verdict.decision.assumed_equal.clone()).unwrap(),
        ["spec.enabled"]
    );
    let bare = try_load(&policy("widgets", "resources: [widgets.example.com]")).unwrap().set;
    assert_eq!(update.refused(&bare), ["spec.size", "spec.enabled"]);
    assert!(
        update.ask(&bare, |verdict| verdict.message().contains("schema of widgets was missing")).unwrap()
    );
}

#[test]
fn a_round_trip_never_leaves_a_block_without_a_required_field() {
    let set = widget_set("mutable: [spec.backup.paused, spec.backup.target.url, spec.retry.attempts]");
    let kept = |old: &Value, new: &Value| {
        let topic = Topic::Mutate { entry: String::new(), allows_mutation: false };
        let question = Update::of_spec(old.clone(), new.clone()).question(topic);
        let verdict = driver::ask(&set, "default", &question).unwrap().done().unwrap();
        Vec::from_iter(verdict.decision.kept().map(|kept| kept.field.clone()))
    };
    let target = json!({"remote": false, "url": ""});
    for (block, expected) in [
        (json!({"backup": {"paused": false, "target": {"remote": false}}}), vec!["spec.backup"]),
        (json!({"backup": {"target": target}}), vec!["spec.backup"]),
        // An edit of a mutable field is never undone.
        (json!({"backup": {"paused": true, "verify": false}}), vec!["spec.backup.verify"]),
        (json!({"backup": {"paused": true, "target": target}}), vec!["spec.backup.target"]),
        (json!({"backup": {"paused": false, "target": {"url": ""}}}), vec![]),
        (json!({"retry": {"attempts": 3, "jitter": false}}), vec!["spec.retry.jitter"]),
    ] {
        assert_eq!(kept(&json!({}), &block), expected, "adding {block}");
        assert_eq!(kept(&block, &json!({})), expected, "removing {block}");
    }
    let changed = json!({"backup": {"paused": false, "target": {"remote": true}}});
    assert_eq!(Update::of_spec(json!({}), changed).refused(&set), ["spec.backup.target.remote"]);
}

#[test]
fn a_denial_shows_values_as_text_but_never_a_secrets() {
    let message = |update: &Update, set| update.ask(set, |verdict| verdict.message().to_owned()).unwrap();
    let set = widget_set("");
    let shown =
        message(&Update::of_spec(json!({}), json!({"options": {"a\n\u{1b}[2J": "x".repeat(5000)}})), &set);
    assert!(shown.len() < 300 && !shown.contains('\u{1b}') && shown.lines().count() == 3, "{shown}");

    let set = try_load(&policy("secrets", "resources: [secrets], guard: [data]")).unwrap().set;
    let [old, new] = ["TUFSS0VS", "bWFya2Vy"].map(|value| json!({ "data": { "token": value } }));
    let resource = GroupVersionResource { group: "", version: "v1", resource: "secrets" };
    let shown = message(&Update { resource, old, new, ..Update::of_spec(json!({}), json!({})) }, &set);
    assert!(shown.contains("data[token]: may not change\n") && !shown.contains("TUFSS0VS"), "{shown}");
}

#[test]
fn scale_changes_the_parents_replica_path_and_takes_its_labels() {
    let mut scale = Update { subresource: "scale", ..Update::of_spec(json!({}), json!({"replicas": 2})) };
    assert_eq!(scale.refused(&widget_set("")), ["spec.count"]);
    assert!(scale.refused(&widget_set("mutable: [spec.count]")).is_empty());

    let (set, parent) = (
        widget_set("objectSelector: {matchLabels: {tier: gold}}"),
        Need::object("example.com/v1", "Widget", "shop", "one"),
    );
    assert_eq!(scale.ask(&set, |_| ()), Err(vec![parent.clone()]));
    for (tier, violations) in [("gold", 1), ("silver", 0)] {
        scale.facts = vec![(parent.clone(), Some(json!({"metadata": {"labels": {"tier": tier}}})))];
        assert_eq!(scale.refused(&set).len(), violations);
    }
}

#[test]
fn another_version_cannot_dodge_a_guard() {
    let mut update = Update::of_spec(json!({}), json!({}));
    update.resource.version = "v2";
    assert_eq!(
        update.ask(&widget_set("version: v1"), |verdict| verdict.decision.refusal()),
        Ok(Some(Reason::InternalError))
    );
}

#[test]
fn a_failed_lookup_allows_only_where_the_policy_says_so() {
    let namespace = Need::object("v1", "Namespace", "", "shop");
    let mut update = Update::of_spec(json!({}), json!({"count": 1}));
    let selected = |settings: &str| {
        widget_set(&format!("namespaceSelector: {{matchLabels: {{env: prod}}}}, {settings}"))
    };
    assert_eq!(update.ask(&selected(""), |_| ()), Err(vec![namespace.clone()]));
    for (env, violations) in [("prod", 1), ("dev", 0)] {
        update.facts = vec![(namespace.clone(), Some(json!({"metadata": {"labels": {"env": env}}})))];
        assert_eq!(update.refused(&selected("")).len(), violations);
    }
    update.facts = vec![(namespace, None)];
    for (settings, allowed) in
        [("", false), ("failurePolicy: Ignore", true), ("action: Warn", true), ("action: Audit", true)]
    {
        assert_eq!(
            update.ask(&selected(settings), |verdict| (
                verdict.is_allowed(),
                verdict.decision.failures().count()
            )),
            Ok((allowed, 1)),
            "{settings}"
        );
    }
}

#[test]
fn actions_reasons_and_exemptions_shape_the_outcome() {
    let update = Update::of_spec(json!({}), json!({"count": 1}));
    for (settings, expected) in [
        ("reason: Invalid", (Some(Reason::Invalid), 0, 0, 0)),
        ("action: Warn", (None, 1, 1, 0)),
        ("action: Audit", (None, 0, 1, 0)),
        ("exemptions: [{reason: r, groups: [team], namespaces: [shop], names: [one]}]", (None, 0, 0, 1)),
        ("exemptions: [{reason: r, users: [developer], expires: 2030-06-02}]", (None, 0, 0, 1)),
        (
            "exemptions: [{reason: r, users: [developer], expires: 2030-06-01}]",
            (Some(Reason::Forbidden), 0, 0, 0),
        ),
        (
            "exemptions: [{reason: r, users: [developer], namespaces: [other]}]",
            (Some(Reason::Forbidden), 0, 0, 0),
        ),
    ] {
        let seen = update.ask(&widget_set(settings), |one| {
            let advisories =
                one.decision.violations(Action::Warn).chain(one.decision.violations(Action::Audit));
            let exempt = one.decision.results.iter().filter(|result| result.exemption.is_some());
            (one.decision.refusal(), one.warnings.len(), advisories.count(), exempt.count())
        });
        assert_eq!(seen, Ok(expected), "{settings}");
    }
    let both = [("a", "Invalid"), ("b", "Forbidden")]
        .map(|(name, reason)| policy(name, &format!("resources: [widgets.example.com], reason: {reason}")));
    assert_eq!(
        update.ask(&try_load(&both.concat()).unwrap().set, |verdict| verdict.decision.refusal()),
        Ok(Some(Reason::Forbidden))
    );
}

#[test]
fn clusters_get_their_own_policies() {
    let cluster = |name, env| {
        format!(
            "---\n{{apiVersion: verdict.dev/v1, kind: Cluster, metadata: {{name: '{name}', labels: {{env: {env}}}}}}}\n"
        )
    };
    let listed = format!(
        "{CRD}{}{}",
        cluster("a", "prod"),
        policy("p", "resources: [widgets.example.com], clusterSelector: {matchLabels: {env: prod}}")
    );
    assert!(try_load(&listed).unwrap().set.view("b").is_err());
    let set = try_load(&(listed + &cluster("*", "dev"))).unwrap().set;
    for (cluster, violations) in [("a", 1), ("b", 0)] {
        assert_eq!(
            Update { cluster, ..Update::of_spec(json!({}), json!({"count": 1})) }.refused(&set).len(),
            violations
        );
    }
}

#[test]
fn each_policy_is_judged_by_one_entry_and_an_unknown_entry_judges_all() {
    let policies = [("denies", "action: Deny"), ("warns", "action: Warn")]
        .map(|(name, action)| policy(name, &format!("resources: [widgets.example.com], {action}")));
    let set = try_load(&format!("{CRD}{}", policies.concat())).unwrap().set;
    let judged = |entry: &str| {
        let update =
            Update { entry: Some(entry.to_owned()), ..Update::of_spec(json!({}), json!({"count": 1})) };
        update
            .ask(&set, |verdict| {
                verdict.decision.results.iter().map(|one| one.policy.name.clone()).collect::<Vec<_>>()
            })
            .unwrap()
    };
    let view = set.view("default").unwrap();
    let mut all: Vec<_> = view.plan(&set).entries.iter().flat_map(|entry| judged(&entry.id)).collect();
    all.sort();
    assert_eq!(all, ["denies", "warns"]);
    assert_eq!(judged("0000000000000000"), ["denies", "warns"]);
}
