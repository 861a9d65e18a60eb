//! One call of the webhook, from its body to its answer.

use std::panic::AssertUnwindSafe;

use arc_swap::ArcSwap;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, StatusCode, Version};
use tokio::time::Instant;
use tonic::Code;
use verdict_client::{Status, is_outage};
use verdict_cluster::Cluster;
use verdict_proto::{Decision, ValidateRequest};
use verdict_runtime::trace::{Span, TRACEPARENT, UnsampledParent};
use verdict_value::text::{printable, shorten};

use crate::Decider;
use crate::entry::{Entry, Failure, time_allowed};
use crate::intake::{Intake, Refusal};
use crate::metrics::METRICS;
use crate::outbox::{Outbox, Reserve};
use crate::plan::Attachments;
use crate::response::Subject;
use crate::review::{Review, ReviewError, find_uid};
use crate::rounds::Rounds;

/// How much of a name, or of a denial, goes into a log line or a span.
const MAX_LOGGED_BYTES: usize = 512;

pub struct Webhook<D> {
    pub decider: D,
    pub cluster: Option<Cluster>,
    pub sends_secret_values: bool,
    pub attachments: ArcSwap<Attachments>,
    pub intake: Intake,
    pub outbox: Outbox,
}

/// What the head of a request says.
#[derive(Clone, Copy)]
struct Call<'a> {
    entry: Entry<'a>,
    deadline: Instant,
    /// Its connection's, if that is h2.
    reserve: Option<&'a Reserve>,
}

pub async fn handle<D: Decider>(webhook: &Webhook<D>, request: Request<Body>, reserve: &Reserve) -> Response {
    let started = Instant::now();
    let (head, body) = request.into_parts();
    let entry = Entry::from_path(head.uri.path());
    let mut span = Span::server("admission review", head.headers.get(TRACEPARENT), UnsampledParent::Decide);
    let reserve = (head.version >= Version::HTTP_2).then_some(reserve);
    let call = Call { entry, deadline: started + time_allowed(head.uri.query()), reserve };
    let answer = webhook.review(body, call, &mut span).await;
    let response = answer.unwrap_or_else(|refusal| webhook.refuse(&refusal, call, &mut span));
    METRICS.review_duration.observe(started.elapsed().as_secs_f64());
    response
}

impl<D: Decider> Webhook<D> {
    async fn review(&self, body: Body, call: Call<'_>, span: &mut Span) -> Result<Response, Refusal> {
        let (body, _room) = self.intake.read(body, call.deadline).await?;
        // Left alone, a panic would close the connection, which a recovery entry takes for an outage.
        let judged = AssertUnwindSafe(self.judge(&body, call, span)).catch_unwind().await;
        let (status, message) = match judged {
            Ok(Ok(response)) => return Ok(response),
            Ok(Err(error)) => (StatusCode::BAD_REQUEST, error.to_string()),
            Err(_) => (StatusCode::INTERNAL_SERVER_ERROR, "the adapter failed on this review".to_owned()),
        };
        Err(Refusal { status, message, body })
    }

    async fn judge(
        &self,
        body: &Bytes,
        Call { entry, deadline, reserve }: Call<'_>,
        span: &mut Span,
    ) -> Result<Response, ReviewError> {
        let mut review = Review::parse(body)?;
        entry.id.clone_into(&mut review.request.entry);
        describe(&review.request, span);

        let cluster = self.cluster.as_ref();
        let attached = self.attachments.load().for_request(&review.request, cluster);
        let rounds = Rounds {
            decider: &self.decider,
            cluster,
            sends_secret_values: self.sends_secret_values,
            deadline,
            opens_in_outage: entry.failure == Failure::Recovery,
            span,
        };
        let decided = rounds.decide(&mut review, attached).await;

        let request = &review.request;
        let decision = match decided {
            Ok(decision) if decision.allowed => {
                METRICS.allowed.inc();
                decision
            }
            Ok(decision) => {
                METRICS.denied.inc();
                if D::IS_REMOTE {
                    // A policy that had a Secret's values can quote them.
                    let may_quote = review.is_secret && self.sends_secret_values;
                    log(request, &decision, !may_quote, "denied");
                }
                decision
            }
            Err(status) => {
                span.fail(status.message());
                let decision = without_decision(&status, entry.failure);
                if decision.allowed { &METRICS.failed_open } else { &METRICS.failed_closed }.inc();
                log(
                    request,
                    &decision,
                    true,
                    if decision.allowed { "allowed without a decision" } else { "denied without a decision" },
                );
                decision
            }
        };
        span.set("verdict.allowed", || decision.allowed);
        let kind = request.kind.as_ref().map_or("", |kind| &kind.kind);
        Ok(self.outbox.answer(Subject { uid: &request.uid, kind, name: &request.name }, &decision, reserve))
    }

