//! Merging a partial object into a whole one: as `kubectl apply`, `kubectl patch` and a server-side apply do.

use std::collections::HashMap;

use verdict_model::path::key_text;
use verdict_value::{JsonError, Kind, Value, with_stack};

use super::ordering;
use super::place::Typed;
use super::twins::{Confusion, Key, confused};
use super::writer::{self, Json, Writer};
use crate::{Mode, Object, Schema};

/// The members of `metadata` that only a server writes.
pub const SERVER_METADATA: [&str; 5] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];

/// What a server keeps when an update leaves it out, by the member that holds it.
const KEPT_BY_SERVER: [(&str, &[&str]); 4] = [
    ("", &["status"]),
    ("metadata", &SERVER_METADATA),
    ("spec", &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "healthCheckNodePort"]),
    ("ports", &["nodePort"]),
];
/// Unions: when the manifest picks another member, kubectl drops the stored ones.
const UNIONS: [&str; 2] = [".DeploymentStrategy", ".core.v1.Volume"];
/// A standard admission plugin appends tolerations of these taints to every Pod that has none.
const TOLERATED_BY_DEFAULT: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
const DIRECTIVE: &str = "$patch";

/// Whose rules a merge follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// kubectl's three-way merge of a stored object, the manifest that was last applied, and the new manifest.
    Apply,
    /// The manifest is a patch, which may hold `$patch: delete` and `$patch: replace`.
    Patch,
    /// The manifest is an apply configuration, and lists go by their `x-kubernetes-list-type`.
    Configuration,
}

/// One place in the three objects.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub stored: Option<Value<'a>>,
    pub applied: Option<Value<'a>>,
    pub manifest: Value<'a>,
}

pub struct Merge<'a> {
    pub schema: &'a Schema,
    /// Whether a real server wrote the stored object and none will see the result. What it added is then kept.
    pub guesses_at_server: bool,
    pub style: Style,
    /// Whether items that share a merge key are confused with each other, as they are by kubectl.
    pub confuses_twins: bool,
    pub json: Writer,
}

/// Where in the schema a value stands.
#[derive(Clone, Copy)]
struct Place<'a> {
    typed: Typed<'a>,
    /// The nearest member that holds it.
    holder: &'a str,
    depth: usize,
    /// Whether it is inside a list that is replaced whole.
    is_replaced: bool,
}

