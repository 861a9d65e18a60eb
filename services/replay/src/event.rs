//! What an audit event says of one write.

use bytes::Bytes;
use jiff::Timestamp;
use verdict_model::{GroupVersionResource, Operation, UserInfo};
use verdict_value::{Kind, Value};

use crate::log::Place;
use crate::store::Key;

/// The subresources that admission sees as a CONNECT, whatever the verb.
const CONNECTIONS: [&str; 4] = ["attach", "exec", "portforward", "proxy"];
/// How the API server words a refusal by a webhook, by one of its admission policies, and by Pod Security.
const WORDS_OF_ADMISSION: [&str; 5] = [
    "admission webhook \"",
    "failed calling webhook",
    "ValidatingAdmissionPolicy '",
    "' denied request: ",
    "violates PodSecurity",
];

/// A request to write, at its end.
#[derive(Debug)]
pub struct Event {
    /// Its `auditID`.
    pub id: String,
    /// When it ended.
    pub time: Timestamp,
    /// Where it stands.
    pub place: Place,
    /// What came of it.
    pub fate: Fate,
    /// What was written to.
    pub resource: GroupVersionResource,
    pub(crate) subresource: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) operation: Operation,
    pub(crate) is_patch: bool,
    pub(crate) is_for_collection: bool,
    pub(crate) is_dry_run: bool,
    pub(crate) user: UserInfo,
    pub(crate) uri: String,
    /// The body, if it was logged.
    pub(crate) request: Bytes,
    /// The answer, if it was logged and is more than a Status.
    pub(crate) response: Bytes,
    /// The kind of the answer, which may be Status.
    pub(crate) response_kind: String,
    /// The `resourceVersion` of the answer.
    pub(crate) version: Option<u64>,
    /// For a deletion, whether it was answered with a Status and not with an object that stays for now.
    pub(crate) is_gone: bool,
    /// The uid of the object that was written to, if the answer has it.
    pub(crate) uid: String,
}

/// What the cluster did with a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It carried it out.
    Done,
    /// A webhook or a policy refused it.
    Refused,
    /// It failed for a cause that no policy would change, such as a conflict or a missing right.
    Failed,
}

/// Whether a document is an audit event. The items of an EventList have no `kind`.
pub fn is_event(value: Value<'_>) -> bool {
    (value.str_at(&["apiVersion"]).starts_with("audit.k8s.io/") && value.str_at(&["kind"]) == "Event")
        || (value.get("kind").is_none() && ["auditID", "stage"].iter().all(|key| value.get(key).is_some()))
}

