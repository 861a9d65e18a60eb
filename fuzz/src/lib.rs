//! What is fuzzed, and what must hold beside "no panic".

mod audit_log;
mod patch;
mod seeds;
mod sources;

use std::sync::LazyLock;

use base64::Engine as _;
use bytes::Bytes;
use serde_json::json;
use verdict_engine::load::load;
use verdict_engine::{Engine, PolicySet};
use verdict_model::Budget;
use verdict_model::path::Pattern;
use verdict_model::{Facts, Question, Topic, Verdict};
use verdict_review::{admission_review, text};
use verdict_schema::Catalog;
use verdict_schema::diff::{Comparison, Limits, Scope};
use verdict_value::{Document, JsonFault, Quantity};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Where fuzzing starts, and every input that has ever failed.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 14] = [
    Target { name: "review", run: review, seeds: seeds::reviews },
    Target { name: "audit_log", run: audit_log::run, seeds: audit_log::seeds },
    Target { name: "path", run: path, seeds: seeds::paths },
    Target { name: "quantity", run: quantity, seeds: seeds::quantities },
    Target { name: "schema", run: schema, seeds: seeds::schemas },
    Target { name: "patch", run: patch::run, seeds: patch::seeds },
    Target { name: "policy", run: policy, seeds: seeds::policies },
    Target { name: "follower", run: sources::follower, seeds: seeds::fleets },
    Target { name: "objects", run: sources::objects, seeds: seeds::policies },
    Target { name: "cel", run: cel, seeds: seeds::expressions },
    Target { name: "rego", run: rego, seeds: seeds::rules },
    Target { name: "location", run: location, seeds: seeds::locations },
    Target { name: "kyverno", run: kyverno, seeds: seeds::kyverno_expressions },
    Target { name: "signing_request", run: signing_request, seeds: seeds::signing_requests },
];

static EVERY_KIND: LazyLock<PolicySet> =
    LazyLock::new(|| loaded(seeds::POLICIES.as_bytes()).expect("valid policies"));

fn loaded(policies: &[u8]) -> Option<PolicySet> {
    let set = load([("fuzz.yaml", policies)]).map_err(|error| error.to_string()).ok()?.set;
    set.view("default").ok()?.plan(&set);
    Some(set)
}

fn decide(set: &PolicySet, request: &[u8]) -> Option<Verdict> {
    ask(set, Topic::Validate { entry: String::new(), follows_mutation: true }, request)
}

fn ask(set: &PolicySet, topic: Topic, request: &[u8]) -> Option<Verdict> {
    let request = admission_review::parse_request(&Bytes::copy_from_slice(request)).ok()?;
    let question = Question { topic, request, facts: Facts { last_round: true, ..Facts::default() } };
    let reply = Engine::new(set, &*set.view("default").ok()?, Default::default()).decide(&question).ok()?;
    let verdict = text::render(reply.done().expect("no needs in the last round"));
    assert_eq!(verdict.is_allowed(), verdict.message().is_empty());
    assert!(
        !verdict.warnings.concat().contains(char::is_control)
            && !verdict.message().contains(|c: char| c.is_control() && c != '\n')
    );
    Some(verdict)
}

/// An AdmissionRequest. We must take for JSON exactly what serde_json does, but for repeated keys.
fn review(input: &[u8]) {
    let theirs = str::from_utf8(input)
        .is_ok_and(|text| serde_json::from_str::<&serde_json::value::RawValue>(text).is_ok());
    assert_eq!(Document::outline(input, 0).is_ok(), theirs);
    let fault = Document::parse(input).err().map(|error| error.fault);
    assert!(fault == Some(JsonFault::RepeatedKey) || fault.is_none() == theirs);

    if let Some(decision) = decide(&EVERY_KIND, input) {
        ask(&EVERY_KIND, Topic::Admitted { policy: String::new(), main_container: "app".into() }, input);
        ask(&EVERY_KIND, Topic::Mutate { entry: String::new(), allows_mutation: true }, input);
        assert!(theirs || !decision.is_allowed());
    }
}

