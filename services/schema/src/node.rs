//! Schemas, reduced to what the diff needs to know about each place in an object.

use std::sync::LazyLock;

use verdict_value::Document;

use crate::{compile, recognise};

/// Where a schema came from, which decides what may vary between two readings of one object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// A CustomResourceDefinition. The server keeps what clients send.
    Custom,
    /// The server's OpenAPI. It has decoded and defaulted the object.
    BuiltIn,
    /// There is no schema, so every spelling counts.
    None,
}

/// The schema of one version of one kind. Nodes refer to each other by index, as types can be recursive.
#[derive(Debug)]
pub struct Schema {
    pub(crate) mode: Mode,
    pub(crate) nodes: Vec<Node>,
    pub(crate) root: NodeId,
    /// Tells this schema from every other, for cache keys.
    pub(crate) digest: blake3::Hash,
}

impl Schema {
    /// The schema for an object that has none.
    pub fn none() -> &'static Self {
        static NONE: LazyLock<Schema> = LazyLock::new(compile::none);
        &NONE
    }

    /// Where it came from.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The node of the whole object.
    pub fn root(&self) -> &Node {
        self.node(self.root)
    }

    /// The node of a member or an item of what stands at `node`.
    pub fn child<'a>(&'a self, node: &'a Node, member: &str) -> &'a Node {
        let id = match &node.shape {
            Shape::Object(object) => object.property(member).map(|property| property.node).or(object.entries),
            Shape::List(list) => Some(list.items),
            _ => None,
        };
        id.map_or(Node::UNKNOWN, |id| self.node(id))
    }

    /// The node that an id of this schema names.
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

/// Names a [`Node`] within its [`Schema`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NodeId(pub(crate) usize);

/// One place in an object.
#[derive(Debug, Default)]
pub struct Node {
    /// What stands there.
    pub shape: Shape,
    /// `x-kubernetes-preserve-unknown-fields`.
    pub preserves_unknown: bool,
    /// What the server fills in. Only a CustomResourceDefinition's defaults are kept.
    pub default: Option<Box<Document<'static>>>,
    /// Whether the server stores a `null` here, in place of pruning or defaulting it.
    pub nullable: bool,
    /// `x-kubernetes-embedded-resource`: it has a type and metadata, whatever else is declared.
    pub is_embedded: bool,
    /// `format: byte`.
    pub is_base64: bool,
}

impl Node {
    /// Whether it is a list or a map.
    pub fn is_collection(&self) -> bool {
        matches!(&self.shape, Shape::List(_))
            || matches!(&self.shape, Shape::Object(object) if object.entries.is_some())
    }

    /// A place about which the schema says nothing.
    pub const UNKNOWN: &'static Self = &Self {
        shape: Shape::Unknown,
        preserves_unknown: false,
        default: None,
        nullable: false,
        is_embedded: false,
        is_base64: false,
    };
}

/// The type of a place.
#[derive(Debug, Default)]
#[allow(missing_docs, reason = "the types of JSON Schema and of Kubernetes")]
pub enum Shape {
    #[default]
    Unknown,
    Object(Object),
    List(List),
    Bool,
    Number,
    String,
    /// A string that may be a Go duration, which no schema marks.
    MaybeDuration,
    Duration,
    DateTime,
    Quantity,
    IntOrString,
}

/// An object with declared properties, or a map.
#[derive(Debug, Default)]
pub struct Object {
    /// Sorted by name.
    pub properties: Vec<Property>,
    /// The type of a map's values.
    pub entries: Option<NodeId>,
    /// Whether its CustomResourceDefinition requires any of its properties.
    pub has_required: bool,
    /// `x-kubernetes-map-type: atomic`: an apply replaces it whole.
    pub is_atomic: bool,
    /// For a built-in type, its name in OpenAPI, such as `io.k8s.api.core.v1.Container`.
    pub type_name: String,
}

impl Object {
    /// Whether it is one of Kubernetes' own structs, held by a property of the name `holder`, and Go cannot
    /// tell this property's zero value from its absence.
    pub fn drops_zero(&self, holder: &str, property: &str) -> bool {
        if let Some(held) = recognise::held_in(&self.type_name, property) {
            return held == Held::Value;
        }
        let names: Vec<&str> = self.properties.iter().map(|property| property.name.as_str()).collect();
        recognise::knows(property)
            && recognise::likeliest(&names, holder).is_some_and(|found| !found.pointers.contains(&property))
    }

    /// The declared property of that name.
    pub fn property(&self, name: &str) -> Option<&Property> {
        let found = self.properties.binary_search_by(|property| property.name.as_str().cmp(name));
        found.ok().map(|position| &self.properties[position])
    }
}

/// A declared property.
#[derive(Debug)]
pub struct Property {
    /// Its name.
    pub name: String,
    /// Its type.
    pub node: NodeId,
    /// How Go holds it, if it is surely a field of one of Kubernetes' own structs.
    pub held: Option<Held>,
}

/// How a Go struct holds a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Held {
    /// Absent is not zero, and a typed client keeps each as it is.
    Pointer,
    /// Absent is zero, and a typed client may write one for the other.
    Value,
}

/// A list.
#[derive(Debug)]
pub struct List {
    /// The type of its items.
    pub items: NodeId,
    /// `x-kubernetes-list-type`.
    pub kind: ListKind,
    /// How `kubectl apply` merges it, for a built-in type: by this field of the items, or by value if it is
    /// empty. `None` if it is replaced whole.
    pub patch_merge_key: Option<String>,
}

/// How the items of two lists are paired.
#[derive(Debug)]
pub enum ListKind {
    /// By position.
    Atomic,
    /// By value.
    Set,
    /// By these fields.
    Keyed(Vec<String>),
}
