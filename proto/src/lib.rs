//! The gRPC API of Verdict's decision service.
