//! Admission control for a fleet of Kubernetes clusters.
