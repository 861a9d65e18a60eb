//! Lookups, answered as of the event that is being replayed.

use bytes::Bytes;
use serde_json::json;
use verdict_model::{Answer, CollectionName, GroupVersionResource, Listing, MAX_COLLECTION_BYTES, Need};
use verdict_schema::ResourceType;
use verdict_value::Document;
use verdict_value::names::group_version;

use crate::history::History;
use crate::objects::outline;
use crate::store::{Key, Origin, State, Stored};

/// Past this many, collections are put together afresh.
const MAX_LISTINGS: usize = 4096;
const UNSEEN_WRITE: &str = "the log has a write to it, without the result";
const OTHER_VERSION: &str = "the log has it only in another API version";

impl History<'_> {
    /// The answer about an object, a kind or a schema, if the logs have shown it.
    pub fn answer(&self, need: &Need) -> Option<Answer> {
        let served = |of: &ResourceType| {
            Answer::Found(
                json!({ "name": of.plural, "kind": of.kind, "namespaced": of.namespaced }).to_string().into(),
            )
        };
        match need {
            Need::Object { api_version, kind, namespace, name } => {
                let group = group_version(api_version).0;
                match self.store.borrow_mut().get(&Key::new(
                    group,
                    self.plural(group, kind)?,
                    namespace,
                    name,
                ))? {
                    State::Deleted => Some(Answer::NotFound),
                    State::Unknown => Some(Answer::Failed(UNSEEN_WRITE.to_owned())),
                    State::Stored(Stored { origin: Origin::Given, .. }) => None,
                    State::Stored(Stored { json, .. }) if is_in(api_version, &json) => {
                        Some(Answer::Found(json))
                    }
                    State::Stored(_) => Some(Answer::Failed(OTHER_VERSION.to_owned())),
                }
            }
            Need::Schema(resource) => Some(Answer::Found(self.definition(resource.as_deref())?.json.clone())),
            Need::Kind { api_version, kind } => {
                let found = self
                    .definitions
                    .values()
                    .find_map(|definition| definition.catalog.of_kind(api_version, kind))?;
                Some(if found.api_version() == *api_version { served(found) } else { Answer::NotFound })
            }
            Need::Resource { api_version, plural } => {
                let (group, version) = group_version(api_version);
                let name = GroupVersionResource { group, version, resource: plural.as_str() };
                Some(self.definition(name)?.catalog.get(name).map_or(Answer::NotFound, served))
            }
            _ => None,
        }
    }

    /// The digest of a resource's CRD, if the logs have shown it.
    pub fn schema_digest(&self, resource: &GroupVersionResource) -> Option<Bytes> {
        Some(self.definition(resource.as_deref())?.digest.clone())
    }

    /// A collection that has been [begun](Self::begin_collection), as it is now.
    pub fn collection(&self, name: &CollectionName) -> Option<Answer> {
        Some(match self.listings.borrow().get(name)? {
            Ok(listing) => Answer::Chunked(listing.snapshot()),
            Err(cause) => Answer::Failed((*cause).to_owned()),
        })
    }

    /// A log cannot tell what else there is. So a collection starts as this JSON array, with every write so far
    /// carried out on it.
    pub fn begin_collection(&self, name: &CollectionName, others: &[u8]) {
        let mut listing = Listing::default();
        for item in Document::outline(others, 3).iter().flat_map(|others| others.root().items()) {
            let [namespace, name] = ["namespace", "name"].map(|key| item.str_at(&["metadata", key]));
            listing.insert(namespace, name, item.raw().to_owned().into());
        }
        let (mut listing, group) = (Ok(listing), group_version(&name.api_version).0);
        let store = self.store.borrow();
        for (key, state) in self
            .plural(group, &name.kind)
            .into_iter()
            .flat_map(|plural| store.of(group, plural, &name.namespace))
        {
            apply(&mut listing, name, key, state);
        }
        let mut listings = self.listings.borrow_mut();
        if listings.len() == MAX_LISTINGS {
            listings.clear();
        }
        listings.insert(name.clone(), listing);
    }

    pub(crate) fn update_listings(&self, key: &Key, state: &State) {
        let [group, plural, namespace, _] = key.parts();
        self.listings.borrow_mut().retain(|name, listing| {
            if !["", namespace].contains(&name.namespace.as_str())
                || group_version(&name.api_version).0 != group
                || self.plural(group, &name.kind) != Some(plural)
            {
                return true;
            }
            apply(listing, name, key, state);
            // This write may have shown what was missing, so the collection is put together afresh.
            !matches!(listing, Err(UNSEEN_WRITE)) || matches!(state, State::Unknown)
        });
    }
}

fn apply(listing: &mut Result<Listing, &'static str>, of: &CollectionName, key: &Key, state: &State) {
    let (Ok(objects), [_, _, namespace, name]) = (&mut *listing, key.parts()) else { return };
    match state {
        State::Deleted => objects.remove(namespace, name),
        State::Unknown => *listing = Err(UNSEEN_WRITE),
        State::Stored(Stored { origin: Origin::Given, .. }) => {}
        State::Stored(_) if objects.size_in_bytes() > MAX_COLLECTION_BYTES => {
            *listing = Err("it is too large")
        }
        State::Stored(Stored { json, .. }) if is_in(&of.api_version, json) => {
            objects.insert(namespace, name, json.clone())
        }
        State::Stored(_) => *listing = Err(OTHER_VERSION),
    }
}

fn is_in(api_version: &str, json: &[u8]) -> bool {
    outline(json).is_some_and(|object| object.root().str_at(&["apiVersion"]) == api_version)
}
