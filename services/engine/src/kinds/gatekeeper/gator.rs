//! One constraint on one object, as a gator suite puts it.
//!
//! That is no request of an API server's. It has no resource and may have no operation, its object is taken as it is
//! written, and the inventory is all that the case lists. Matching and evaluation are those of the webhook.

use std::collections::BTreeMap;

use jiff::Timestamp;
use verdict_model::{
    Answer, Budget, Facts, GroupVersionKind, Need, Operation, Reason, Request, Topic, UserInfo,
};
use verdict_rego::{EvalError, Field, Inventory, ObjectList, Objects, Reads, Review};
use verdict_schema::Catalog;
use verdict_value::Value;
use verdict_value::names::group_version;

use super::constraint::Spec;
use super::template::{Code, Template};
use super::{CONSTRAINTS, TEMPLATE, rego, review};
use crate::cel::Report;
use crate::context::{Context, Halt};
use crate::facts::ParsedFacts;
use crate::load::{LoadError, Loader, Manifest, Problem};
use crate::policy::FailurePolicy;

/// A template with one of its constraints.
#[derive(Debug)]
pub struct Bench {
    template: Template,
    spec: Spec,
    /// What looks like a mistake in either.
    pub warnings: Vec<Problem>,
}

/// Why there is no [`Bench`].
#[derive(Debug)]
pub enum Refusal {
    /// The template does not load, or the constraint is not one of its own.
    Template(LoadError),
    /// The constraint does not fit its template.
    Constraint(Problem),
}

/// What a constraint is shown.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// An object, or an AdmissionReview.
    pub document: Value<'a>,
    /// The `userInfo` of that review.
    pub user: &'a UserInfo,
    /// All other objects.
    pub inventory: &'a [Value<'a>],
    /// The time.
    pub now: Timestamp,
}

impl Bench {
    /// Loads the two.
    pub fn load(template: &Manifest, constraint: &Manifest) -> Result<Self, Refusal> {
        let misfit = |manifest: &Manifest, message: String| {
            Refusal::Template(manifest.problem(&["kind"], message).into())
        };
        if template.kind() != TEMPLATE {
            return Err(misfit(template, format!("this is no {TEMPLATE}")));
        }
        let kind = Template::kind_of(template);
        if constraint.kind() != kind || group_version(constraint.api_version()).0 != CONSTRAINTS {
            return Err(misfit(constraint, format!("this is no {kind} of {CONSTRAINTS}")));
        }
        let mut loader = Loader::default();
        let template =
            Template::load(template, &mut loader).ok_or(Refusal::Template(LoadError(loader.errors)))?;
        let spec = Spec::load(constraint, &template, &mut loader.warnings).map_err(Refusal::Constraint)?;
        Ok(Self { template, spec, warnings: loader.warnings })
    }

    /// The message of each violation, whatever the constraint's action, or why there is no answer.
    pub fn violations(&self, sample: Sample<'_>) -> Result<Vec<String>, String> {
        let sent = sent_request(sample.document)?;
        let request = request(sample, sent)?;
        let is_its_namespace = |object: &&Value<'_>| {
            object.str_at(&["kind"]) == "Namespace"
                && object.str_at(&["metadata", "name"]) == request.namespace
        };
        let namespace = sample.inventory.iter().rfind(is_its_namespace).copied();
        let answer = namespace.map_or(Answer::NotFound, |it| Answer::Found(it.raw().to_owned().into()));
        let facts = Facts {
            answers: vec![(Need::object("v1", "Namespace", "", request.namespace), answer)],
            ..Facts::default()
        };
        let context = Context {
            request: &request,
            topic: &Topic::default(),
            omitted: &[],
            facts: &ParsedFacts::new(&facts, None, None, sample.now).map_err(|error| error.message)?,
            definitions: &Catalog::default(),
            now: sample.now,
            diffs: None,
            budget: &Budget::unlimited(),
            notes: &Default::default(),
        };
        context.reveal_secrets(true);
        match self.spec.matcher.why_neither(&context) {
            _ if !self.spec.enforcement.in_suites => return Ok(Vec::new()),
            Ok(None) => {}
            Ok(Some(_)) => return Ok(Vec::new()),
            Err(halt) => return Ok(vec![format!("unable to match constraints: {}", cause(halt))]),
        }
        let mut found = Found { messages: Vec::new(), failure_policy: self.template.failure_policy };
        match &self.template.code {
            Code::Cel(code) => {
                _ = code.judge(&context, self.spec.stored.root(), &mut found).map_err(cause)?
            }
            Code::Rego(code) => {
                let mut review = review(&request, sent, code.review_reads());
                if let Some(namespace) = namespace.filter(|_| rego::reads_namespace(code)) {
                    review = review.with(rego::NAMESPACE_OBJECT, namespace);
                }
                let input = (&review, &self.spec.parameters, &inventory(sample.inventory));
                if rego::judge(code, input, &context, &mut found).map_err(cause)? != rego::Ending::Done {
                    return Err(EvalError::MessageNotString.to_string());
                }
            }
        }
        Ok(found.messages)
    }
}

