//! Turns AdmissionReview webhooks into calls of Verdict's decision service.