impl Event {
    /// `None` for a read, and for a stage before the last. `value` lies in `text`.
    pub(crate) fn parse(text: &Bytes, value: Value<'_>, place: &Place) -> Result<Option<Self>, &'static str> {
        let target = |key| value.str_at(&["objectRef", key]);
        let verb = value.str_at(&["verb"]);
        let code = value.at(&["responseStatus", "code"]).and_then(Value::as_i64);
        let operation = match verb {
            _ if target("apiGroup").is_empty() && CONNECTIONS.contains(&target("subresource")) => {
                Operation::Connect
            }
            "create" => Operation::Create,
            "update" | "patch" if code == Some(201) => Operation::Create,
            "update" | "patch" => Operation::Update,
            "delete" | "deletecollection" => Operation::Delete,
            "" => return Err("the event has no verb"),
            _ => return Ok(None),
        };
        match value.str_at(&["stage"]) {
            "RequestReceived" | "ResponseStarted" => return Ok(None),
            // Such as a POST to a path that is no resource.
            _ if target("resource").is_empty() => return Ok(None),
            _ => {}
        }
        let message = value.str_at(&["responseStatus", "message"]);
        let fate = match code.ok_or("the event has no responseStatus.code")? {
            ..400 => Fate::Done,
            _ if WORDS_OF_ADMISSION.iter().any(|words| message.contains(words)) => Fate::Refused,
            _ => Fate::Failed,
        };

        let body = |body: Option<Value<'_>>| body.map(|body| text.slice(body.range())).unwrap_or_default();
        let request = value.at(&["requestObject"]);
        let answer = value.at(&["responseObject"]).filter(|answer| answer.kind() == Kind::Object);
        let is_status = |answer: &Value<'_>| {
            [("kind", "Status"), ("apiVersion", "v1")]
                .iter()
                .all(|(key, word)| answer.str_at(&[key]) == *word)
        };
        let response = answer.filter(|answer| !is_status(answer) && fate == Fate::Done);
        let metadata = |object: Option<Value<'_>>, key| {
            object.map_or("", |object| object.str_at(&["metadata", key])).to_owned()
        };
        let name = [target("name").to_owned(), metadata(response, "name"), metadata(request, "name")];
        let name = name.into_iter().find(|name| !name.is_empty()).unwrap_or_default();
        let is_namespace = target("apiGroup").is_empty() && target("resource") == "namespaces";
        let time = ["stageTimestamp", "requestReceivedTimestamp"]
            .iter()
            .find_map(|key| value.str_at(&[key]).parse().ok());
        let options = match (operation, target("subresource")) {
            (Operation::Delete, _) => request,
            (_, "eviction") => request.and_then(|eviction| eviction.at(&["deleteOptions"])),
            _ => None,
        };
        // Every level records the Status with which an object that is gone at once is answered.
        let is_gone =
            operation == Operation::Delete && value.str_at(&["responseStatus", "status"]) == "Success";
        let mut event = Self {
            id: value.str_at(&["auditID"]).to_owned(),
            time: time.ok_or("the event has no stageTimestamp")?,
            place: place.clone(),
            fate,
            resource: GroupVersionResource {
                group: target("apiGroup"),
                version: target("apiVersion"),
                resource: target("resource"),
            }
            .into_owned(),
            subresource: target("subresource").to_owned(),
            namespace: if is_namespace { &name } else { target("namespace") }.to_owned(),
            name,
            operation,
            is_patch: verb == "patch",
            is_for_collection: verb == "deletecollection",
            is_dry_run: options.is_some_and(|options| options.items_at(&["dryRun"]).len() > 0),
            user: value.at(&["impersonatedUser"]).or(value.at(&["user"])).map(user).unwrap_or_default(),
            uri: value.str_at(&["requestURI"]).to_owned(),
            request: body(request),
            response: body(response),
            response_kind: answer.map_or("", |answer| answer.str_at(&["kind"])).to_owned(),
            version: metadata(response, "resourceVersion").parse().ok(),
            is_gone: is_gone || answer.is_some_and(|answer| is_status(&answer)),
            uid: match answer.filter(is_status) {
                Some(status) => status.str_at(&["details", "uid"]).to_owned(),
                None => metadata(response, "uid"),
            },
        };
        // A deletion that has a body takes no option from its query.
        let reads_query =
            operation != Operation::Connect && (operation != Operation::Delete || request.is_none());
        event.is_dry_run |= reads_query && event.parameter("dryRun").is_some();
        Ok(Some(event))
    }

    /// The values of a parameter of the query.
    pub(crate) fn parameters(&self, name: &str) -> impl Iterator<Item = String> {
        let query = self.uri.split_once('?').map_or("", |(_, query)| query);
        form_urlencoded::parse(query.as_bytes())
            .filter(move |(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    }

    pub(crate) fn parameter(&self, name: &str) -> Option<String> {
        self.parameters(name).next()
    }

    /// The kind of the object that the event leaves behind, where it tells.
    pub fn kind(&self) -> Option<&str> {
        let is_own = !self.response.is_empty() && !self.is_for_collection && !self.is_answered_in_part();
        (is_own && self.subresource.is_empty()).then_some(&self.response_kind)
    }

    /// Whether the client asked for another form than the object, as the garbage collector does.
    pub(crate) fn is_answered_in_part(&self) -> bool {
        self.response_kind.starts_with("PartialObjectMetadata")
            || (self.response_kind == "Table" && self.uid.is_empty())
    }

    pub(crate) fn is_for(&self, group: &str, plural: &str) -> bool {
        self.resource.group == group && self.resource.resource == plural
    }

    /// That of the object that is written to. For a Binding it is the Pod's.
    pub(crate) fn key(&self) -> Key {
        self.key_of(&self.namespace, &self.name)
    }

    pub(crate) fn key_of(&self, namespace: &str, name: &str) -> Key {
        let plural = if self.is_for("", "bindings") { "pods" } else { &self.resource.resource };
        Key::new(
            &self.resource.group,
            plural,
            if self.is_for("", "namespaces") { "" } else { namespace },
            name,
        )
    }

    /// About how much memory it holds.
    pub fn size_in_bytes(&self) -> usize {
        const REST_BYTES: usize = 2048;
        self.request.len() + self.response.len() + self.uri.len() + REST_BYTES
    }
}

fn user(user: Value<'_>) -> UserInfo {
    let strings = |list: Value<'_>| list.items().filter_map(Value::as_str).map(str::to_owned).collect();
    UserInfo {
        username: user.str_at(&["username"]).to_owned(),
        uid: user.str_at(&["uid"]).to_owned(),
        groups: user.at(&["groups"]).map(strings).unwrap_or_default(),
        extra: user.members_at(&["extra"]).map(|(key, values)| (key.to_owned(), strings(values))).collect(),
    }
}
