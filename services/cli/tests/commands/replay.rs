//! `verdict replay`, on logs that are written here. The end-to-end suite replays a real API server's.

use serde_json::{Value, json};

use crate::support::{POLICY, Ran, SECRET_POLICY, Scratch, has_secret_value, in_repository};

fn web(version: u64, directory: &str) -> Value {
    let containers = json!([{ "name": "app", "image": "web:1", "workingDir": directory }]);
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": { "name": "web", "namespace": "shop", "uid": "u", "resourceVersion": version.to_string() },
        "spec": { "replicas": 1, "template": { "spec": { "containers": containers } } },
    })
}

/// An event at this second, which was answered with the object.
fn event(second: u32, verb: &str, user: &str, object: &Value) -> Value {
    let (group, version) = verdict_value::names::group_version(object["apiVersion"].as_str().unwrap());
    let plural = object["kind"].as_str().unwrap().to_lowercase() + "s";
    let metadata = &object["metadata"];
    json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": format!("id-{second}"), "stage": "ResponseComplete",
        "verb": verb, "user": { "username": user }, "requestURI": "/",
        "stageTimestamp": format!("2027-01-04T10:{:02}:{:02}.000000Z", second / 60, second % 60),
        "objectRef": { "apiGroup": group, "apiVersion": version, "resource": plural, "namespace": metadata["namespace"], "name": metadata["name"] },
        "responseStatus": { "code": if verb == "create" { 201 } else { 200 } },
        "requestObject": {}, "responseObject": object,
    })
}

fn with(mut value: Value, pointer: &str, new: Value) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    value.pointer_mut(parent).unwrap()[key] = new;
    value
}

fn bodiless(event: Value) -> Value {
    with(with(event, "/requestObject", Value::Null), "/responseObject", Value::Null)
}

