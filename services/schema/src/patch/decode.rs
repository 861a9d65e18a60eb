//! What an API server makes of an object by reading it: its defaults, and for a built-in kind the trip through Go types.

use verdict_value::{Document, JsonError, Kind, Value, with_stack};

use super::defaults::{self, Whole};
use super::error::PatchError;
use super::layers::Layers;
use super::place::{Step, Typed};
use super::quantity;
use super::writer::{Json, Writer};
use crate::{Mode, Schema, Shape};

const MAX_NAMED_FIELDS: usize = 10;

/// What becomes of a field that a built-in kind lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unknown {
    /// As after a JSON Patch of a MutatingAdmissionPolicy.
    Refused,
    /// As after a webhook.
    Dropped,
}

/// The object as a server holds it after a change. It has its defaults. A built-in kind has also lost its nulls, empty
/// maps and lists and plain zeros, and its quantities are canonical; a value of the wrong type is an error.
///
/// `before` is what the server had read before the change. What is as it was there is left alone, and a default that
/// the server did not give there is not given here.
pub fn decode(
    schema: &Schema,
    before: Option<Value<'_>>,
    object: Value<'_>,
    unknown: Unknown,
) -> Result<Json, PatchError> {
    let mut reader = Reader { unknown: Some(unknown), adds_twins: before.is_none(), ..Reader::of(object) };
    reader.value(object, before, Typed::root(schema), &Layers::default())?;
    reader.fault.map_or_else(|| Ok(reader.json.finish()?), |fault| Err(PatchError::Invalid(fault)))
}

/// The object with its defaults, and otherwise as it is.
pub fn with_defaults(schema: &Schema, object: Value<'_>, adds_twins: bool) -> Result<Json, JsonError> {
    let mut reader = Reader { adds_twins, ..Reader::of(object) };
    reader.value(object, None, Typed::root(schema), &Layers::default())?;
    reader.json.finish()
}

/// As [`with_defaults`], but a built-in kind first loses its nulls and the zeros that Go cannot hold.
pub fn without_zeros(schema: &Schema, object: Value<'_>, adds_twins: bool) -> Result<Json, JsonError> {
    let mut reader = Reader { adds_twins, drops_zeros: schema.mode() == Mode::BuiltIn, ..Reader::of(object) };
    reader.value(object, None, Typed::root(schema), &Layers::default())?;
    reader.json.finish()
}

/// An object as admission is shown it.
pub struct Read {
    /// The object.
    pub object: Json,
    /// The paths of the first few fields that were dropped because the schema lacks them.
    pub dropped: Vec<String>,
}

/// As [`decode`], for a whole object that a client sent. A custom resource is pruned too, and a built-in one gains the
/// fields that Go writes even when they are zero.
pub fn read(
    schema: &Schema,
    before: Option<Value<'_>>,
    object: Value<'_>,
    adds_twins: bool,
) -> Result<Read, PatchError> {
    let mut reader =
        Reader { unknown: Some(Unknown::Dropped), adds_twins, is_sent: true, ..Reader::of(object) };
    reader.value(object, before, Typed::root(schema), &Layers::default())?;
    let Reader { fault, json, dropped, .. } = reader;
    fault
        .map_or_else(|| Ok(Read { object: json.finish()?, dropped }), |fault| Err(PatchError::Invalid(fault)))
}

struct Reader {
    /// `None` if only defaults are wanted.
    unknown: Option<Unknown>,
    adds_twins: bool,
    drops_zeros: bool,
    whole: Whole,
    /// Whether a client sent it, so that nothing has been pruned or written by Go yet.
    is_sent: bool,
    dropped: Vec<String>,
    json: Writer,
    fault: Option<String>,
}

impl Reader {
    fn of(object: Value<'_>) -> Self {
        let (whole, json) = (Whole::of(object), Writer::for_copy_of(object.raw().len()));
        Self {
            unknown: None,
            adds_twins: false,
            drops_zeros: false,
            whole,
            is_sent: false,
            dropped: Vec::new(),
            json,
            fault: None,
        }
    }

