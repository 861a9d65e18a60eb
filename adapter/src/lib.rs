//! Turns AdmissionReview webhooks into calls of Verdict's decision service.
//!
//! The adapter knows no policy kind. It passes reviews on, looks up what the service Needs, and keeps
//! its cluster's webhook configuration in line with the service's Plan.

mod entry;
mod intake;
pub mod masking;
mod metrics;
mod outbox;
mod plan;
mod registration;
mod response;
pub mod review;
mod rounds;
mod server;
mod webhook;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use verdict_client::{Call, Client, Status};
use verdict_proto::{Plan, ValidateRequest, ValidateResponse};

pub use registration::{Address, Registration};
pub use server::{Settings, start};

/// The decision service, however it is reached.
pub trait Decider: Send + Sync + 'static {
    /// Whether it is another process, with a log of its own.
    const IS_REMOTE: bool;

    /// The `Validate` RPC.
    fn validate(
        &self,
        request: &ValidateRequest,
        call: &Call,
    ) -> impl Future<Output = Result<ValidateResponse, Status>> + Send;

    /// The `WatchPlan` RPC.
    fn plans(&self) -> impl Future<Output = Result<BoxStream<'static, Result<Plan, Status>>, Status>> + Send;
}

impl Decider for Client {
    const IS_REMOTE: bool = true;

    fn validate(
        &self,
        request: &ValidateRequest,
        call: &Call,
    ) -> impl Future<Output = Result<ValidateResponse, Status>> + Send {
        Client::validate(self, request, call)
    }

    async fn plans(&self) -> Result<BoxStream<'static, Result<Plan, Status>>, Status> {
        Ok(self.watch_plan().await?.try_filter_map(async |response| Ok(response.plan)).boxed())
    }
}
