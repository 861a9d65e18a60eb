//! Judges one request by one UpdatePolicy, and says what comes of a step that may be a respelling.

use verdict_model::path::Pattern;
use verdict_model::{
    Access, Action, GroupVersionResource, Looked, Lookup, Need, Operation, Request, Selector, Topic,
};
use verdict_schema::apply::object;
use verdict_schema::diff::{Change, Diff};
use verdict_schema::{Catalog, ResourceType};
use verdict_value::text::shorten;
use verdict_value::{Document, Value};

use super::assess::{Assessment, assess, comparison};
use super::lint;
use super::paths::Paths;
use super::resource::Resource;
use super::routes::version_to_judge;
use super::side_doors::{self, Implied};
use crate::check::{Check, Findings};
use crate::context::{Context, Halt};
use crate::kinds::changes::{PREVIEW_BYTES, describe, forbid_changes};

/// Of the guards that come with a request, this many are held against the schema, as that is done on every call.
const MAX_CHECKED_GUARDS: usize = 8;
const UNKNOWN_STEP: &str = "that may be a respelling, and may be a change";

#[derive(Debug)]
pub struct Update {
    /// Empty for rules that came with the request.
    pub resources: Vec<Resource>,
    pub version: Option<String>,
    pub paths: Paths,
    pub object_selector: Selector,
}

impl Check for Update {
    fn judge(&self, context: &Context<'_>, findings: &mut Findings) -> Result<(), Halt> {
        let request = context.request;
        if request.operation == Operation::Create {
            return self.judge_implied(
                side_doors::binding(&self.paths, &self.object_selector, context)?,
                context,
                findings,
            );
        }
        let Some((old, new)) = request.old_object.zip(request.object) else { return Ok(()) };
        let is_scale = request.subresource == "scale";
        let wanted =
            version_to_judge(self.version.as_deref(), request.resource.group, request.resource.resource);
        let other_version = wanted.filter(|&version| version != request.resource.version && !is_scale);
        let is_from_webhook = matches!(context.topic, Topic::Validate { entry, .. } | Topic::Mutate { entry, .. } if !entry.is_empty());
        if let Some(version) = other_version.filter(|_| !is_from_webhook && self.version.is_some()) {
            let sent = request.resource.version;
            return Err(Halt::Error(format!(
                "its paths are for version {version}, but the objects are in version {sent}"
            )));
        }

        let catalog = context.schemas(request.resource)?;
        let in_version = |version| catalog?.get(GroupVersionResource { version, ..request.resource });
        let resource = in_version(request.resource.version);
        if let Some(version) = other_version.filter(|_| is_from_webhook) {
            if is_served(context, catalog, version)? {
                return findings.skip("it is sent this write in its own version too");
            }
            self.take_other_version(resource, version, findings)?;
        }
        if let (Some(catalog), Some(resource), None) = (catalog, resource, wanted) {
            lint::guard_missing_only_in(resource, catalog, &self.paths)
                .map_or(Ok(()), |dodge| Err(Halt::Error(dodge)))?;
        }
        self.remark_on_sent_guards(resource, findings);

        if is_scale {
            let own = wanted.and_then(in_version).filter(|own| own.has_subresource("scale"));
            self.judge_implied(
                side_doors::scale(&self.paths, &self.object_selector, context, own.or(resource))?,
                context,
                findings,
            )?;
        } else if let Topic::Mutate { .. } = context.topic {
            return self.keep(context, resource, [old, new], findings);
        } else {
            let assessment = assess(&self.paths, context, resource, [old, new])?;
            self.report(&assessment, findings);
            report_unknown(&assessment.diff, context.topic, findings);
            if let Some(carriers) = side_doors::carriers(&self.paths, request.resource) {
                forbid_changes(&comparison(context, resource, &carriers).diff(old, new)?, findings);
            }
            if resource.is_none() && assessment.has_changes() {
                let name = request.resource.resource;
                findings.result.advice.push(format!(
                    "The schema of {name} was missing, so a respelled or defaulted value counts as a change."
                ));
            }
        }
        self.judge_erasure(catalog, context, findings)
    }

    fn answers(&self, topic: &Topic) -> bool {
        matches!(topic, Topic::Validate { .. } | Topic::Mutate { .. } | Topic::Update(_))
    }

