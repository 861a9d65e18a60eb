//! The admin port: `/healthz`, `/readyz` and `/metrics`.

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tokio::net::TcpListener;
use tower::ServiceExt;

use crate::lifecycle::Lifecycle;
use crate::metrics;
use crate::server::{Handler, Protocol, Server};

/// Probes and scrapers need only a few.
const MAX_CONNECTIONS: usize = 128;

/// Serves until the process ends, so that probes and scrapes are answered during shutdown too.
///
/// It shares the threads of the requests on purpose: if those are stuck, the liveness probe fails.
pub fn spawn(listener: TcpListener, lifecycle: &Lifecycle) {
    let lifecycle = lifecycle.clone();
    let readiness = async move || match lifecycle.unready_because() {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
    };
    let scrape = async || {
        let text =
            tokio::task::spawn_blocking(metrics::encode).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
    };
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape));
    let server = Server { listener, tls: None, protocol: Protocol::Http, max_connections: MAX_CONNECTIONS };
    let handler_for = move |_| -> Handler {
        let router = router.clone();
        Box::new(move |request| Box::pin(router.clone().oneshot(request)))
    };
    server.spawn(&Lifecycle::default(), Box::new(handler_for));
}
