//! Verdict's decision service.
