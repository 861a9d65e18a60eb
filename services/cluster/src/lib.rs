//! Looks up in a Kubernetes cluster the facts that Verdict's policies need.