    /// A review that was not read is never allowed here. Where the entry fails open, an HTTP error leaves that to
    /// the API server.
    fn refuse(&self, refusal: &Refusal, call: Call<'_>, span: &mut Span) -> Response {
        METRICS.refused.inc();
        span.fail(&refusal.message);
        let uid = find_uid(&refusal.body);
        tracing::warn!(uid, status = refusal.status.as_u16(), cause = refusal.message, "refused a review");
        match uid.filter(|_| call.entry.failure != Failure::Open) {
            Some(uid) => self.outbox.answer(
                Subject { uid, ..Subject::default() },
                &denial(refusal.status, cannot_judge(&refusal.message)),
                call.reserve,
            ),
            None => (refusal.status, format!("{}\n", refusal.message)).into_response(),
        }
    }
}

/// What the entry's failure policy makes of an error.
fn without_decision(status: &Status, failure: Failure) -> Decision {
    let cause = printable(&shorten(status.message(), MAX_LOGGED_BYTES)).into_owned();
    let (code, message) = match status.code() {
        _ if is_outage(status) => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("Verdict was unreachable: {cause}"))
        }
        Code::InvalidArgument => (StatusCode::BAD_REQUEST, cannot_judge(&cause)),
        Code::OutOfRange => (StatusCode::PAYLOAD_TOO_LARGE, cannot_judge(&cause)),
        Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, cannot_judge(&cause)),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, cannot_judge(&cause)),
    };
    if failure == Failure::Closed || (failure == Failure::Recovery && !is_outage(status)) {
        return denial(code, message);
    }
    Decision {
        allowed: true,
        warnings: vec![format!("not checked, as {message}")],
        audit_annotations: [("failed-open".to_owned(), message.clone())].into(),
        message,
        ..Decision::default()
    }
}

fn cannot_judge(cause: &str) -> String {
    format!("Verdict could not judge the request: {cause}")
}

fn denial(code: StatusCode, message: String) -> Decision {
    let reason = match code {
        StatusCode::BAD_REQUEST => "BadRequest",
        StatusCode::REQUEST_TIMEOUT => "Timeout",
        StatusCode::PAYLOAD_TOO_LARGE => "RequestEntityTooLarge",
        StatusCode::TOO_MANY_REQUESTS => "TooManyRequests",
        StatusCode::SERVICE_UNAVAILABLE => "ServiceUnavailable",
        _ => "InternalError",
    };
    Decision {
        allowed: false,
        code: code.as_u16().into(),
        reason: reason.to_owned(),
        message,
        ..Decision::default()
    }
}

fn describe(request: &ValidateRequest, span: &mut Span) {
    let text = |text: &str| shorten(text, MAX_LOGGED_BYTES).into_owned();
    span.set("k8s.admission.uid", || text(&request.uid));
    span.set("k8s.resource", || text(request.resource.as_ref().map_or("", |resource| &resource.resource)));
    span.set("k8s.namespace.name", || text(&request.namespace));
    span.set("k8s.object.name", || text(&request.name));
}

/// The service's log has the whole decision. This line is for those who can read only their own cluster's logs.
fn log(request: &ValidateRequest, decision: &Decision, with_message: bool, outcome: &str) {
    let short = |text| shorten(text, MAX_LOGGED_BYTES);
    tracing::info!(
        uid = &*short(&request.uid),
        resource = &*short(request.resource.as_ref().map_or("", |resource| &resource.resource)),
        namespace = &*short(&request.namespace),
        name = &*short(&request.name),
        code = Some(decision.code).filter(|_| !decision.allowed),
        detail = Some(&*short(&decision.message)).filter(|_| with_message),
        "{outcome}"
    );
}

#[cfg(test)]
mod tests {
    use futures_util::stream::BoxStream;
    use http_body_util::BodyExt;
    use verdict_proto::{Plan, ValidateResponse};

    use super::*;

    /// Ends every call with this code, or with none, panics.
    struct Failing(Option<Code>);

    impl Decider for Failing {
        const IS_REMOTE: bool = true;

        async fn validate(
            &self,
            _: &ValidateRequest,
            _: &verdict_client::Call,
        ) -> Result<ValidateResponse, Status> {
            Err(Status::new(self.0.expect("a fault"), "cause"))
        }

        async fn plans(&self) -> Result<BoxStream<'static, Result<Plan, Status>>, Status> {
            Err(Status::unavailable("cause"))
        }
    }

    #[tokio::test]
    async fn a_recovery_entry_allows_only_in_an_outage() {
        let review = r#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"u","operation":"DELETE"}}"#;
        for (failure, allowed) in [
            (Some(Code::Unavailable), true),
            (Some(Code::ResourceExhausted), false),
            (Some(Code::OutOfRange), false),
            (Some(Code::Internal), false),
            (None, false),
        ] {
            let (attachments, intake, outbox) = Default::default();
            let webhook = Webhook {
                decider: Failing(failure),
                cluster: None,
                sends_secret_values: false,
                attachments,
                intake,
                outbox,
            };
            let request = Request::post("/validate/recovery/0123456789abcdef").body(review.into()).unwrap();
            let answer =
                handle(&webhook, request, &Reserve::default()).await.collect().await.unwrap().to_bytes();
            let answer: serde_json::Value = serde_json::from_slice(&answer).unwrap();
            assert_eq!(
                (&answer["response"]["uid"], &answer["response"]["allowed"]),
                (&"u".into(), &allowed.into()),
                "{failure:?}"
            );
        }
    }
}
