//! From an AdmissionReview's JSON to a `ValidateRequest`, in one pass that leaves the objects unread.

use std::ops::Range;

use bytes::Bytes;
use verdict_proto::validate_request::Operation;
use verdict_proto::{GroupVersionKind, GroupVersionResource, UserExtra, UserInfo, ValidateRequest};
use verdict_value::{Document, JsonError, Kind, Value};

/// The review, its request, an object, and its metadata, where `managedFields` is found.
const OUTLINE_DEPTH: usize = 4;

/// The JSON is not an AdmissionReview. The message quotes none of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum ReviewError {
    #[error("the review is not valid JSON: {0}")]
    Json(#[from] JsonError),
    #[error("the body is not an AdmissionReview of admission.k8s.io/v1 with a request")]
    NotAReview,
    #[error("the request has no uid")]
    NoUid,
    #[error("the request's operation is not CREATE, UPDATE, DELETE or CONNECT")]
    Operation,
    #[error("the request's {0} has the wrong type")]
    Type(&'static str),
}

/// A request, and its objects as they were sent.
pub(crate) struct Review {
    /// Its operation is set by [`Review::set_objects`].
    pub request: ValidateRequest,
    pub objects: [Object; 2],
    pub is_secret: bool,
    operation: &'static str,
}

/// The JSON of one object, which is empty if there is none.
#[derive(Default)]
pub(crate) struct Object {
    pub json: Bytes,
    /// What to cut out to drop `metadata.managedFields`.
    managed_fields: Option<Range<usize>>,
}

impl Object {
    pub fn has_managed_fields(&self) -> bool {
        self.managed_fields.is_some()
    }

    pub fn without_managed_fields(&self) -> Bytes {
        match &self.managed_fields {
            Some(cut) => [&self.json[..cut.start], &self.json[cut.end..]].concat().into(),
            None => self.json.clone(),
        }
    }
}

impl Review {
    pub fn parse(body: &Bytes) -> Result<Self, ReviewError> {
        let document = Document::outline(body, OUTLINE_DEPTH)?;
        let root = document.root();
        let is_review = root.str_at(&["apiVersion"]) == "admission.k8s.io/v1"
            && root.str_at(&["kind"]) == "AdmissionReview";
        let review =
            Self::read(root.at(&["request"]).filter(|_| is_review).ok_or(ReviewError::NotAReview)?, body)?;
        if review.request.uid.is_empty() { Err(ReviewError::NoUid) } else { Ok(review) }
    }

    /// Puts the old and the new object into the request.
    pub fn set_objects(&mut self, [old, new]: [Bytes; 2]) {
        self.request.operation = Operation::from_name(self.operation, old, new);
    }

    fn read(json: Value<'_>, body: &Bytes) -> Result<Self, ReviewError> {
        let mut request = ValidateRequest::default();
        let mut objects = <[Object; 2]>::default();
        let (mut operation, mut is_secret) = (None, false);
        for (key, value) in json.members().filter(|(_, value)| !value.is_null()) {
            match key {
                "uid" => request.uid = text(Some(value), "uid")?,
                "name" => request.name = text(Some(value), "name")?,
                "namespace" => request.namespace = text(Some(value), "namespace")?,
                "subResource" => request.subresource = text(Some(value), "subResource")?,
                "operation" => {
                    operation = ["CREATE", "UPDATE", "DELETE", "CONNECT"]
                        .into_iter()
                        .find(|&name| value.as_str() == Some(name))
                }
                "kind" => request.kind = Some(kind(value)?),
                "resource" => request.resource = Some(resource(value)?),
                "requestKind" if differs(value, json.get("kind")) => {
                    request.request_kind = Some(kind(value)?)
                }
                "requestResource" if differs(value, json.get("resource")) => {
                    request.request_resource = Some(resource(value)?)
                }
                "userInfo" => request.user = Some(user_info(value)?),
                "dryRun" => request.dry_run = value.as_bool().ok_or(ReviewError::Type("dryRun"))?,
                "options" => request.options = body.slice(value.range()),
                "oldObject" | "object" => {
                    is_secret |= value.str_at(&["kind"]) == "Secret";
                    objects[usize::from(key == "object")] = object(value, body)?;
                }
                _ => {}
            }
        }
        is_secret |= request
            .resource
            .as_ref()
            .is_some_and(|resource| resource.group.is_empty() && resource.resource == "secrets");
        Ok(Self { request, objects, is_secret, operation: operation.ok_or(ReviewError::Operation)? })
    }
}

/// Reads the JSON of an AdmissionRequest, with its objects whole.
pub fn parse_request(json: &Bytes) -> Result<ValidateRequest, ReviewError> {
    let mut review = Review::read(Document::outline(json, OUTLINE_DEPTH)?.root(), json)?;
    review.set_objects(review.objects.each_ref().map(|object| object.json.clone()));
    Ok(review.request)
}

/// Reads the JSON of a UserInfo.
pub fn user_info(user: Value<'_>) -> Result<UserInfo, ReviewError> {
    const WRONG: ReviewError = ReviewError::Type("userInfo");
    let strings = |list: Value<'_>| match list.kind() {
        Kind::Array | Kind::Null => list.items().map(|item| text(Some(item), "userInfo")).collect(),
        _ => Err(WRONG),
    };
    let mut extra = Vec::new();
    for (key, values) in user.members_at(&["extra"]) {
        extra.push(UserExtra {
            key: key.to_owned(),
            values: strings(Document::parse(values.raw().as_bytes())?.root())?,
        });
    }
    if user.kind() != Kind::Object || user.at(&["extra"]).is_some_and(|extra| extra.kind() != Kind::Object) {
        return Err(WRONG);
    }
    Ok(UserInfo {
        username: text(user.at(&["username"]), "userInfo")?,
        uid: text(user.at(&["uid"]), "userInfo")?,
        groups: user.get("groups").map(strings).transpose()?.unwrap_or_default(),
        extra,
    })
}

