//! Writes that change a guarded field without showing it: a Scale, a Binding, and another API version.
//!
//! Each is turned into the update of the object itself that it comes to.

use verdict_model::path::{Pattern, Segment};
use verdict_model::{GroupVersionKind, GroupVersionResource, Operation, Request, Selector};
use verdict_schema::apply::{Json, object, with_member};
use verdict_schema::diff::Scope;
use verdict_schema::{Catalog, ResourceType, versions};
use verdict_value::text::json_string;
use verdict_value::{Document, Value};

use super::paths::Paths;
use crate::context::{Context, Halt};

/// Where `autoscaling/v1` keeps the fields that only v2 has.
const CARRIED_BY_HPA_V1: [(&str, &[&str]); 4] = [
    ("metrics", &["spec", "metrics"]),
    ("behavior", &["spec", "behavior"]),
    ("current-metrics", &["status", "currentMetrics"]),
    ("conditions", &["status", "conditions"]),
];
/// What it costs to compare two large schemas, and to hold one key against the policy.
const SCHEMA_WALK_WORK: u64 = 50_000;
const KEY_WORK: u64 = 100;
const SCHEDULED: &str = r#"[{"type":"PodScheduled","status":"True"}]"#;

/// The update that a write comes to.
pub struct Implied<'a> {
    pub of: Option<&'a ResourceType>,
    pub objects: [Json; 2],
    /// Whether the objects are whole, rather than only the fields that change.
    is_whole: bool,
}

impl<'a> Implied<'a> {
    pub fn is_selected(&self, selector: &Selector) -> bool {
        !self.is_whole || self.objects.iter().any(|object| selector.matches_object(object.root()))
    }

    /// The same request, as if it were that update.
    pub fn request(&'a self, original: &Request<'a>) -> Request<'a> {
        let mut request = Request {
            operation: Operation::Update,
            old_object: Some(self.objects[0].root()),
            object: Some(self.objects[1].root()),
            ..*original
        };
        if let Some(ResourceType { group, version, plural, kind, .. }) = self.of {
            let (group, version) = (group.as_str(), version.as_str());
            (request.resource, request.kind) = (
                GroupVersionResource { group, version, resource: plural },
                GroupVersionKind { group, version, kind },
            );
        }
        request
    }
}

/// A Scale stands for one field of its parent, and has none of the parent's labels.
pub fn scale<'a>(
    paths: &Paths,
    selector: &Selector,
    context: &Context<'_>,
    of: Option<&'a ResourceType>,
) -> Result<Option<Implied<'a>>, Halt> {
    let request = context.request;
    let [old, new] = [request.old_object, request.object]
        .map(|scale| scale.and_then(|scale| scale.at(&["spec", "replicas"])).map_or("0", Value::raw));
    let usual = Pattern::of_names(&["spec", "replicas"]);
    let path = of.map_or(&usual, |resource| &resource.replicas_path);
    // A custom resource that lacks the field shows as 0, and is then given one.
    let tells_absent_from_zero = new == "0" || !paths.rules.is_empty() || !paths.written.defaults.is_empty();
    let may_be_absent = old == "0" && tells_absent_from_zero && of.is_some_and(ResourceType::is_custom);
    if !paths.scope.touches(path) || (old == new && !may_be_absent) {
        return Ok(None);
    }
    let names: Vec<&str> = path
        .segments()
        .iter()
        .filter_map(|step| if let Segment::Name(name) = step { Some(name.as_str()) } else { None })
        .collect();
    let is_whole = may_be_absent || !selector.is_empty() || paths.has_conditions();
    let parent = match (is_whole, of) {
        (false, _) => None,
        (true, Some(of)) => Some(stored(context, of)?),
        (true, None) => {
            return Err(Halt::Error("the policy needs the scaled object, whose kind is unknown".into()));
        }
    };
    let before = parent.map_or_else(|| with_path(None, &names, old), |parent| parent.raw().to_owned());
    implied(of, [before, with_path(parent, &names, new)], is_whole).map(Some)
}

