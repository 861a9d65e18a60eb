//! What Verdict's servers share: TLS, telemetry, the admin port and shutdown.
