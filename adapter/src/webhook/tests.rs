use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use base64::Engine as _;
use futures_util::stream::BoxStream;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use verdict_model::restore::Kept;
use verdict_model::{Decision, ErrorKind, PolicyResult};
use verdict_proto::Plan;

use super::*;

const KEY: &str = "0123456789abcdef0123456789abcdef";
const OTHER_KEY: &str = "ffffffffffffffffffffffffffffffff";

type Answer = Result<Reply<Verdict>, Error>;

/// A service that answers as the test says.
struct Scripted<F>(F);

impl<F: Fn(&Question) -> Answer + Send + Sync + 'static> Decider for Scripted<F> {
    const IS_REMOTE: bool = true;

    async fn ask(&self, question: &Question, _: &verdict_client::Call) -> Answer {
        self.0(question)
    }

    async fn plans(&self) -> Result<BoxStream<'static, Result<Plan, Error>>, Error> {
        Err(ErrorKind::Unavailable.because("cause"))
    }
}

/// The response to an update that adds `spec.zero`.
async fn call(
    entry: (Phase, &str, Failure),
    allows_mutation: bool,
    service: impl Fn(&Question) -> Answer + Send + Sync + 'static,
) -> Value {
    update(["", r#""zero":0"#], entry, allows_mutation, service).await
}

/// The response to an update of the members of `spec`, from an adapter that has registered [`KEY`].
async fn update(
    [old, new]: [&str; 2],
    (phase, key, failure): (Phase, &str, Failure),
    allows_mutation: bool,
    service: impl Fn(&Question) -> Answer + Send + Sync + 'static,
) -> Value {
    let (attachments, intake, outbox, mut standing) = <(_, _, _, Standing)>::default();
    standing.set_keys([KEY].into_iter(), None);
    let webhook = Webhook {
        decider: Scripted(service),
        cluster: None,
        sends_secret_values: false,
        allows_mutation,
        requires_key: true,
        standing: ArcSwap::from_pointee(standing).into(),
        attachments,
        intake,
        outbox,
    };
    // Large enough to be read, and patched, on another thread.
    let object =
        |spec: &str| format!(r#"{{"spec":{{{spec}}},"note":"{}"}}"#, "n".repeat(MAX_INLINE_PARSE_BYTES));
    let review = format!(
        r#"{{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{{"uid":"u","operation":"UPDATE","oldObject":{},"object":{}}}}}"#,
        object(old),
        object(new),
    );
    let path = Entry { phase, key, id: "0123456789abcdef", failure }.path();
    let request = Request::post(path).body(review.into()).unwrap();
    let answer = handle(&webhook, request, Instant::now(), &Reserve::default()).await;
    let mut answer: Value = serde_json::from_slice(&answer.collect().await.unwrap().to_bytes()).unwrap();
    assert_eq!(answer["response"]["uid"], "u");
    answer["response"].take()
}

#[tokio::test]
async fn a_recovery_entry_allows_only_in_an_outage() {
    for phase in [Phase::Validate, Phase::Mutate] {
        for (failure, allowed) in [
            (Some(ErrorKind::Unavailable), true),
            (Some(ErrorKind::ResourceExhausted), false),
            (Some(ErrorKind::OutOfRange), false),
            (Some(ErrorKind::Internal), false),
            (None, false),
        ] {
            let service = move |_: &Question| Err(failure.expect("a fault").because("cause"));
            let response = call((phase, KEY, Failure::Recovery), true, service).await;
            assert_eq!(response["allowed"], allowed, "{failure:?}");
        }
    }
}

#[tokio::test]
async fn the_services_own_patch_is_taken_only_by_a_mutating_entry_with_the_flag() {
    let (own, keeping) = (
        json!([{ "op": "add", "path": "/a", "value": 1 }]),
        json!([{ "op": "remove", "path": "/spec/zero" }]),
    );
    for (phase, allows_mutation, wanted) in [
        (Phase::Mutate, true, Some(&own)),
        (Phase::Mutate, false, Some(&keeping)),
        (Phase::Keep, true, Some(&keeping)),
        (Phase::Validate, true, None),
    ] {
        let (patch, is_taken) = (Bytes::from(own.to_string()), wanted == Some(&own));
        let service = move |question: &Question| {
            assert_eq!(matches!(question.topic, Topic::Mutate { allows_mutation: true, .. }), is_taken);
            let pointer = "/spec/zero".to_owned();
            let kept = vec![Kept { field: String::new(), old_pointer: pointer.clone(), pointer }];
            let results = vec![PolicyResult { kept, ..PolicyResult::of(Default::default()) }];
            let decision = Decision { results, patch: patch.clone(), ..Decision::default() };
            Ok(Reply::Done(text::render(decision)))
        };
        let response = call((phase, KEY, Failure::Closed), allows_mutation, service).await;
        let patch = response["patch"].as_str().map(|patch| {
            serde_json::from_slice::<Value>(&base64::engine::general_purpose::STANDARD.decode(patch).unwrap())
        });
        assert_eq!((&response["allowed"], patch.transpose().unwrap().as_ref()), (&true.into(), wanted));
        assert_eq!(response["patchType"].as_str(), wanted.map(|_| "JSONPatch"));
    }
}

#[tokio::test]
async fn keeping_never_refuses_a_write() {
    let denial = Ok(Reply::Done(text::denial(403, "no".to_owned())));
    for answer in [denial, Err(ErrorKind::ResourceExhausted.because("busy"))] {
        let response = call((Phase::Keep, KEY, Failure::Open), true, move |_| answer.clone()).await;
        assert_eq!(response, json!({ "uid": "u", "allowed": true }));
    }
}

#[tokio::test]
async fn a_stranger_whose_review_needs_a_lookup_is_refused_even_where_failure_allows() {
    for (key, needs_facts, code) in
        [(KEY, true, None), (OTHER_KEY, false, None), (OTHER_KEY, true, Some(429))]
    {
        let service = move |question: &Question| match needs_facts && question.facts.answers.is_empty() {
            true => Ok(Reply::Needs(vec![Need::Audiences])),
            false => Ok(Reply::Done(Verdict::default())),
        };
        let response = call((Phase::Validate, key, Failure::Open), false, service).await;
        assert_eq!(
            (response["allowed"] == true, response["status"]["code"].as_u64()),
            (code.is_none(), code)
        );
    }
}

#[tokio::test]
async fn an_update_with_nothing_to_keep_does_not_cross_the_hop() {
    for (phase, specs, is_asked) in [
        (Phase::Keep, [r#""size":1"#, r#""size":2"#], false),
        (Phase::Keep, [r#""size":1"#, r#""size":2,"zero":0"#], true),
        (Phase::Mutate, [r#""size":1"#, r#""size":2"#], true),
        (Phase::Validate, [r#""size":1"#, r#""size":2"#], true),
    ] {
        let asked = Arc::new(AtomicBool::new(false));
        let noted = asked.clone();
        let service = move |_: &Question| {
            noted.store(true, Relaxed);
            Ok(Reply::Done(Verdict::default()))
        };
        let response = update(specs, (phase, KEY, Failure::Open), true, service).await;
        assert_eq!(
            (asked.load(Relaxed), &response["allowed"]),
            (is_asked, &json!(true)),
            "{phase:?} {specs:?}"
        );
    }
}
