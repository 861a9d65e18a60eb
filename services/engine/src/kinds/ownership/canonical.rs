//! One text for all the ways in which the API server may hand back the object that it was sent.
//!
//! A desired object has not been through the server, so the semantic diff, which expects both sides
//! defaulted, does not fit. In this form two values are equal exactly when their text is.

use verdict_value::text::push_json_string;
use verdict_value::{Document, JsonError, Kind, Quantity, Value, with_stack};

/// Maps whose keys are users' own, and so say nothing by their name.
const FREE_MAPS: [&str; 6] =
    ["nodeSelector", "matchLabels", "labels", "annotations", "volumeAttributes", "options"];
const DROPPED_WHEN_EMPTY: [&str; 7] =
    ["nodeName", "workingDir", "subPath", "subPathExpr", "medium", "hostIP", "protocol"];

/// The canonical form of a whole object.
pub fn object(object: Value<'_>, kind: &str) -> Result<Document<'static>, JsonError> {
    let host_network = object.is_true_at(&["spec", "hostNetwork"]);
    let mut writer = Writer { json: Vec::with_capacity(object.raw().len()), kind, host_network };
    writer.value(object, At::Root);
    Ok(Document::parse(&writer.json)?.into_owned())
}

/// The canonical form of a value that stands outside `spec`.
pub fn plain(value: Value<'_>) -> String {
    let mut writer = Writer { json: Vec::new(), kind: "", host_network: false };
    writer.value(value, At::Elsewhere);
    String::from_utf8_lossy(&writer.json).into_owned()
}

/// The places that have rules of their own.
#[derive(Clone, Copy, PartialEq)]
enum At {
    Root,
    Metadata,
    Spec,
    InSpec,
    Port,
    Amounts,
    Amount,
    Elsewhere,
}

impl At {
    fn member(self, key: &str) -> Self {
        match (self, key) {
            (Self::Root, "spec") => Self::Spec,
            (Self::Root, "metadata") => Self::Metadata,
            (Self::Root | Self::Metadata | Self::Elsewhere, _) => Self::Elsewhere,
            (Self::Amounts, _) | (_, "sizeLimit") => Self::Amount,
            (_, "requests" | "limits") => Self::Amounts,
            (_, "ports") => Self::Port,
            _ if FREE_MAPS.contains(&key) => Self::Elsewhere,
            _ => Self::InSpec,
        }
    }
}

enum Member<'a> {
    Given(Value<'a>),
    Filled(&'static str),
}

struct Writer<'a> {
    json: Vec<u8>,
    kind: &'a str,
    host_network: bool,
}

impl Writer<'_> {
    fn value(&mut self, value: Value<'_>, at: At) {
        if let Some(amount) = (at == At::Amount).then(|| Quantity::from_json(value).ok()).flatten() {
            return push_json_string(&mut self.json, &amount.to_string());
        }
        match value.kind() {
            Kind::Object => with_stack(|| self.object(value, at)),
            Kind::Array => {
                self.json.push(b'[');
                for (position, item) in value.items().enumerate() {
                    self.json.extend((position > 0).then_some(b','));
                    with_stack(|| self.value(item, at));
                }
                self.json.push(b']');
            }
            Kind::String if value.raw().contains('\\') => {
                push_json_string(&mut self.json, value.as_str().unwrap_or_default())
            }
            Kind::Number if value.as_i64().is_none() => {
                let float =
                    value.as_f64().filter(|float| float.is_finite() && value.raw().contains(['.', 'e', 'E']));
                self.json
                    .extend(float.map_or_else(|| value.raw().to_owned(), |float| float.to_string()).bytes());
            }
            _ => self.json.extend(value.raw().as_bytes()),
        }
    }

    fn object(&mut self, object: Value<'_>, at: At) {
        let kept = object.members().filter(|&(key, value)| !self.is_dropped(key, value, at));
        let mut members: Vec<(&str, Member<'_>)> =
            kept.map(|(key, value)| (key, Member::Given(value))).collect();
        for (key, member) in self.defaults(object, at) {
            if !members.iter().any(|(given, _)| *given == key) {
                members.push((key, member));
            }
        }
        members.sort_unstable_by_key(|&(key, _)| key);
        self.json.push(b'{');
        for (position, (key, member)) in members.into_iter().enumerate() {
            self.json.extend((position > 0).then_some(b','));
            push_json_string(&mut self.json, key);
            self.json.push(b':');
            match member {
                Member::Given(value) => self.value(value, at.member(key)),
                Member::Filled(text) => push_json_string(&mut self.json, text),
            }
        }
        self.json.push(b'}');
    }

    fn is_dropped(&self, key: &str, value: Value<'_>, at: At) -> bool {
        let drops_zeroes = matches!(at, At::Spec | At::InSpec | At::Port)
            && matches!(self.kind, "Pod" | "PersistentVolumeClaim");
        match (value.raw(), key) {
            ("null", _) => true,
            (_, "managedFields") if at == At::Metadata => true,
            ("false", "readOnly") | ("0", "hostPort") => drops_zeroes,
            // A container's own restartPolicy is a pointer, and keeps its zero.
            ("\"\"", "restartPolicy") => drops_zeroes && at == At::Spec,
            ("\"\"", _) => drops_zeroes && DROPPED_WHEN_EMPTY.contains(&key),
            _ => value.kind() == Kind::Array && value.is_empty(),
        }
    }

    /// What the API server fills into this object where it is missing.
    fn defaults<'v>(&self, object: Value<'v>, at: At) -> Vec<(&'static str, Member<'v>)> {
        let copy = |key, value: Option<Value<'v>>| value.map(|value| (key, Member::Given(value)));
        match (self.kind, at) {
            ("Pod", At::Spec) => vec![("restartPolicy", Member::Filled("Always"))],
            ("Pod", At::Port) => {
                let host_port = copy("hostPort", object.at(&["containerPort"]).filter(|_| self.host_network));
                [("protocol", Member::Filled("TCP"))].into_iter().chain(host_port).collect()
            }
            ("PersistentVolumeClaim", At::Spec) => {
                let local = object
                    .at(&["dataSourceRef"])
                    .filter(|reference| reference.str_at(&["namespace"]).is_empty());
                let sources = copy("dataSource", local)
                    .into_iter()
                    .chain(copy("dataSourceRef", object.at(&["dataSource"])));
                sources.chain([("volumeMode", Member::Filled("Filesystem"))]).collect()
            }
            _ => Vec::new(),
        }
    }
}
