//! From a decision to the AdmissionReview that the API server reads.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use verdict_proto::{Decision, Violation};
use verdict_value::text::{printable, shorten};

/// The API server stores annotations under the webhook's name, which leaves this much for a key.
const MAX_ANNOTATION_KEY_BYTES: usize = 63;
const MAX_ANNOTATION_BYTES: usize = 10 << 10;
const MAX_AUDITED_VIOLATIONS: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Status<'a> {
    status: &'static str,
    code: u32,
    reason: &'a str,
    message: &'a str,
    details: Details<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Details<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    kind: &'a str,
    causes: Vec<Cause<'a>>,
    /// With this, Kubernetes' clients repeat a request that was shed.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<u32>,
}

#[derive(Serialize)]
struct Cause<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    reason: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    field: Cow<'a, str>,
    message: String,
}

/// What a response is about.
#[derive(Default, Clone, Copy)]
pub struct Subject<'a> {
    pub uid: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
}

pub fn encode(subject: Subject<'_>, decision: &Decision) -> Vec<u8> {
    let status = (!decision.allowed).then(|| Status {
        status: "Failure",
        code: decision.code,
        reason: &decision.reason,
        message: &decision.message,
        details: Details {
            name: subject.name,
            kind: subject.kind,
            causes: causes(decision),
            retry_after_seconds: (decision.code == 429).then_some(1),
        },
    });
    let response = Response {
        uid: subject.uid,
        allowed: decision.allowed,
        status,
        warnings: &decision.warnings,
        audit_annotations: audit_annotations(decision),
    };
    let mut json = Vec::with_capacity(192 + 3 * decision.message.len());
    // Writing these types to a `Vec` cannot fail.
    let _ = serde_json::to_writer(
        &mut json,
        &Review { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response },
    );
    json
}

/// For the reason Invalid kubectl prints the causes and drops the message, so they must say everything.
/// Otherwise only programs read them, and a path stays as it is.
fn causes(decision: &Decision) -> Vec<Cause<'_>> {
    let is_printed = decision.reason == "Invalid";
    // A violation with no field may have a whole sentence in the message, which says more, such as its binding.
    let mut sentences = decision.message.lines().filter(|line| !line.starts_with(' '));
    let violations = decision.violations.iter().map(move |violation| {
        let message = printable(&violation.message);
        let mut rest = sentences.clone();
        let is_its_own = |line: &&str| line.ends_with(&*message) && line.contains(&violation.policy);
        let sentence = if is_printed && violation.field.is_empty() { rest.find(is_its_own) } else { None };
        if sentence.is_some() {
            sentences = rest;
        }
        Cause {
            reason: &violation.r#type,
            field: if is_printed { printable(&violation.field) } else { Cow::from(&violation.field) },
            message: sentence
                .map_or_else(|| [&message, " (policy ", &violation.policy, ")"].concat(), str::to_owned),
        }
    });
    let advice = decision.advice.iter().filter(|_| is_printed);
    violations
        .chain(advice.map(|line| Cause { reason: "", field: "".into(), message: line.clone() }))
        .collect()
}

fn audit_annotations(decision: &Decision) -> BTreeMap<String, String> {
    let mut annotations: BTreeMap<_, _> =
        decision.audit_annotations.iter().map(|(key, value)| (annotation_key(key), value.clone())).collect();
    let mut add = |key: &str, rows: Vec<serde_json::Value>| {
        if !rows.is_empty() {
            annotations.insert(key.to_owned(), serde_json::Value::from(rows).to_string());
        }
    };
    let violation = |one: &Violation| {
        let message = shorten(&one.message, MAX_ANNOTATION_BYTES / MAX_AUDITED_VIOLATIONS);
        serde_json::json!({ "policy": one.policy, "field": one.field, "message": message })
    };
    add("audited", decision.audited.iter().take(MAX_AUDITED_VIOLATIONS).map(violation).collect());
    add(
        "exemptions",
        decision
            .exemptions
            .iter()
            .map(|used| serde_json::json!({ "policy": used.policy, "reason": used.reason }))
            .collect(),
    );
    let ignored = decision.failures.iter().filter(|failure| !failure.blocks).take(MAX_AUDITED_VIOLATIONS);
    add(
        "failed-open",
        ignored
            .map(|failure| serde_json::json!({ "policy": failure.policy, "message": failure.message }))
            .collect(),
    );
    annotations
}

/// A key may hold no slash. One that is too long keeps its end, and a digest keeps it apart from the others.
fn annotation_key(key: &str) -> String {
    let key = key.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), ".");
    if key.len() <= MAX_ANNOTATION_KEY_BYTES {
        return key;
    }
    let digest = blake3::hash(key.as_bytes()).to_hex();
    format!("{}-{}", &digest[..8], &key[key.len() - (MAX_ANNOTATION_KEY_BYTES - 9)..])
}