fn log(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

fn created() -> Value {
    event(0, "create", "ci", &web(1, "/a"))
}

/// The reason of each write that was not judged, and the outcome of each other.
fn outcomes(ran: &Ran) -> Vec<String> {
    ran.lines()
        .iter()
        .map(|line| line["reason"].as_str().or(line["outcome"].as_str()).unwrap().to_owned())
        .collect()
}

fn replay(policies: &str, events: &[Value], flags: &str) -> Ran {
    let scratch = Scratch::empty();
    scratch.write("p.yaml", policies).write("audit.log", log(events));
    scratch.verdict(&format!("replay -p p.yaml -o json --all {flags} audit.log"))
}

#[test]
fn reports_by_policy_user_and_field_from_logs_in_any_order_and_form() {
    let scratch = Scratch::empty();
    let second = [event(20, "patch", "bob", &web(3, "/c")), event(40, "patch", "bob", &web(5, "/d"))];
    scratch
        .write("p.yaml", POLICY)
        .write("logs/a", json!({ "kind": "EventList", "items": second }).to_string());
    scratch.write("logs/b", log(&[created(), event(10, "patch", "alice\u{1b}[2J", &web(2, "/b"))]));
    scratch.write("logs/c", format!("{:#}\n", event(30, "patch", "carol", &web(4, "/c"))));
    let ran = scratch.shell("gzip -k logs/b && verdict replay -p p.yaml logs").exits(1);
    let ran = ran
        .prints("denied by UpdatePolicy \"deployments\": 3 writes")
        .prints("5 writes from 2027-01-04T10:00:00Z to");
    let row: Vec<&str> = ran.stdout.lines().nth(2).unwrap().split_whitespace().take(3).collect();
    assert_eq!(row, ["2", "bob", "spec.template.spec.containers[name=app].workingDir"]);
    assert!(!ran.stdout.contains(['\u{1b}']) && !ran.stdout.contains("carol"), "{}", ran.stdout);
    scratch
        .shell("gzip <logs/c | cat logs/b.gz - | verdict replay -p p.yaml -")
        .exits(1)
        .prints("1 allowed, 2 denied");
}

#[test]
fn a_write_that_is_logged_before_its_cause_is_judged_after_it() {
    let events = [
        event(0, "patch", "controller", &web(3, "/b")),
        event(1, "patch", "alice", &web(2, "/b")),
        event(2, "create", "ci", &web(1, "/a")),
    ];
    let lines = replay(POLICY, &events, "").exits(1).lines();
    let seen: Vec<_> = lines.iter().map(|line| json!([line["user"], line["allowed"]])).collect();
    assert_eq!(seen, [json!(["ci", true]), json!(["alice", false]), json!(["controller", true])]);
}

#[test]
fn what_cannot_be_judged_is_counted_with_its_reason_and_never_allowed() {
    let edit = |second, version| event(second, "patch", "alice", &web(version, "/a"));
    let generation = |event, number: u32| with(event, "/responseObject/metadata/generation", number.into());
    let put = with(event(1, "update", "alice", &web(3, "/a")), "/requestObject", web(2, "/a"));
    let older = with(
        with(edit(1, 2), "/objectRef/apiVersion", "v1beta1".into()),
        "/responseObject/apiVersion",
        "apps/v1beta1".into(),
    );
    for (events, wanted) in [
        (vec![edit(0, 2), edit(1, 3)], &["NoOldObject", "allowed"][..]),
        (vec![created(), bodiless(edit(1, 2)), edit(2, 3)], &["allowed", "NoBody", "NoOldObject"]),
        (vec![created(), put], &["allowed", "MissedWrite"]),
        (vec![generation(created(), 1), generation(edit(1, 3), 3)], &["allowed", "MissedWrite"]),
        (
            vec![created(), with(edit(1, 2), "/responseObject/metadata/uid", "other".into())],
            &["allowed", "NoOldObject"],
        ),
        (vec![created(), older], &["allowed", "OtherVersion"]),
    ] {
        let ran = replay(POLICY, &events, "").exits(2).complains("not judged, as");
        assert_eq!(outcomes(&ran), wanted);
        assert!(ran.lines().iter().all(|line| line["allowed"] == line["reason"].is_null()));
        replay(POLICY, &events, "--ignore-unjudged").exits(0);
    }
}

#[test]
fn a_dry_run_and_a_failed_write_leave_the_old_object_alone() {
    let dry = with(event(1, "patch", "alice", &web(1, "/b")), "/requestURI", "/?dryRun=All".into());
    let conflict = with(event(2, "patch", "alice", &web(2, "/b")), "/responseStatus/code", 409.into());
    let ran = replay(POLICY, &[created(), dry, conflict, event(3, "patch", "bob", &web(2, "/a"))], "");
    assert_eq!(outcomes(&ran.complains("1 more failed")), ["allowed", "denied", "allowed"]);
}

#[test]
fn a_patch_that_is_answered_with_metadata_alone_is_no_change_to_the_spec() {
    let partial = json!({ "kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": web(2, "")["metadata"] });
    let patch = with(event(1, "patch", "collector", &web(2, "/a")), "/responseObject", partial);
    let patch = with(patch, "/requestObject", json!({ "metadata": { "finalizers": null } }));
    let ran = replay(POLICY, &[created(), patch, event(2, "patch", "alice", &web(3, "/b"))], "");
    assert_eq!(outcomes(&ran), ["allowed", "allowed", "denied"]);
}

#[test]
fn an_exemption_holds_for_the_writes_before_it_expired() {
    let policy =
        format!("{POLICY}  exemptions: [{{reason: r, users: [alice], expires: '2027-01-04T10:01:00Z'}}]\n");
    let events =
        [created(), event(30, "patch", "alice", &web(2, "/b")), event(90, "patch", "alice", &web(3, "/c"))];
    assert_eq!(outcomes(&replay(&policy, &events, "")), ["allowed", "allowed", "denied"]);
}

#[test]
fn lookups_see_the_cluster_of_that_moment_and_then_the_given_objects() {
    let policy = format!("{POLICY}  namespaceSelector: {{matchLabels: {{tier: live}}}}\n");
    let shop = |version: &str, tier: &str| json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "shop", "resourceVersion": version, "labels": { "tier": tier } } });
    let events = [
        event(1, "patch", "alice", &web(2, "/b")),
        event(2, "patch", "admin", &shop("3", "test")),
        event(3, "patch", "alice", &web(4, "/c")),
    ];
    let ran = replay(&policy, &[&[created()], &events[..]].concat(), "").exits(2);
    assert_eq!(outcomes(&ran), ["allowed", "Lookup", "allowed", "allowed"]);

    let scratch = Scratch::empty();
    scratch.write("p.yaml", policy).write("audit.log", log(&events));
    // An object that is as new as the write may be its result.
    for (version, first) in [(1, "denied"), (2, "NoOldObject")] {
        scratch.write("objects.json", log(&[shop("1", "live"), web(version, "/a")]));
        let ran = scratch.verdict("replay -p p.yaml -o json --all --objects objects.json audit.log");
        assert_eq!(outcomes(&ran), [first, "allowed", "allowed"]);
    }
}