    fn value(
        &mut self,
        value: Value<'_>,
        before: Option<Value<'_>>,
        typed: Typed<'_>,
        layers: &Layers<'_>,
    ) -> Result<(), JsonError> {
        let is_decoded = self.unknown.is_some() && typed.is_built_in();
        match (&typed.node.shape, value.kind()) {
            _ if layers.is_unchanged(value, before) => self.json.push(value.raw()),
            _ if self.is_sent && layers.is_embedded_metadata() => self.json.push(value.raw()),
            (Shape::Object(_), Kind::Object) => with_stack(|| self.object(value, before, typed, layers))?,
            (Shape::List(_), Kind::Array) => with_stack(|| self.list(value, before, typed, layers))?,
            (Shape::Quantity, Kind::Number | Kind::String) if is_decoded => {
                match quantity::canonical(value, layers.is_in_resource_list()) {
                    Some(text) => self.json.string(&text),
                    None => self.refuse(layers, "must be a quantity, such as 500m or 2Gi"),
                }
            }
            // A server writes every built-in quantity as a string, and expressions count on that.
            (Shape::Quantity, Kind::Number) if typed.is_built_in() => self.json.string(value.raw()),
            // Only the bounds in a CRD's schema are doubles.
            (Shape::Number | Shape::IntOrString, Kind::Number)
                if is_decoded
                    && value.as_i64().is_none()
                    && !matches!(layers.holder(), "minimum" | "maximum" | "multipleOf") =>
            {
                self.refuse(layers, "must be an integer");
            }
            (Shape::String, Kind::String) if is_decoded && typed.node.is_base64 => {
                self.json.string(&value.as_str().unwrap_or_default().replace(['\r', '\n'], ""));
            }
            (Shape::String, Kind::Null) if is_decoded => self.json.string(""),
            _ => match typed.expects_other_than(value).filter(|_| is_decoded) {
                Some(expected) => self.refuse(layers, &format!("must be {expected}")),
                None => self.json.push(value.raw()),
            },
        }
        Ok(())
    }

    fn object(
        &mut self,
        value: Value<'_>,
        before: Option<Value<'_>>,
        typed: Typed<'_>,
        outer: &Layers<'_>,
    ) -> Result<(), JsonError> {
        let Some(object) = typed.object() else { return Ok(()) };
        let name = object.type_name.strip_prefix("io.k8s.api.").unwrap_or(&object.type_name);
        let own = [Some(value), before].map(|side| defaults::of(name, side?, self.whole));
        let [now, then] =
            own.each_ref().map(|json| json.as_ref().map(|json| Document::parse(json.as_bytes())).transpose());
        let (now, then) = (now?, then?);
        let zeros = self.is_sent.then(|| defaults::always_written(&object.type_name)).flatten();
        let layers = Layers {
            now: outer.now.iter().copied().chain(now.as_ref().map(Document::root)).chain(zeros).collect(),
            before: outer
                .before
                .iter()
                .copied()
                .chain(then.as_ref().map(Document::root))
                .chain(zeros)
                .collect(),
            ..*outer
        };

        let was = |key: &str| before.and_then(|before| before.get(key));
        let mut members: Vec<_> = value.members().collect();
        if self.unknown.is_some() {
            members.retain(|&(key, member)| {
                was(key).map(Value::raw) == Some(member.raw()) || self.survives(key, member, typed, &layers)
            });
        } else if self.drops_zeros {
            members.retain(|&(key, member)| !member.is_null() && !typed.drops(member, layers.holder(), key));
        }
        let from_schema = object.properties.iter().filter(|_| !typed.is_built_in()).filter_map(|property| {
            Some((property.name.as_str(), typed.schema.node(property.node).default.as_deref()?.root()))
        });
        let (given, has_lost_some) = (members.len(), members.len() < value.len());
        for (key, default) in layers.now.iter().flat_map(|layer| layer.members()).chain(from_schema) {
            let is_there =
                members[if has_lost_some { 0 } else { given }..].iter().any(|(known, _)| *known == key)
                    || (!has_lost_some && value.get(key).is_some());
            let was_withheld = || {
                let was_due =
                    !typed.is_built_in() || layers.before.iter().any(|layer| layer.get(key).is_some());
                before.is_some() && was(key).is_none() && was_due
            };
            if !is_there && !was_withheld() {
                members.push((key, default));
            }
        }
        if name == "core.v1.PodSpec" {
            self.pair_service_account(&mut members);
        }

        self.json.push("{");
        for (key, member) in members {
            self.json.key(key);
            if member.is_null() && zeros.is_some() {
                self.json.push("null");
                continue;
            }
            let is_metadata = outer.depth == 0 && self.unknown.is_some();
            // OpenAPI cannot say that these two are schemas again.
            let is_schema = name.ends_with(".JSONSchemaProps")
                && matches!(key, "items" | "additionalProperties")
                && member.kind() == Kind::Object;
            let inner = match () {
                () if is_metadata => typed.member_as_read(key),
                () if is_schema => typed,
                () => typed.member(key),
            };
            self.value(member, was(key), inner, &layers.below(Step::Member(typed, key)))?;
        }
        self.json.push("}");
        Ok(())
    }

