//! Cutting schemas down to what a diff reads. Descriptions are nine tenths of their text.

use std::collections::BTreeMap;

use serde_json::json;
use verdict_value::text::json_string;
use verdict_value::{Kind, Value, with_stack};

use crate::Resource;

const KEPT: [&str; 11] = [
    "type",
    "format",
    "x-kubernetes-int-or-string",
    "x-kubernetes-preserve-unknown-fields",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-map-type",
    "x-kubernetes-patch-strategy",
    "x-kubernetes-patch-merge-key",
    "additionalProperties",
    "items",
];
/// These matter only in a CRD.
const KEPT_IF_CUSTOM: [&str; 5] = ["default", "enum", "nullable", "pattern", "required"];

/// A CustomResourceDefinition with nothing that differs between clusters that run the same version of it.
pub fn definition(crd: Value<'_>) -> String {
    let raw = |holder: Value<'_>, path: &[&str]| holder.at(path).map_or("null", Value::raw).to_owned();
    let version = |version: Value<'_>| {
        let mut pruner = Pruner { json: String::new(), is_custom: true, references: Vec::new() };
        version.at(&["schema", "openAPIV3Schema"]).into_iter().for_each(|schema| pruner.schema(schema));
        let schema = if pruner.json.is_empty() { "{}" } else { &pruner.json };
        let [name, served, storage, subresources] =
            ["name", "served", "storage", "subresources"].map(|key| raw(version, &[key]));
        format!(
            r#"{{"name":{name},"served":{served},"storage":{storage},"subresources":{subresources},"schema":{{"openAPIV3Schema":{schema}}}}}"#
        )
    };
    let versions = crd.items_at(&["spec", "versions"]).map(version).collect::<Vec<_>>().join(",");
    let [group, names, scope] = ["group", "names", "scope"].map(|key| raw(crd, &["spec", key]));
    let strategy = raw(crd, &["spec", "conversion", "strategy"]);
    format!(
        r#"{{"kind":"CustomResourceDefinition","spec":{{"group":{group},"names":{names},"scope":{scope},"conversion":{{"strategy":{strategy}}},"versions":[{versions}]}}}}"#
    )
}

/// Built-in resources, and every schema that they refer to.
#[derive(Default)]
pub struct Table {
    resources: Vec<String>,
    schemas: BTreeMap<String, String>,
}

impl Table {
    /// Adds a resource from the OpenAPI v3 document of its group and version, if that describes it.
    pub fn add(&mut self, resource: &Resource, openapi: Value<'_>) {
        let (group, version) = resource.group_version();
        let is_its_kind = |name: Value<'_>| {
            [name.str_at(&["group"]), name.str_at(&["version"]), name.str_at(&["kind"])]
                == [group, version, &resource.kind]
        };
        let mut all = openapi.members_at(&["components", "schemas"]);
        let Some((root, _)) =
            all.find(|(_, schema)| schema.items_at(&["x-kubernetes-group-version-kind"]).any(is_its_kind))
        else {
            return;
        };
        let entry = json!({
            "group": group, "version": version, "name": resource.plural, "kind": resource.kind, "namespaced": resource.namespaced,
            "shortNames": resource.short_names, "subresources": resource.subresources, "schema": root,
        });
        self.resources.push(entry.to_string());
        let mut pruner = Pruner { json: String::new(), is_custom: false, references: vec![root] };
        while let Some(name) = pruner.references.pop() {
            if let Some(schema) =
                openapi.at(&["components", "schemas", name]).filter(|_| !self.schemas.contains_key(name))
            {
                pruner.schema(schema);
                self.schemas.insert(name.to_owned(), std::mem::take(&mut pruner.json));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.resources.is_empty()
    }

    /// One resource or schema to a line, so that two tables can be compared.
    pub fn to_json(&self) -> String {
        let schemas: Vec<String> =
            self.schemas.iter().map(|(name, schema)| format!("{}:{schema}", json_string(name))).collect();
        format!(
            "{{\"resources\":[\n{}\n],\"schemas\":{{\n{}\n}}}}\n",
            self.resources.join(",\n"),
            schemas.join(",\n")
        )
    }
}

struct Pruner<'a> {
    json: String,
    is_custom: bool,
    references: Vec<&'a str>,
}

impl<'a> Pruner<'a> {
    fn schema(&mut self, schema: Value<'a>) {
        // OpenAPI wraps a reference in `allOf` only to put a description beside it.
        let wrapped = schema.get("allOf").filter(|all| all.len() == 1).and_then(|all| all.item(0));
        if let Some(name) = wrapped
            .unwrap_or(schema)
            .at(&["$ref"])
            .and_then(|reference| reference.as_str()?.rsplit('/').next())
        {
            self.references.push(name);
            self.json += &format!(r#"{{"$ref":{}}}"#, json_string(name));
            return;
        }
        let is_custom = self.is_custom;
        let kept = schema.members().filter(|(key, _)| {
            *key == "properties" || KEPT.contains(key) || (is_custom && KEPT_IF_CUSTOM.contains(key))
        });
        self.object(kept, |pruner, key, value| match key {
            "properties" => {
                pruner.object(value.members(), |pruner, _, property| with_stack(|| pruner.schema(property)))
            }
            "items" | "additionalProperties" if value.kind() == Kind::Object => {
                with_stack(|| pruner.schema(value))
            }
            _ => pruner.json += value.raw(),
        });
    }

    fn object(
        &mut self,
        members: impl Iterator<Item = (&'a str, Value<'a>)>,
        write: impl Fn(&mut Self, &str, Value<'a>),
    ) {
        self.json.push('{');
        for (position, (key, value)) in members.enumerate() {
            self.json.extend([if position > 0 { "," } else { "" }, &json_string(key), ":"]);
            write(self, key, value);
        }
        self.json.push('}');
    }
}
