//! `data.inventory`: the synced kinds that a template can read, converted once for all requests.

use verdict_model::{Access, Looked, Lookup, secret};
use verdict_rego::{Inventory, InventoryRead, ObjectList, Objects, Template};
use verdict_schema::Catalog;
use verdict_value::names::group_version;

use super::config::{Config, Process};
use super::review::BYTES_PER_UNIT;
use crate::collections::{Chunk, Collection};
use crate::context::{Context, Halt};
use crate::load::{Manifest, Problem};

/// What it costs to file one object under its names, and to leave one out.
const FILING_WORK: u64 = 40;
const FILTER_WORK: u64 = 2;

fn reaches(read: &InventoryRead, (api_version, kind): &(String, String)) -> bool {
    read.api_version.as_ref().is_none_or(|it| it == api_version)
        && read.kind.as_ref().is_none_or(|it| it == kind)
}

/// By `apiVersion` and kind.
fn kinds<'a>(template: &'a Template, config: &'a Config) -> impl Iterator<Item = &'a (String, String)> {
    config.synced.iter().filter(|synced| template.inventory_reads().iter().any(|read| reaches(read, synced)))
}

/// Secrets are listed anew for each review, so a template that does not name them gets them only if it goes there.
fn is_deferred(template: &Template, api_version: &str, kind: &str) -> bool {
    secret::is_kind(api_version, kind)
        && template.inventory_reads().iter().all(|read| read.kind.as_deref() != Some(kind))
}

/// Whether a built-in kind has left this version behind, so that no supported cluster has any there.
fn is_retired((api_version, kind): &(String, String)) -> bool {
    let (types, (group, version)) = (Catalog::built_in().types(), group_version(api_version));
    let of_kind = || {
        types.iter().filter(|known| known.kind == *kind && (group == "extensions" || known.group == group))
    };
    of_kind().next().is_some() && !of_kind().any(|known| known.group == group && known.version == version)
}

pub fn lookups(template: &Template, config: &Config) -> Vec<Lookup> {
    let collect = |(api_version, kind): &(String, String)| {
        let lookup = Lookup::new(Access::Collect, Looked::kind(api_version, kind));
        if is_deferred(template, api_version, kind) { lookup.optional() } else { lookup }
    };
    kinds(template, config).map(collect).collect()
}

/// A template that finds nothing usually allows everything. One that reads a kind in several versions needs one.
pub fn warning(manifest: &Manifest, template: &Template, config: &Config) -> Option<Problem> {
    let reads = template.inventory_reads();
    let is_met = |read: &InventoryRead| {
        config.synced.iter().any(|synced| reaches(read, synced) && !is_retired(synced))
    };
    let unmet =
        reads.iter().find(|read| !reads.iter().any(|other| other.kind == read.kind && is_met(other)))?;
    let kind = unmet.kind.as_deref().unwrap_or("object");
    let message = format!(
        "this template reads data.inventory, where it will find no {kind}: none is synced in a current version"
    );
    Some(
        manifest
            .problem(&["metadata", "name"], message)
            .hint("add the Config or the SyncSet that lists the kind"),
    )
}

/// `is_complete` is for an evaluation that has asked for what is deferred.
pub fn gather(
    template: &Template,
    config: &Config,
    is_complete: bool,
    context: &Context<'_>,
) -> Result<Inventory, Halt> {
    let (later, now): (Vec<_>, Vec<_>) = kinds(template, config)
        .partition(|(api_version, kind)| !is_complete && is_deferred(template, api_version, kind));
    // Each is asked for before the first that is missing is waited for.
    let lists =
        Vec::from_iter(now.into_iter().map(|(api_version, kind)| list(api_version, kind, config, context)));
    let inventory: Inventory = lists.into_iter().collect::<Result<Vec<_>, _>>()?.iter().flatten().collect();
    Ok(if later.is_empty() { inventory } else { inventory.lacking_secrets() })
}

fn list(
    api_version: &str,
    kind: &str,
    config: &Config,
    context: &Context<'_>,
) -> Result<Option<ObjectList>, Halt> {
    let Some(resource) = context.resource_by_kind(api_version, kind)? else { return Ok(None) };
    let Some(collection) = context.collection(&resource, "")? else { return Ok(None) };
    let list = converted(api_version, kind, collection, context)?;
    if config.excluded(Process::Sync).next().is_none() {
        return Ok(Some(list));
    }
    let looked_at = std::cell::Cell::new(0);
    let list = list.without(&|namespace| {
        looked_at.update(|count| count + 1);
        config.excludes(Process::Sync, namespace)
    });
    context.budget.spend(FILTER_WORK * looked_at.get())?;
    Ok(Some(list))
}

fn converted(
    api_version: &str,
    kind: &str,
    collection: &Collection,
    context: &Context<'_>,
) -> Result<ObjectList, Halt> {
    // Secrets are veiled in one run and not in the next, so their form is never kept.
    let are_secrets = secret::is_kind(api_version, kind);
    let mut parts = Vec::new();
    if !collection.is_converted() {
        context.budget.spend(FILING_WORK * collection.len() as u64)?;
        for chunk in collection.chunks() {
            parts.push(objects(chunk, are_secrets, context)?);
        }
    }
    let join = || ObjectList::new(api_version, kind, &parts);
    Ok(if are_secrets { join() } else { collection.converted(|| weighed(join(), ObjectList::size_in_bytes)) })
}

fn objects(chunk: &Chunk, are_secrets: bool, context: &Context<'_>) -> Result<Objects, Halt> {
    if !chunk.is_converted() {
        context.budget.spend((2 * chunk.json_bytes() / BYTES_PER_UNIT) as u64)?;
    }
    if are_secrets {
        return Ok(Objects::new(chunk.objects(), context.veils_secret(true)));
    }
    Ok(chunk.converted(|| weighed(Objects::new(chunk.objects(), false), Objects::size_in_bytes)))
}

fn weighed<T>(form: T, bytes: fn(&T) -> usize) -> (T, usize) {
    let bytes = bytes(&form);
    (form, bytes)
}
