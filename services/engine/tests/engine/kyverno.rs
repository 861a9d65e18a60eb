//! Kyverno's policies and exceptions: loading, generated variants, lookups, verdicts and mutations.

use serde_json::{Value, json};
use verdict_model::{
    AdmissionRequest, Answer, Budget, GroupVersionResource, Listing, Need, Question, Topic, Verdict,
};
use verdict_schema::patch::{Leniency, json_patch};
use verdict_value::Document;

use crate::driver;
use crate::support::try_load;

const PODS: &str = "matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}";
const NO_HOST_PID: &str = "validations: [{expression: '!has(object.spec.hostPID)', message: refused}]";

/// A document named `p` in the namespace `shop`. `spec` is the inside of a YAML flow mapping.
fn document(kind: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: policies.kyverno.io/v1\nkind: {kind}\nmetadata: {{name: p, namespace: shop}}\nspec: {{{spec}}}\n"
    )
}

fn validating(spec: &str) -> String {
    document("ValidatingPolicy", &format!("{PODS}, {spec}"))
}

fn exception(spec: &str) -> String {
    document("PolicyException", &format!("policyRefs: [{{kind: ValidatingPolicy, name: p}}], {spec}"))
}

/// An object of a resource that holds this Pod.
fn holding(resource: &str, pod: &Value) -> Value {
    let metadata = json!({ "name": "web", "namespace": "shop" });
    match resource {
        "pods" => json!({ "metadata": metadata, "spec": pod["spec"] }),
        "cronjobs" => {
            json!({ "metadata": metadata, "spec": { "jobTemplate": { "spec": { "template": pod } } } })
        }
        _ => json!({ "metadata": metadata, "spec": { "template": pod } }),
    }
}

/// Every namespace has the ConfigMap `settings`, except that lookups in `away` fail.
fn look_up(need: &Need) -> Answer {
    let settings =
        json!({ "metadata": { "name": "settings", "namespace": "shop" }, "data": { "ok": "yes" } })
            .to_string();
    match need {
        Need::Object { namespace, .. } if namespace == "away" => Answer::Failed("timed out".into()),
        Need::Object { name, .. } if name == "settings" => Answer::Found(settings.into()),
        Need::Collection(_) => {
            let mut listing = Listing::default();
            listing.insert("shop", "settings", settings.into());
            Answer::Chunked(listing.snapshot())
        }
        _ => Answer::NotFound,
    }
}

fn create(policies: &str, topic: Topic, resource: &str, object: &Value) -> Verdict {
    let group = match resource {
        "pods" => "",
        "jobs" | "cronjobs" => "batch",
        _ => "apps",
    };
    let request = AdmissionRequest {
        resource: GroupVersionResource { group, version: "v1", resource }.into_owned(),
        namespace: object["metadata"]["namespace"].as_str().unwrap().into(),
        name: "web".into(),
        object: object.to_string().into(),
        ..AdmissionRequest::default()
    };
    driver::decide(&try_load(policies).unwrap().set, Question::new(topic, request), &look_up).0
}

fn bad(resource: &str) -> Value {
    holding(resource, &json!({ "spec": { "hostPID": true } }))
}

/// The denial, and then the warnings, for a Pod with `hostPID`.
fn said(policies: &str) -> String {
    let verdict = create(policies, Topic::default(), "pods", &bad("pods"));
    format!("{}|{}", verdict.message(), verdict.warnings.join("\n"))
}