fn cause(halt: Halt) -> String {
    if let Halt::Error(cause) = halt { cause } else { "a suite has no cluster to ask".to_owned() }
}

fn sent_request(document: Value<'_>) -> Result<Option<Value<'_>>, String> {
    let is_review = document.str_at(&["kind"]) == "AdmissionReview"
        && group_version(document.str_at(&["apiVersion"])).0 == "admission.k8s.io";
    is_review
        .then(|| document.at(&["request"]).ok_or("the AdmissionReview has no request".to_owned()))
        .transpose()
}

fn request<'a>(sample: Sample<'a>, sent: Option<Value<'a>>) -> Result<Request<'a>, String> {
    let text = |path: &[&str]| sent.map_or("", |sent| sent.str_at(path));
    let part = |key| sent?.at(&[key]);
    let operation = Operation::from_name(text(&["operation"])).unwrap_or_default();
    let object = if sent.is_some() { part("object") } else { Some(sample.document) };
    let (object, old_object) = (object.filter(|_| operation != Operation::Delete), part("oldObject"));
    let first = object.or(old_object).ok_or("the AdmissionReview lacks the object of its operation")?;
    let (group, version) = group_version(first.str_at(&["apiVersion"]));
    let kind = GroupVersionKind { group, version, kind: first.str_at(&["kind"]) };
    if kind.kind.is_empty() {
        return Err("the object has no kind".to_owned());
    }
    let own_or_sent =
        |key| Some(first.str_at(&["metadata", key])).filter(|it| !it.is_empty()).unwrap_or(text(&[key]));
    let [group, version, resource] = ["group", "version", "resource"].map(|key| text(&["resource", key]));
    let resource = verdict_model::GroupVersionResource { group, version, resource };
    Ok(Request {
        operation,
        kind,
        resource,
        subresource: text(&["subResource"]),
        request_kind: kind,
        request_resource: resource,
        name: own_or_sent("name"),
        namespace: own_or_sent("namespace"),
        user: sample.user,
        object,
        old_object,
        options: part("options"),
        dry_run: sent.is_some_and(|sent| sent.is_true_at(&["dryRun"])),
    })
}

/// Go's empty AdmissionRequest, with what the suite gives written over it.
fn review(request: &Request<'_>, sent: Option<Value<'_>>, reads: &Reads) -> Review {
    let kind = review::kind_members(if sent.is_some() { Default::default() } else { request.kind });
    let resource = review::resource_members(request.resource);
    let mut members = vec![
        ("uid", Field::Text("")),
        ("kind", Field::Object(&kind)),
        ("resource", Field::Object(&resource)),
        ("operation", Field::Text("")),
        ("userInfo", Field::Object(&[])),
        ("oldObject", Field::Null),
        ("options", Field::Null),
    ];
    match sent {
        Some(sent) => {
            members.extend(sent.members().filter_map(|(name, it)| Some((name, Field::Json(it.non_null()?)))))
        }
        None => {
            members.extend(review::unless_empty([("name", request.name), ("namespace", request.namespace)]))
        }
    }
    let object = if request.operation == Operation::Delete { request.old_object } else { request.object };
    members.push(("object", object.map_or(Field::Null, Field::Json)));
    Review::new(Field::Object(&members), reads)
}

fn inventory(objects: &[Value<'_>]) -> Inventory {
    let mut by_type = BTreeMap::<_, Vec<_>>::new();
    for &object in objects {
        by_type.entry(["apiVersion", "kind"].map(|key| object.str_at(&[key]))).or_default().push(object);
    }
    let lists = by_type.into_iter().map(|([api_version, kind], objects)| {
        ObjectList::new(api_version, kind, &[Objects::new(objects, false)])
    });
    lists.collect::<Vec<_>>().iter().collect()
}

struct Found {
    messages: Vec<String>,
    failure_policy: FailurePolicy,
}

impl Report for Found {
    fn violation(&mut self, message: &str, _: Reason) {
        self.messages.push(message.to_owned());
    }

    fn error(&mut self, message: String) {
        self.messages.extend((self.failure_policy == FailurePolicy::Fail).then_some(message));
    }
}
