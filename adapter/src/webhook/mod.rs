//! One call of the webhook, from its body to its answer.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, StatusCode, Version};
use tokio::time::Instant;
use verdict_cluster::Cluster;
use verdict_model::{AdmissionRequest, Error, Need, Question, Reply, Topic, Verdict};
use verdict_review::admission_review::{self, ReviewError, find_uid};
use verdict_review::response::Subject;
use verdict_review::{Inquiry, Rounds, SecretValues, text, write_back};
use verdict_runtime::trace::{Span, TRACEPARENT, UnsampledParent};
use verdict_value::text::shorten;

use crate::Decider;
use crate::entry::{Entry, Failure, Phase, time_allowed};
use crate::intake::{Intake, Refusal};
use crate::metrics::METRICS;
use crate::outbox::{Outbox, Reserve};
use crate::outcome::{MAX_LOGGED_BYTES, Outcome, cannot_judge};
use crate::plan::Attachments;
use crate::rounds::{Asking, Lookups};
use crate::standing::Standing;

/// Reading a larger review would hold the other reviews up for more than about a millisecond.
const MAX_INLINE_PARSE_BYTES: usize = 512 << 10;
/// Likewise for making its patch, which reads its objects whole.
const MAX_INLINE_PATCH_BYTES: usize = 32 << 10;
/// Larger objects wait for their schema, even if no policy turns out to need it, rather than cross the link twice.
const MAX_RESENT_BYTES: usize = 16 << 10;

pub struct Webhook<D> {
    pub decider: D,
    pub cluster: Option<Cluster>,
    pub sends_secret_values: bool,
    pub allows_mutation: bool,
    /// Whether only a key in its path shows a caller to be the API server.
    pub requires_key: bool,
    pub standing: Arc<ArcSwap<Standing>>,
    pub attachments: ArcSwap<Attachments>,
    pub intake: Intake,
    pub outbox: Outbox,
}

/// What the head of a request says.
#[derive(Clone, Copy)]
struct Head<'a> {
    entry: Entry<'a>,
    deadline: Instant,
    /// Its connection's, if that is h2.
    reserve: Option<&'a Reserve>,
}

/// `started` is when the request began to arrive.
pub async fn handle<D: Decider>(
    webhook: &Webhook<D>,
    request: Request<Body>,
    started: Instant,
    reserve: &Reserve,
) -> Response {
    let (head, body) = request.into_parts();
    let mut entry = Entry::from_path(head.uri.path());
    if entry.phase == Phase::Mutate && !webhook.allows_mutation {
        entry.phase = Phase::Keep;
    }
    let mut span = Span::server("admission review", head.headers.get(TRACEPARENT), UnsampledParent::Decide);
    let reserve = (head.version >= Version::HTTP_2).then_some(reserve);
    let call = Head { entry, deadline: started + time_allowed(head.uri.query()), reserve };
    let answer = webhook.review(body, call, &mut span).await;
    let response = answer.unwrap_or_else(|refusal| webhook.refuse(&refusal, call, &mut span));
    METRICS.review_duration.observe(started.elapsed().as_secs_f64());
    response
}

