//! From the engine's decision to the API's.

use verdict_engine::{Action, Decision, Violation};
use verdict_proto as proto;

pub fn to_wire(decision: Decision<'_>, revision: &str) -> proto::Decision {
    let (warned, audited): (Vec<_>, _) =
        decision.advisories.into_iter().partition(|advisory| advisory.action == Action::Warn);
    let failure = |failure: verdict_engine::Failure<'_>| proto::Failure {
        policy: failure.policy.name.clone(),
        message: failure.message,
        blocks: failure.blocks,
    };
    let exemption = |used: &verdict_engine::UsedExemption<'_>| proto::Exemption {
        policy: used.policy.name.clone(),
        reason: used.reason.to_owned(),
    };
    proto::Decision {
        allowed: decision.denial.is_none(),
        code: decision.denial.map_or(200, |reason| reason.code().into()),
        reason: decision.denial.map_or("", |reason| reason.as_str()).to_owned(),
        message: decision.message,
        violations: violations(decision.violations),
        warnings: decision.warnings,
        warned: violations(warned),
        audited: violations(audited),
        advice: decision.advice,
        failures: decision.failures.into_iter().map(failure).collect(),
        policies: decision.evaluated.iter().map(|evaluated| evaluated.policy.name.clone()).collect(),
        exemptions: decision.exemptions.iter().map(exemption).collect(),
        revision: revision.to_owned(),
        assumed_equal: decision.assumed_equal,
        audit_annotations: decision.audit_annotations.into_iter().collect(),
    }
}

fn violations(violations: Vec<Violation<'_>>) -> Vec<proto::Violation> {
    let one = |Violation { policy, field, cause, message, .. }: Violation<'_>| proto::Violation {
        policy: policy.name.clone(),
        field,
        r#type: cause.as_str().to_owned(),
        message,
    };
    violations.into_iter().map(one).collect()
}
