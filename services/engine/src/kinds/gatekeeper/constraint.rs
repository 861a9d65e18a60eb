//! A constraint: its template's code, with its own `match`, parameters and action.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use verdict_model::{
    Action, Cause, Failure, Lookup, Operation, Part, PolicyId, Reason, Topic, Violation, Wording,
};
use verdict_rego::{EvalError, Parameters, Reads};
use verdict_value::Document;
use verdict_value::text::shorten;

use super::config::{Config, Process};
use super::enforcement::{ActionSpec, Enforcement, ScopedSpec};
use super::matching::Match;
use super::routes::{self, Resources};
use super::template::{Code, Template};
use super::{inventory, rego, review};
use crate::cel::{CLUSTER_SELECTOR, Report, check_envelope, cluster_selector};
use crate::check::{Check, DEPENDS_ON_USER, Findings};
use crate::context::{Context, Halt};
use crate::load::{Loader, Manifest, Problem};
use crate::policy::Policy;
use crate::route::Route;

/// As much as the API server takes of a CEL message.
const MAX_MESSAGE_BYTES: usize = 5 << 10;

/// What the constraints of a set have in common.
#[derive(Debug)]
pub struct Shared {
    pub config: Arc<Config>,
    /// What any of their templates can read of a review.
    pub reads: Reads,
}

