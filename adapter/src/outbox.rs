//! The bound on answers that their callers have not read. Near it answers get shorter, and never change their verdict.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode, Version};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use verdict_proto::Decision;
use verdict_value::text::shorten;

use crate::response::{self, Subject};

const MAX_LONG_BYTES: usize = 24 << 20;
/// HTTP/1.1 has one answer per connection, so there short ones need no bound of their own.
const MAX_SHORT_BYTES: usize = 8 << 20;
const SHORT_BYTES: usize = 4 << 10;
/// What is left of a message, or of a uid, in an answer that had to be cut.
const CUT_BYTES: usize = 512;
/// What HTTP keeps beside an answer.
const OVERHEAD_BYTES: usize = 1 << 10;

pub struct Outbox {
    long: Arc<Semaphore>,
    short: Arc<Semaphore>,
}

impl Default for Outbox {
    fn default() -> Self {
        Self { long: Semaphore::new(MAX_LONG_BYTES).into(), short: Semaphore::new(MAX_SHORT_BYTES).into() }
    }
}

impl Outbox {
    pub fn answer(&self, subject: Subject<'_>, decision: &Decision, version: Version) -> Response {
        let json = response::encode(subject, decision);
        let short = |json: Vec<u8>| {
            if version < Version::HTTP_2 { Some(json.into()) } else { hold(json, &self.short) }
        };
        let body = match json.len() {
            ..=SHORT_BYTES => short(json),
            _ => hold(json, &self.long).or_else(|| short(cut(subject, decision))),
        };
        match body {
            Some(body) => {
                ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
            }
            None => StatusCode::TOO_MANY_REQUESTS.into_response(),
        }
    }
}

fn cut(subject: Subject<'_>, decision: &Decision) -> Vec<u8> {
    let decision = Decision {
        allowed: decision.allowed,
        code: decision.code,
        reason: decision.reason.clone(),
        message: shorten(&decision.message, CUT_BYTES).into_owned(),
        ..Decision::default()
    };
    response::encode(Subject { uid: &shorten(subject.uid, CUT_BYTES), ..Subject::default() }, &decision)
}

/// The bytes, which keep their room until their last copy is dropped.
fn hold(json: Vec<u8>, room: &Arc<Semaphore>) -> Option<Bytes> {
    let bytes = u32::try_from(json.capacity() + OVERHEAD_BYTES).ok()?;
    Some(Bytes::from_owner(Held { _room: room.clone().try_acquire_many_owned(bytes).ok()?, json }))
}

struct Held {
    json: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

#[cfg(test)]
mod tests {
    use axum::body::HttpBody;
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test]
    async fn unread_answers_shorten_later_ones_until_they_are_dropped() {
        let outbox = Outbox::default();
        let denial = Decision { code: 403, message: "m".repeat(100_000), ..Decision::default() };
        let answer = |version| outbox.answer(Subject { uid: "u", ..Subject::default() }, &denial, version);
        let length = |response: &Response| response.body().size_hint().lower() as usize;
        let unread = std::iter::repeat_with(|| answer(Version::HTTP_2));
        let unread: Vec<_> =
            unread.take(100_000).take_while(|response| response.status().is_success()).collect();
        assert!(unread.iter().map(length).sum::<usize>() < MAX_LONG_BYTES + MAX_SHORT_BYTES);

        let cut = answer(Version::HTTP_11).collect().await.unwrap().to_bytes();
        let json: serde_json::Value = serde_json::from_slice(&cut).unwrap();
        assert!(
            cut.len() < SHORT_BYTES && json["response"]["allowed"] == false && json["response"]["uid"] == "u"
        );
        drop(unread);
        assert!(length(&answer(Version::HTTP_2)) > 100_000);
    }
}
