//! What a command asks, whichever RPC that takes.

use bytes::Bytes;
use tonic::Status;
use verdict_adapter::masking::mask;
use verdict_proto::validate_request::Operation as Objects;
use verdict_proto::{Facts, Part, ValidateAdmittedRequest, ValidateRequest};
use verdict_value::Document;

/// What is put to a judge. Once it is decided, it holds the facts that it was decided on.
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub enum Question {
    Admission(ValidateRequest),
    Ownership(ValidateAdmittedRequest),
}

pub fn masked(json: &Bytes) -> Result<Bytes, Status> {
    mask(json).map_err(|error| Status::invalid_argument(format!("a Secret is not valid JSON: {error}")))
}

impl Question {
    pub fn facts(&mut self) -> &mut Facts {
        match self {
            Self::Admission(request) => request.facts.get_or_insert_default(),
            Self::Ownership(request) => request.facts.get_or_insert_default(),
        }
    }

    /// The JSON of its objects, the one that is judged last.
    pub fn objects(&mut self) -> Vec<&mut Bytes> {
        match self {
            Self::Ownership(request) => vec![&mut request.desired, &mut request.admitted],
            Self::Admission(request) => match &mut request.operation {
                Some(Objects::Create(create)) => vec![&mut create.object],
                Some(Objects::Update(update)) => vec![&mut update.old_object, &mut update.object],
                Some(Objects::Delete(delete)) => vec![&mut delete.old_object],
                Some(Objects::Connect(connect)) => vec![&mut connect.object],
                None => Vec::new(),
            },
        }
    }

    pub fn is_about_secret(&mut self) -> bool {
        let is_secret = |json: &&mut Bytes| {
            Document::outline(json, 1).is_ok_and(|object| object.root().str_at(&["kind"]) == "Secret")
        };
        let is_secrets = |resource: &verdict_proto::GroupVersionResource| {
            resource.group.is_empty() && resource.resource == "secrets"
        };
        matches!(self, Self::Admission(request) if request.resource.as_ref().is_some_and(is_secrets))
            || self.objects().iter().any(is_secret)
    }

    pub fn mask_secrets(&mut self) -> Result<(), Status> {
        if self.is_about_secret() {
            for json in self.objects() {
                *json = masked(json)?;
            }
            self.omit_secret_values();
        }
        Ok(())
    }

    pub fn omit_secret_values(&mut self) {
        if let Self::Admission(request) = self {
            request.omitted = vec![Part::SecretValues.into()];
        }
    }
}
