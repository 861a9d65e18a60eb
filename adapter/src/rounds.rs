//! Asking the service, looking up what it Needs, and asking again.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};
use tonic::Code;
use verdict_client::{Call, Status};
use verdict_cluster::Cluster;
use verdict_proto::fact::Answer;
use verdict_proto::need::Question;
use verdict_proto::{Decision, Fact, Facts, MAX_FACTS, MAX_ROUNDS, Need, Part};
use verdict_runtime::trace::{Span, SpanKind};

use crate::Decider;
use crate::masking::{is_about_secrets, mask};
use crate::metrics::METRICS;
use crate::plan::Attached;
use crate::review::{Object, Review};

/// What the largest message has left beside the largest review.
const MAX_FACT_BYTES: usize = verdict_proto::MAX_MESSAGE_BYTES - crate::intake::MAX_REVIEW_BYTES;
/// A writer can shorten the deadline, or use it up with slow lookups. Silence for less than this shows no outage.
const MIN_OUTAGE_SILENCE: Duration = Duration::from_secs(1);

/// One review on its way to a decision.
pub struct Rounds<'a, D> {
    pub decider: &'a D,
    pub cluster: Option<&'a Cluster>,
    /// Whether a policy that reads a Secret's values may have them.
    pub sends_secret_values: bool,
    pub deadline: Instant,
    /// Whether the request would be allowed if the service seemed unreachable, and only then.
    pub opens_in_outage: bool,
    pub span: &'a Span,
}

impl<D: Decider> Rounds<'_, D> {
    pub async fn decide(
        &self,
        review: &mut Review,
        Attached { facts, mut parts }: Attached,
    ) -> Result<Decision, Status> {
        parts.retain(|&part| self.may_send(part));
        set_objects(review, &parts)?;
        review.request.facts =
            Some(Facts { answers: facts, has_schemas: self.cluster.is_some(), last_round: false });
        for round in 1..=MAX_ROUNDS {
            let mut span = self.span.child("verdict.v1.DecisionService/Validate", SpanKind::Client);
            span.set("verdict.round", || round as i64);
            span.set("verdict.facts", || {
                review.request.facts.as_ref().map_or(0, |facts| facts.answers.len()) as i64
            });
            let (call, started) =
                (Call { deadline: self.deadline, traceparent: span.traceparent() }, Instant::now());
            let response = self
                .decider
                .validate(&review.request, &call)
                .await
                .inspect_err(|status| span.fail(status.message()));
            METRICS.rpc_duration.observe(started.elapsed().as_secs_f64());
            drop(span);
            let response = response.map_err(|status| self.unless_rushed(status, started))?;
            if let Some(decision) = response.decision {
                return Ok(decision);
            }
            // Boxed, as most reviews never get here.
            Box::pin(self.meet(response.needs, review, &mut parts, round + 1 == MAX_ROUNDS)).await?;
        }
        Err(Status::internal(format!("the decision service still needs facts after {MAX_ROUNDS} rounds")))
    }

    fn unless_rushed(&self, status: Status, asked: Instant) -> Status {
        if self.opens_in_outage
            && status.code() == Code::DeadlineExceeded
            && self.deadline < asked + MIN_OUTAGE_SILENCE
        {
            return Status::resource_exhausted(
                "too little of its time was left to wait for the decision service",
            );
        }
        status
    }

    fn may_send(&self, part: Part) -> bool {
        part == Part::ManagedFields || (part == Part::SecretValues && self.sends_secret_values)
    }

    async fn meet(
        &self,
        mut needs: Vec<Need>,
        review: &mut Review,
        parts: &mut Vec<Part>,
        is_last: bool,
    ) -> Result<(), Status> {
        let mut facts = review.request.facts.take().unwrap_or_default();
        let granted = needs.extract_if(.., |need| part_of(need).is_some_and(|part| self.may_send(part)));
        let granted: Vec<Part> = granted.filter_map(|need| part_of(&need)).collect();
        if !granted.is_empty() {
            parts.extend(&granted);
            set_objects(review, parts)?;
        }
        if granted.contains(&Part::SecretValues) {
            // Those that were masked are looked up again.
            needs.extend(
                facts
                    .answers
                    .extract_if(.., |fact| fact.need.as_ref().is_some_and(is_about_secrets))
                    .filter_map(|fact| fact.need),
            );
        }
        // A schema that was named by its digest is now sent whole.
        facts.answers.retain(|fact| {
            !matches!((&fact.answer, &fact.need), (Some(Answer::Digest(_)), Some(need)) if needs.contains(need))
        });
        needs.truncate(MAX_FACTS.saturating_sub(facts.answers.len()));
        // A quarter of the time is kept for the service to say what follows from a lookup that failed.
        let give_up = self.deadline - self.deadline.saturating_duration_since(Instant::now()) / 4;
        let answers = join_all(needs.iter().map(|need| self.look_up(need, give_up))).await;
        let mut bytes = prost::Message::encoded_len(&facts);
        for (need, mut answer) in needs.into_iter().zip(answers) {
            if let Answer::Found(json) = &mut answer {
                if is_about_secrets(&need) && !parts.contains(&Part::SecretValues) {
                    *json = mask(json)
                        .map_err(|error| Status::internal(format!("a Secret is not JSON: {error}")))?;
                    let omitted = &mut review.request.omitted;
                    omitted.retain(|&part| part != Part::SecretValues as i32);
                    omitted.push(Part::SecretValues.into());
                }
                if bytes + json.len() > MAX_FACT_BYTES {
                    answer = Answer::Failed(format!(
                        "the facts of this request take more than {} MiB",
                        MAX_FACT_BYTES >> 20
                    ));
                }
            }
            let fact = Fact::new(need, answer);
            bytes += prost::Message::encoded_len(&fact);
            facts.answers.push(fact);
        }
        facts.last_round = is_last || facts.answers.len() >= MAX_FACTS;
        review.request.facts = Some(facts);
        Ok(())
    }

    async fn look_up(&self, need: &Need, give_up: Instant) -> Answer {
        let (mut span, started) = (self.span.child("lookup", SpanKind::Client), Instant::now());
        span.set("verdict.need", || describe(need));
        let failed = |cause: &str| Answer::Failed(cause.to_owned());
        let answer = match self.cluster {
            _ if part_of(need).is_some() => {
                failed("they stay in their cluster unless the adapter runs with --send-secret-values")
            }
            None => failed("the adapter has no cluster to look in: give it --kubeconfig, or run it in a Pod"),
            Some(cluster) => timeout_at(give_up, cluster.answer(need))
                .await
                .unwrap_or_else(|_| failed("the API server did not answer in time")),
        };
        let result = match &answer {
            Answer::Failed(cause) => {
                span.fail(cause);
                "failed"
            }
            Answer::NotFound(_) => "not_found",
            _ => "found",
        };
        span.set("verdict.answer", || result);
        METRICS.lookups.get_or_create(&[("result", result.to_owned())]).inc();
        METRICS.lookup_duration.observe(started.elapsed().as_secs_f64());
        answer
    }
}