/// A Binding gives its Pod a node and a condition, and copies its own annotations and labels there.
pub fn binding(
    paths: &Paths,
    selector: &Selector,
    context: &Context<'_>,
) -> Result<Option<Implied<'static>>, Halt> {
    let pods = Catalog::built_in().get(GroupVersionResource { group: "", version: "v1", resource: "pods" });
    let Some((binding, pods)) = context.request.object.zip(pods) else { return Ok(None) };
    let copied = |map| binding.members_at(&["metadata", map]);
    let maps = ["annotations", "labels"];
    context.budget.spend(maps.map(|map| copied(map).len() as u64).iter().sum::<u64>() * KEY_WORK)?;
    let is_judged =
        |map| copied(map).any(|(key, _)| paths.scope.touches(&Pattern::of_names(&["metadata", map, key])));
    let is_whole = maps.into_iter().any(is_judged) || !selector.is_empty() || paths.has_conditions();
    let before = if is_whole { stored(context, pods)?.raw() } else { r#"{"spec":{},"status":{}}"# };

    let mut pod = parse(before.to_owned())?;
    let mut changes = vec![
        (["spec", "nodeName"], json_string(binding.str_at(&["target", "name"]))),
        (["status", "conditions"], SCHEDULED.to_owned()),
    ];
    for map in maps.into_iter().filter(|&map| is_whole && copied(map).len() > 0) {
        let kept = pod
            .root()
            .members_at(&["metadata", map])
            .filter(|(key, _)| binding.at(&["metadata", map, key]).is_none());
        changes.push((
            ["metadata", map],
            object(kept.chain(copied(map)).map(|(key, value)| (key, value.raw()))),
        ));
    }
    for (path, json) in changes {
        pod = parse(with_path(Some(pod.root()), &path, &json))?;
    }
    Ok(Some(Implied { of: Some(pods), objects: [parse(before.to_owned())?, pod], is_whole }))
}

/// What a write erases from storage because its version lacks fields that the policy judges.
pub fn erasure<'a>(
    paths: &Paths,
    context: &Context<'_>,
    catalog: &'a Catalog,
) -> Result<Option<Implied<'a>>, Halt> {
    let name = context.request.request_resource;
    let Some(written) = catalog.get(name).filter(|written| written.is_stored_as_is == Some(false)) else {
        return Ok(None);
    };
    let Some(storage) =
        catalog.versions(name.group, name.resource).find(|other| other.is_stored_as_is == Some(true))
    else {
        return Ok(None);
    };
    context.budget.spend(SCHEMA_WALK_WORK)?;
    let missing = versions::missing_fields(storage.schema(), written.schema());
    let Some(lost) = missing.iter().find(|path| paths.scope.touches(path)) else { return Ok(None) };
    let before = stored(context, storage).map_err(|halt| match halt {
        Halt::Error(cause) => Halt::Error(format!(
            "version {} has no {lost}, so this write would erase it; use {}, or let Verdict get {}: {cause}",
            written.version,
            storage.version,
            storage.qualified_name()
        )),
        halt => halt,
    })?;
    implied(Some(storage), [before.raw().to_owned(), versions::pruned(before, written.schema())], true)
        .map(Some)
}

/// The annotations in which this version carries fields that the policy judges.
pub fn carriers(paths: &Paths, name: GroupVersionResource<&str>) -> Option<Scope> {
    let judged = carrying_annotations(paths, name);
    (!judged.is_empty()).then(|| Scope::guarding(judged))
}

/// The paths of the [`carriers`].
pub fn carrying_annotations(paths: &Paths, name: GroupVersionResource<&str>) -> Vec<Pattern> {
    let is_hpa_v1 = name
        == GroupVersionResource { group: "autoscaling", version: "v1", resource: "horizontalpodautoscalers" };
    let judged = CARRIED_BY_HPA_V1
        .iter()
        .filter(|(_, field)| is_hpa_v1 && paths.scope.touches(&Pattern::of_names(field)));
    Vec::from_iter(judged.map(|(key, _)| {
        Pattern::of_names(&["metadata", "annotations", &format!("autoscaling.alpha.kubernetes.io/{key}")])
    }))
}

fn stored<'a>(context: &Context<'a>, of: &ResourceType) -> Result<Value<'a>, Halt> {
    let request = context.request;
    let found = context.object(&of.api_version(), &of.kind, request.namespace, request.object_name())?;
    let found = found.ok_or_else(|| Halt::Error(format!("the {} was not found", of.kind)))?;
    context.budget.spend(found.raw().len() as u64)?;
    Ok(found)
}

/// The JSON of an object with a value put at a path.
fn with_path(holder: Option<Value<'_>>, path: &[&str], json: &str) -> String {
    let Some((name, rest)) = path.split_first() else { return json.to_owned() };
    with_member(
        holder.into_iter().flat_map(Value::members),
        name,
        &with_path(holder.and_then(|holder| holder.get(name)), rest, json),
    )
}

fn implied(of: Option<&ResourceType>, [old, new]: [String; 2], is_whole: bool) -> Result<Implied<'_>, Halt> {
    Ok(Implied { of, objects: [parse(old)?, parse(new)?], is_whole })
}

fn parse(json: String) -> Result<Json, Halt> {
    Document::from_string(json).map_err(|error| Halt::Error(error.to_string()))
}
