//! Annotations in which deployment tools keep a copy of the whole object, and so of a Secret's values.

/// That of `kubectl apply`.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Those of kubectl, kapp and Rancher.
pub const COPIES: [&str; 3] = [LAST_APPLIED, "kapp.k14s.io/original", "objectset.rio.cattle.io/applied"];
