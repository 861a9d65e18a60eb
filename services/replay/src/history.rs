//! What the events so far have left in the cluster.

use std::cell::RefCell;
use std::collections::HashMap;

use bytes::Bytes;
use verdict_model::{CollectionName, GroupVersionResource, Listing, Operation};
use verdict_schema::{Catalog, ResourceType};

use verdict_value::{Document, Value};

use crate::event::{Event, Fate};
use crate::objects::{self, is_released, outline};
use crate::rebuild::{Gap, deleted_items};
use crate::store::{Key, Origin, State, Store, Stored};

/// More kinds than a cluster has, and more bytes of CRDs.
const MAX_KINDS: usize = 8192;
const MAX_DEFINITION_BYTES: usize = 256 << 20;

/// The objects of one cluster, as far as its logs have shown them.
pub struct History<'a> {
    pub(crate) store: RefCell<Store>,
    /// By group and kind.
    plurals: HashMap<(String, String), String>,
    /// The CRDs that were written, by name.
    pub(crate) definitions: HashMap<String, Definition>,
    /// The collections that were asked for, each kept up to date, or why it could not be.
    pub(crate) listings: RefCell<HashMap<CollectionName, Result<Listing, &'static str>>>,
    catalogs: Vec<&'a Catalog>,
}

pub(crate) struct Definition {
    pub json: Bytes,
    pub digest: Bytes,
    pub catalog: Catalog,
}

impl<'a> History<'a> {
    /// `catalogs` describe the resources whose CRDs the logs lack. Objects take at most about `max_bytes`.
    pub fn new(catalogs: Vec<&'a Catalog>, max_bytes: usize) -> Self {
        Self {
            store: Store::new(max_bytes).into(),
            plurals: HashMap::new(),
            definitions: HashMap::new(),
            listings: RefCell::default(),
            catalogs,
        }
    }

    /// Takes a stored object for the old one of the first write with a later `resourceVersion`.
    pub fn give(&mut self, resource: &GroupVersionResource, object: Value<'_>) {
        if objects::version(object).is_some() {
            let [namespace, name] = ["namespace", "name"].map(|key| object.str_at(&["metadata", key]));
            let stored = Stored { json: object.raw().to_owned().into(), origin: Origin::Given };
            self.store.get_mut().insert(
                Key::new(&resource.group, &resource.resource, namespace, name),
                State::Stored(stored),
            );
        }
    }

    /// How many objects were dropped for want of memory.
    pub fn forgotten(&self) -> usize {
        self.store.borrow().forgotten
    }

    /// Carries a write out.
    pub fn record(&mut self, event: &Event) {
        if event.fate != Fate::Done || event.is_dry_run {
            return;
        }
        let key = event.key();
        let inferred = |json| State::Stored(Stored { json, origin: Origin::Inferred });
        let state = match (event.operation, event.subresource.as_str()) {
            (Operation::Connect, _) => return,
            (Operation::Delete, _) if event.is_for_collection => {
                return self.record_deleted_collection(event);
            }
            (Operation::Create, subresource) if subresource == "binding" || event.is_for("", "bindings") => {
                self.stored(&key).and_then(|pod| objects::bound(&pod.json, &event.request)).map(inferred)
            }
            (Operation::Create, "eviction") => self.stored(&key).map(|pod| after_deletion(pod.json)),
            (Operation::Create, subresource) if !subresource.is_empty() => return,
            (Operation::Delete, _) if event.is_gone => Some(State::Deleted),
            // The stored object is the later one.
            _ if self.is_superseded(event) => return,
            (Operation::Update, "scale") => self.scaled(event),
            _ if event.is_answered_in_part() => {
                self.with_answered_metadata(event).map(|json| after(event, json))
            }
            // A copy, so that it does not hold on to the whole event.
            _ => (!event.response.is_empty() && !event.name.is_empty())
                .then(|| after(event, Bytes::copy_from_slice(&event.response))),
        };
        if let Some(kind) = event.kind() {
            self.learn_plural(&event.resource, kind);
        }
        self.set(key, state);
    }

    fn is_superseded(&self, event: &Event) -> bool {
        matches!(self.before(event), Err(Gap::MissedWrite))
    }

    fn scaled(&self, event: &Event) -> Option<State> {
        let before = self.before(event).ok()?;
        let json = objects::scaled(&before.json, self.type_of(event)?, outline(&event.response)?.root())?;
        Some(State::Stored(Stored { json, origin: Origin::Logged }))
    }

