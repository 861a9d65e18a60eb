//! `verdict test`: runs suites of recorded cases.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use verdict_decision::{Offline, files};
use verdict_proto::{Decision, Fact, Facts, MAX_ROUNDS, ValidateAdmittedRequest};
use verdict_value::{Document, Value};

use crate::inventory::Inventory;

#[derive(clap::Args)]
pub struct Args {
    /// Folders that hold policies and cases.jsonl, themselves or further down
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (mut passed, mut failed) = (0, 0);
    for folder in &args.folders {
        for entry in walkdir::WalkDir::new(folder).sort_by(|a, b| a.file_name().cmp(b.file_name())) {
            let path = entry?.into_path();
            if path.file_name().is_some_and(|name| name == "cases.jsonl") {
                let (good, bad) = suite(&path).unwrap_or_else(|error| {
                    println!("FAIL {}: {error:#}", path.display());
                    (0, 1)
                });
                (passed, failed) = (passed + good, failed + bad);
            }
        }
    }
    ensure!(passed + failed > 0, "found no case");
    println!("{passed} passed, {failed} failed");
    Ok(ExitCode::from(u8::from(failed > 0)))
}

fn suite(cases: &Path) -> anyhow::Result<(usize, usize)> {
    let folder = cases.parent().context("a suite needs a folder")?;
    let offline = Offline::new(Arc::new(files::load(&[folder.to_owned()])?.set), "default")?;
    let (mut passed, mut failed) = (0, 0);
    for line in std::fs::read_to_string(cases)?.lines().filter(|line| !line.trim().is_empty()) {
        let case = Document::parse(line.as_bytes())?;
        match decide(&offline, case.root()).and_then(|decision| compare(case.root(), &decision)) {
            Ok(()) => passed += 1,
            Err(error) => {
                failed += 1;
                println!("FAIL {}: {}: {error:#}", folder.display(), case.root().str_at(&["name"]));
            }
        }
    }
    Ok((passed, failed))
}

fn decide(offline: &Offline, case: Value<'_>) -> anyhow::Result<Decision> {
    let json = |key| Bytes::copy_from_slice(case.get(key).map_or("", Value::raw).as_bytes());
    let inventory = Inventory {
        objects: case.items_at(&["objects"]).collect(),
        definitions: offline.set().definitions(),
    };
    let mut known = Facts::default();
    for _ in 0..MAX_ROUNDS {
        let facts = Some(known.clone());
        let (decision, needs) = if case.get("request").is_some() {
            let request = verdict_adapter::review::parse_request(&json("request"))?;
            match offline.validate(&verdict_proto::ValidateRequest { facts, ..request }) {
                Ok(answer) => (answer.decision, answer.needs),
                // As through the webhook, a malformed request is refused.
                Err(status) => {
                    return Ok(Decision {
                        code: 400,
                        message: status.message().to_owned(),
                        ..Decision::default()
                    });
                }
            }
        } else {
            let (desired, admitted, main_container) =
                (json("desired"), json("admitted"), case.str_at(&["mainContainer"]).to_owned());
            let request =
                ValidateAdmittedRequest { desired, admitted, main_container, facts, ..Default::default() };
            offline.validate_admitted(&request).map(|answer| (answer.decision, answer.needs))?
        };
        if let Some(decision) = decision {
            return Ok(decision);
        }
        known.answers.extend(needs.into_iter().map(|need| Fact::new(need.clone(), inventory.answer(&need))));
    }
    bail!("facts are still needed after {MAX_ROUNDS} rounds")
}

fn compare(case: Value<'_>, decision: &Decision) -> anyhow::Result<()> {
    let first_message = decision.violations.first().map_or("", |violation| &violation.message);
    let actual = serde_json::json!({
        "allowed": decision.allowed, "message": first_message, "code": decision.code, "reason": decision.reason, "warnings": decision.warnings.len(),
    });
    for (key, expected) in case.members().filter(|(key, _)| actual.get(key).is_some()) {
        let expected: serde_json::Value = serde_json::from_str(expected.raw())?;
        ensure!(
            expected == actual[key],
            "{key}: expected {expected}, got {} ({})",
            actual[key],
            decision.message
        );
    }
    let Some(fields) = case.get("fields") else { return Ok(()) };
    let expected: Vec<&str> = fields.items().filter_map(Value::as_str).collect();
    let reported: Vec<&str> = decision.violations.iter().map(|violation| violation.field.as_str()).collect();
    let holds = |prefix: &str, path: &str| {
        path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    let agrees = expected.iter().all(|prefix| reported.iter().any(|path| holds(prefix, path)))
        && reported.iter().all(|path| expected.iter().any(|prefix| holds(prefix, path)));
    agrees.then_some(()).ok_or_else(|| anyhow!("fields: expected {expected:?}, got {reported:?}"))
}