/// A constraint's own manifest, read against its template.
#[derive(Debug)]
pub struct Spec {
    pub matcher: Match,
    pub enforcement: Enforcement,
    /// As the API server would store it, for CEL.
    pub stored: Document<'static>,
    /// For Rego.
    pub parameters: Parameters,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
struct Written {
    r#match: Match,
    enforcement_action: ActionSpec,
    scoped_enforcement_actions: Vec<ScopedSpec>,
    #[serde(rename = "parameters")]
    _parameters: IgnoredAny,
}

#[derive(Debug)]
struct Constraint {
    spec: Spec,
    template: Arc<Template>,
    shared: Arc<Shared>,
    resources: Resources,
}

impl Spec {
    pub fn load(
        manifest: &Manifest,
        template: &Template,
        warnings: &mut Vec<Problem>,
    ) -> Result<Self, Problem> {
        check_envelope(manifest, &[CLUSTER_SELECTOR])?;
        let written: Written = manifest.decode("spec")?;
        let enforcement =
            Enforcement::load(manifest, written.enforcement_action, &written.scoped_enforcement_actions)?;
        let mut stored: serde_json::Map<_, _> = manifest.decode_value(manifest.root())?;
        let mut spec: serde_json::Map<_, _> = manifest.decode("spec")?;
        spec.remove("parameters");
        spec.extend(template.schema.settle(manifest, warnings)?.map(|it| ("parameters".to_owned(), it)));
        stored.remove("status");
        stored.insert("spec".to_owned(), spec.into());
        let stored = Document::from_string(serde_json::Value::from(stored).to_string())
            .map_err(|error| manifest.problem(&["spec"], error.to_string()))?;
        let parameters = stored.root().at(&["spec", "parameters"]).map(Parameters::new).unwrap_or_default();
        warnings.extend(written.r#match.warning(manifest));
        Ok(Self { matcher: written.r#match, enforcement, stored, parameters })
    }
}

pub fn load(
    manifest: &Manifest,
    template: &Arc<Template>,
    shared: &Arc<Shared>,
    loader: &mut Loader,
) -> Result<Policy, Problem> {
    let spec = Spec::load(manifest, template, &mut loader.warnings)?;
    let (kind, name, action) = (manifest.kind(), manifest.name(), spec.enforcement.action);
    let resources = Resources::of(&spec.matcher.kinds, true, &loader.definitions);
    let constraint = Constraint { spec, template: template.clone(), shared: shared.clone(), resources };
    let routes = constraint.routes(&template.operations);
    if routes.is_empty() && !constraint.spec.matcher.is_idle() {
        let problem = manifest.problem(&["spec", "match", "kinds"], "no request can match this constraint");
        loader.warnings.push(
            problem.hint("check that each kind is in one of its apiGroups, and its template's operations"),
        );
    }
    let id = PolicyId {
        kind: kind.to_owned(),
        name: name.to_owned(),
        wording: Wording::Gatekeeper,
        ..PolicyId::default()
    };
    Ok(Policy {
        id: id.into(),
        action,
        failure_policy: template.failure_policy,
        cluster_selector: cluster_selector(manifest)?,
        ..Policy::new(kind, name, routes, constraint)
    })
}

impl Constraint {
    fn routes(&self, operations: &[Operation]) -> Vec<Route> {
        let process = (&*self.shared.config, Process::Webhook);
        let mut routes = routes::routes(&self.spec.matcher, &self.resources, operations, process);
        for route in &mut routes {
            route.unregistered = !self.spec.enforcement.on_writes;
            route.wanted.extend(self.template.wanted());
        }
        routes
    }

    fn judge_rego(
        &self,
        code: &verdict_rego::Template,
        context: &Context<'_>,
        trial: &mut Trial<'_>,
    ) -> Result<(), Halt> {
        // All that is missing is asked for in one round.
        let whole =
            if rego::reads_managed_fields(code) { context.require(Part::ManagedFields) } else { Ok(()) };
        let names_namespace = rego::reads_namespace(code) && context.request.is_namespaced();
        let namespace = names_namespace.then(|| context.namespace()).transpose();
        let gather = |is_complete| inventory::gather(code, &self.shared.config, is_complete, context);
        let inventory = gather(false)?;
        let (namespace, review) = (whole.and(namespace)?, review::of(context, &self.shared.reads)?);
        let extended = namespace.map(|namespace| review.with(rego::NAMESPACE_OBJECT, namespace));
        let (review, parameters) = (extended.as_ref().unwrap_or(review), &self.spec.parameters);
        let mut ending = rego::judge(code, (review, parameters, &inventory), context, trial)?;
        if ending == rego::Ending::NeedsSecrets {
            ending = rego::judge(code, (review, parameters, &gather(true)?), context, trial)?;
        }
        if ending == rego::Ending::Done {
            return Ok(());
        }
        // Gatekeeper refuses the request whatever the constraint's action. Settings from outside it hold.
        let message = EvalError::MessageNotString.to_string();
        if trial.findings.action != self.spec.enforcement.action || trial.findings.ignores_errors {
            return Err(Halt::Error(message));
        }
        trial.findings.result.failure = Some(Failure { message, action: Action::Deny });
        Ok(())
    }
}

impl Check for Constraint {
    fn judge(&self, context: &Context<'_>, findings: &mut Findings) -> Result<(), Halt> {
        let is_audit = matches!(context.topic, Topic::Audit);
        if !is_audit && !self.spec.enforcement.on_writes {
            return findings.skip("its enforcement points leave out the webhook");
        }
        let process = if is_audit { Process::Audit } else { Process::Webhook };
        if let Some(why) = self.shared.config.why_passed(process, context.request) {
            return findings.skip(why);
        }
        if let Some(why) = self.spec.matcher.why_neither(context)? {
            return findings.skip(why);
        }
        let mut trial = Trial { findings, also_warns: self.spec.enforcement.also_warns && !is_audit };
        match &self.template.code {
            Code::Rego(code) => self.judge_rego(code, context, &mut trial),
            Code::Cel(code) if code.judge(context, self.spec.stored.root(), &mut trial)? => Ok(()),
            Code::Cel(_) => findings.skip("one of its matchConditions is false"),
        }
    }

    fn audit_obstacle(&self) -> Option<&'static str> {
        match () {
            () if !self.spec.enforcement.in_audits => Some("its enforcement points leave out audits"),
            () => self.template.depends_on_user().then_some(DEPENDS_ON_USER),
        }
    }

    fn lookups(&self) -> Vec<Lookup> {
        match &self.template.code {
            Code::Rego(code) => inventory::lookups(code, &self.shared.config),
            Code::Cel(code) => Vec::from_iter(code.compiled().reads.authorizer.then(Lookup::access_reviews)),
        }
    }

    fn routes_for(&self, operations: &[Operation]) -> Option<Vec<Route>> {
        Some(self.routes(operations))
    }
}

/// One constraint at work on one request.
struct Trial<'t> {
    findings: &'t mut Findings,
    also_warns: bool,
}

impl Report for Trial<'_> {
    fn violation(&mut self, message: &str, _: Reason) {
        let action = self.findings.action;
        let warning = (self.also_warns && action == Action::Deny).then_some(Action::Warn);
        for action in [action].into_iter().chain(warning) {
            self.findings.add(Violation {
                field: String::new(),
                cause: Cause::Forbidden,
                message: shorten(message, MAX_MESSAGE_BYTES).into_owned(),
                action,
                reason: Reason::Forbidden,
                is_unbound: false,
            });
        }
    }

    /// To Gatekeeper it is a violation.
    fn error(&mut self, message: String) {
        if self.findings.ignores_errors {
            self.findings.ignore_error(message);
        } else {
            self.violation(&message, Reason::Forbidden);
        }
    }
}
