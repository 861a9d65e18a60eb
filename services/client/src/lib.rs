//! The Rust client of Verdict's decision service.
