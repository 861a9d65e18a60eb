//! The admission request that an API server would send for a write.

use bytes::Bytes;
use tonic::Status;
use verdict_proto::validate_request::Operation;
use verdict_proto::{UserInfo, ValidateRequest};
use verdict_value::Value;
use verdict_value::names::{account_groups, account_of};

use crate::kinds::Type;

/// Who writes, unless someone is named. No exemption is meant for this user.
pub const NOBODY: &str = "verdict:nobody";

/// A user with the groups that the API server adds on impersonation.
pub fn user(name: &str, groups: &[String]) -> UserInfo {
    const EVERYONE: &str = "system:authenticated";
    let mut groups = groups.to_vec();
    if let Some((namespace, _)) = account_of(name).filter(|_| groups.is_empty()) {
        groups = account_groups(namespace).into();
    }
    if !groups.iter().any(|group| group == EVERYONE) {
        groups.push(EVERYONE.to_owned());
    }
    UserInfo { username: name.to_owned(), groups, ..UserInfo::default() }
}

pub fn bytes(value: Value<'_>) -> Bytes {
    Bytes::copy_from_slice(value.raw().as_bytes())
}

/// Reads an AdmissionRequest.
pub fn recorded(request: Value<'_>) -> Result<ValidateRequest, Status> {
    verdict_adapter::review::parse_request(&bytes(request))
        .map_err(|error| Status::invalid_argument(error.to_string()))
}

/// The request that leads from the old object to the new: a CREATE, an UPDATE or a DELETE.
pub fn write(
    of: &Type<'_>,
    old: Option<Value<'_>>,
    new: Option<Value<'_>>,
    user: &UserInfo,
) -> ValidateRequest {
    let (operation, options) = match (old, new) {
        (None, _) => ("CREATE", "CreateOptions"),
        (_, None) => ("DELETE", "DeleteOptions"),
        _ => ("UPDATE", "UpdateOptions"),
    };
    let metadata = |key| new.or(old).map_or("", |object| object.str_at(&["metadata", key]));
    let is_namespace = of.resource.group.is_empty() && of.resource.resource == "namespaces";
    let namespace = match of.namespaced {
        true => metadata("namespace"),
        false if is_namespace => metadata("name"),
        false => "",
    };
    let [old, new] = [old, new].map(|object| object.map(bytes).unwrap_or_default());
    ValidateRequest {
        operation: Operation::from_name(operation, old, new),
        kind: Some(of.kind.clone()),
        resource: Some(of.resource.clone()),
        name: metadata("name").to_owned(),
        namespace: namespace.to_owned(),
        user: Some(user.clone()),
        options: format!(r#"{{"apiVersion":"meta.k8s.io/v1","kind":"{options}"}}"#).into(),
        ..ValidateRequest::default()
    }
}
