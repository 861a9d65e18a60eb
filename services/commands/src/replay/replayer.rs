//! One policy set, judging the writes of a log as its webhook would have.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use verdict_engine::Policy;
use verdict_model::{
    AdmissionRequest, Answer, GroupVersionResource, Looked, Need, Operation, PolicyResult, Request,
};
use verdict_replay::{Event, Gap, History, Write};
use verdict_value::Document;
use verdict_value::names::group_version;

use super::finding::{Judged, Obstacle, Outcome};
use super::past::Past;
use crate::judge::Judge;
use crate::lookups::Lookups;
use crate::request;

/// More sorts of request than a cluster has. Past it they are worked out afresh.
const MAX_CLASSES: usize = 16_384;
const MAX_UNDESCRIBED: usize = 20;

/// A resource, a subresource, an operation, and whether there is a namespace.
type Class = (GroupVersionResource, String, Operation, bool);

pub struct Replayer<'a> {
    judge: &'a Judge,
    lookups: Lookups<'a>,
    policies: Vec<&'a Policy>,
    looked_up: BTreeSet<Looked>,
    concerned: RefCell<HashMap<Class, Rc<[&'a Policy]>>>,
    is_read: RefCell<HashMap<GroupVersionResource, bool>>,
    /// The resources whose schema a policy wanted, and did not get.
    pub undescribed: RefCell<BTreeSet<String>>,
}

impl<'a> Replayer<'a> {
    pub fn new(judge: &'a Judge, lookups: Lookups<'a>) -> Self {
        let policies: Vec<&Policy> = judge.local().into_iter().flat_map(|local| local.policies()).collect();
        let looked_up =
            policies.iter().flat_map(|policy| policy.lookups()).map(|lookup| lookup.looked).collect();
        Self {
            judge,
            lookups,
            policies,
            looked_up,
            concerned: RefCell::default(),
            is_read: RefCell::default(),
            undescribed: RefCell::default(),
        }
    }

    /// Whether the objects of an event's resource are worth remembering.
    pub fn reads(&self, event: &Event, history: &History<'_>) -> bool {
        let GroupVersionResource { group, resource: plural, .. } = &event.resource;
        if let Some(&is_read) = self.is_read.borrow().get(&event.resource) {
            return is_read;
        }
        let known = history.resource(event.resource.as_deref());
        let is_looked_up = |looked: &Looked| match looked {
            Looked::Resource(name) => name.group == *group && name.resource == *plural,
            Looked::Kind { api_version, kind } => {
                group_version(api_version).0 == group && known.is_none_or(|known| known.kind == *kind)
            }
            Looked::Computed(_) => true,
            Looked::Audiences => false,
        };
        // Any policy may ask for the first two unannounced, and a Binding changes a Pod.
        let is_read = ["namespaces", "customresourcedefinitions", "bindings"].contains(&plural.as_str())
            || self.judge.rules.iter().any(|rule| rule.reaches(group, plural))
            || self.looked_up.iter().any(is_looked_up);
        remember(&self.is_read, event.resource.clone(), is_read)
    }

