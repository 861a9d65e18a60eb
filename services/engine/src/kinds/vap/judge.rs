//! Judges a request by one binding, and says what comes of each failure.

use std::sync::Arc;

use verdict_model::{Action, Cause, Reason, Violation};
use verdict_schema::Catalog;

use super::definition::Definition;
use crate::cel::{Gaps, Matcher, ParamSource, Params, Report, add_annotation, is_out_of_reach};
use crate::check::{Check, DEPENDS_ON_USER, Findings};
use crate::context::{Context, Halt};

#[derive(Debug)]
pub struct Binding {
    pub definition: Arc<Definition>,
    pub matcher: Matcher,
    /// `None` if the policy has no `paramKind`.
    pub params: Option<ParamSource>,
    /// Its `validationActions`, as written.
    pub actions: Vec<Action>,
}

impl Check for Binding {
    fn audit_obstacle(&self) -> Option<&'static str> {
        self.definition.validator.compiled.depends_on_user.then_some(DEPENDS_ON_USER)
    }

    fn lookups(&self) -> Vec<verdict_model::Lookup> {
        self.definition.validator.compiled.declared_lookups()
    }

    fn lint(&self, schemas: &Catalog) -> Vec<String> {
        self.definition.validator.compiled.lint(&self.definition.matcher, schemas)
    }

    fn judge(&self, context: &Context<'_>, findings: &mut Findings) -> Result<(), Halt> {
        if is_out_of_reach(context.request)
            || !self.definition.matcher.matches(context)
            || !self.matcher.matches(context)
        {
            return findings.skip("the rules of the policy or of its binding leave this request out");
        }
        let params = self.params.as_ref().map_or(Ok(Params::Null), |params| params.resolve(context))?;
        let mut trial = Trial { actions: &self.actions, findings, denied: false };
        if let Params::Misconfigured { in_binding, message } = params {
            trial.deny_for_error(message, in_binding);
            return Ok(());
        }
        let (mut gaps, mut skipped) = (Gaps::default(), Some("its binding finds no parameter"));
        for param in params.each() {
            let applied = self.definition.validator.judge(context, param, &mut gaps, &mut trial)?;
            skipped = skipped.and((!applied).then_some("one of its matchConditions is false"));
        }
        gaps.into_result()?;
        findings.skipped = skipped;
        Ok(())
    }
}

/// One binding at work on one request.
struct Trial<'t> {
    actions: &'t [Action],
    findings: &'t mut Findings,
    denied: bool,
}

impl Report for Trial<'_> {
    fn violation(&mut self, message: &str, reason: Reason) {
        if let Some(action) = self.next_action() {
            self.add(action, message.to_owned(), reason, true);
        }
    }

    fn error(&mut self, message: String) {
        if self.findings.ignores_errors {
            self.findings.ignore_error(message);
        } else {
            self.violation(&message, Reason::Invalid);
        }
    }

    fn wants_more(&self) -> bool {
        self.next_action().is_some()
    }

    fn annotation(&mut self, key: &str, value: Result<&str, String>) {
        match value {
            Ok(value) => add_annotation(self.findings, key, value),
            Err(message) => self.deny_for_error(message, true),
        }
    }
}

impl Trial<'_> {
    /// What comes of one more failure. A denial gives only the first.
    fn next_action(&self) -> Option<Action> {
        match self.findings.action {
            Action::Deny if self.denied => self.actions.contains(&Action::Audit).then_some(Action::Audit),
            action => Some(action),
        }
    }

    /// For the errors on which the API server denies whatever the binding's actions are. An action that was set
    /// from outside the binding holds for these too.
    fn deny_for_error(&mut self, message: String, names_binding: bool) {
        let Findings { action, ignores_errors, .. } = *self.findings;
        let action = if self.actions.iter().max() == Some(&action) { Action::Deny } else { action };
        if ignores_errors {
            self.findings.ignore_error(message);
        } else if !self.denied {
            self.add(action, message, Reason::Invalid, names_binding);
        }
    }

    fn add(&mut self, action: Action, message: String, reason: Reason, names_binding: bool) {
        self.denied |= action == Action::Deny;
        let cause = if reason == Reason::Forbidden { Cause::Forbidden } else { Cause::Invalid };
        let field = String::new();
        self.findings.add(Violation { field, cause, message, action, reason, is_unbound: !names_binding });
    }
}
