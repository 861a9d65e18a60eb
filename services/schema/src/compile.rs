//! From OpenAPI text to a [`Schema`].

use std::collections::HashMap;

use verdict_value::{Kind, Value, with_stack};

use super::{Held, List, ListKind, Mode, Node, NodeId, Object, Property, Schema, Shape, recognise};

const UNKNOWN: NodeId = NodeId(0);
const OPAQUE: NodeId = NodeId(1);
const STRING: NodeId = NodeId(2);
const STRING_MAP: NodeId = NodeId(3);
const METADATA: NodeId = NodeId(4);

pub fn none() -> Schema {
    let mut compiler = Compiler::new(Mode::None, None);
    let root = compiler.push(Node::default());
    compiler.finish(root, blake3::hash(b""))
}

pub fn custom(schema: Value<'_>, digest: blake3::Hash) -> Schema {
    let mut compiler = Compiler::new(Mode::Custom, None);
    let root = compiler.add(schema, "");
    compiler.finish(root, digest)
}

/// `definitions` holds every named schema that `name` refers to.
pub fn built_in<'a>(definitions: Value<'a>, name: &'a str, digest: blake3::Hash) -> Schema {
    let mut compiler = Compiler::new(Mode::BuiltIn, Some(definitions));
    let root = compiler.add_named(name);
    compiler.finish(root, digest)
}

struct Compiler<'a> {
    mode: Mode,
    definitions: Option<Value<'a>>,
    named: HashMap<&'a str, NodeId>,
    nodes: Vec<Node>,
}

impl<'a> Compiler<'a> {
    fn new(mode: Mode, definitions: Option<Value<'a>>) -> Self {
        let map = |name: &str| Property { name: name.to_owned(), node: STRING_MAP, held: Some(Held::Value) };
        let metadata = Object { properties: vec![map("annotations"), map("labels")], ..Object::default() };
        let nodes = vec![
            Node::default(),
            Node { preserves_unknown: true, ..Node::default() },
            plain(Shape::String),
            plain(Shape::Object(Object { entries: Some(STRING), ..Object::default() })),
            plain(Shape::Object(metadata)),
        ];
        Self { mode, definitions, named: HashMap::new(), nodes }
    }

    /// Whatever a custom schema says of the root `metadata`, the server reads it as ObjectMeta.
    fn finish(mut self, mut root: NodeId, digest: blake3::Hash) -> Schema {
        if self.mode != Mode::BuiltIn {
            let Node { shape, preserves_unknown, .. } = std::mem::take(&mut self.nodes[root.0]);
            let mut object = if let Shape::Object(object) = shape { object } else { Object::default() };
            object.properties.retain(|property| property.name != "metadata");
            object.properties.push(Property {
                name: "metadata".to_owned(),
                node: METADATA,
                held: Some(Held::Value),
            });
            object.properties.sort_by(|a, b| a.name.cmp(&b.name));
            root = self.push(Node { shape: Shape::Object(object), preserves_unknown, ..Node::default() });
        }
        Schema { mode: self.mode, nodes: self.nodes, root, digest }
    }

    fn push(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }

    fn add_named(&mut self, name: &'a str) -> NodeId {
        if let Some(&id) = self.named.get(name) {
            return id;
        }
        // The id is handed out first, as a type may hold itself.
        let id = self.push(Node::default());
        self.named.insert(name, id);
        if name.ends_with(".resource.Quantity") {
            self.nodes[id.0] = plain(Shape::Quantity);
        } else if let Some(schema) = self.definitions.and_then(|definitions| definitions.get(name)) {
            self.nodes[id.0] = self.node(schema, "");
            if let Shape::Object(object) = &mut self.nodes[id.0].shape {
                name.clone_into(&mut object.type_name);
            }
        }
        id
    }

    /// `holder` is the nearest property that holds the schema, looking through lists and maps.
    fn add(&mut self, schema: Value<'a>, holder: &str) -> NodeId {
        let wrapped = schema.get("allOf").filter(|all| all.len() == 1).and_then(|all| all.item(0));
        let reference = wrapped.unwrap_or(schema).str_at(&["$ref"]);
        match reference.rsplit('/').next() {
            Some(name) if self.mode == Mode::BuiltIn && !name.is_empty() => self.add_named(name),
            _ => {
                let node = self.node(schema, holder);
                self.push(node)
            }
        }
    }

