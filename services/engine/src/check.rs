//! What a policy kind implements, and how it reports.

use std::fmt;
use std::sync::Arc;

use verdict_model::{
    Action, Cause, Failure, Lookup, MAX_VIOLATIONS, Operation, PolicyId, PolicyResult, Reason, Topic,
    Violation,
};
use verdict_schema::Catalog;
use verdict_schema::patch::Json;
use verdict_value::text::{printable, shorten};

use crate::context::{Context, Halt};
use crate::route::Route;

/// Paths and messages quote users' keys, which have no limit of their own.
const MAX_TEXT_BYTES: usize = 1024;

/// The rules of one policy.
pub trait Check: fmt::Debug + Send + Sync {
    /// Judges a request that one of the policy's routes matches. Only a policy that mutates leaves this out.
    fn judge(&self, context: &Context<'_>, findings: &mut Findings) -> Result<(), Halt> {
        if self.selects(context) { self.mutate(context, findings).map(drop) } else { findings.skip(LEFT_OUT) }
    }

    /// For a route made by [`Route::mutating`](crate::route::Route::mutating): the whole object after this policy's
    /// changes, or `None` if it makes none. `context.request.object` is the object as earlier policies have left it.
    /// A [`Draft`](crate::draft::Draft) applies patches and apply configurations, and a
    /// [`verdict_schema::patch::Edit`] makes any other change.
    ///
    /// The engine has applied the route's selectors and the exemptions. It works out the paths and the patch, repeats
    /// and reinvokes, and only reports the change unless the policy's action is `Deny`. Call [`Findings::skip`] if the
    /// policy turns out not to apply. On [`Halt::Error`] none of its changes count, and its `failurePolicy` decides.
    fn mutate(&self, _context: &Context<'_>, _findings: &mut Findings) -> Result<Option<Json>, Halt> {
        Ok(None)
    }

    /// For a policy that mutates, whether it is for a request, beside what its route says. It is asked about the object
    /// that the route's selectors see.
    fn selects(&self, _context: &Context<'_>) -> bool {
        true
    }

    /// Whether it has a say in this sort of question.
    fn answers(&self, topic: &Topic) -> bool {
        matches!(topic, Topic::Validate { .. } | Topic::Mutate { .. } | Topic::Audit)
    }

    /// Why a stored object says nothing about it, if that is so.
    fn audit_obstacle(&self) -> Option<&'static str> {
        None
    }

    /// What it may look up, for `verdict rbac` and so that an adapter can check its rights before any request. What its
    /// routes select by or want attached, such as Namespaces and parameters, need not be repeated.
    fn lookups(&self) -> Vec<Lookup> {
        Vec::new()
    }

    /// Its routes if it were sent these operations, for a kind that leaves those to its webhook. Its `judge` goes by
    /// the routes alone.
    fn routes_for(&self, _operations: &[Operation]) -> Option<Vec<Route>> {
        None
    }

    /// What is wrong with the policy, given a schema that only a cluster knew.
    fn lint(&self, _schemas: &Catalog) -> Vec<String> {
        Vec::new()
    }
}

/// Why a policy does not apply to a request that its route matches.
pub const LEFT_OUT: &str = "the rules of the policy or of its binding leave this request out";

/// The obstacle to an audit of a policy that reads the user.
pub const DEPENDS_ON_USER: &str = "it depends on who writes";

/// What one policy has found so far.
#[derive(Debug)]
pub struct Findings {
    pub result: PolicyResult,
    pub assumed_equal: Vec<String>,
    pub audit_annotations: Vec<(String, String)>,
    /// Set, with the reason, if the policy turns out not to apply, so that it is not counted as evaluated.
    pub skipped: Option<&'static str>,
    /// What comes of a violation, by the policy's settings.
    pub action: Action,
    /// Whether its `failurePolicy` is `Ignore`, for a kind that reports errors in its own words.
    pub ignores_errors: bool,
    reason: Reason,
}

impl Findings {
    pub fn new(policy: Arc<PolicyId>, action: Action, reason: Reason) -> Self {
        Self {
            result: PolicyResult::of(policy),
            assumed_equal: Vec::new(),
            audit_annotations: Vec::new(),
            skipped: None,
            action,
            ignores_errors: false,
            reason,
        }
    }

    /// For a kind whose outcome and wording another engine fixes.
    pub fn add(&mut self, violation: Violation) {
        if self.result.violations.len() < MAX_VIOLATIONS {
            self.result.violations.push(violation);
        } else {
            self.result.unlisted += 1;
        }
    }

    pub fn report(&mut self, cause: Cause, field: impl Into<String>, message: impl Into<String>) {
        // The path is data, and stays as it is. Whoever prints it makes it printable.
        let field: String = field.into();
        let field =
            if field.len() > MAX_TEXT_BYTES { shorten(&field, MAX_TEXT_BYTES).into_owned() } else { field };
        let Self { action, reason, .. } = *self;
        self.add(Violation {
            field,
            cause,
            message: bounded(message.into()),
            action,
            reason,
            is_unbound: false,
        });
    }

    pub fn forbid(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.report(Cause::Forbidden, field, message);
    }

    /// Tells the client something, whatever the verdict.
    pub fn remark(&mut self, remark: String) {
        let remarks = &mut self.result.remarks;
        remarks.extend((remarks.len() < MAX_VIOLATIONS).then(|| bounded(remark)));
    }

    /// Notes the first error that `failurePolicy` ignores, for the log and the metrics. The client is told nothing.
    pub fn ignore_error(&mut self, message: String) {
        self.result
            .failure
            .get_or_insert_with(|| Failure { message: bounded(message), action: Action::Audit });
    }

    /// Whether the policy did not apply, and left no ignored error to log.
    pub fn is_silent(&self) -> bool {
        self.skipped.is_some() && self.result.failure.is_none()
    }

    /// Ends the check, as the policy does not apply.
    pub fn skip(&mut self, reason: &'static str) -> Result<(), Halt> {
        self.skipped = Some(reason);
        Ok(())
    }

    pub fn has_violations(&self) -> bool {
        !self.result.violations.is_empty()
    }
}

/// The text, short and safe to print.
pub fn bounded(text: String) -> String {
    if text.len() <= MAX_TEXT_BYTES && matches!(printable(&text), std::borrow::Cow::Borrowed(_)) {
        return text;
    }
    printable(&shorten(&text, MAX_TEXT_BYTES)).into_owned()
}
