//! The answer to a request.

use crate::policy::{Action, Policy, Reason};

/// The most violations that one policy lists. The denial counts the rest.
pub const MAX_VIOLATIONS: usize = 1000;

/// What the policies say of one request.
#[derive(Debug, Clone, Default)]
pub struct Decision<'a> {
    /// Why the request is refused, or `None` if it is allowed.
    pub denial: Option<Reason>,
    /// The denial, for a person to read.
    pub message: String,
    /// What denies the request.
    pub violations: Vec<Violation<'a>>,
    /// What is only warned about or audited.
    pub advisories: Vec<Violation<'a>>,
    /// What the denying policies say to do instead. `message` holds it too.
    pub advice: Vec<String>,
    /// Lines for the client, none repeated.
    pub warnings: Vec<String>,
    /// Policies that could reach no verdict.
    pub failures: Vec<Failure<'a>>,
    /// Every policy that applied.
    pub evaluated: Vec<Evaluated<'a>>,
    /// The exemptions that kept a policy from being evaluated.
    pub exemptions: Vec<UsedExemption<'a>>,
    /// Guarded paths where an absent field was taken to equal its zero value.
    pub assumed_equal: Vec<String>,
    /// Keys and values for the API server's audit log.
    pub audit_annotations: Vec<(String, String)>,
}

impl Decision<'_> {
    /// Whether the write may happen.
    pub fn is_allowed(&self) -> bool {
        self.denial.is_none()
    }
}

/// One breach of a policy.
#[derive(Debug, Clone)]
pub struct Violation<'a> {
    /// The policy.
    pub policy: &'a Policy,
    /// The path of the field, or empty if no one field is at fault.
    pub field: String,
    /// Kubernetes' name for the kind of breach.
    pub cause: Cause,
    /// What is wrong.
    pub message: String,
    /// What comes of it.
    pub action: Action,
}

/// Kubernetes' cause types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "Kubernetes' own names")]
pub enum Cause {
    Forbidden,
    Invalid,
    Required,
    Duplicate,
}

impl Cause {
    /// As a Status spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Forbidden => "FieldValueForbidden",
            Self::Invalid => "FieldValueInvalid",
            Self::Required => "FieldValueRequired",
            Self::Duplicate => "FieldValueDuplicate",
        }
    }
}

/// A policy that could reach no verdict.
#[derive(Debug, Clone)]
pub struct Failure<'a> {
    /// The policy.
    pub policy: &'a Policy,
    /// The cause.
    pub message: String,
    /// Whether that denies the request.
    pub blocks: bool,
}

/// A policy that applied, and what it said.
#[derive(Debug, Clone, Copy)]
pub struct Evaluated<'a> {
    /// The policy.
    pub policy: &'a Policy,
    /// The gravest thing that it said.
    pub outcome: PolicyOutcome,
}

/// What one policy said, from the mildest to the gravest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs, reason = "plain words")]
pub enum PolicyOutcome {
    Passed,
    Exempt,
    Audited,
    Warned,
    Failed,
    Denied,
}

/// An exemption that applied.
#[derive(Debug, Clone, Copy)]
pub struct UsedExemption<'a> {
    /// The policy.
    pub policy: &'a Policy,
    /// The reason that the exemption gives.
    pub reason: &'a str,
}