impl<'a> Merge<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self {
            schema,
            guesses_at_server: false,
            style: Style::Apply,
            confuses_twins: false,
            json: Writer::default(),
        }
    }

    pub fn run(mut self, sides: Sides<'_>) -> Result<Json, JsonError> {
        self.json = Writer::for_copy_of(sides.stored.unwrap_or(sides.manifest).raw().len());
        self.value(
            sides,
            Place { typed: Typed::root(self.schema), holder: "", depth: 0, is_replaced: false },
        );
        self.json.finish()
    }

    fn value(&mut self, sides: Sides<'_>, place: Place<'_>) {
        match sides.manifest.kind() {
            Kind::Object => with_stack(|| self.object(sides, place)),
            Kind::Array => with_stack(|| self.list(sides, place)),
            _ => self.json.push(sides.manifest.raw()),
        }
    }

    fn object(&mut self, Sides { stored, applied, manifest }: Sides<'_>, place: Place<'_>) {
        let (declared, is_configuration) = (place.typed.object(), self.style == Style::Configuration);
        let is_atomic = is_configuration && declared.is_some_and(|object| object.is_atomic);
        let stored = stored.filter(|_| !is_atomic && !self.directs(manifest, "replace"));
        let member =
            |object: Option<Value<'_>>, key: &str| object.and_then(|object| object.get(key)).is_some();
        let switches_union = !is_configuration
            && declared.is_some_and(|object| UNIONS.iter().any(|name| object.type_name.ends_with(name)))
            && manifest.members().any(|(key, value)| {
                !member(stored, key)
                    || (key == "type"
                        && stored.is_some_and(|stored| stored.str_at(&[key]) != key_text(value)))
            });
        let keeps_others = !switches_union && (!place.is_replaced || applied.is_some());

        self.json.push("{");
        let kept =
            stored.into_iter().flat_map(Value::members).map(|(key, old)| (key, Some(old), manifest.get(key)));
        let added = manifest
            .members()
            .filter(|(key, _)| !member(stored, key))
            .map(|(key, new)| (key, None, Some(new)));
        for (key, old, new) in kept.chain(added) {
            let new = new.filter(|_| !(is_configuration && place.depth == 0 && is_type_member(key)));
            let before = applied.and_then(|applied| applied.get(key));
            let is_unset = |new: Value<'_>| {
                let is_null = new.is_null() && (!place.is_replaced || self.schema.mode() == Mode::BuiltIn);
                let is_unchanged = old.is_some_and(|old| old.same_scalar(new));
                is_null
                    || (new.raw() == "[]" && self.is_kept(place, declared, key))
                    || self.directs(new, "delete")
                    || (!is_unchanged && !is_configuration && place.typed.drops(new, place.holder, key))
            };
            match (old, new) {
                _ if self.style == Style::Patch && key == DIRECTIVE => {}
                (_, Some(new)) if !is_unset(new) => {
                    self.json.key(key);
                    let typed = if is_configuration {
                        place.typed.member_as_read(key)
                    } else {
                        place.typed.member(key)
                    };
                    let place = Place { typed, holder: key, depth: place.depth + 1, ..place };
                    self.value(Sides { stored: old, applied: before, manifest: new }, place);
                }
                // kubectl always sends annotations, to hold its own, so it never removes them all.
                (Some(old), None)
                    if key == "annotations"
                        && applied.is_some()
                        && place.depth == 1
                        && place.holder == "metadata" =>
                {
                    let others = old.members().filter(|(key, _)| !member(before, key));
                    self.json.key(key);
                    self.json.push(&writer::object(others.map(|(key, value)| (key, value.raw()))));
                }
                (Some(old), _)
                    if (new.is_none() && before.is_none() && keeps_others)
                        || self.is_kept(place, declared, key) =>
                {
                    self.json.key(key);
                    self.json.push(old.raw());
                }
                _ => {}
            }
        }
        self.json.push("}");
    }

    fn directs(&self, value: Value<'_>, directive: &str) -> bool {
        self.style == Style::Patch && value.str_at(&[DIRECTIVE]) == directive
    }

    fn is_kept(&self, place: Place<'_>, declared: Option<&Object>, key: &str) -> bool {
        let is_service = declared.is_some_and(|object| object.type_name.contains(".core.v1.Service"));
        let is_in_place = is_service || place.depth == 0 || (place.depth == 1 && place.holder == "metadata");
        let is_from_server =
            self.guesses_at_server || (place.holder == "metadata" && self.style == Style::Apply);
        is_from_server
            && is_in_place
            && KEPT_BY_SERVER.iter().any(|(holder, keys)| *holder == place.holder && keys.contains(&key))
    }

    fn list(&mut self, sides: Sides<'_>, place: Place<'_>) {
        let (typed, list) = (place.typed, place.typed.list());
        let place = Place { typed: typed.items(), depth: place.depth + 1, ..place };
        if self.style == Style::Configuration {
            return self.items_by_list_type(sides, typed, place);
        }
        let is_merged = self.schema.mode() == Mode::BuiltIn && !place.is_replaced;
        self.json.push("[");
        match list.and_then(|list| list.patch_merge_key.as_deref()).filter(|_| is_merged) {
            Some(key) => self.items_by_key(sides, key, place),
            None => self.items_by_position(sides, Place { is_replaced: true, ..place }),
        }
        // Only a Pod has its tolerations so near the root.
        if self.guesses_at_server && is_merged && place.holder == "tolerations" && place.depth == 3 {
            self.default_tolerations(sides);
        }
        self.json.push("]");
    }

    fn items_by_list_type(
        &mut self,
        Sides { stored, manifest, .. }: Sides<'_>,
        list: Typed<'_>,
        place: Place<'_>,
    ) {
        let Some(keys) = list.keys() else { return self.json.push(manifest.raw()) };
        let sides =
            [stored, Some(manifest)].map(|side| Vec::from_iter(side.into_iter().flat_map(Value::items)));
        let [old, new] =
            sides.each_ref().map(|items| Vec::from_iter(items.iter().map(|&item| list.identity(item))));
        self.json.push("[");
        for row in ordering::merged(&old, &new) {
            self.json.item();
            match [0, 1].map(|side| row[side].map(|position| sides[side][position])) {
                [stored, Some(manifest)] if !keys.is_empty() => {
                    self.value(Sides { stored, applied: None, manifest }, place)
                }
                [stored, new] => self.json.push(new.or(stored).map_or("null", Value::raw)),
            }
        }
        self.json.push("]");
    }

    fn default_tolerations(&mut self, Sides { stored, manifest, .. }: Sides<'_>) {
        for taint in TOLERATED_BY_DEFAULT {
            let is_for_it = |item: &Value<'_>| item.str_at(&["key"]) == taint;
            let added = stored.and_then(|stored| stored.items().filter(is_for_it).last());
            if let Some(added) = added.filter(|_| !manifest.items().any(|item| is_for_it(&item))) {
                self.json.item();
                self.json.push(added.raw());
            }
        }
    }

    /// The list is replaced. What a server added to the items that were last applied, it would add again.
    fn items_by_position(&mut self, Sides { stored, applied, manifest }: Sides<'_>, place: Place<'_>) {
        let matches_up = |list: &Value<'_>| self.guesses_at_server && list.len() == manifest.len();
        let [stored, applied] = [stored, applied].map(|list| list.filter(matches_up));
        for (position, item) in manifest.items().enumerate() {
            let [stored, applied] = [stored, applied].map(|list| list?.item(position));
            // The defaults of a built-in item that has changed are known, and may have changed with it.
            let is_afresh =
                self.schema.mode() == Mode::BuiltIn && applied.is_some_and(|old| !super::is_equal(old, item));
            let stored = stored.filter(|_| !is_afresh);
            self.json.item();
            self.value(Sides { stored, applied, manifest: item }, place);
        }
    }

    /// The manifest's items in its order, and among them those that only the server has, each where it stood.
    fn items_by_key(&mut self, Sides { stored, applied, manifest }: Sides<'_>, key: &str, place: Place<'_>) {
        let [stored, applied, manifest] = [stored, applied, Some(manifest)].map(|list| keyed(list, key));
        let [in_stored, in_applied, in_manifest] = [&stored, &applied, &manifest].map(|items| {
            items.iter().enumerate().map(|(position, (key, _))| (*key, position)).collect::<HashMap<_, _>>()
        });
        let confused = if self.confuses_twins && !key.is_empty() {
            confused(&stored, &applied, &manifest)
        } else {
            HashMap::new()
        };
        let is_foreign = |key: &_| !in_manifest.contains_key(key) && !in_applied.contains_key(key);
        let is_lost = |key: &Key<'_>| matches!(confused.get(key.0), Some(Confusion::AllRemoved));
        let mut foreign =
            stored.iter().enumerate().filter(|(_, (key, _))| is_foreign(key) && !is_lost(key)).peekable();
        let mut copy_foreign = |json: &mut Writer, before: usize| {
            while let Some((_, (_, item))) = foreign.next_if(|&(position, _)| position < before) {
                json.item();
                json.push(item.raw());
            }
        };
        for &(key, item) in &manifest {
            let position = in_stored.get(&key).copied();
            copy_foreign(&mut self.json, position.unwrap_or(0));
            let old = position.map(|position| stored[position].1);
            if let Some(confusion) = confused.get(key.0) {
                let sides = match (confusion, old) {
                    (Confusion::FirstOverwritten(sent), _) if key.1 == 0 => {
                        Sides { stored: old, applied: None, manifest: sent.root() }
                    }
                    (Confusion::FirstOverwritten(_), Some(old)) => {
                        Sides { stored: None, applied: None, manifest: old }
                    }

                    _ => continue,
                };
                self.json.item();
                self.value(sides, place);
            } else if !self.directs(item, "delete") {
                let applied = in_applied.get(&key).map(|&position| applied[position].1);
                self.json.item();
                self.value(Sides { stored: old, applied, manifest: item }, place);
            }
        }
        copy_foreign(&mut self.json, usize::MAX);
    }
}

/// Whether a member of the root names the object's type, which no apply configuration changes.
pub fn is_type_member(key: &str) -> bool {
    matches!(key, "apiVersion" | "kind")
}

/// Each item with its key, and how many before it share that, as a TCP and a UDP port do.
fn keyed<'a>(list: Option<Value<'a>>, key: &str) -> Vec<(Key<'a>, Value<'a>)> {
    let mut seen = HashMap::new();
    let with_key = |item: Value<'a>| {
        let text = if key.is_empty() { key_text(item) } else { item.at(&[key]).map_or("", key_text) };
        ((text, *seen.entry(text).and_modify(|count| *count += 1).or_insert(0)), item)
    };
    list.into_iter().flat_map(Value::items).map(with_key).collect()
}