    /// Whether a server writes out a member that it has read.
    fn survives(&mut self, key: &str, member: Value<'_>, typed: Typed<'_>, layers: &Layers<'_>) -> bool {
        let Some(object) = typed.object().filter(|object| object.entries.is_none()) else { return true };
        let inner = typed.member(key);
        let is_pruned = self.is_sent && typed.schema.mode() == Mode::Custom;
        if is_pruned && typed.declared(key).is_none() {
            let is_envelope = (layers.depth == 0 || typed.node.is_embedded)
                && matches!(key, "apiVersion" | "kind" | "metadata");
            return is_envelope || typed.node.preserves_unknown || self.drop_unknown(typed, key, layers);
        }
        if !typed.is_built_in() {
            return !member.is_null()
                || if is_pruned { inner.node.nullable } else { inner.node.default.is_none() };
        }
        if typed.lacks(key) {
            return self.drop_unknown(typed, key, layers);
        }
        match (&inner.node.shape, member.kind()) {
            (_, Kind::Null) => false,
            (Shape::Unknown, _) => true,
            (Shape::String, Kind::String) if inner.node.is_base64 => {
                !member.as_str().unwrap_or_default().trim().is_empty()
            }
            (Shape::List(_), Kind::Array) if member.is_empty() => {
                let written = defaults::always_written(&object.type_name).and_then(|zeros| zeros.get(key));
                self.is_sent && written.is_some() && layers.now.iter().all(|layer| layer.at(&[key]).is_none())
            }
            (Shape::Object(map), Kind::Object) => !member.is_empty() || map.entries.is_none(),
            (Shape::Quantity, _) => true,
            _ if !matches!(member.raw(), "false" | "0" | "\"\"") => true,
            _ => inner.expects_other_than(member).is_some() || !object.drops_zero(layers.holder(), key),
        }
    }

    /// Always false: the member does not survive.
    fn drop_unknown(&mut self, typed: Typed<'_>, key: &str, layers: &Layers<'_>) -> bool {
        let place = layers.below(Step::Member(typed, key));
        if self.unknown == Some(Unknown::Refused) {
            self.fail(&place, "is an unknown field");
        } else if self.is_sent && self.dropped.len() < MAX_NAMED_FIELDS {
            self.dropped.push(place.path());
        }
        false
    }

    fn list(
        &mut self,
        list: Value<'_>,
        before: Option<Value<'_>>,
        typed: Typed<'_>,
        layers: &Layers<'_>,
    ) -> Result<(), JsonError> {
        let earlier = Vec::from_iter(before.into_iter().flat_map(Value::items));
        self.json.push("[");
        for (position, item) in list.items().enumerate() {
            // An item mostly keeps its distance from the start or from the end. One that is not found is read afresh.
            let places = [Some(position), (position + earlier.len()).checked_sub(list.len())];
            let is_it = |old: &Value<'_>| typed.identity(*old) == typed.identity(item);
            let was = places.into_iter().filter_map(|place| earlier.get(place?).copied()).find(is_it);
            self.json.item();
            self.value(item, was, typed.items(), &layers.below(Step::Item(typed, position, item)))?;
        }
        self.json.push("]");
        Ok(())
    }

    /// `serviceAccount` is the deprecated twin of `serviceAccountName`, and a server keeps them equal.
    fn pair_service_account(&self, members: &mut Vec<(&str, Value<'_>)>) {
        let [current, twin] = ["serviceAccountName", "serviceAccount"];
        let find = |name| members.iter().find(|(key, _)| *key == name).map(|&(_, value)| value);
        let Some(account) = find(current).or(find(twin)) else { return };
        let has_twin = self.adds_twins || find(twin).is_some();
        members.retain(|(key, _)| ![current, twin].contains(key));
        members.extend([(current, account)].into_iter().chain(has_twin.then_some((twin, account))));
    }

    fn refuse(&mut self, layers: &Layers<'_>, what: &str) {
        self.fail(layers, what);
        self.json.push("null");
    }

    fn fail(&mut self, layers: &Layers<'_>, what: &str) {
        self.fault.get_or_insert_with(|| format!("{} {what}", layers.path()));
    }
}