    fn record_deleted_collection(&mut self, event: &Event) {
        let Some(items) = deleted_items(event) else {
            let (store, resource) = (self.store.get_mut(), &event.resource);
            let affected: Vec<Key> = store
                .of(&resource.group, &resource.resource, &event.namespace)
                .map(|(key, _)| key.clone())
                .collect();
            return affected.into_iter().for_each(|key| self.set(key, None));
        };
        for json in items {
            let Some(item) = outline(&json) else { continue };
            let [namespace, name] = ["namespace", "name"].map(|key| item.root().str_at(&["metadata", key]));
            self.learn_plural(&event.resource, item.root().str_at(&["kind"]));
            self.set(event.key_of(namespace, name), Some(after_deletion(json.clone())));
        }
    }

    /// With `None`, the object has changed in a way that the log does not show.
    fn set(&mut self, key: Key, state: Option<State>) {
        let state = state.unwrap_or(State::Unknown);
        let [group, plural, _, name] = key.parts();
        let json = if let State::Stored(stored) = &state { Some(&stored.json) } else { None };
        if !matches!(state, State::Unknown)
            && (group, plural) == ("apiextensions.k8s.io", "customresourcedefinitions")
        {
            self.define(name, json);
        }
        self.update_listings(&key, &state);
        self.store.get_mut().insert(key, state);
    }

    fn learn_plural(&mut self, resource: &GroupVersionResource, kind: &str) {
        if self.plurals.len() < MAX_KINDS {
            self.plurals
                .entry((resource.group.clone(), kind.to_owned()))
                .or_insert_with(|| resource.resource.clone());
        }
    }

    pub(crate) fn plural(&self, group: &str, kind: &str) -> Option<&str> {
        let known = || {
            let mut types = self.catalogs.iter().flat_map(|catalog| catalog.types());
            types.find(|known| known.kind == kind && known.group == group).map(|known| &known.plural)
        };
        self.plurals.get(&(group.to_owned(), kind.to_owned())).or_else(known).map(String::as_str)
    }

    fn define(&mut self, name: &str, json: Option<&Bytes>) {
        self.definitions.remove(name);
        let held: usize = self.definitions.values().map(|definition| definition.json.len()).sum();
        let Some(json) = json.filter(|_| held < MAX_DEFINITION_BYTES && self.definitions.len() < MAX_KINDS)
        else {
            return;
        };
        if let Some(catalog) = Document::parse(json).ok().and_then(|crd| Catalog::new(crd.into_owned()).ok())
        {
            let digest = Bytes::copy_from_slice(blake3::hash(json).as_bytes());
            self.definitions.insert(name.to_owned(), Definition { json: json.clone(), digest, catalog });
        }
    }

    pub(crate) fn stored(&self, key: &Key) -> Option<Stored> {
        if let Some(State::Stored(stored)) = self.store.borrow_mut().get(key) { Some(stored) } else { None }
    }

    pub(crate) fn definition(&self, resource: GroupVersionResource<&str>) -> Option<&Definition> {
        self.definitions.get(&format!("{}.{}", resource.resource, resource.group))
    }

    /// What is known of a resource: by its CRD of that time, or else by the catalogs.
    pub fn resource(&self, resource: GroupVersionResource<&str>) -> Option<&ResourceType> {
        let logged = self.definition(resource).map(|definition| &definition.catalog);
        logged.into_iter().chain(self.catalogs.iter().copied()).find_map(|catalog| catalog.get(resource))
    }

    pub(crate) fn type_of(&self, event: &Event) -> Option<&ResourceType> {
        self.resource(event.resource.as_deref())
    }
}

/// What is left of an object that a write answered with.
fn after(event: &Event, json: Bytes) -> State {
    let is_marked = || {
        outline(&json).is_some_and(|object| object.root().at(&["metadata", "deletionTimestamp"]).is_some())
    };
    match (event.operation == Operation::Delete || is_marked()) && is_released(&json) {
        true => State::Deleted,
        false => State::Stored(Stored { json, origin: Origin::Logged }),
    }
}

/// What is left of an object whose deletion was not answered with it. A running Pod stays until its kubelet is done.
fn after_deletion(json: Bytes) -> State {
    let is_running = outline(&json).is_some_and(|object| {
        let pod = object.root();
        pod.str_at(&["kind"]) == "Pod"
            && !pod.str_at(&["spec", "nodeName"]).is_empty()
            && !["Succeeded", "Failed"].contains(&pod.str_at(&["status", "phase"]))
    });
    if is_running || !is_released(&json) {
        State::Stored(Stored { json, origin: Origin::Inferred })
    } else {
        State::Deleted
    }
}