/// The uid near the start of a review that cannot be parsed whole.
pub(crate) fn find_uid(body: &[u8]) -> Option<&str> {
    const SEARCHED_BYTES: usize = 1024;
    const START: &str = r#""request":{"uid":""#;
    let head = body[..body.len().min(SEARCHED_BYTES)].utf8_chunks().next()?.valid();
    let (uid, _) = head.split_once(START)?.1.split_once('"')?;
    Some(uid).filter(|uid| !uid.is_empty() && !uid.contains('\\'))
}

fn differs(value: Value<'_>, other: Option<Value<'_>>) -> bool {
    other.is_none_or(|other| other.raw() != value.raw())
}

/// A member of the wrong type is refused: read as empty, it would make the request match no policy.
fn text(value: Option<Value<'_>>, name: &'static str) -> Result<String, ReviewError> {
    value.map_or(Some(""), Value::as_str).map(str::to_owned).ok_or(ReviewError::Type(name))
}

fn kind(value: Value<'_>) -> Result<GroupVersionKind, ReviewError> {
    let [group, version, kind] = ["group", "version", "kind"].map(|key| text(value.at(&[key]), "kind"));
    Ok(GroupVersionKind { group: group?, version: version?, kind: kind? })
}

fn resource(value: Value<'_>) -> Result<GroupVersionResource, ReviewError> {
    let [group, version, resource] =
        ["group", "version", "resource"].map(|key| text(value.at(&[key]), "resource"));
    Ok(GroupVersionResource { group: group?, version: version?, resource: resource? })
}

fn object(value: Value<'_>, body: &Bytes) -> Result<Object, ReviewError> {
    if value.kind() != Kind::Object {
        return Err(ReviewError::Type("object"));
    }
    let start = value.range().start;
    let cut = |metadata: Value<'_>| {
        let member = metadata.member_range("managedFields")?;
        // One comma goes with the member: that before it, or if it is the first, that after it.
        let (before, after) = (body[..member.start].trim_ascii_end(), body[member.end..].trim_ascii_start());
        Some(match (before.last(), after.first()) {
            (Some(b','), _) => before.len() - 1 - start..member.end - start,
            (_, Some(b',')) => member.start - start..body.len() - after.len() + 1 - start,
            _ => member.start - start..member.end - start,
        })
    };
    Ok(Object { json: body.slice(value.range()), managed_fields: value.get("metadata").and_then(cut) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn review(members: &str) -> Result<Review, ReviewError> {
        let body = format!(
            r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{{"uid":"u","operation":"CREATE",{members}}}}}"#
        );
        Review::parse(&body.into())
    }

    #[test]
    fn drops_managed_fields_wherever_they_stand() {
        for (metadata, expected) in [
            (r#""a":1, "managedFields":[{}] ,"b":2"#, r#""a":1 ,"b":2"#),
            (r#""managedFields":[] , "b":2"#, r#" "b":2"#),
            (r#""m\u0061nagedFields":null"#, ""),
            (r#""labels":{"managedFields":"kept"}"#, r#""labels":{"managedFields":"kept"}"#),
        ] {
            let review = review(&format!(r#""object":{{"metadata":{{{metadata}}}}}"#)).unwrap();
            assert_eq!(
                review.objects[1].without_managed_fields(),
                format!(r#"{{"metadata":{{{expected}}}}}"#)
            );
        }
    }

    #[test]
    fn refuses_what_could_be_read_in_two_ways() {
        for members in [
            r#""object":{},"object":{}"#,
            r#""object":"{}""#,
            r#""subResource":1"#,
            r#""resource":{"resource":["pods"]}"#,
            r#""userInfo":{"groups":"system:nodes"}"#,
            r#""userInfo":"admin""#,
            r#""object":{"metadata":{"managedFields":[tru]}}"#,
        ] {
            assert!(review(members).is_err(), "{members}");
        }
    }
}
