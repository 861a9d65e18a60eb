//! ValidatingAdmissionPolicy: loading, the Plan, facts and verdicts.

use verdict_engine::load::{LoadError, Loaded, load};
use verdict_engine::{Engine, Stop, Wanted};
use verdict_model::{
    Action, AdmissionRequest, Answer, Budget, Facts, GroupVersionResource, Need, Part, Question, Reply, Topic,
};
use verdict_review::text;

const DENY: &str = "validationActions: [Deny]";
const BY_NAME: &str = "validationActions: [Deny], paramRef: {name: limits, parameterNotFoundAction: Deny}";
const WITH_PARAMS: &str =
    "paramKind: {apiVersion: v1, kind: ConfigMap}\n  validations: [{expression: params.data.ok == 'yes'}]";

/// A policy for every write of a core resource, and a binding of it.
fn manifests(policy: &str, binding: &str) -> String {
    format!(
        "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: p}}
spec:
  matchConstraints: {{resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: ['*']}}]}}
  {policy}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: b}}
spec: {{policyName: p, {binding}}}
"
    )
}

fn loaded(text: &str) -> Result<Loaded, LoadError> {
    load([("f", text.as_bytes())])
}

/// Creates a Secret that comes as the adapter sends it. Gives the denial and the warnings, or what is needed.
fn create_secret(text: &str, answers: Vec<(Need, Answer)>, quick: bool) -> String {
    let set = &loaded(text).unwrap().set;
    let many: Vec<_> = (0..300).collect();
    let object = format!(r#"{{"metadata": {{"name": "s"}}, "data": {{"key": "digest"}}, "many": {many:?}}}"#);
    let request = AdmissionRequest {
        resource: GroupVersionResource { group: "", version: "v1", resource: "secrets" }.into_owned(),
        namespace: "shop".into(),
        object: object.into(),
        omitted: vec![Part::ManagedFields, Part::SecretValues],
        ..AdmissionRequest::default()
    };
    let question =
        Question { topic: Topic::default(), request, facts: Facts { answers, ..Facts::default() } };
    let (view, budget) =
        (&set.view("c").unwrap(), if quick { Budget::of(100_000) } else { Budget::unlimited() });
    match (Engine { budget, ..Engine::new(set, view, Default::default()) }).decide(&question) {
        Ok(Reply::Done(decision)) => {
            let ignored = decision.failures().any(|(_, failure)| failure.action == Action::Audit);
            let (verdict, log) = (text::render(decision), if ignored { "logged" } else { "" });
            format!("{} {}{}{log}", verdict.code(), verdict.message(), verdict.warnings.join("\n"))
        }
        Ok(Reply::Needs(needs)) => needs.iter().map(|need| format!("needs {need}. ")).collect(),
        Err(Stop::OverBudget) => "slow".to_owned(),
        Err(Stop::Refused(error)) => panic!("{error}"),
    }
}

fn outcome(policy: &str, binding: &str) -> String {
    create_secret(&manifests(policy, binding), Vec::new(), false)
}

#[test]
fn the_first_failure_denies_and_every_failure_warns() {
    let policy = "validations:
  - {expression: 'true'}
  - {expression: 'false', messageExpression: \"'no ' + object.metadata.name\", reason: Forbidden}
  - {expression: object.absent == 1}";
    assert_eq!(
        outcome(policy, DENY),
        "403 ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no s"
    );
    assert_eq!(outcome(policy, "validationActions: [Audit]"), "200 ");
    let warned = outcome(policy, "validationActions: [Warn]");
    assert!(
        warned.starts_with("200 Validation failed") && warned.ends_with("no such key: absent"),
        "{warned}"
    );
}

#[test]
fn an_error_denies_unless_it_is_ignored_or_a_condition_is_false() {
    let erring = "validations: [{expression: object.absent == 1}]";
    assert!(outcome(erring, DENY).starts_with("422 "));
    assert_eq!(outcome(&format!("{erring}\n  failurePolicy: Ignore"), DENY), "200 logged");
    let conditions =
        "matchConditions: [{name: a, expression: object.absent == 1}, {name: b, expression: 'false'}]";
    assert_eq!(outcome(&format!("{erring}\n  {conditions}"), DENY), "200 ");
}

#[test]
fn all_missing_facts_are_asked_for_in_one_round() {
    let policy = "validations:
  - expression: namespaceObject.metadata.name != ''
  - expression: authorizer.path('/').check('get').allowed()
  - expression: object.data.key != ''";
    assert_eq!(
        outcome(policy, DENY),
        "needs Namespace shop. needs an access review. needs the values of a Secret. "
    );
    assert_eq!(outcome("validations: [{expression: has(object.data.key)}]", DENY), "200 ");
}

#[test]
fn a_parameter_comes_from_the_set_or_else_from_the_cluster() {
    let text = manifests(WITH_PARAMS, BY_NAME);
    assert_eq!(create_secret(&text, Vec::new(), false), "needs ConfigMap shop/limits. ");
    let found = br#"{"data": {"ok": "yes"}}"#[..].into();
    for (answer, code) in
        [(Answer::Found(found), "200"), (Answer::NotFound, "422"), (Answer::Failed("down".into()), "500")]
    {
        let answers = vec![(Need::object("v1", "ConfigMap", "shop", "limits"), answer)];
        assert_eq!(&create_secret(&text, answers, false)[..3], code);
    }
    let held = text + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: limits}, data: {ok: 'yes'}}";
    assert_eq!(create_secret(&held, Vec::new(), false), "200 ");
    assert!(loaded(&held).unwrap().warnings.is_empty());
}