#[test]
fn a_policy_for_all_pods_also_judges_their_controllers() {
    let all = ["pods", "daemonsets", "deployments", "replicasets", "statefulsets", "jobs", "cronjobs"];
    let policy = validating(NO_HOST_PID);
    for (policy, refused) in [
        (policy.clone(), &all[..]),
        (
            validating(&format!("{NO_HOST_PID}, autogen: {{podControllers: {{controllers: [cronjobs]}}}}")),
            &["pods", "cronjobs"][..],
        ),
        (validating(&format!("{NO_HOST_PID}, autogen: {{podControllers: {{controllers: []}}}}")), &all[..1]),
        (policy.replace("resources: [pods]", "resources: [pods], resourceNames: [web]"), &all[..1]),
        (policy.replace("!has(", r#"object.metadata.namespace == "shop" && !has("#), &all[..]),
    ] {
        for resource in all {
            let verdict = create(&policy, Topic::default(), resource, &bad(resource));
            let expected = if refused.contains(&resource) { "Policy p failed: refused" } else { "" };
            assert_eq!(verdict.message(), expected, "{resource} under {policy}");
            assert!(
                create(&policy, Topic::default(), resource, &holding(resource, &json!({ "spec": {} })))
                    .is_allowed()
            );
        }
    }
}

#[test]
fn the_first_failure_decides_by_the_actions_and_the_failure_policy() {
    let error = "Policy p error: expression 'object.none' resulted in error: no such key: none";
    for (spec, expected) in [
        (
            "validations: [{expression: 'true'}, {expression: 'false'}, {expression: object.none}]",
            "Policy p failed: CEL expression validation failed at index 1|".to_owned(),
        ),
        (
            "validations: [{expression: 'false', messageExpression: object.metadata.name}]",
            "Policy p failed: web|".into(),
        ),
        (
            "validations: [{expression: 'false', message: refused}], validationActions: [Warn, Audit]",
            "|Policy p failed: refused".into(),
        ),
        ("validations: [{expression: 'false'}], validationActions: [Audit]", "|".into()),
        ("validations: [{expression: 'false'}], evaluation: {admission: {enabled: false}}", "|".into()),
        ("validations: [{expression: 'false'}], evaluation: {mode: JSON}", "|".into()),
        ("validations: [{expression: object.none}]", format!("{error}|")),
        ("validations: [{expression: object.none}], failurePolicy: Ignore", format!("|{error}")),
        (
            "validations: [{expression: 'true'}], matchConditions: [{name: a, expression: object.none}]",
            format!("{error}|"),
        ),
        (
            "validations: [{expression: 'false'}], matchConditions: [{name: a, expression: object.none}, {name: b, expression: 'false'}]",
            "|".into(),
        ),
    ] {
        assert_eq!(said(&validating(spec)), expected, "{spec}");
    }
    assert!(said(&validating("validations: [{expression: object.spec}]")).contains("it is not a bool"));
}

#[test]
fn an_audit_goes_by_the_background_setting() {
    let audited = |mode: &str| {
        let policy = validating(&format!("{NO_HOST_PID}, evaluation: {{{mode}: {{enabled: false}}}}"));
        !create(&policy, Topic::Audit, "pods", &bad("pods")).is_allowed()
    };
    assert!(audited("admission") && !audited("background"));
}

#[test]
fn an_exception_lifts_a_policy_only_while_it_holds() {
    let (policy, failed) = (validating(NO_HOST_PID), "Policy p failed: refused|");
    let when = |expression: &str| format!("matchConditions: [{{name: a, expression: \"{expression}\"}}]");
    for (spec, expected) in [
        (when("object.metadata.name == 'web'"), "|"),
        (when("object.metadata.name == 'other'"), failed),
        ("expiresAt: '2031-01-01T00:00:00Z'".to_owned(), "|"),
        ("expiresAt: '2030-01-01T00:00:00Z'".to_owned(), failed),
        ("images: [nginx]".to_owned(), failed),
    ] {
        assert_eq!(said(&(policy.clone() + &exception(&spec))), expected, "{spec}");
    }
    let ignoring = validating(&format!("{NO_HOST_PID}, failurePolicy: Ignore"));
    for broken in ["object.none", "resource.Get('v1', 'configmaps', 'away', 'a') != null"] {
        assert!(said(&(policy.clone() + &exception(&when(broken)))).starts_with("Policy p error"));
        assert_eq!(said(&(ignoring.clone() + &exception(&when(broken)))), failed);
    }
    let by_value = validating(
        "validations: [{expression: 'object.metadata.name in exceptions.allowedValues', message: refused}]",
    );
    assert_eq!(said(&by_value), failed);
    assert_eq!(said(&(by_value + &exception("allowedValues: [web]"))), "|");
}

#[test]
fn a_namespaced_policy_keeps_to_its_namespace() {
    let policy = |expression: &str| {
        document(
            "NamespacedValidatingPolicy",
            &format!("{PODS}, validations: [{{expression: \"{expression}\", message: refused}}]"),
        )
    };
    assert_eq!(said(&policy("false")), "Policy shop/p failed: refused|");
    let elsewhere = json!({ "metadata": { "namespace": "other" } });
    assert!(create(&policy("false"), Topic::default(), "pods", &elsewhere).is_allowed());
    let own = policy("resource.Get('v1', 'configmaps', 'settings').data.ok == 'yes'");
    assert_eq!(said(&own), "|");
    let lookups = try_load(&own).unwrap().set.policies()[0].lookups();
    assert_eq!(
        Vec::from_iter(lookups.iter().map(|one| [one.namespace.as_str(), one.name.as_str()])),
        [["shop", "settings"]]
    );
    assert!(
        said(&policy("size(resource.List('v1', 'nodes').items) == 0")).contains("only its own namespace")
    );
}

#[test]
fn a_lookup_that_fails_is_no_answer() {
    let holds =
        |expression: &str| said(&validating(&format!("validations: [{{expression: \"{expression}\"}}]")));
    assert_eq!(holds("resource.Get('v1', 'configmaps', 'shop', 'none') == null"), "|");
    assert_eq!(holds("resource.List('v1', 'configmaps', '').items.map(one, one.data.ok) == ['yes']"), "|");
    assert!(holds("resource.Get('v1', 'configmaps', 'away', 'a') == null").contains("timed out|"));
}

#[test]
fn what_cannot_be_run_refuses_the_set_by_name() {
    let of_old_group = |kind| document(kind, "").replace("policies.kyverno.io", "kyverno.io");
    let mutating = |spec: &str| document("MutatingPolicy", &format!("{PODS}, {spec}"));
    for (text, words) in [
        (of_old_group("ClusterPolicy"), "deprecated"),
        (of_old_group("PolicyException"), "it is for a ClusterPolicy"),
        (document("GeneratingPolicy", ""), "cannot run a GeneratingPolicy"),
        (document("ImageValidatingPolicy", ""), "no image registry"),
        (document("ValidatingPolicey", ""), "did you mean ValidatingPolicy"),
        (validating("validations: [{expression: \"http.Get('a') == 1\"}]"), "http.Get is not supported"),
        (
            validating("validations: [{expression: \"authorizer.path('/').check('get').allowed()\"}]"),
            "authorizer",
        ),
        (validating("mutations: [{}]"), "has no field `mutations`"),
        (
            validating(NO_HOST_PID) + &validating(NO_HOST_PID).replace("io/v1", "io/v1alpha1"),
            "a second ValidatingPolicy",
        ),
        (mutating("evaluation: {mutateExisting: {enabled: true}}"), "mutateExisting is not supported"),
    ] {
        let error = try_load(&text).unwrap_err();
        assert!(error.contains(words), "no {words:?} in {error}");
    }
}

#[test]
fn a_field_that_no_matched_schema_has_is_a_warning() {
    let widgets = "[example.com], apiVersions: [v1], operations: [CREATE], resources: [widgets]";
    for (is_custom, expression, misspelt) in [
        (false, "object.spec.?hostNetwrok.orValue(false)", Some("did you mean hostNetwork")),
        (
            false,
            "object.spec.containers.all(c, has(c.securitycontext))",
            Some("object.spec.containers[] has no field"),
        ),
        (false, "has(object.spec.containers.image)", Some("has no field `image`")),
        (false, "has(object.metadata.labels.anything) && has(object.spec.ofALaterRelease)", None),
        (true, "has(object.metadata.ownerReferences) && has(object.kind)", None),
        (true, "has(object.metadata.lables)", Some("did you mean labels")),
    ] {
        let mut policy = validating(&format!("validations: [{{expression: \"{expression}\"}}]"));
        if is_custom {
            policy =
                policy.replace("[''], apiVersions: [v1], operations: [CREATE], resources: [pods]", widgets);
        }
        let warnings = try_load(&format!("{}{policy}", crate::support::CRD)).unwrap().warnings;
        let warnings = Vec::from_iter(warnings.iter().map(ToString::to_string));
        assert_eq!(warnings.len(), usize::from(misspelt.is_some()), "{expression}: {warnings:?}");
        assert!(warnings.concat().contains(misspelt.unwrap_or_default()), "{warnings:?}");
    }
}

fn mutated(spec: &str, resource: &str, object: &Value) -> Value {
    let topic = Topic::Mutate { entry: String::new(), allows_mutation: true };
    let verdict = create(&document("MutatingPolicy", &format!("{PODS}, {spec}")), topic, resource, object);
    assert_eq!(verdict.message(), "");
    let (object, operations) = (
        Document::from_string(object.to_string()).unwrap(),
        Document::parse(&verdict.decision.patch).unwrap(),
    );
    let patched = json_patch(object.root(), operations.root(), Leniency::NONE, &Budget::unlimited()).unwrap();
    serde_json::from_str(patched.root().raw()).unwrap()
}

#[test]
fn an_apply_configuration_reaches_the_template_of_a_controller() {
    let literal = "Object{spec: Object.spec{hostname: object.spec.subdomain}}";
    let (before, after) =
        (json!({ "spec": { "subdomain": "a" } }), json!({ "spec": { "subdomain": "a", "hostname": "a" } }));
    for expression in
        [literal.to_owned(), format!("has(object.spec.hostname) ? Object{{}} : {literal} // why")]
    {
        let spec = format!(
            "mutations: [{{patchType: ApplyConfiguration, applyConfiguration: {{expression: '{expression}'}}}}]"
        );
        for resource in ["pods", "deployments", "cronjobs"] {
            assert_eq!(mutated(&spec, resource, &holding(resource, &before)), holding(resource, &after));
        }
    }
}

#[test]
fn a_mutation_sees_earlier_changes_and_a_variable_keeps_its_value() {
    let add = |key: &str, value: &str| {
        format!(
            "{{patchType: JSONPatch, jsonPatch: {{expression: \"[JSONPatch{{op: 'add', path: '/spec/nodeSelector/{key}', value: string({value})}}]\"}}}}"
        )
    };
    let has = "has(object.spec.nodeSelector)";
    let spec = format!(
        "variables: [{{name: had, expression: '{has}'}}], mutations: [{}, {}, {}]",
        add("a", "variables.had"),
        add("b", "variables.had"),
        add("c", has)
    );
    assert_eq!(
        mutated(&spec, "pods", &bad("pods"))["spec"]["nodeSelector"],
        json!({ "a": "false", "b": "false", "c": "true" })
    );
}

#[test]
fn an_ignored_error_in_a_condition_is_logged_and_the_client_is_told_nothing() {
    let mutation = "mutations: [{patchType: JSONPatch, jsonPatch: {expression: \"[JSONPatch{op: 'remove', path: '/spec'}]\"}}]";
    for (kind, body, topic) in [
        ("ValidatingPolicy", NO_HOST_PID, Topic::default()),
        ("MutatingPolicy", mutation, Topic::Mutate { entry: String::new(), allows_mutation: true }),
    ] {
        for (condition, failures) in [("object.none", 1), ("'false'", 0)] {
            let spec = format!(
                "{PODS}, {body}, failurePolicy: Ignore, matchConditions: [{{name: a, expression: {condition}}}]"
            );
            let verdict = create(&document(kind, &spec), topic.clone(), "pods", &bad("pods"));
            assert!(verdict.is_allowed() && verdict.warnings.is_empty() && verdict.decision.patch.is_empty());
            assert_eq!(verdict.decision.failures().count(), failures, "{kind} with {condition}");
        }
    }
}