    pub async fn judge(&self, event: &Event, write: &Write, history: &History<'_>) -> Judged {
        let sent = &write.request;
        let concerned = self.concerned(sent);
        if concerned.is_empty() {
            return Judged::default();
        }
        if let Some(gap) = write.gap {
            // Only a Node's own content can say whether a write to it is sent.
            let may_be_sent = |policy: &&Policy| {
                sent.resource.resource == "nodes" || policy.is_sent(&outline(sent, [None; 2]))
            };
            return if concerned.iter().any(may_be_sent) {
                Judged::not(Obstacle::Gap(gap), String::new())
            } else {
                Judged::default()
            };
        }

        self.judge.local().into_iter().for_each(|local| local.time.set(Some(event.time)));
        let past = Past { history, lookups: &self.lookups, failures: RefCell::default() };
        let mut question = request::admission(sent.clone());
        let mut results = match self.judge.decide(&mut question, &past).await {
            Ok(verdict) if verdict.is_allowed() || verdict.decision.refusal().is_some() => {
                verdict.decision.results
            }
            Ok(verdict) => return Judged::not(Obstacle::Error, verdict.message().to_owned()),
            Err(error) => return Judged::not(Obstacle::Error, error.message),
        };
        for (need, answer) in &question.facts.answers {
            if let (Need::Schema(name), Answer::NotFound) = (need, answer)
                && history.resource(name.as_deref()).is_none()
                && self.undescribed.borrow().len() < MAX_UNDESCRIBED
            {
                self.undescribed.borrow_mut().insert(format!("{}.{}", name.resource, name.group));
            }
        }

        let policy_of = |result: &PolicyResult| {
            concerned.iter().find(|policy| {
                std::sync::Arc::ptr_eq(&policy.id, &result.policy) || policy.id == result.policy
            })
        };
        if results.iter().any(|result| result.outcome() != verdict_model::Outcome::Passed) {
            let objects = [&sent.old_object, &sent.object].map(|json| Document::parse(json).ok());
            let request = outline(sent, objects.each_ref().map(|object| object.as_ref().map(Document::root)));
            results.retain(|result| policy_of(result).is_some_and(|policy| policy.is_sent(&request)));
        }
        // What a policy says without a fact, or of an object in a version that it is not for, is no verdict.
        let mut obstacle = write.is_estimate.then(|| (Obstacle::Gap(Gap::OnlyPatch), String::new()));
        let is_in_its_version =
            |policy: &&Policy| policy.rules().any(|rule| rule.is_for_version(sent.resource.as_deref()));
        if results.extract_if(.., |result| !policy_of(result).is_none_or(is_in_its_version)).count() > 0 {
            obstacle = Some((Obstacle::Gap(Gap::OtherVersion), String::new()));
        }
        for (need, cause) in past.failures.take() {
            results.retain(|result| {
                result.failure.is_none()
                    && !result.violations.iter().any(|violation| violation.message.contains(&cause))
            });
            obstacle = Some((Obstacle::Lookup, format!("cannot get {need}: {cause}")));
        }
        let judged = Judged::of(&results);
        match obstacle {
            Some((obstacle, detail)) if judged.outcome != Outcome::Denied => Judged::not(obstacle, detail),
            _ => judged,
        }
    }

    /// The policies that have a rule for such a request.
    fn concerned(&self, sent: &AdmissionRequest) -> Rc<[&'a Policy]> {
        let class =
            (sent.resource.clone(), sent.subresource.clone(), sent.operation, sent.namespace.is_empty());
        if let Some(policies) = self.concerned.borrow().get(&class) {
            return policies.clone();
        }
        let request = outline(sent, [None; 2]);
        let is_concerned = |policy: &&Policy| {
            sent.resource.group != verdict_model::Rule::NEVER_SENT_GROUP
                && policy.rules().any(|rule| rule.matches(&request, Default::default()))
        };
        remember(&self.concerned, class, self.policies.iter().copied().filter(is_concerned).collect())
    }
}

fn remember<K: Eq + std::hash::Hash, V: Clone>(cache: &RefCell<HashMap<K, V>>, key: K, value: V) -> V {
    let mut cache = cache.borrow_mut();
    if cache.len() == MAX_CLASSES {
        cache.clear();
    }
    cache.insert(key, value.clone());
    value
}

fn outline<'r>(
    sent: &'r AdmissionRequest,
    [old_object, object]: [Option<verdict_value::Value<'r>>; 2],
) -> Request<'r> {
    Request {
        operation: sent.operation,
        kind: sent.kind.as_deref(),
        resource: sent.resource.as_deref(),
        subresource: &sent.subresource,
        request_kind: sent.kind.as_deref(),
        request_resource: sent.resource.as_deref(),
        name: &sent.name,
        namespace: &sent.namespace,
        user: &sent.user,
        object,
        old_object,
        options: None,
        dry_run: sent.dry_run,
    }
}
