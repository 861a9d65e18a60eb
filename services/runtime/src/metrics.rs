//! The process's Prometheus registry. Every name gets the prefix `verdict_`.

use std::sync::LazyLock;

use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::{Metric, Registry};

pub use prometheus_client::metrics::counter::Counter;
pub use prometheus_client::metrics::gauge::Gauge;
pub use prometheus_client::metrics::histogram::Histogram;

/// Metrics that differ in the values of `N` labels.
pub type Labelled<M, const N: usize> = Family<[(&'static str, String); N], M>;

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(|| Mutex::new(Registry::with_prefix("verdict")));

/// Registers a metric and hands it back.
pub fn register<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    REGISTRY.lock().register(name, help, metric.clone());
    metric
}

/// Registers a new counter, gauge or family of those.
pub fn new<M: Metric + Clone + Default>(name: &str, help: &str) -> M {
    register(name, help, M::default())
}

/// A histogram of seconds, from a decision in memory to the longest timeout of a webhook.
pub fn latency() -> Histogram {
    Histogram::new([
        0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0,
    ])
}

/// Every metric, in the OpenMetrics text format.
pub fn encode() -> String {
    let mut text = String::new();
    // Writing to a `String` cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &REGISTRY.lock());
    text
}
