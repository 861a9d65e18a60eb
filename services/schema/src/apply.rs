//! What `kubectl apply` and the API server make of a manifest, worked out with neither at hand.
//!
//! A webhook never sees a manifest. It sees the stored object, and that object with the manifest merged in and
//! the defaults filled in. Comparing anything else would report every defaulted field as a change.

use base64::Engine as _;
use verdict_value::text::json_string;
use verdict_value::{Document, JsonError, LAST_APPLIED, Value};

use crate::patch::{Merge, PatchError, Read, Sides, Style, read, with_defaults, without_zeros};
use crate::{Mode, Schema};

pub use crate::patch::{Json, SERVER_METADATA, object, with_member};

/// Whether an API server wrote this object, rather than a person.
pub fn is_stored(object: Value<'_>) -> bool {
    ["uid", "resourceVersion", "creationTimestamp"]
        .iter()
        .any(|key| !object.str_at(&["metadata", key]).is_empty())
}

/// An API server's handling of one kind.
#[derive(Clone, Copy)]
pub struct Server<'a> {
    /// The kind's schema.
    pub schema: &'a Schema,
    /// Where a manifest that names no namespace goes. Empty for a cluster-scoped kind.
    pub namespace: &'a str,
    /// Whether to add the deprecated twins of fields, as a real server does. They only clutter a diff.
    pub adds_twins: bool,
}

impl<'a> Server<'a> {
    /// A server that does all that a real one does.
    pub fn new(schema: &'a Schema, namespace: &'a str) -> Self {
        Self { schema, namespace, adds_twins: true }
    }

    /// The object as it would be stored. One that a server wrote is that already.
    pub fn create(self, manifest: Value<'_>) -> Result<Json, JsonError> {
        if is_stored(manifest) {
            return Ok(manifest.to_document());
        }
        self.decode(manifest)
    }

    /// The object as a server reads it, whoever wrote it: the zeros that Go cannot hold are gone, and the defaults are in.
    pub fn decode(self, manifest: Value<'_>) -> Result<Json, JsonError> {
        let prepared = self.prepared(manifest)?;
        without_zeros(self.schema, prepared.as_ref().map_or(manifest, Document::root), self.adds_twins)
    }

    /// The old and the new object of the UPDATE that applying `new` over `old` comes to.
    pub fn update(self, old: Value<'_>, new: Value<'_>) -> Result<[Json; 2], JsonError> {
        let stored = self.create(old)?;
        if is_stored(new) || (!is_stored(old) && self.schema.mode() != Mode::BuiltIn) {
            return Ok([stored, self.create(new)?]);
        }
        // A server defaults what it reads from storage too, so one that was older leaves no false change.
        let stored = if is_stored(old) { self.with_defaults(old)? } else { stored };
        let applied = if is_stored(old) { last_applied(old) } else { Some(self.prepare(old)?) };
        let merge = Merge { guesses_at_server: is_stored(old), ..Merge::new(self.schema) };
        let merged = merge.run(Sides {
            stored: Some(stored.root()),
            applied: applied.as_ref().map(Document::root),
            manifest: self.prepare(new)?.root(),
        })?;
        Ok([stored, self.with_defaults(merged.root())?])
    }

    /// What `kubectl apply` would have a server store, before that server's defaults and admission. `applied` is the
    /// manifest that was applied last. With `guesses_at_server`, what a real server added to `stored` is kept.
    pub fn merge(
        self,
        stored: Value<'_>,
        applied: Option<Value<'_>>,
        manifest: Value<'_>,
        guesses_at_server: bool,
    ) -> Result<Json, JsonError> {
        let merge = Merge { guesses_at_server, confuses_twins: true, ..Merge::new(self.schema) };
        // No server stores `stringData`, so a key that leaves it stays in `data`.
        self.prepare(merge.run(Sides { stored: Some(stored), applied, manifest })?.root())
    }

    /// The object as admission is shown it: pruned, defaulted and spelled as the server does. What is as it was in
    /// `stored` is left alone. Fails where the server would refuse to read it.
    pub fn read(self, stored: Option<Value<'_>>, object: Value<'_>) -> Result<Read, PatchError> {
        read(self.schema, stored, self.prepare(object)?.root(), self.adds_twins)
    }

    /// The object after `kubectl patch`: a strategic merge patch for a built-in kind, and a JSON merge patch for others.
    pub fn patch(self, object: Value<'_>, patch: Value<'_>) -> Result<Json, JsonError> {
        let encoded = with_string_data_encoded(object.str_at(&["kind"]), patch)?;
        let merge = Merge { style: Style::Patch, ..Merge::new(self.schema) };
        merge.run(Sides {
            stored: Some(object),
            applied: None,
            manifest: encoded.as_ref().map_or(patch, Document::root),
        })
    }

    /// The object with the defaults filled in.
    pub fn with_defaults(self, object: Value<'_>) -> Result<Json, JsonError> {
        with_defaults(self.schema, object, self.adds_twins)
    }

    /// The manifest in its namespace, with a Secret's `stringData` moved into `data`.
    pub fn prepare(self, manifest: Value<'_>) -> Result<Json, JsonError> {
        Ok(self.prepared(manifest)?.unwrap_or_else(|| manifest.to_document()))
    }

    /// `None` if that changes nothing.
    fn prepared(self, manifest: Value<'_>) -> Result<Option<Json>, JsonError> {
        let encoded = with_string_data_encoded(manifest.str_at(&["kind"]), manifest)?;
        let root = encoded.as_ref().map_or(manifest, Document::root);
        if self.namespace.is_empty() || !root.str_at(&["metadata", "namespace"]).is_empty() {
            return Ok(encoded);
        }
        let metadata = with_member(root.members_at(&["metadata"]), "namespace", &json_string(self.namespace));
        Document::from_string(with_member(root.members(), "metadata", &metadata)).map(Some)
    }
}

/// The manifest that `kubectl apply` has left in an object's annotation.
pub fn last_applied(stored: Value<'_>) -> Option<Json> {
    Document::from_string(stored.str_at(&["metadata", "annotations", LAST_APPLIED]).to_owned()).ok()
}

/// `None` for all but a Secret with `stringData`.
fn with_string_data_encoded(kind: &str, manifest: Value<'_>) -> Result<Option<Json>, JsonError> {
    let Some(plain) = manifest.at(&["stringData"]).filter(|_| kind == "Secret") else {
        return Ok(None);
    };
    let encode = |value: Value<'_>| match value.non_null() {
        Some(value) => json_string(
            &base64::engine::general_purpose::STANDARD.encode(value.as_str().unwrap_or(value.raw())),
        ),
        None => "null".to_owned(),
    };
    let kept = manifest.members_at(&["data"]).filter(|(key, _)| plain.get(key).is_none());
    let data = kept.map(|(key, value)| (key, value.raw().to_owned()));
    let data = object(data.chain(plain.members().map(|(key, value)| (key, encode(value)))));
    Document::from_string(with_member(
        manifest.members().filter(|(key, _)| *key != "stringData"),
        "data",
        &data,
    ))
    .map(Some)
}
