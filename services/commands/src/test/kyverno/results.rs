//! Puts an object to a test's policies, and gives what each said in the words of Kyverno's reports.

use verdict_engine::load::Manifest;
use verdict_engine::{CONDITION_IS_FALSE, JSON_PAYLOADS};
use verdict_model::{AdmissionRequest, Budget, Decision, Operation, PolicyId, PolicyResult, Question, Topic};
use verdict_schema::patch::{Leniency, json_patch};
use verdict_value::Document;

use super::inputs::{Subject, Test};
use crate::judge::Judge;
use crate::lookups::Lookups;
use crate::request;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Skip,
    Pass,
    /// A failure of a policy that is not scored.
    Warn,
    Fail,
    Error,
}

impl Status {
    pub const ALL: [Self; 5] = [Self::Skip, Self::Pass, Self::Warn, Self::Fail, Self::Error];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::Pass => "pass",
            Self::Warn => "warn",
            Self::Fail => "fail",
            Self::Error => "error",
        }
    }
}

/// What one policy said.
pub struct Said {
    policy: String,
    /// `None` if it does not match the object.
    pub status: Option<Status>,
    pub remarks: Vec<String>,
}

/// What came of one object.
pub struct Trial {
    said: Vec<Said>,
    /// As the mutating policies left it.
    pub object: Document<'static>,
}

impl Trial {
    /// The gravest that a policy of this name said, under any binding. A test need not give its namespace.
    pub fn of(&self, name: &str) -> Option<&Said> {
        let bare = |name: &str| name.rsplit('/').next().map(str::to_owned);
        let is_exact = self.policies().any(|policy| policy == name);
        let named = self
            .said
            .iter()
            .filter(|said| if is_exact { said.policy == name } else { bare(&said.policy) == bare(name) });
        named.max_by_key(|said| said.status)
    }

    pub fn policies(&self) -> impl Iterator<Item = &str> {
        self.said.iter().map(|said| said.policy.as_str())
    }
}

pub struct Bench<'a> {
    pub test: &'a Test<'a>,
    /// The documents of the policy set.
    pub policies: &'a [Manifest],
    pub judge: &'a Judge,
    pub lookups: &'a Lookups<'a>,
}

impl Bench<'_> {
    /// Kyverno's tests also try the policies that are only for background scans, and those in JSON mode.
    pub async fn try_out(&self, subject: &Subject, operation: Operation) -> anyhow::Result<Trial> {
        let (mut object, user, mut said) = (subject.object.clone(), &self.test.user, Vec::new());
        let mut of = self.lookups.kinds().of(object.root());
        of.namespaced = of.known.is_none_or(|known| known.namespaced);
        let subresource = self.test.subresources.iter().find(|subresource| subresource.kind == of.kind);
        if let Some(subresource) = subresource {
            of.resource = subresource.parent.clone();
        }
        let write = |object: &Document<'_>| {
            let old = Some(subject.object.root()).filter(|_| operation != Operation::Create);
            AdmissionRequest {
                subresource: subresource.map(|subresource| subresource.name.clone()).unwrap_or_default(),
                ..request::write(
                    &of,
                    old,
                    Some(object.root()).filter(|_| operation != Operation::Delete),
                    user,
                )
            }
        };
        if subject.payload.is_none() {
            let mutate = Topic::Mutate { entry: String::new(), allows_mutation: true };
            let operations = self.ask(Question::new(mutate, write(&object)), &mut said).await?.patch;
            if !operations.is_empty() {
                let operations = Document::parse(&operations)?;
                object = json_patch(object.root(), operations.root(), Leniency::NONE, &Budget::unlimited())?;
            }
            for topic in [Topic::default(), Topic::Audit] {
                self.ask(Question::new(topic, write(&object)), &mut said).await?;
            }
        }
        let payload = AdmissionRequest {
            resource: JSON_PAYLOADS.into_owned(),
            ..request::write(&of, None, Some(object.root()), user)
        };
        self.ask(Question::new(Topic::default(), payload), &mut said).await?;
        Ok(Trial { said, object })
    }

    async fn ask(&self, mut question: Question, said: &mut Vec<Said>) -> anyhow::Result<Decision> {
        let verdict = self.judge.ask(&mut question, self.lookups).await?;
        let is_mutation = matches!(question.topic, Topic::Mutate { .. });
        let explained =
            self.judge.local().map(|local| local.explain(&question)).transpose()?.unwrap_or_default();
        // To Kyverno an ignored error in a condition is a skip.
        let is_skipped = |result: &PolicyResult| {
            explained
                .iter()
                .any(|(policy, why_not)| policy.id == result.policy && *why_not == Some(CONDITION_IS_FALSE))
        };
        let results = verdict.decision.results.iter().filter(|result| !is_skipped(result));
        said.extend(results.map(|result| self.describe(result)));
        for (policy, why_not) in explained.into_iter().filter(|(policy, _)| policy.validates() != is_mutation)
        {
            let status = (why_not == Some(CONDITION_IS_FALSE)).then_some(Status::Skip);
            if status.is_some() || said.iter().all(|said| said.policy != policy.id.name) {
                said.push(Said {
                    policy: policy.id.name.clone(),
                    status,
                    remarks: Vec::from_iter(why_not.map(str::to_owned)),
                });
            }
        }
        Ok(verdict.decision)
    }

    fn describe(&self, result: &PolicyResult) -> Said {
        let PolicyId { kind, name, .. } = &*result.policy;
        let setting = |kind: &str, name: &str, path: &[&str]| {
            let is_it = |manifest: &&Manifest| {
                manifest.kind() == kind && name.rsplit('/').next() == Some(manifest.name())
            };
            self.policies.iter().find(is_it).map_or("", |manifest| manifest.root().str_at(path))
        };
        let is_scored =
            setting(kind, name, &["metadata", "annotations", "policies.kyverno.io/scored"]) != "false";
        let status = match result.exemption.as_deref().and_then(|reason| reason.split_once(' ')) {
            Some((kind, name)) if setting(kind, name, &["spec", "reportResult"]) == "pass" => Status::Pass,
            Some(_) => Status::Skip,
            None if result.failure.is_some() => Status::Error,
            None if result.violations.is_empty() => Status::Pass,
            None if is_scored => Status::Fail,
            None => Status::Warn,
        };
        let messages = result.violations.iter().map(|violation| &violation.message);
        let remarks =
            messages.chain(result.failure.iter().map(|failure| &failure.message)).chain(&result.exemption);
        Said { policy: name.clone(), status: Some(status), remarks: remarks.cloned().collect() }
    }
}