#[test]
fn long_work_leaves_the_shared_thread() {
    let text =
        manifests("validations: [{expression: 'object.many.all(a, object.many.all(b, a + b >= 0))'}]", DENY);
    assert_eq!(create_secret(&text, Vec::new(), true), "slow");
    assert_eq!(create_secret(&text, Vec::new(), false), "200 ");
}

#[test]
fn the_plan_sends_what_both_policy_and_binding_match_with_its_parameter() {
    let rule = "{apiGroups: ['*'], apiVersions: ['*'], operations: [DELETE], resources: [pods, pods/exec]}";
    let binding = format!("{BY_NAME}, matchResources: {{resourceRules: [{rule}]}}");
    let set = &loaded(&manifests(WITH_PARAMS, &binding)).unwrap().set;
    let view = set.view("c").unwrap();
    let plan = view.plan(set);
    let sent: Vec<_> = plan
        .entries
        .iter()
        .flat_map(|entry| &entry.rules)
        .map(|rule| format!("{:?} {:?}", rule.operations, rule.resources))
        .collect();
    assert_eq!(sent, [r#"[Delete] ["pods"]"#]);
    assert!(plan.attachments.contains_key(&Wanted::InRequestNamespace(Need::object(
        "v1",
        "ConfigMap",
        "",
        "limits"
    ))));
}

#[test]
fn a_binding_selects_clusters_by_its_annotation() {
    let selecting = |cluster: &str| {
        let metadata =
            format!("{{name: b, annotations: {{verdict.dev/cluster-selector: verdict.dev/name={cluster}}}}}");
        let text = manifests("validations: [{expression: 'false'}]", DENY).replace("{name: b}", &metadata);
        create_secret(&text, Vec::new(), false)
    };
    assert!(selecting("c").starts_with("422 "));
    assert_eq!(selecting("other"), "200 ");
}

#[test]
fn what_the_api_server_refuses_is_refused_at_its_place() {
    let valid = "validations: [{expression: 'true'}]";
    for (policy, binding, wanted) in [
        (
            "validations:\n  - expression: >-\n      true &&\n      request.uid == ''",
            DENY,
            "f:9:15: undefined field 'uid'",
        ),
        ("validations:\n  - expression: '''a'' == nope'", DENY, "f:7:27: undeclared reference to 'nope'"),
        ("validations: [{expression: 'true', reason: Unauthorized}]", DENY, "unknown variant `Unauthorized`"),
        (
            "validations: [{expression: 'true', messageExpression: \"authorizer.path('/').check('get').reason()\"}]",
            DENY,
            "'authorizer'",
        ),
        (
            &format!(
                "{valid}\n  variables: [{{name: a, expression: variables.b}}, {{name: b, expression: '1'}}]"
            ),
            DENY,
            "undefined field 'b'",
        ),
        ("validations: []", DENY, "needs validations or auditAnnotations"),
        (valid, "validationActions: [Deny, Warn]", "both Deny and Warn"),
        (
            valid,
            "validationActions: [Deny], paramRef: {parameterNotFoundAction: Deny}",
            "either a valid name or a selector",
        ),
    ] {
        let error = loaded(&manifests(policy, binding)).unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn a_policy_that_cannot_hold_gets_a_warning() {
    let warnings =
        |text: &str| loaded(text).unwrap().warnings.iter().map(ToString::to_string).collect::<String>();
    let text = manifests("validations: [{expression: object.spec.replicas < 5}]", DENY);
    assert!(warnings(&text).contains("replicationcontrollers/scale changes `replicas`"));
    assert_eq!(warnings(&text.replace("resources: ['*']", "resources: ['*', '*/scale']")), "");
    let unbound = warnings(&text.replace("policyName: p", "policyName: q"));
    assert!(unbound.contains("has no binding") && unbound.contains("did you mean p?"), "{unbound}");
}