fn path(input: &[u8]) {
    if let Some(pattern) = str::from_utf8(input).ok().and_then(|text| text.parse::<Pattern>().ok()) {
        let written = Pattern::from_segments(pattern.segments().to_vec());
        assert_eq!(written.as_str().parse::<Pattern>().unwrap().segments(), pattern.segments());
    }
}

/// Two quantities, a space apart.
fn quantity(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    verdict_value::parse_duration(&text);
    let [a, b] = <[&str; 2]>::from(text.split_once(' ').unwrap_or((&text, "0"))).map(str::parse::<Quantity>);
    let (Ok(a), Ok(b)) = (a, b) else { return };
    assert_eq!((a.cmp(&b), a == b), (b.cmp(&a).reverse(), a.cmp(&b).is_eq()));
    a.is_whole_in_millis();
    if let Some(sum) = a.checked_add(&b) {
        assert_eq!(sum.cmp(&a) as i8, b.signum());
        assert!(sum.checked_add(&b.negated()).is_none_or(|back| back == a));
    }
}

/// A JSON array of a CRD, or a table of schemas, and two objects.
fn schema(input: &[u8]) {
    let Ok(document) = Document::parse(input) else { return };
    let [Some(text), Some(old), Some(new)] = [0, 1, 2].map(|position| document.root().item(position)) else {
        return;
    };
    for resource in Catalog::new(text.to_document()).iter().flat_map(Catalog::types) {
        let budget = Budget::unlimited();
        let limits = Limits { preview_bytes: 16, max_changes: usize::MAX };
        let comparison = Comparison { limits, ..Comparison::new(resource.schema(), Scope::all(), &budget) };
        let [forward, backward] =
            [(old, new), (new, old)].map(|(a, b)| comparison.diff(a, b).map(|diff| diff.is_empty()).ok());
        assert_eq!(forward, backward);
    }
}

fn policy(input: &[u8]) {
    static REQUESTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(seeds::reviews);
    if let Some(set) = loaded(input) {
        REQUESTS.iter().for_each(|request| _ = decide(&set, request));
    }
}

fn cel(input: &[u8]) {
    static REQUEST: LazyLock<Vec<u8>> = LazyLock::new(|| seeds::reviews().swap_remove(0));
    let rules =
        json!([{ "apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"] }]);
    let expression = format!("dyn({}\n) != object", String::from_utf8_lossy(input));
    let object = |kind, spec| json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": "p" }, "spec": spec });
    let policy = object(
        "ValidatingAdmissionPolicy",
        json!({ "matchConstraints": { "resourceRules": rules }, "validations": [{ "expression": expression }] }),
    );
    let binding = object(
        "ValidatingAdmissionPolicyBinding",
        json!({ "policyName": "p", "validationActions": ["Deny"] }),
    );
    if let Some(set) = loaded(format!("{policy}{binding}").as_bytes()) {
        decide(&set, &REQUEST).expect("a decision");
    }
}

/// A template's rules. Leaving out what they are said not to read must change no answer.
fn rego(input: &[u8]) {
    use verdict_rego::{Budget, EvalError, Field, Input, Reads, Review, Template, Version};
    static REQUEST: LazyLock<Vec<u8>> = LazyLock::new(|| seeds::reviews().swap_remove(0));
    let (source, request) =
        (format!("package p\n{}", String::from_utf8_lossy(input)), Document::parse(&REQUEST).unwrap());
    for template in
        [Version::V0, Version::V1].iter().filter_map(|&it| Template::compile(&source, &[], it).ok())
    {
        let answers = [template.review_reads(), Reads::everything()].map(|reads| {
            let review = &Review::new(Field::Json(request.root()), reads);
            let input =
                Input { review, parameters: &Default::default(), inventory: &Default::default(), now_ns: 0 };
            template.evaluate(input, &mut Budget { allowance: 2_000_000, cancelled: &|| false })
        });
        let is_cut_short =
            answers.iter().any(|it| matches!(it, Err(EvalError::NeedsMore | EvalError::Exhausted(_))));
        assert!(is_cut_short || answers[0] == answers[1]);
    }
}

