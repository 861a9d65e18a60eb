//! From what each policy found to one decision, and its wording.
//!
//! Our own sentences avoid "is immutable" and "immutable field": on those words Flux deletes the
//! object and creates it again.

use std::collections::HashSet;
use std::fmt::Write as _;

use verdict_value::text::{printable, shorten};

use crate::check::{Breach, Findings};
use crate::decision::{Decision, Evaluated, Failure, PolicyOutcome, UsedExemption, Violation};
use crate::policy::{Action, Policy, Reason};

/// Paths and messages quote users' keys, which have no limit of their own.
const MAX_TEXT_BYTES: usize = 1024;
/// Past this the text of a denial only counts further violations. The list of them stays whole.
const MAX_DENIAL_BYTES: usize = 256 << 10;
/// The API server drops what exceeds 4,096 characters, so more warnings than this cannot arrive.
const MAX_WARNINGS: usize = 256;

#[derive(Default)]
pub struct Composer<'a> {
    decision: Decision<'a>,
}

impl<'a> Composer<'a> {
    pub fn add_exemption(&mut self, policy: &'a Policy, reason: &'a str) {
        self.decision.exemptions.push(UsedExemption { policy, reason });
        self.decision.evaluated.push(Evaluated { policy, outcome: PolicyOutcome::Exempt });
    }

    pub fn add_failure(&mut self, policy: &'a Policy, message: &str) {
        let message = clean(message.to_owned());
        let sentence = format!("{policy} could not be evaluated: {message}");
        if policy.fails_closed() {
            self.deny(Reason::InternalError);
            self.write_line(format_args!("{sentence}"));
        } else if policy.action != Action::Audit {
            self.decision.warnings.push(sentence);
        }
        self.decision.failures.push(Failure { policy, message, blocks: policy.fails_closed() });
        self.decision.evaluated.push(Evaluated { policy, outcome: PolicyOutcome::Failed });
    }

    pub fn add_findings(&mut self, policy: &'a Policy, findings: Findings) {
        let Findings {
            breaches, mut unlisted, warnings, mut advice, assumed_equal, audit_annotations, ..
        } = findings;
        let mut outcome = PolicyOutcome::Passed;
        let mut headed = false;
        for Breach { field, cause, message, stock } in breaches {
            let action = stock.as_ref().map_or(policy.action, |stock| stock.action);
            let message = if stock.is_some() { message } else { clean(message) };
            // The path is data, and stays as it is. Whoever prints it makes it printable.
            let field = if field.len() > MAX_TEXT_BYTES {
                shorten(&field, MAX_TEXT_BYTES).into_owned()
            } else {
                field
            };
            let violation = Violation { policy, field, cause, message, action };
            let shown = printable(&violation.field);
            let colon = if violation.field.is_empty() { "" } else { ": " };
            let line = format_args!("{shown}{colon}{}", violation.message);
            match (action, stock) {
                (Action::Deny, Some(stock)) => {
                    self.deny(stock.reason);
                    self.write_line(format_args!("{}", printable(&stock.sentence)));
                }
                (Action::Deny, None) => {
                    self.deny(policy.reason);
                    if !std::mem::replace(&mut headed, true) {
                        self.write_line(format_args!("{policy} refuses this request:"));
                    }
                    unlisted += usize::from(!self.write_line(format_args!("  {line}")));
                }
                (Action::Warn, Some(stock)) => {
                    self.decision.warnings.push(printable(&stock.sentence).into_owned())
                }
                (Action::Warn, None) => self.decision.warnings.push(format!("{policy}: {line}")),
                (Action::Audit, _) => {}
            }
            let (list, result) = match action {
                Action::Deny => (&mut self.decision.violations, PolicyOutcome::Denied),
                Action::Warn => (&mut self.decision.advisories, PolicyOutcome::Warned),
                Action::Audit => (&mut self.decision.advisories, PolicyOutcome::Audited),
            };
            list.push(violation);
            outcome = outcome.max(result);
        }
        if headed {
            advice.extend(policy.advice.clone());
            let message = &mut self.decision.message;
            if unlisted > 0 {
                let _ = write!(message, "\n  and {unlisted} more");
            }
            advice.iter().for_each(|line| message.extend(["\n", line]));
            self.decision.advice.extend(advice);
        }
        self.decision
            .warnings
            .extend(warnings.into_iter().map(|warning| format!("{policy}: {}", clean(warning))));
        self.decision.assumed_equal.extend(assumed_equal);
        self.decision.audit_annotations.extend(audit_annotations);
        self.decision.evaluated.push(Evaluated { policy, outcome });
    }

    pub fn finish(mut self) -> Decision<'a> {
        if self.decision.warnings.len() > 1 {
            let mut seen = HashSet::new();
            self.decision
                .warnings
                .retain(|warning| seen.len() < MAX_WARNINGS && seen.insert(warning.clone()));
        }
        self.decision
    }

    /// The first violation gives the reason, except that Forbidden wins: on Invalid a forced apply
    /// deletes the object that another policy protects.
    fn deny(&mut self, reason: Reason) {
        let current = &mut self.decision.denial;
        if reason == Reason::Forbidden || matches!(current, None | Some(Reason::InternalError)) {
            *current = Some(reason);
        }
    }

    /// Adds a line to the denial, if there is room.
    fn write_line(&mut self, line: std::fmt::Arguments<'_>) -> bool {
        let message = &mut self.decision.message;
        let newline = if message.is_empty() { "" } else { "\n" };
        message.len() < MAX_DENIAL_BYTES && write!(message, "{newline}{line}").is_ok()
    }
}

fn clean(text: String) -> String {
    if text.len() <= MAX_TEXT_BYTES && matches!(printable(&text), std::borrow::Cow::Borrowed(_)) {
        return text;
    }
    printable(&shorten(&text, MAX_TEXT_BYTES)).into_owned()
}