/// Puts the objects into the request, with only these of the parts that are otherwise held back.
fn set_objects(review: &mut Review, parts: &[Part]) -> Result<(), Status> {
    let trims =
        !parts.contains(&Part::ManagedFields) && review.objects.iter().any(Object::has_managed_fields);
    let masks = review.is_secret && !parts.contains(&Part::SecretValues);
    let mut objects = review
        .objects
        .each_ref()
        .map(|object| if trims { object.without_managed_fields() } else { object.json.clone() });
    for json in objects.iter_mut().filter(|_| masks) {
        *json = mask(json)
            .map_err(|error| Status::invalid_argument(format!("the Secret is not valid JSON: {error}")))?;
    }
    review.set_objects(objects);
    let omitted = &mut review.request.omitted;
    omitted.retain(|&part| parts.iter().all(|&sent| part != sent as i32));
    omitted.extend(
        [(trims, Part::ManagedFields), (masks, Part::SecretValues)]
            .into_iter()
            .filter(|(is, _)| *is)
            .map(|(_, part)| part as i32),
    );
    Ok(())
}

fn part_of(need: &Need) -> Option<Part> {
    match need.question {
        Some(Question::Part(part)) => Some(Part::try_from(part).unwrap_or_default()),
        _ => None,
    }
}

fn describe(need: &Need) -> String {
    match &need.question {
        Some(Question::Object(query)) => format!("{} {}/{}", query.kind, query.namespace, query.name),
        Some(Question::List(query)) => format!("list of {}", query.kind),
        Some(Question::Kind(query)) => format!("kind {}", query.kind),
        Some(Question::Schema(resource)) => format!("schema of {}", resource.resource),
        Some(Question::AccessReview(_)) => "access review".to_owned(),
        Some(Question::Audiences(_)) => "API audiences".to_owned(),
        Some(Question::Part(_)) | None => "part of the object".to_owned(),
    }
}