    fn audit_obstacle(&self) -> Option<&'static str> {
        Some("it judges a change, and only the result is stored")
    }

    /// What its conditions read, and the stored object for the side doors that do not show it.
    fn lookups(&self) -> Vec<Lookup> {
        let needs_whole = !self.object_selector.is_empty() || self.paths.has_conditions();
        let judges_metadata = ["labels", "annotations"]
            .iter()
            .any(|map| self.paths.scope.touches(&Pattern::of_names(&["metadata", map])));
        let may_be_read = |resource: &&Resource| match resource.built_in() {
            None => true,
            Some(_) if resource.is("", "pods") => needs_whole || judges_metadata,
            Some(known) => needs_whole && known.has_subresource("scale"),
        };
        let get = |Resource { plural, group }: &Resource| {
            let name = GroupVersionResource {
                group: group.as_str(),
                version: self.version.as_deref().unwrap_or("v1"),
                resource: plural,
            };
            Lookup::new(Access::Get, Looked::Resource(name.into_owned())).optional()
        };
        let conditions = self.paths.rules.iter().filter_map(|rule| rule.when.as_ref());
        self.resources
            .iter()
            .filter(may_be_read)
            .map(get)
            .chain(conditions.flat_map(|when| when.lookups()))
            .collect()
    }

    fn lint(&self, schemas: &Catalog) -> Vec<String> {
        let known: Vec<_> = self.resources.iter().map(|resource| resource.versions(schemas)).collect();
        lint::find(&known, self.version.as_deref(), &self.paths).iter().map(ToString::to_string).collect()
    }
}

