//! A template's Rego, run at the cost of a request's budget.

use std::sync::atomic::Ordering::Relaxed;

use serde::Deserialize;
use verdict_model::{Part, Reason};
use verdict_rego::{EvalError, Input, Inventory, Parameters, Position, Review, Template, Version};

use crate::cel::{Compiler, Report};
use crate::context::{Context, Halt};
use crate::load::{Manifest, Problem};

/// The member of a review that Gatekeeper has had since 3.22. Only a template that names it is given it.
pub const NAMESPACE_OBJECT: &str = "namespaceObject";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Source {
    rego: String,
    #[serde(default)]
    libs: Vec<String>,
    #[serde(default)]
    version: VersionSpec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum VersionSpec {
    #[default]
    #[serde(alias = "")]
    V0,
    V1,
}

/// Compiles the `source` of an entry of `code`.
pub fn load_source(manifest: &Manifest, base: &[&str]) -> Result<Template, Problem> {
    let Source { rego, libs, version } = manifest.decode_at(base)?;
    load(
        manifest,
        base,
        &rego,
        &libs,
        if matches!(version, VersionSpec::V1) { Version::V1 } else { Version::V0 },
    )
}

/// `base` leads to the object that holds `rego` and `libs`.
pub fn load(
    manifest: &Manifest,
    base: &[&str],
    rego: &str,
    libs: &[String],
    version: Version,
) -> Result<Template, Problem> {
    let libs: Vec<_> = libs.iter().map(String::as_str).collect();
    Template::compile(rego, &libs, version).map_err(|error| {
        let Position { lib, line, column } = error.at;
        let position = lib.unwrap_or_default().to_string();
        let (text, path) = match lib.and_then(|lib| libs.get(lib)) {
            Some(text) => (*text, [base, &["libs", &position]].concat()),
            None => (rego, [base, &["rego"]].concat()),
        };
        let before: usize =
            text.split_inclusive('\n').take(line.saturating_sub(1) as usize).map(str::len).sum();
        let within: usize =
            text[before..].chars().take(column.saturating_sub(1) as usize).map(char::len_utf8).sum();
        let range = before + within..before + within + 1;
        Compiler::locate(manifest, &path, text, verdict_cel::CompileError { message: error.message, range })
    })
}

pub fn reads_managed_fields(template: &Template) -> bool {
    ["object", "oldObject"]
        .iter()
        .any(|side| template.review_reads().may_read(&[side, "metadata", "managedFields"]))
}

pub fn reads_namespace(template: &Template) -> bool {
    template.review_reads().names(NAMESPACE_OBJECT)
}

/// How an evaluation ended. Only one that is done has reported anything.
#[derive(PartialEq, Eq)]
pub enum Ending {
    Done,
    MessageNotString,
    NeedsSecrets,
}

pub fn judge(
    template: &Template,
    (review, parameters, inventory): (&Review, &Parameters, &Inventory),
    context: &Context<'_>,
    report: &mut impl Report,
) -> Result<Ending, Halt> {
    let now_ns = i64::try_from(context.now.as_nanosecond()).unwrap_or(i64::MAX);
    let (allowance, flag) = (context.budget.left(), context.budget.cancellation());
    let mut budget =
        verdict_rego::Budget { allowance, cancelled: &|| flag.is_some_and(|flag| flag.load(Relaxed)) };
    let messages = template.evaluate(Input { review, parameters, inventory, now_ns }, &mut budget);
    context.budget.spend(allowance - budget.allowance)?;
    match messages {
        Ok(messages) => messages.iter().for_each(|message| report.violation(message, Reason::Forbidden)),
        Err(EvalError::MessageNotString) => return Ok(Ending::MessageNotString),
        Err(EvalError::NeedsSecrets) => return Ok(Ending::NeedsSecrets),
        Err(EvalError::NeedsMore | EvalError::Cancelled) => return Err(Halt::OverBudget),
        Err(error @ EvalError::Conflict { .. }) => report.error(error.to_string()),
        Err(error @ EvalError::Exhausted(_)) => return Err(Halt::Error(error.to_string())),
        Err(error @ EvalError::ReadsSecret) => {
            context.require(Part::SecretValues)?;
            return Err(Halt::Error(error.to_string()));
        }
    }
    Ok(Ending::Done)
}
