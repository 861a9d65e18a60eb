//! Objects that stand in for a cluster: everything that a lookup can find.

use serde_json::json;
use verdict_engine::Selector;
use verdict_engine::schema::Catalog;
use verdict_proto::fact::Answer;
use verdict_proto::need::Question;
use verdict_proto::{KindQuery, Need};
use verdict_value::{Document, Value};

pub struct Inventory<'a> {
    pub objects: Vec<Value<'a>>,
    /// The CRDs of the policy set.
    pub definitions: &'a Catalog,
}

impl Inventory<'_> {
    pub fn answer(&self, need: &Need) -> Answer {
        let json = match &need.question {
            Some(Question::Object(query)) => {
                let mut candidates = self.in_namespace(&query.api_version, &query.kind, &query.namespace);
                candidates
                    .find(|object| object.str_at(&["metadata", "name"]) == query.name)
                    .map(|object| object.raw().to_owned())
            }
            Some(Question::List(query)) => {
                let selector: Selector = match query.label_selector.parse() {
                    Ok(selector) => selector,
                    Err(error) => return Answer::Failed(error),
                };
                let matching = self
                    .in_namespace(&query.api_version, &query.kind, &query.namespace)
                    .filter(|&object| selector.matches_object(object));
                Some(format!("[{}]", matching.map(Value::raw).collect::<Vec<_>>().join(",")))
            }
            Some(Question::Kind(query)) => self.kind(query),
            Some(Question::AccessReview(spec)) => self.access_review(spec),
            Some(Question::Audiences(_) | Question::Schema(_) | Question::Part(_)) | None => None,
        };
        json.map_or(Answer::NOT_FOUND, |json| Answer::Found(json.into()))
    }

    fn of_kind(&self, api_version: &str, kind: &str) -> impl Iterator<Item = Value<'_>> {
        self.objects.iter().copied().filter(move |object| {
            object.str_at(&["kind"]) == kind && object.str_at(&["apiVersion"]) == api_version
        })
    }

    fn in_namespace(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
    ) -> impl Iterator<Item = Value<'_>> {
        self.of_kind(api_version, kind)
            .filter(move |object| object.str_at(&["metadata", "namespace"]) == namespace)
    }

    /// A kind is served if a schema describes it, or if an object of it is here.
    fn kind(&self, KindQuery { api_version, kind }: &KindQuery) -> Option<String> {
        let described = [self.definitions, Catalog::built_in()]
            .into_iter()
            .find_map(|catalog| catalog.of_kind(api_version, kind));
        let entry = match described.filter(|resource| resource.api_version() == *api_version) {
            Some(resource) => json!({ "name": resource.plural, "namespaced": resource.namespaced }),
            None => {
                json!({ "namespaced": !self.of_kind(api_version, kind).next()?.str_at(&["metadata", "namespace"]).is_empty() })
            }
        };
        Some(entry.to_string())
    }

    fn access_review(&self, spec: &str) -> Option<String> {
        const COMPARED: [&[&str]; 9] = [
            &["user"],
            &["resourceAttributes", "verb"],
            &["resourceAttributes", "group"],
            &["resourceAttributes", "resource"],
            &["resourceAttributes", "subresource"],
            &["resourceAttributes", "namespace"],
            &["resourceAttributes", "name"],
            &["nonResourceAttributes", "verb"],
            &["nonResourceAttributes", "path"],
        ];
        let asked = Document::parse(spec.as_bytes()).ok()?;
        let is_same =
            |listed: Value<'_>| COMPARED.iter().all(|path| listed.str_at(path) == asked.root().str_at(path));
        let review = self
            .of_kind("authorization.k8s.io/v1", "SubjectAccessReview")
            .find(|review| review.get("spec").is_some_and(is_same))?;
        Some(review.get("status")?.raw().to_owned())
    }
}
