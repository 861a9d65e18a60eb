//! `data.inventory`, made in steps so that a change to one object costs little.

use std::collections::BTreeMap;
use std::sync::Arc;

use verdict_value::Value as Json;

use crate::convert::Converter;
use crate::reads::Reads;
use crate::value::{Shape, Value};
use crate::veil;

/// Five small objects lead from a namespace to its objects, at most.
const NAMESPACE_BYTES: usize = 512;
/// An object's place among others, with its names.
const ENTRY_BYTES: usize = 160;

/// An object, after its namespace and its name.
type Entry = (Box<str>, Arc<str>, Value);

/// Some objects of one kind, converted. A clone shares them.
#[derive(Clone)]
pub struct Objects {
    entries: Arc<[Entry]>,
    bytes: usize,
}

impl Objects {
    /// `are_veiled` is for Secrets whose values a template may not read.
    pub fn new<'a>(objects: impl IntoIterator<Item = Json<'a>>, are_veiled: bool) -> Self {
        let mut converter = Converter::sharing();
        let entry = |object: Json<'a>| {
            let [namespace, name] = ["namespace", "name"].map(|key| object.str_at(&["metadata", key]));
            let converted = converter.convert(object, Reads::everything());
            (namespace.into(), name.into(), if are_veiled { veil::cover(&converted) } else { converted })
        };
        let entries: Arc<[_]> = objects.into_iter().map(entry).collect();
        Self { bytes: converter.bytes + entries.len() * ENTRY_BYTES, entries }
    }

    /// About how much memory they hold.
    pub fn size_in_bytes(&self) -> usize {
        self.bytes
    }
}

/// All the objects of one kind, filed by namespace and name. A clone shares them.
#[derive(Clone)]
pub struct ObjectList {
    tree: Value,
    bytes: usize,
}

impl ObjectList {
    /// Of two objects with the same names the later counts.
    pub fn new(api_version: &str, kind: &str, parts: &[Objects]) -> Self {
        let (mut namespaces, mut count) = (BTreeMap::<&str, Vec<_>>::new(), 0);
        for (namespace, name, object) in parts.iter().flat_map(|part| &*part.entries) {
            namespaces.entry(namespace).or_default().push((name.clone(), object.clone()));
            count += 1;
        }
        let bytes = count * 2 * size_of::<Value>() + namespaces.len() * NAMESPACE_BYTES;
        let (api_version, kind): (Arc<str>, Arc<str>) = (api_version.into(), kind.into());
        let under = |name: &Arc<str>, value| Value::record(vec![(name.clone(), value)]);
        let filed = |objects| under(&api_version, under(&kind, Value::record(objects)));
        let mut halves =
            Vec::from_iter(namespaces.remove("").map(|objects| ("cluster".into(), filed(objects))));
        if !namespaces.is_empty() {
            let namespaces = namespaces.into_iter().map(|(name, objects)| (name.into(), filed(objects)));
            halves.push(("namespace".into(), Value::record(namespaces.collect())));
        }
        Self { tree: Value::record(halves), bytes }
    }

    /// About how much memory it holds beside its [`Objects`].
    pub fn size_in_bytes(&self) -> usize {
        self.bytes
    }

    /// The list less some namespaces, in a time that depends only on how many there are. A Namespace goes by its own
    /// name, and any other cluster-scoped object by the empty one.
    pub fn without(&self, is_left_out: &dyn Fn(&str) -> bool) -> Self {
        let kept = |name: &str, member: &Value| (!is_left_out(name)).then(|| member.clone());
        let of_kind = |kind: &str, objects: &Value| match kind {
            "Namespace" => filter(objects, &kept),
            _ => kept("", objects),
        };
        let tree = filter(&self.tree, &|half, all| match half {
            "namespace" => filter(all, &kept),
            _ => filter(all, &|api_version, kinds| {
                if api_version == "v1" { filter(kinds, &of_kind) } else { kept("", kinds) }
            }),
        });
        Self { tree: tree.unwrap_or_else(|| Value::record(Vec::new())), bytes: self.bytes }
    }
}

/// What `keep` makes of each member of an object, unless that leaves none.
fn filter(object: &Value, keep: &dyn Fn(&str, &Value) -> Option<Value>) -> Option<Value> {
    let kept = |[name, member]: &[Value; 2]| Some([name.clone(), keep(name.text().ok()?, member)?]);
    let items: Vec<_> = object.members().ok()?.iter().filter_map(kept).flatten().collect();
    (!items.is_empty()).then(|| Value::ordered(Shape::Object, items))
}

/// `data.inventory`. Collect it from lists, in a time that does not depend on their length. The default is `{}`.
#[derive(Clone)]
pub struct Inventory {
    pub(crate) trees: Vec<Value>,
    pub(crate) lacks_secrets: bool,
}

impl Inventory {
    /// The same, with the Secrets yet to be fetched. An evaluation that could come upon one then ends with
    /// [`NeedsSecrets`](crate::EvalError::NeedsSecrets).
    pub fn lacking_secrets(self) -> Self {
        Self { lacks_secrets: true, ..self }
    }
}

/// Whether what lies under these keys of the inventory depends on its Secrets.
pub(crate) fn may_hold_secrets(keys: &[Value]) -> bool {
    let way = [Some("namespace"), None, Some("v1"), Some("Secret")];
    keys.iter().zip(way).all(|(key, name)| name.is_none() || key.text().ok() == name)
}

impl Default for Inventory {
    fn default() -> Self {
        Self { trees: vec![Value::record(Vec::new())], lacks_secrets: false }
    }
}

impl<'a> FromIterator<&'a ObjectList> for Inventory {
    fn from_iter<I: IntoIterator<Item = &'a ObjectList>>(lists: I) -> Self {
        let trees: Vec<_> = lists.into_iter().map(|list| list.tree.clone()).collect();
        if trees.is_empty() { Self::default() } else { Self { trees, lacks_secrets: false } }
    }
}
