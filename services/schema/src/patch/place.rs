//! Where a value stands: in its schema, and in its object.

use std::borrow::Cow;

use verdict_model::GroupVersionResource;
use verdict_model::path::{self, key_text};
use verdict_value::{Kind, Value};

use crate::{Catalog, List, ListKind, Mode, Node, Object, Schema, Shape};

/// Comparing bytes again at every level of a very deep object would take quadratic time.
pub const MAX_BYTE_COMPARISON_DEPTH: usize = 48;
/// Paths quote users' keys, which have no limit of their own.
const MAX_PATH_BYTES: usize = 1024;

/// A node, with the schema that it belongs to.
#[derive(Clone, Copy)]
pub struct Typed<'a> {
    pub schema: &'a Schema,
    pub node: &'a Node,
}

impl<'a> Typed<'a> {
    pub fn root(schema: &'a Schema) -> Self {
        Self { schema, node: schema.root() }
    }

    pub fn is_built_in(self) -> bool {
        self.schema.mode() == Mode::BuiltIn
    }

    pub fn object(self) -> Option<&'a Object> {
        if let Shape::Object(object) = &self.node.shape { Some(object) } else { None }
    }

    pub fn list(self) -> Option<&'a List> {
        if let Shape::List(list) = &self.node.shape { Some(list) } else { None }
    }

    /// The type of a member, or `None` if the schema says nothing of it.
    pub fn declared(self, key: &str) -> Option<Self> {
        let object = self.object()?;
        let node = object.property(key).map(|property| property.node).or(object.entries)?;
        Some(Self { node: self.schema.node(node), ..self })
    }

    pub fn member(self, key: &str) -> Self {
        self.declared(key).unwrap_or(Self { node: Node::UNKNOWN, ..self })
    }

    /// As [`member`](Self::member), but the `metadata` of a custom resource is the ObjectMeta that a server reads it as.
    pub fn member_as_read(self, key: &str) -> Self {
        let is_metadata =
            key == "metadata" && !self.is_built_in() && std::ptr::eq(self.node, self.schema.root());
        let any_kind = GroupVersionResource { group: "", version: "v1", resource: "configmaps" };
        let holder = is_metadata.then(|| Catalog::built_in().get(any_kind)).flatten();
        holder.map_or(self, |holder| Self::root(holder.schema())).member(key)
    }

    pub fn items(self) -> Self {
        Self { node: self.list().map_or(Node::UNKNOWN, |list| self.schema.node(list.items)), ..self }
    }

    /// Whether an object here can have no such member.
    pub fn lacks(self, key: &str) -> bool {
        let is_closed = |object: &Object| !object.properties.is_empty() && !self.node.preserves_unknown;
        self.schema.mode() != Mode::None
            && self.object().is_some_and(is_closed)
            && self.declared(key).is_none()
    }

    /// Whether the server reads this member into a Go field that it then leaves out, as with `hostNetwork: false`.
    pub fn drops(self, member: Value<'_>, holder: &str, key: &str) -> bool {
        let declares = |object: &Object| object.property(key).is_some() && object.drops_zero(holder, key);
        self.is_built_in()
            && matches!(member.raw(), "false" | "0" | "\"\"")
            && self.object().is_some_and(declares)
    }

    /// What a value here must be, if this one is not that.
    pub fn expects_other_than(self, value: Value<'_>) -> Option<&'static str> {
        let (fits, expected) = match (&self.node.shape, value.kind()) {
            (Shape::Unknown, _) | (_, Kind::Null) => return None,
            (Shape::Object(_), kind) => (kind == Kind::Object, "an object"),
            (Shape::List(_), kind) => (kind == Kind::Array, "a list"),
            (Shape::Bool, kind) => (kind == Kind::Bool, "true or false"),
            (Shape::Number, kind) => (kind == Kind::Number, "a number"),
            (Shape::Quantity | Shape::IntOrString, kind) => {
                (matches!(kind, Kind::String | Kind::Number), "a string or a number")
            }
            (_, kind) => (kind == Kind::String, "a string"),
        };
        (!fits).then_some(expected)
    }

    /// For a list, the fields that tell its items apart: none for a set. `None` if it is atomic.
    pub fn keys(self) -> Option<&'a [String]> {
        match &self.list()?.kind {
            ListKind::Atomic => None,
            ListKind::Set => Some(&[]),
            ListKind::Keyed(keys) => Some(keys),
        }
    }

    /// For a keyed list, an item's value for one key, or the default that it gets.
    pub fn key_of(self, item: Value<'a>, key: &str) -> Option<&'a str> {
        let default = || match self.items().member(key).node.default.as_deref() {
            Some(default) => Some(key_text(default.root())),
            // The one key of a built-in list whose default is not its zero value.
            None => self.is_built_in().then_some(if key == "protocol" { "TCP" } else { "" }),
        };
        item.at(&[key]).map(key_text).or_else(default)
    }

    /// For a list, a text that two items share if they are the same item.
    pub fn identity(self, item: Value<'a>) -> Cow<'a, str> {
        match self.keys().unwrap_or_default() {
            [] => key_text(item).into(),
            [key] => self.key_of(item, key).unwrap_or_default().into(),
            keys => format!("{:?}", Vec::from_iter(keys.iter().map(|key| self.key_of(item, key)))).into(),
        }
    }
}

/// One step from a container, whose type it carries, to a value in it.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Member(Typed<'a>, &'a str),
    Item(Typed<'a>, usize, Value<'a>),
}

/// The path of a field, as policies and the semantic diff spell it.
pub fn path_of(steps: &[Step<'_>]) -> String {
    let mut text = String::new();
    for &step in steps {
        match step {
            _ if text.len() > MAX_PATH_BYTES => break,
            Step::Member(holder, key) if holder.object().is_some_and(|map| map.entries.is_some()) => {
                path::push_key(&mut text, key);
            }
            Step::Member(_, key) => path::push_member(&mut text, key),
            Step::Item(list, position, item) => match list.keys() {
                Some(keys @ [_, ..]) => {
                    let pairs =
                        keys.iter().map(|key| (key.as_str(), list.key_of(item, key).unwrap_or_default()));
                    path::push_item(&mut text, pairs);
                }
                _ => path::push_key(&mut text, &position.to_string()),
            },
        }
    }
    verdict_value::text::shorten(&text, MAX_PATH_BYTES).into_owned()
}
