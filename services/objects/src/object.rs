//! A policy object, with only what is needed of it.

use serde_json::Value as Json;
use verdict_engine::load::API_VERSION;
use verdict_value::Value;
use verdict_value::text::json_string;

/// A larger `spec` is not kept, so that a few objects cannot use up the memory of all.
pub const MAX_SPEC_BYTES: usize = 128 << 10;
pub const READY: &str = "Ready";

/// A kind and a name.
pub type Name = (&'static str, String);

pub struct Object {
    pub plural: String,
    pub uid: String,
    /// Its `resourceVersion`.
    pub version: String,
    pub generation: i64,
    /// `None` if it is too large.
    pub spec: Option<String>,
    /// As its status has it.
    pub last_good: Option<Version>,
    /// The `Ready` condition of its status, or null.
    pub condition: Json,
}

/// One generation of an object.
#[derive(Clone, PartialEq, Eq)]
pub struct Version {
    pub generation: i64,
    pub spec: String,
}

impl Object {
    pub fn read(plural: &str, object: Value<'_>) -> Self {
        let number = |path: &[&str]| object.at(path).and_then(Value::as_i64);
        let spec = |path: &[&str]| {
            Some(object.at(path).map_or("{}", Value::raw))
                .filter(|json| json.len() <= MAX_SPEC_BYTES)
                .map(str::to_owned)
        };
        let last_good =
            number(&["status", "lastGood", "generation"]).zip(spec(&["status", "lastGood", "spec"]));
        let condition =
            object.items_at(&["status", "conditions"]).find(|condition| condition.str_at(&["type"]) == READY);
        Self {
            plural: plural.to_owned(),
            uid: object.str_at(&["metadata", "uid"]).to_owned(),
            version: object.str_at(&["metadata", "resourceVersion"]).to_owned(),
            generation: number(&["metadata", "generation"]).unwrap_or(0),
            spec: spec(&["spec"]),
            last_good: last_good.map(|(generation, spec)| Version { generation, spec }),
            condition: condition
                .and_then(|condition| serde_json::from_str(condition.raw()).ok())
                .unwrap_or_default(),
        }
    }

    pub fn size_in_bytes(&self) -> usize {
        const REST_BYTES: usize = 512;
        // The copy in its status must not be what takes the objects past their bound.
        let specs = self.spec.iter().chain(self.last_good.iter().map(|version| &version.spec));
        REST_BYTES + specs.map(String::len).max().unwrap_or(0)
    }
}

/// The object as a file of a policy set: its name there, and its text.
pub fn document((kind, name): &Name, spec: &str) -> (String, Vec<u8>) {
    let metadata = format!(r#"{{"name":{}}}"#, json_string(name));
    let json =
        format!(r#"{{"apiVersion":"{API_VERSION}","kind":"{kind}","metadata":{metadata},"spec":{spec}}}"#);
    (format!("{kind}/{name}"), json.into())
}
