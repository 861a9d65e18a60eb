//! JSON Schemas of the kinds of `verdict.dev`, made from the types that load them.

use schemars::JsonSchema;

use super::API_VERSION;
use super::native::{Common, KINDS, Spec};

/// For each kind of `verdict.dev`, its name and a JSON Schema for editors.
pub fn json_schemas() -> Vec<(&'static str, serde_json::Value)> {
    let policies = KINDS.iter().map(|kind| (kind.name, (kind.json_schema)()));
    let schemas = policies.chain([("Cluster", generate::<Envelope<Option<()>>>())]).map(|(name, schema)| {
        let mut schema = schema.to_value();
        schema["title"] = name.into();
        schema["properties"]["apiVersion"] = serde_json::json!({ "const": API_VERSION });
        schema["properties"]["kind"] = serde_json::json!({ "const": name });
        (name, schema)
    });
    schemas.collect()
}

pub fn of<S: Spec>() -> schemars::Schema {
    generate::<Envelope<WholeSpec<S>>>()
}

/// Draft 7 is what editors' YAML servers understand best.
fn generate<T: JsonSchema>() -> schemars::Schema {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<T>()
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
struct Envelope<S> {
    api_version: String,
    kind: String,
    metadata: Metadata,
    spec: S,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Metadata {
    name: String,
    labels: Option<std::collections::BTreeMap<String, String>>,
    annotations: Option<std::collections::BTreeMap<String, String>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used")]
struct WholeSpec<S> {
    #[schemars(flatten)]
    own: S,
    #[schemars(flatten)]
    common: Common,
}
