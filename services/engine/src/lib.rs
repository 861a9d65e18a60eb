//! Verdict's policies and the one call that judges a request by them.
