//! Changes an object by one binding, in the API server's order: parameters, conditions, and each mutation in turn.

use std::sync::Arc;

use verdict_model::{Cause, Lookup, Reason, Violation};
use verdict_schema::Catalog;
use verdict_schema::patch::{Json, Leniency, Unknown};

use crate::cel::{
    Compiled, Evaluated, Expression, Gaps, Inputs, Matched, Matcher, Mutation, OUT_OF_BUDGET, Param,
    ParamSource, Params, is_out_of_reach,
};
use crate::check::{Check, Findings};
use crate::context::{Context, Halt};
use crate::draft::Draft;

/// What the bindings of a policy share.
#[derive(Debug)]
pub struct Program {
    pub matcher: Matcher,
    pub conditions: Vec<Expression>,
    pub mutations: Vec<Mutation>,
    pub compiled: Compiled,
}

#[derive(Debug)]
pub struct Binding {
    pub program: Arc<Program>,
    pub matcher: Matcher,
    /// `None` if the policy has no `paramKind`.
    pub params: Option<ParamSource>,
}

/// Why one mutation was not made, and the reason of the denial.
type Fault = (Reason, String);

impl Check for Binding {
    fn lint(&self, schemas: &Catalog) -> Vec<String> {
        self.program.compiled.lint(&self.program.matcher, schemas)
    }

    fn lookups(&self) -> Vec<Lookup> {
        self.program.compiled.declared_lookups()
    }

    fn selects(&self, context: &Context<'_>) -> bool {
        !is_out_of_reach(context.request)
            && self.program.matcher.matches(context)
            && self.matcher.matches(context)
    }

    fn mutate(&self, context: &Context<'_>, findings: &mut Findings) -> Result<Option<Json>, Halt> {
        let params = self.params.as_ref().map_or(Ok(Params::Null), |params| params.resolve(context))?;
        if let Params::Misconfigured { in_binding, message } = params {
            report(findings, (Reason::Forbidden, message), in_binding);
            return Ok(None);
        }
        let mut params = Vec::from_iter(params.each());
        params.sort_by_key(|param| param.object.map(|object| object.str_at(&["metadata", "name"])));
        let (mut draft, mut gaps) = (Draft::new(context), Gaps::default());
        let mut skipped = Some("its binding finds no parameter");
        for param in params {
            let conditions = &self.program.conditions;
            match draft.read(|current| {
                Inputs::new(current, param).without_namespace().conditions(conditions, &mut gaps)
            })? {
                Matched::No | Matched::Unknown => {
                    skipped = skipped.and(Some("one of its matchConditions is false"));
                    continue;
                }
                Matched::Error(message) => report(findings, (Reason::InvalidMutation, message), true),
                Matched::Yes => self.mutate_with(param, &mut draft, &mut gaps, findings)?,
            }
            skipped = None;
        }
        gaps.into_result()?;
        findings.skipped = skipped;
        Ok(draft.finish())
    }
}

impl Binding {
    /// A mutation that fails is left out. Those before and after it are made.
    fn mutate_with(
        &self,
        param: Param<'_>,
        draft: &mut Draft<'_>,
        gaps: &mut Gaps,
        findings: &mut Findings,
    ) -> Result<(), Halt> {
        for mutation in &self.program.mutations {
            let made = draft.read(|current| {
                let inputs = Inputs::new(current, param);
                inputs.run(&self.program.compiled.variables, mutation, gaps, |run, mutation| {
                    let fault =
                        |cause| Ok(Err((Reason::InvalidMutation, mutation.expression.failure(cause))));
                    match run.ask_mutation(&mutation.expression.program)? {
                        Evaluated::Value(json) => mutation.apply(json, current),
                        Evaluated::Unknown => Ok(Ok(None)),
                        Evaluated::Error(cause) => fault(cause),
                        Evaluated::OutOfBudget => fault(OUT_OF_BUDGET),
                    }
                })
            })?;
            match made {
                Ok(Some(object)) => draft.replace(object)?.map_err(Halt::Error)?,
                Ok(None) => {}
                Err(fault) => report(findings, fault, true),
            }
        }
        Ok(())
    }
}

impl Mutation {
    fn apply(&self, json: &str, context: &Context<'_>) -> Result<Result<Option<Json>, Fault>, Halt> {
        let mut draft = Draft::new(context);
        let (applied, what, if_unreadable) = match self.is_json_patch {
            true => (draft.patch(json, Leniency::NONE)?, "JSON Patch", Reason::InternalError),
            false if context.request.subresource == "scale" => (
                Err("a Scale takes only a JSON Patch".to_owned()),
                "error applying patch",
                Reason::InvalidMutation,
            ),
            false => (draft.merge(json, Leniency::NONE)?, "error applying patch", Reason::InvalidMutation),
        };
        let made = match applied {
            Ok(()) => draft.decode(Unknown::Refused)?.map_err(|cause| (if_unreadable, cause)),
            Err(cause) => Err((Reason::InvalidMutation, cause)),
        };
        Ok(made.map(|()| draft.finish()).map_err(|(reason, cause)| (reason, format!("{what}: {cause}"))))
    }
}

/// Only the first fault is told. One that is ignored goes to the log. The API server does not ignore a JSON Patch
/// whose result it cannot read.
fn report(findings: &mut Findings, (reason, message): Fault, names_binding: bool) {
    if findings.ignores_errors && reason != Reason::InternalError {
        findings.ignore_error(message);
    } else if !findings.has_violations() {
        let cause = if reason == Reason::Forbidden { Cause::Forbidden } else { Cause::Invalid };
        let (field, action) = (String::new(), findings.action);
        findings.add(Violation { field, cause, message, action, reason, is_unbound: !names_binding });
    }
}
