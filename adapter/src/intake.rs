//! Reading a review's body within bounds on size, memory and time.
//!
//! A refusal still reads the body to its end and keeps its start. Only with the review's uid can it be a
//! denial, and anything else the API server takes for a failed call, which a recovery entry would allow.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

/// Two objects of the 1.5 MiB that etcd stores, with every byte escaped to six, and more.
pub const MAX_REVIEW_BYTES: usize = 24 << 20;
/// Larger reviews take turns at [`LARGE_BYTES_IN_FLIGHT`]. Smaller ones never wait for them.
const SMALL_REVIEW_BYTES: usize = 64 << 10;
/// A review is held about three times over while it is passed on.
const LARGE_BYTES_IN_FLIGHT: usize = 32 << 20;
const MAX_SMALL_IN_FLIGHT: usize = 1024;
/// Those that wait hold only what the connection has buffered.
const MAX_LARGE_IN_FLIGHT: usize = 256;
/// A sender that makes no progress for this long loses its place.
const STALL_LIMIT: Duration = Duration::from_secs(2);
/// The uid comes first in a review.
const KEPT_PREFIX_BYTES: usize = 1024;

/// Why a review is not judged.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
    /// The start of the body, or all of it.
    pub body: Bytes,
}

/// A review's room, which is given back when this is dropped.
pub struct Room<'a> {
    _place: SemaphorePermit<'a>,
    _bytes: Option<SemaphorePermit<'a>>,
}

pub struct Intake {
    small: Semaphore,
    large: Semaphore,
    large_bytes: Semaphore,
}

impl Default for Intake {
    fn default() -> Self {
        let [small, large, large_bytes] =
            [MAX_SMALL_IN_FLIGHT, MAX_LARGE_IN_FLIGHT, LARGE_BYTES_IN_FLIGHT].map(Semaphore::new);
        Self { small, large, large_bytes }
    }
}

type Cause = (StatusCode, String);

impl Intake {
    pub async fn read(&self, mut body: Body, deadline: Instant) -> Result<(Bytes, Room<'_>), Refusal> {
        let mut buffer = BytesMut::new();
        let (status, message) = match self.fill(&mut body, &mut buffer, deadline).await {
            Ok(read) => return Ok(read),
            Err(cause) => cause,
        };
        let mut prefix = BytesMut::from(&buffer[..buffer.len().min(KEPT_PREFIX_BYTES)]);
        drop(buffer);
        while status != StatusCode::REQUEST_TIMEOUT
            && let Ok(Some(chunk)) = next_chunk(&mut body, deadline).await
        {
            prefix.extend_from_slice(&chunk[..chunk.len().min(KEPT_PREFIX_BYTES - prefix.len())]);
        }
        Err(Refusal { status, message, body: prefix.freeze() })
    }

    async fn fill(
        &self,
        body: &mut Body,
        buffer: &mut BytesMut,
        deadline: Instant,
    ) -> Result<(Bytes, Room<'_>), Cause> {
        let declared = body.size_hint().exact().map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
        let mut claimed = declared.unwrap_or(SMALL_REVIEW_BYTES);
        let mut room = self.claim(claimed, deadline).await?;
        while let Some(chunk) = next_chunk(body, deadline).await? {
            if declared == Some(chunk.len()) && buffer.is_empty() {
                return Ok((chunk, room));
            }
            buffer.reserve(claimed.saturating_sub(buffer.len()));
            buffer.extend_from_slice(&chunk);
            if buffer.len() > claimed {
                // The length was not declared, so the most that is allowed must be set aside.
                claimed = MAX_REVIEW_BYTES.max(buffer.len());
                room = self.claim(claimed, deadline).await?;
            }
        }
        Ok((std::mem::take(buffer).freeze(), room))
    }

    async fn claim(&self, bytes: usize, deadline: Instant) -> Result<Room<'_>, Cause> {
        let busy =
            || (StatusCode::TOO_MANY_REQUESTS, "the adapter has too many reviews in flight".to_owned());
        if bytes > MAX_REVIEW_BYTES {
            return Err((
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the review is larger than {} MiB", MAX_REVIEW_BYTES >> 20),
            ));
        }
        if bytes <= SMALL_REVIEW_BYTES {
            return Ok(Room { _place: self.small.try_acquire().map_err(|_| busy())?, _bytes: None });
        }
        let place = self.large.try_acquire().map_err(|_| busy())?;
        // Half of the time must be left for the work, or for reading the body to refuse it.
        let give_up = deadline - deadline.saturating_duration_since(Instant::now()) / 2;
        let turn =
            timeout_at(give_up, self.large_bytes.acquire_many(bytes as u32)).await.ok().and_then(Result::ok);
        Ok(Room { _place: place, _bytes: Some(turn.ok_or_else(busy)?) })
    }
}

async fn next_chunk(body: &mut Body, deadline: Instant) -> Result<Option<Bytes>, Cause> {
    let frame = timeout_at(deadline.min(Instant::now() + STALL_LIMIT), body.frame()).await;
    let frame =
        frame.map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the review was sent too slowly".to_owned()))?;
    let frame = frame
        .transpose()
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("the review was cut off: {error}")))?;
    Ok(frame.and_then(|frame| frame.into_data().ok()))
}