/// The location of a Gatekeeper mutator. Each kind of mutator is done after one pass.
fn location(input: &[u8]) {
    static REQUEST: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let request = String::from_utf8(seeds::reviews().swap_remove(0)).unwrap();
        request.replace(r#""kind":"Pod""#, r#""apiVersion":"v1","kind":"Pod""#).into()
    });
    for (kind, parameters) in [
        ("Assign", json!({ "assign": { "value": { "name": "app" } } })),
        ("ModifySet", json!({ "values": { "fromList": [1, "a"] } })),
        ("AssignImage", json!({ "assignTag": ":2" })),
    ] {
        let pods = json!([{ "groups": [""], "versions": ["v1"], "kinds": ["Pod"] }]);
        let spec =
            json!({ "applyTo": pods, "location": String::from_utf8_lossy(input), "parameters": parameters });
        let mutator = json!({ "apiVersion": "mutations.gatekeeper.sh/v1", "kind": kind, "metadata": { "name": "m" }, "spec": spec });
        if let Some(set) = loaded(mutator.to_string().as_bytes()) {
            let verdict = ask(&set, Topic::Mutate { entry: String::new(), allows_mutation: true }, &REQUEST)
                .expect("a decision");
            assert!(verdict.decision.results.len() == 1 && !verdict.message().contains("not converging"));
        }
    }
}

/// An expression in Kyverno's environment, whose value a mutation writes to the object.
fn kyverno(input: &[u8]) {
    mutate_with(input);
}

fn mutate_with(expression: &[u8]) -> Option<Verdict> {
    static REQUEST: LazyLock<Vec<u8>> = LazyLock::new(|| seeds::reviews().swap_remove(0));
    let rule = json!({ "apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"] });
    let patch = format!(
        "[JSONPatch{{op: 'add', path: '/fuzzed', value: {}\n}}]",
        String::from_utf8_lossy(expression)
    );
    let mutation = json!({ "patchType": "JSONPatch", "jsonPatch": { "expression": patch } });
    let policy = json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": "MutatingPolicy", "metadata": { "name": "p" },
        "spec": { "matchConstraints": { "resourceRules": [rule] }, "mutations": [mutation] },
    });
    let topic = Topic::Mutate { entry: String::new(), allows_mutation: true };
    let verdict = ask(&loaded(policy.to_string().as_bytes())?, topic, &REQUEST).expect("a decision");
    assert!(verdict.decision.patch.is_empty() || Document::parse(&verdict.decision.patch).is_ok());
    Some(verdict)
}

/// PEM, or else the DER inside it.
fn signing_request(input: &[u8]) {
    let base64 = |bytes: &[u8]| base64::engine::general_purpose::STANDARD.encode(bytes);
    let wrapped = format!(
        "-----BEGIN CERTIFICATE REQUEST-----\n{}\n-----END CERTIFICATE REQUEST-----\n",
        base64(input)
    );
    for (pem, is_der) in [(input, false), (wrapped.as_bytes(), true)] {
        let request = json!({
            "operation": "CREATE", "resource": { "group": "certificates.k8s.io", "version": "v1", "resource": "certificatesigningrequests" },
            "userInfo": { "username": "system:node:worker", "groups": ["system:nodes"] },
            "object": { "spec": { "signerName": "kubernetes.io/kubelet-serving", "request": base64(pem) } },
        });
        let is_allowed =
            decide(&EVERY_KIND, request.to_string().as_bytes()).expect("a decision").is_allowed();
        assert!(!(is_allowed && is_der) || input.windows(6).any(|part| part == b"worker"));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_seed_and_past_failure_passes() {
        for target in super::TARGETS {
            (target.seeds)().iter().for_each(|seed| (target.run)(seed));
        }
    }

    #[test]
    fn the_kyverno_seeds_change_the_object() {
        for seed in super::seeds::kyverno_expressions() {
            let text = String::from_utf8_lossy(&seed);
            let verdict = super::mutate_with(&seed).unwrap_or_else(|| panic!("{text} does not load"));
            assert!(!verdict.decision.patch.is_empty(), "{text}: {}", verdict.message());
        }
    }

    #[test]
    fn the_seeds_reach_the_policies() {
        for request in super::seeds::reviews() {
            assert!(!super::decide(&super::EVERY_KIND, &request).unwrap().decision.results.is_empty());
        }
    }
}
