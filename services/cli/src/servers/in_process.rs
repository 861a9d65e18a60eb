//! The decision service as the adapter sees it in `standalone`: the same calls, with no socket between.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::time::Instant;
use verdict_adapter::Decider;
use verdict_client::{Call, Status};
use verdict_decision::{Service, Tenant};
use verdict_proto::{Plan, ValidateRequest, ValidateResponse};

pub struct InProcess {
    pub service: Service,
    pub tenant: Arc<Tenant>,
}

impl Decider for InProcess {
    const IS_REMOTE: bool = false;

    async fn validate(&self, request: &ValidateRequest, call: &Call) -> Result<ValidateResponse, Status> {
        let time_left = call.deadline.saturating_duration_since(Instant::now());
        self.service.validate(&self.tenant, request.clone(), call.traceparent.as_ref(), time_left).await
    }

    async fn plans(&self) -> Result<BoxStream<'static, Result<Plan, Status>>, Status> {
        Ok(self.service.plans(self.tenant.clone()).boxed())
    }
}