#[test]
fn a_baseline_leaves_only_what_differs() {
    let scratch = Scratch::empty();
    let scaled = |version, directory| with(web(version, directory), "/spec/replicas", 2.into());
    let paused = with(scaled(4, "/b"), "/spec/paused", true.into());
    let events = [
        created(),
        event(1, "patch", "hpa", &scaled(2, "/a")),
        event(2, "patch", "alice", &scaled(3, "/b")),
        event(3, "patch", "bob", &paused),
    ];
    scratch.write("old.yaml", POLICY).write("audit.log", log(&events));
    scratch.write("new.yaml", POLICY.replace("spec.replicas", "spec.template"));
    let ran = scratch.verdict("replay -p new.yaml --baseline old.yaml -o json audit.log").exits(1);
    let ran = ran.complains("2 as before, 1 newly allowed, 1 newly denied").complains("no longer denied by");
    let seen: Vec<_> =
        ran.lines().iter().map(|line| json!([line["user"], line["baseline"], line["outcome"]])).collect();
    assert_eq!(seen, [json!(["hpa", "allowed", "denied"]), json!(["alice", "denied", "allowed"])]);
    scratch.verdict("replay -p old.yaml --baseline old.yaml audit.log").exits(0).prints("4 as before");
}

#[test]
fn a_log_that_has_the_values_of_secrets_shows_none() {
    let secret = |version: &str, value: &str| json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "s", "namespace": "shop", "resourceVersion": version }, "data": { "key": value } });
    let events = [
        event(0, "create", "ci", &secret("1", "TUFSS0VSMQ==")),
        event(1, "patch", "ci", &secret("2", "TUFSS0VSMg==")),
    ];
    let quoting = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: q}, spec: {matchConstraints: \
        {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [secrets]}]}, validations: [{expression: 'false', messageExpression: string(object.data.key)}]}}\n---\n\
        {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: q}, spec: {policyName: q, validationActions: [Deny]}}";
    let ran = replay(&format!("---\n{SECRET_POLICY}\n---\n{quoting}"), &events, "")
        .exits(1)
        .prints("data[key]")
        .prints("withheld");
    assert!(!has_secret_value(&(ran.stdout + &ran.stderr)));
}

#[test]
fn memory_is_bounded_and_what_is_forgotten_is_not_judged() {
    let large = |second: u32, verb| {
        let object = with(
            web(second.into(), &"a".repeat(100_000)),
            "/metadata/name",
            format!("web-{}", second % 30).into(),
        );
        event(second, verb, "ci", &object)
    };
    let events: Vec<Value> = (0..30)
        .map(|second| large(second, "create"))
        .chain([large(30, "patch"), large(59, "patch")])
        .collect();
    let ran = replay(POLICY, &events, "--memory-mib 1").exits(2).complains("raise --memory-mib");
    assert_eq!(outcomes(&ran)[30..], ["NoOldObject", "allowed"]);
}

#[test]
fn a_broken_log_is_an_error_that_names_the_place() {
    let scratch = Scratch::empty();
    scratch
        .write("p.yaml", POLICY)
        .write("cut.log", format!("{}\n{{\"kind\":\"Ev", created()))
        .write("good.log", log(&[created()]));
    scratch.verdict("replay -p p.yaml cut.log").exits(2).prints("cut.log:2: the JSON ends too early");
    scratch.verdict("replay -p p.yaml --ignore-unjudged p.yaml").exits(2).complains("p.yaml is no audit log");
    scratch.verdict("replay -p p.yaml missing.log").exits(2).complains("cannot read missing.log");
    scratch
        .shell("gzip <good.log | head -c 100 >cut.gz; verdict replay -p p.yaml cut.gz")
        .exits(2)
        .complains("cannot read cut.gz");
    scratch.verdict("check -p p.yaml good.log").exits(2).complains("verdict replay");
}

#[test]
fn a_collection_is_what_was_given_with_the_writes_so_far_carried_out() {
    let ingress = |version: u32, name: &str, host: &str| {
        let metadata = json!({ "name": name, "namespace": "shop", "resourceVersion": version.to_string() });
        json!({ "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": { "rules": [{ "host": host }] } })
    };
    let write = |second, verb, name, host| {
        with(
            event(second, verb, "ci", &ingress(second + 1, name, host)),
            "/objectRef/resource",
            "ingresses".into(),
        )
    };
    let events = [
        write(1, "create", "a", "given"),
        write(2, "create", "b", "new"),
        write(3, "create", "c", "new"),
        write(4, "delete", "b", "new"),
        write(5, "delete", "c", "new"),
        write(6, "create", "d", "new"),
    ];
    let scratch = Scratch::empty();
    scratch.write("p.yaml", std::fs::read(in_repository("e2e/fixtures/unique-hosts.yaml")).unwrap());
    scratch.write("audit.log", log(&events)).write("objects.json", ingress(1, "first", "given").to_string());
    let ran = scratch.verdict("replay -p p.yaml -o json --all --objects objects.json audit.log");
    assert_eq!(outcomes(&ran), ["denied", "allowed", "denied", "allowed", "allowed", "allowed"]);
    let ran = scratch.verdict("replay -p p.yaml -o json audit.log").exits(2);
    assert_eq!(outcomes(&ran), ["Lookup"; 4]);
}