impl<D: Decider> Webhook<D> {
    async fn review(&self, body: Body, call: Head<'_>, span: &mut Span) -> Result<Response, Refusal> {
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

    async fn judge(&self, body: &Bytes, call: Head<'_>, span: &mut Span) -> Result<Response, ReviewError> {
        let (topic, json) = (self.topic(call.entry), body.clone());
        let parse = move || admission_review::parse(&json, topic);
        let mut inquiry = aside_if(body.len() > MAX_INLINE_PARSE_BYTES, parse).await?;
        describe(&inquiry.question.request, span);
        let outcome = match self.decide(&mut inquiry, call, span).await {
            Ok(Some(verdict)) => {
                let is_large = body.len() + verdict.decision.patch.len() > MAX_INLINE_PATCH_BYTES;
                let patched = with_patch(verdict, &inquiry, call.entry.phase, is_large).await;
                patched.map_or_else(Outcome::Failed, Outcome::Decided)
            }
            Ok(None) => Outcome::Stranger,
            Err(error) => Outcome::Failed(error),
        };
        if let Outcome::Failed(error) = &outcome {
            span.fail(&error.message);
        }
        let request = &inquiry.question.request;
        let verdict = outcome.into_answer(call.entry, request, D::IS_REMOTE);
        span.set("verdict.allowed", || verdict.is_allowed());
        let subject = Subject { uid: &request.uid, kind: &request.kind.kind, name: &request.name };
        Ok(self.outbox.answer(subject, &verdict, call.reserve))
    }

    fn topic(&self, called: Entry<'_>) -> Topic {
        let entry = called.id.to_owned();
        match called.phase {
            Phase::Validate => {
                Topic::Validate { entry, follows_mutation: self.standing.load().follows_mutation(called) }
            }
            phase => Topic::Mutate { entry, allows_mutation: phase == Phase::Mutate },
        }
    }

    /// Gives `None` if it would take a lookup for a caller that may be anyone.
    async fn decide(
        &self,
        inquiry: &mut Inquiry,
        Head { entry, deadline, .. }: Head<'_>,
        span: &Span,
    ) -> Result<Option<Verdict>, Error> {
        if inquiry.has_nothing_to_keep() {
            return Ok(Some(Verdict::default()));
        }
        let is_stranger = self.requires_key && !self.standing.load().knows(entry);
        let cluster = self.cluster.as_ref();
        let attached =
            self.attachments.load().for_request(&inquiry.question.request, cluster.filter(|_| !is_stranger));
        inquiry.question.facts.answers = attached.facts;
        let opens_in_outage = entry.failure == Failure::Recovery;
        let asking = Asking { decider: &self.decider, deadline, opens_in_outage, span, rounds: 0.into() };
        let rounds = Rounds {
            decider: &Guarded { asking, is_stranger },
            source: &Lookups { cluster, span },
            deadline: Some(deadline),
            secrets: match self.sends_secret_values {
                true => SecretValues::OnRequest,
                false => SecretValues::Withheld(
                    "they stay in their cluster unless the adapter runs with --send-secret-values",
                ),
            },
        };
        let AdmissionRequest { resource, object, old_object, .. } = &inquiry.question.request;
        if attached.lacks_schema && D::IS_REMOTE && object.len() + old_object.len() > MAX_RESENT_BYTES {
            let schema = vec![Need::Schema(resource.clone())];
            Box::pin(rounds.look_ahead(inquiry, schema)).await?;
        }
        rounds.run(inquiry, attached.parts).await
    }

    /// A review that was not read is never allowed here. Where the entry fails open, an HTTP error leaves that to
    /// the API server.
    fn refuse(&self, refusal: &Refusal, call: Head<'_>, span: &mut Span) -> Response {
        METRICS.refused.inc();
        span.fail(&refusal.message);
        let uid = find_uid(&refusal.body);
        tracing::warn!(uid, status = refusal.status.as_u16(), cause = refusal.message, "refused a review");
        match uid.filter(|_| call.entry.failure != Failure::Open) {
            Some(uid) => self.outbox.answer(
                Subject { uid, ..Subject::default() },
                &text::denial(refusal.status.as_u16(), cannot_judge(&refusal.message)),
                call.reserve,
            ),
            None => (refusal.status, format!("{}\n", refusal.message)).into_response(),
        }
    }
}

/// Ends a stranger's rounds at the first Need for a lookup. Answered as failed, that could end in an allow.
struct Guarded<'a, D> {
    asking: Asking<'a, D>,
    is_stranger: bool,
}

impl<D: Decider> verdict_review::Decider for Guarded<'_, D> {
    type Output = Option<Verdict>;

    async fn ask(&self, question: &Question) -> Result<Reply<Option<Verdict>>, Error> {
        Ok(match self.asking.ask(question).await? {
            Reply::Done(verdict) => Reply::Done(Some(verdict)),
            Reply::Needs(needs)
                if self.is_stranger && needs.iter().any(|need| !matches!(need, Need::Part(_))) =>
            {
                Reply::Done(None)
            }
            Reply::Needs(needs) => Reply::Needs(needs),
        })
    }
}

/// Replaces the service's patch by the one that this phase may write back.
async fn with_patch(
    mut verdict: Verdict,
    inquiry: &Inquiry,
    phase: Phase,
    is_large: bool,
) -> Result<Verdict, Error> {
    let decision = &verdict.decision;
    let make = match phase {
        Phase::Keep if decision.kept().next().is_some() => write_back::kept_values,
        Phase::Mutate if verdict.is_allowed() && !decision.patch.is_empty() => write_back::policies_changes,
        _ => {
            verdict.decision.patch = Bytes::new();
            return Ok(verdict);
        }
    };
    let inquiry = inquiry.clone();
    let patch = move || {
        verdict.decision.patch = make(&inquiry, &verdict.decision)?;
        Ok(verdict)
    };
    aside_if(is_large, patch).await
}

/// Does large work on a thread of its own. The intake bounds how much of it there can be.
async fn aside_if<T: Send + 'static>(is_large: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
    if !is_large {
        return work();
    }
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|failure| resume_unwind(Box::new(failure)))
}

fn describe(request: &AdmissionRequest, span: &mut Span) {
    let text = |text: &str| shorten(text, MAX_LOGGED_BYTES).into_owned();
    span.set("k8s.admission.uid", || text(&request.uid));
    span.set("k8s.resource", || text(&request.resource.resource));
    span.set("k8s.namespace.name", || text(&request.namespace));
    span.set("k8s.object.name", || text(&request.name));
}

#[cfg(test)]
mod tests;