impl Update {
    /// Only a policy that would refuse a change keeps the old value.
    fn keep(
        &self,
        context: &Context<'_>,
        resource: Option<&ResourceType>,
        [old, new]: [Value<'_>; 2],
        findings: &mut Findings,
    ) -> Result<(), Halt> {
        // The API server is yet to drop the part of the object that is not this write's to change.
        let has_status = resource.is_some_and(|resource| resource.has_subresource("status"));
        let is_stored =
            |member: &str| !has_status || (member == "status") == (context.request.subresource == "status");
        // A rule's `when` must see what it will see in validation.
        let as_stored = (has_status && self.paths.has_conditions()).then(|| {
            let is_own = |member: &str| member == "metadata" || is_stored(member);
            let members = new.members().filter(|(name, _)| is_own(name));
            let members = members.chain(old.members().filter(|(name, _)| !is_own(name)));
            Document::from_string(object(members.map(|(name, value)| (name, value.raw()))))
        });
        let as_stored = as_stored.transpose().map_err(|error| Halt::Error(error.to_string()))?;
        let request =
            Request { object: Some(as_stored.as_ref().map_or(new, Document::root)), ..*context.request };
        let assessment =
            assess(&self.paths, &Context { request: &request, ..*context }, resource, [old, new])?;
        let kept = assessment.diff.unknown.iter().map(|(_, kept)| kept).filter(|kept| {
            findings.action == Action::Deny && is_stored(kept.pointer.split('/').nth(1).unwrap_or_default())
        });
        findings.result.kept = kept.cloned().collect();
        Ok(())
    }

    /// The cluster does not serve the policy's version. Its paths then hold in any version that has them.
    fn take_other_version(
        &self,
        resource: Option<&ResourceType>,
        version: &str,
        findings: &mut Findings,
    ) -> Result<(), Halt> {
        if self.version.is_none() {
            return Ok(());
        }
        let cause =
            format!("this cluster does not serve this write in version {version}, which its paths are for");
        if let Some(lacking) =
            self.paths.judged().find(|path| resource.is_some_and(|resource| resource.schema().lacks(path)))
        {
            return Err(Halt::Error(format!("{cause}, and this version has no {lacking}")));
        }
        findings.result.advice.push(format!("It was judged in its own version, as {cause}."));
        Ok(())
    }

    /// Rules that came with the request were never loaded, so nothing has held them against a schema.
    fn remark_on_sent_guards(&self, resource: Option<&ResourceType>, findings: &mut Findings) {
        let Some(resource) = resource.filter(|_| self.resources.is_empty()) else { return };
        for guard in
            self.paths.judged().take(MAX_CHECKED_GUARDS).filter(|guard| resource.schema().lacks(guard))
        {
            findings.remark(format!("{} has no field {guard}", resource.qualified_name()));
        }
    }

    /// No old value can be put back through such a write, so an unknown step is refused too.
    fn judge_implied(
        &self,
        implied: Option<Implied<'_>>,
        context: &Context<'_>,
        findings: &mut Findings,
    ) -> Result<(), Halt> {
        let Some(implied) = implied else { return Ok(()) };
        if !implied.is_selected(&self.object_selector) {
            return findings
                .skip("its objectSelector does not match the labels of the object that is changed");
        }
        let request = implied.request(context.request);
        let objects = implied.objects.each_ref().map(|object| object.root());
        let assessment =
            assess(&self.paths, &Context { request: &request, ..*context }, implied.of, objects)?;
        self.report(&assessment, findings);
        assessment
            .diff
            .unknown
            .iter()
            .for_each(|(change, _)| findings.forbid(&change.path, describe(change)));
        Ok(())
    }

    fn judge_erasure(
        &self,
        catalog: Option<&Catalog>,
        context: &Context<'_>,
        findings: &mut Findings,
    ) -> Result<(), Halt> {
        let Some(catalog) = catalog.filter(|_| findings.skipped.is_none() && !findings.has_violations())
        else {
            return Ok(());
        };
        self.judge_implied(side_doors::erasure(&self.paths, context, catalog)?, context, findings)?;
        if findings.has_violations() {
            let version = context.request.request_resource.version;
            findings
                .result
                .advice
                .push(format!("Version {version} lacks these fields, so any write through it erases them."));
        }
        Ok(())
    }

    fn report(&self, assessment: &Assessment, findings: &mut Findings) {
        assessment.refused.iter().for_each(|(path, message)| findings.forbid(path, message));
        forbid_changes(&assessment.diff, findings);
        if !assessment.diff.changes.is_empty() {
            findings.result.advice.push(self.paths.alternatives.clone());
        }
    }
}

/// Whether the API server can convert this write to a version, and so sends it in that one too.
fn is_served(context: &Context<'_>, catalog: Option<&Catalog>, version: &str) -> Result<bool, Halt> {
    let Request { resource, kind, subresource, .. } = *context.request;
    if let Some(catalog) =
        catalog.filter(|catalog| catalog.get(resource).is_some_and(ResourceType::is_custom))
    {
        let served = catalog.get(GroupVersionResource { version, ..resource });
        return Ok(served.is_some_and(|served| subresource.is_empty() || served.has_subresource(subresource)));
    }
    let api_version = [resource.group, version].join("/").trim_start_matches('/').to_owned();
    Ok(!context.facts.has_schemas
        || context.look_up(&Need::Kind { api_version, kind: kind.kind.to_owned() })?.is_some())
}

fn report_unknown(diff: &Diff, topic: &Topic, findings: &mut Findings) {
    let Some((first, _)) = diff.unknown.first() else { return };
    let refuse = |findings: &mut Findings, remedy: &str| {
        let message = |change: &Change| format!("{}: {UNKNOWN_STEP}", describe(change));
        diff.unknown.iter().for_each(|(change, _)| findings.forbid(&change.path, message(change)));
        findings
            .result
            .advice
            .push(format!("{remedy} The output of `verdict types`, in the policy set, settles such steps."));
    };
    match (findings.action, topic) {
        (Action::Deny, Topic::Update(_)) => {
            refuse(findings, "Apply the decision's patch to keep the old values.");
            findings.result.kept = diff.unknown.iter().map(|(_, kept)| kept.clone()).collect();
        }
        (Action::Deny, Topic::Validate { follows_mutation: true, .. }) => refuse(
            findings,
            "The old value could not be kept: Verdict's mutating webhook did not answer, or another one undid its patch. Try again, or list the path in `loose` or `mutable`.",
        ),
        (action, _) => {
            findings.assumed_equal.extend(
                diff.unknown
                    .iter()
                    .take(verdict_model::MAX_VIOLATIONS)
                    .map(|(change, _)| change.path.clone()),
            );
            if action != Action::Audit {
                let more = if diff.unknown.len() > 1 {
                    format!(" and {} more", diff.unknown.len() - 1)
                } else {
                    String::new()
                };
                findings.remark(format!("{}{more} may have changed", shorten(&first.path, PREVIEW_BYTES)));
            }
        }
    }
}