#[test]
fn a_wildcard_rule_sees_an_exec_but_not_what_no_webhook_is_sent() {
    let policy = std::fs::read_to_string(in_repository("e2e/fixtures/everything-policy.yaml")).unwrap();
    let policy = policy.replace("object == null || !", "object.?command.orValue([]) != ['sh', '-c'] && !");
    let marked = |api_version: &str, kind: &str| json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": "a", "namespace": "shop", "labels": { "forbidden": "" } } });
    let exec = |second, query: &str| {
        let event = bodiless(with(
            event(second, "get", "alice", &marked("v1", "Pod")),
            "/objectRef/subresource",
            "exec".into(),
        ));
        with(with(event, "/responseStatus/code", 101.into()), "/requestURI", format!("/exec?{query}").into())
    };
    let events = [
        exec(0, "command=sh&command=%2Dc"),
        exec(1, "command=ls"),
        event(2, "create", "ci", &marked("v1", "ConfigMap")),
        event(3, "create", "ci", &marked("coordination.k8s.io/v1", "Lease")),
        bodiless(event(4, "update", "ci", &marked("coordination.k8s.io/v1", "Lease"))),
        event(
            5,
            "create",
            "ci",
            &marked("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
        ),
    ];
    assert_eq!(
        outcomes(&replay(&policy, &events, "")),
        ["denied", "allowed", "denied", "allowed", "allowed", "allowed"]
    );
}

#[test]
fn a_refused_apply_may_have_removed_a_field_and_so_is_never_allowed() {
    let refused = |second, directory| {
        let event =
            with(event(second, "patch", "alice", &web(1, directory)), "/requestObject", web(1, directory));
        let status = json!({ "code": 403, "message": "admission webhook \"other\" denied the request" });
        with(with(event, "/responseStatus", status), "/requestURI", "/?fieldManager=kubectl".into())
    };
    let ran = replay(POLICY, &[created(), refused(1, "/a"), refused(2, "/b")], "");
    assert_eq!(outcomes(&ran), ["allowed", "OnlyPatch", "denied"]);
}

#[test]
fn writes_are_put_in_order_across_one_that_failed() {
    let scaled = with(web(3, "/b"), "/spec/replicas", 2.into());
    let conflict =
        with(bodiless(event(2, "patch", "bob", &scaled)), "/responseStatus", json!({ "code": 409 }));
    let events =
        [created(), event(1, "patch", "alice", &scaled), conflict, event(3, "patch", "bob", &web(2, "/b"))];
    let lines = replay(POLICY, &events, "").lines();
    let denied = lines.iter().filter(|line| line["outcome"] == "denied").map(|line| &line["user"]);
    assert_eq!(Vec::from_iter(denied), ["bob"]);
}

#[test]
fn a_given_object_does_not_outlive_a_write_that_was_logged_without_its_body() {
    let shop = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "shop", "resourceVersion": "1", "labels": { "tier": "test" } } });
    let events =
        [created(), bodiless(event(1, "patch", "admin", &shop)), event(2, "patch", "alice", &web(3, "/b"))];
    let scratch = Scratch::empty();
    scratch.write("p.yaml", format!("{POLICY}  namespaceSelector: {{matchLabels: {{tier: live}}}}\n"));
    scratch.write("audit.log", log(&events)).write("objects.json", shop.to_string());
    let ran = scratch.verdict("replay -p p.yaml -o json --all --objects objects.json audit.log");
    assert_eq!(outcomes(&ran).last().unwrap(), "Lookup");
}

#[test]
fn the_body_of_a_deletion_says_whether_it_is_a_dry_run() {
    let gone = json!({ "apiVersion": "v1", "kind": "Status", "status": "Success" });
    for (uri, options, last) in
        [("/?dryRun=All", json!({}), "NoOldObject"), ("/", json!({ "dryRun": ["All"] }), "denied")]
    {
        let deletion = with(event(1, "delete", "ci", &web(1, "/a")), "/responseObject", gone.clone());
        let deletion = with(with(deletion, "/requestURI", uri.into()), "/requestObject", options);
        let ran = replay(POLICY, &[created(), deletion, event(2, "patch", "alice", &web(3, "/b"))], "");
        assert_eq!(outcomes(&ran).last().unwrap(), last, "{uri}");
    }
}
