//! What Verdict's servers share: TLS and its reloading, the accept loop, telemetry, the admin port and shutdown.

pub mod admin;
pub mod certs;
pub mod corked;
pub mod lifecycle;
pub mod logs;
pub mod metrics;
mod places;
pub mod server;
pub mod tls;
pub mod trace;

/// An error with its causes, on one line. Transport errors say little without them.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
