//! The adapter's webhook configuration and certificate, against a real API server.

mod certificates;
mod conditions;
mod lifelines;
mod upkeep;

use verdict_e2e::fixtures::{CACHE_CRD, store_hot_cache};
use verdict_e2e::{Balancer, ControlPlane};

const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/verdict";

/// A control plane with the cache `default/hot`, and a Service that leads to the balancer.
async fn stage(flags: &[&str]) -> (ControlPlane, Balancer) {
    let plane = ControlPlane::start(flags).await;
    store_hot_cache(&plane, CACHE_CRD).await;
    plane.add_loopback_service().await;
    (plane, Balancer::start(&[]).await)
}