    fn node(&mut self, schema: Value<'a>, holder: &str) -> Node {
        Node {
            shape: with_stack(|| self.shape(schema, holder)),
            preserves_unknown: schema.is_true_at(&["x-kubernetes-preserve-unknown-fields"]),
            nullable: schema.is_true_at(&["nullable"]),
            is_embedded: schema.is_true_at(&["x-kubernetes-embedded-resource"]),
            is_base64: schema.str_at(&["format"]) == "byte",
            default: schema
                .at(&["default"])
                .filter(|_| self.mode == Mode::Custom)
                .map(|value| value.to_document().into()),
        }
    }

    fn shape(&mut self, schema: Value<'a>, holder: &str) -> Shape {
        let format = schema.str_at(&["format"]);
        let is_custom = self.mode == Mode::Custom;
        if schema.is_true_at(&["x-kubernetes-int-or-string"]) {
            let is_quantity = is_custom && schema.str_at(&["pattern"]).contains("[KMGTPE]i");
            return if is_quantity { Shape::Quantity } else { Shape::IntOrString };
        }
        match (schema.str_at(&["type"]), format) {
            (_, "int-or-string") => Shape::IntOrString,
            ("string", "date-time") if is_custom => Shape::DateTime,
            ("string", "duration") if is_custom => Shape::Duration,
            ("string", _) => Shape::String,
            ("boolean", _) => Shape::Bool,
            ("integer" | "number", _) => Shape::Number,
            ("array", _) => Shape::List(self.list(schema, holder)),
            ("object", _) => Shape::Object(self.object(schema, holder)),
            _ if schema.at(&["properties"]).is_some() => Shape::Object(self.object(schema, holder)),
            _ => Shape::Unknown,
        }
    }

    fn list(&mut self, schema: Value<'a>, holder: &str) -> List {
        let keys: Vec<String> = schema
            .items_at(&["x-kubernetes-list-map-keys"])
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect();
        let is_merged = schema.str_at(&["x-kubernetes-patch-strategy"]).contains("merge");
        List {
            items: schema.at(&["items"]).map_or(UNKNOWN, |items| self.add(items, holder)),
            kind: match schema.str_at(&["x-kubernetes-list-type"]) {
                "set" => ListKind::Set,
                "map" if !keys.is_empty() => ListKind::Keyed(keys),
                _ => ListKind::Atomic,
            },
            patch_merge_key: is_merged.then(|| schema.str_at(&["x-kubernetes-patch-merge-key"]).to_owned()),
        }
    }

    fn object(&mut self, schema: Value<'a>, holder: &str) -> Object {
        let mut declared: Vec<_> = schema.members_at(&["properties"]).collect();
        declared.sort_unstable_by_key(|&(name, _)| name);
        let names: Vec<&str> = declared.iter().map(|&(name, _)| name).collect();
        let is_custom = self.mode == Mode::Custom;
        let known = is_custom
            .then(|| recognise::likeliest(&names, holder))
            .flatten()
            .filter(|found| found.is_certain);
        let mut properties = Vec::with_capacity(declared.len());
        for (name, property) in declared {
            let node = self.add(property, name);
            let is_free_text = property.at(&["format"]).is_none() && property.at(&["enum"]).is_none();
            let held = known.as_ref().and_then(|known| known.held(name));
            let shape = &mut self.nodes[node.0].shape;
            if is_custom && held.is_none() && is_free_text && matches!(shape, Shape::String) {
                *shape = Shape::MaybeDuration;
            }

            properties.push(Property { name: name.to_owned(), node, held });
        }
        let entries = schema.at(&["additionalProperties"]).and_then(|entries| match entries.kind() {
            Kind::Object => Some(self.add(entries, holder)),
            _ => (entries.as_bool() == Some(true)).then_some(OPAQUE),
        });
        let is_atomic = schema.str_at(&["x-kubernetes-map-type"]) == "atomic";
        let has_required = is_custom && schema.items_at(&["required"]).next().is_some();
        Object { properties, entries, has_required, is_atomic, type_name: String::new() }
    }
}

fn plain(shape: Shape) -> Node {
    Node { shape, ..Node::default() }
}
