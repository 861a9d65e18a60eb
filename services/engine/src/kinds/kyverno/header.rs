//! All that comes before a policy's validations or mutations: matching, variants, exceptions and conditions.

use verdict_cel::{Environment, Expect, Outcome};
use verdict_model::predicate::Attribute;
use verdict_model::{
    GroupVersionResource, Lookup, NAMESPACE_NAME_LABEL, Operation, PolicyId, Predicate, RuleScope, Selector,
    Topic, Wording,
};
use verdict_schema::Catalog;
use verdict_value::names::is_label;

use super::autogen::{self, Template};
use super::exception::{self, Excepted, Exception, Written};
use super::spec::{Mode, PolicySpec};
use crate::cel::spec::{MatchResources, RuleSpec};
use crate::cel::{
    CLUSTER_SELECTOR, Compiled, Compiler, Expression, Gaps, Inputs, Matched, Matcher, Param, Run,
    add_annotation, check_envelope, cluster_selector, listed, unless_false,
};
use crate::check::{Check, Findings};
use crate::context::{Context, Halt};
use crate::load::{Loader, Manifest, Problem};
use crate::policy::Policy;
use crate::route::Route;

/// A policy in JSON mode judges the creation of this resource, which no API server can have.
pub const JSON_PAYLOADS: GroupVersionResource<&str> =
    GroupVersionResource { group: "", version: "v1", resource: "JSON payloads" };

/// A policy, with a `B` for what each of its variants then does.
#[derive(Debug)]
pub struct Header<B> {
    /// Of a namespaced policy.
    namespace: Option<String>,
    pub is_json: bool,
    pub is_for_admission: bool,
    exceptions: Vec<Exception>,
    /// The first is the policy as it is written.
    pub variants: Vec<Variant<B>>,
}

#[derive(Debug)]
pub struct Variant<B> {
    matcher: Matcher,
    conditions: Vec<Expression>,
    /// Each with its key in the audit log.
    annotations: Vec<(String, Expression)>,
    pub compiled: Compiled,
    pub body: B,
}

/// How one kind of policy is compiled.
pub struct Front<'a, B> {
    pub environment: Environment<'static>,
    /// Rewrites a condition for a variant.
    pub in_condition: fn(Template, &str) -> String,
    /// The same, for a variable or an audit annotation.
    pub in_variable: fn(Template, &str) -> String,
    /// Whether the conditions can read variables.
    pub has_early_variables: bool,
    pub body: &'a dyn Fn(&mut Compiler<'_>, Template, &mut Loader) -> Option<B>,
}

/// `namespace/name` of a namespaced kind, and otherwise the name.
pub fn qualified_name(manifest: &Manifest) -> String {
    match manifest.root().str_at(&["metadata", "namespace"]) {
        namespace
            if namespace.is_empty() || !(is_namespaced(manifest) || manifest.kind() == super::EXCEPTION) =>
        {
            manifest.name().to_owned()
        }
        namespace => format!("{namespace}/{}", manifest.name()),
    }
}

fn is_namespaced(manifest: &Manifest) -> bool {
    manifest.kind().starts_with("Namespaced")
}

/// The spec of a policy whose kind lacks these fields.
pub fn read(manifest: &Manifest, foreign: &[&[&str]]) -> Result<PolicySpec, Problem> {
    check_envelope(manifest, &[CLUSTER_SELECTOR])?;
    if let Some((path, value)) =
        foreign.iter().find_map(|path| Some((path, manifest.root().at(&["spec"])?.at(path)?)))
    {
        return Err(
            manifest.problem_at(value, format!("a {} has no field `{}`", manifest.kind(), path.join(".")))
        );
    }
    if is_namespaced(manifest) && !is_label(manifest.root().str_at(&["metadata", "namespace"])) {
        return Err(manifest.problem(
            &["metadata", "namespace"],
            format!("a {} needs a metadata.namespace", manifest.kind()),
        ));
    }
    manifest.decode("spec")
}

impl<B> Header<B> {
    pub fn load(
        manifest: &Manifest,
        spec: &PolicySpec,
        exceptions: &[Written<'_>],
        front: &Front<'_, B>,
        loader: &mut Loader,
    ) -> Option<Self> {
        let namespace = is_namespaced(manifest).then(|| manifest.root().str_at(&["metadata", "namespace"]));
        let environment =
            namespace.map_or(front.environment, |namespace| front.environment.in_namespace(namespace));
        let is_json = spec.evaluation.mode == Mode::Json;
        let mut constraints =
            vec![(Template(None), if is_json { json_constraints() } else { spec.match_constraints.clone() })];
        constraints.extend(autogen::variants(spec).into_iter().filter(|_| !is_json));
        loader.warnings.extend(autogen::unknown_controllers(manifest, spec));

        let variant = |(template, constraints): (Template, MatchResources)| {
            let matcher = loader.keep(Matcher::of_constraints(manifest, constraints));
            let mut compiler = Compiler::new(manifest, &["spec"], environment);
            compiler.has_authorizer = false;
            let rewrite = |text: &str| (front.in_variable)(template, text);
            let variables = |compiler: &mut Compiler<'_>, loader: &mut Loader| {
                compiler.each(loader, &spec.variables, |compiler, at, variable| {
                    compiler.variable(
                        &["variables", at, "expression"],
                        &variable.name,
                        &rewrite(&variable.expression),
                    )
                })
            };
            let early = front.has_early_variables.then(|| variables(&mut compiler, loader));
            let conditions = compiler.each(loader, &spec.match_conditions, |compiler, at, condition| {
                compiler.expression(
                    &["matchConditions", at, "expression"],
                    (front.in_condition)(template, &condition.expression),
                    Expect::Bool,
                )
            });
            let variables = early.unwrap_or_else(|| variables(&mut compiler, loader));
            let body = (front.body)(&mut compiler, template, loader);
            let annotations = compiler.each(loader, &spec.audit_annotations, |compiler, at, annotation| {
                let path = ["auditAnnotations", at, "valueExpression"];
                let value = compiler.expression(
                    &path,
                    rewrite(&annotation.value_expression),
                    Expect::StringOrNull,
                )?;
                Ok((format!("{}/{}", manifest.name(), annotation.key), value))
            });
            let matcher = variables.and(matcher)?.with_generated_names();
            if template.0.is_none() {
                compiler.warn(loader, &matcher);
            }
            Some(Variant {
                matcher,
                conditions: conditions?,
                annotations: annotations?,
                body: body?,
                compiled: compiler.finish(),
            })
        };
        let variants: Option<Vec<_>> = constraints.into_iter().map(variant).collect();
        let own = exceptions.iter().filter(|exception| exception.names(manifest));
        let exceptions: Vec<_> = own.map(|exception| exception.compile(environment, loader)).collect();
        Some(Self {
            namespace: namespace.map(str::to_owned),
            is_json,
            is_for_admission: !spec.evaluation.admission.is_off(),
            exceptions: exceptions.into_iter().collect::<Option<_>>()?,
            variants: variants?,
        })
    }

    /// One route for all the variants, which differ only in their rules and conditions.
    pub fn route(&self) -> Route {
        let routes = Vec::from_iter(self.variants.iter().map(|variant| {
            variant.matcher.route(&Matcher::default()).when(unless_false(&variant.conditions))
        }));
        let mut route = routes.first().cloned().unwrap_or_default();
        route.rules = routes.iter().flat_map(|own| own.rules.iter().cloned()).collect();
        if routes.iter().any(|own| own.conditions != route.conditions) {
            route.conditions = vec![Predicate::any(routes.into_iter().map(|own| {
                let is_its_own =
                    listed(Attribute::Resource, own.rules.iter().flat_map(|rule| rule.parents()));
                Predicate::all([is_its_own].into_iter().chain(own.conditions))
            }))];
        }
        let of_exceptions = self.exceptions.iter().map(|exception| &exception.compiled);
        let compiled = self.variants.iter().take(1).map(|variant| &variant.compiled).chain(of_exceptions);
        route.wanted.extend(compiled.flat_map(Compiled::wanted));
        route.unregistered = self.is_json || !self.is_for_admission;
        if let Some(namespace) = self.namespace.as_ref().filter(|_| !self.is_json) {
            // Not even the Namespace itself, whose labels are its owner's to set.
            route.rules.retain(|rule| rule.scope != RuleScope::Cluster);
            route.rules.iter_mut().for_each(|rule| rule.scope = RuleScope::Namespaced);
            let own: Selector =
                format!("{NAMESPACE_NAME_LABEL} in ({namespace})").parse().unwrap_or_default();
            route.namespace_selector = own.and(&route.namespace_selector);
        }
        route
    }

    /// A right that only an exception needs must not hold the policy back.
    pub fn lookups(&self) -> Vec<Lookup> {
        let of_exceptions =
            self.exceptions.iter().flat_map(|exception| exception.compiled.declared_lookups());
        let own = self.variants.iter().take(1).flat_map(|written| written.compiled.declared_lookups());
        own.chain(of_exceptions.map(Lookup::optional)).collect()
    }

    /// The misspelt fields that a cluster's schemas show.
    pub fn lint(&self, schemas: &Catalog) -> Vec<String> {
        self.variants
            .first()
            .map(|written| written.compiled.lint(&written.matcher, schemas))
            .unwrap_or_default()
    }

    /// If the policy applies to the request, runs `body` with the variant for it. Otherwise the findings say why not.
    /// `body` gets `store` back with the lifetime of the run.
    pub fn run<S>(
        &self,
        context: &Context<'_>,
        findings: &mut Findings,
        store: &S,
        body: impl for<'e> FnOnce(&mut Run<'e>, &'e Variant<B>, &'e S, &mut Findings) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        if !self.is_for_admission && !self.is_json && !matches!(context.topic, Topic::Audit) {
            return findings.skip("its evaluation.admission is off");
        }
        let is_elsewhere =
            self.namespace.as_ref().is_some_and(|own| own != context.request.namespace && !self.is_json);
        let Some(variant) =
            self.variants.iter().find(|variant| !is_elsewhere && variant.matcher.matches(context))
        else {
            return findings.skip("its matchConstraints leave this request out");
        };
        let mut inputs = Inputs::new(context, Param::default());
        inputs.confined_to = self.namespace.as_deref();
        let exception_error = match exception::consult(&self.exceptions, &mut inputs, context)? {
            Excepted::No { error } => error,
            Excepted::Wholly(reason) => {
                findings.result.exemption = Some(reason.to_owned());
                return Ok(());
            }
        };
        let mut gaps = Gaps::default();
        let judged = inputs.run(
            &variant.compiled.variables,
            &(variant, store),
            &mut gaps,
            |run, &(variant, store)| {
                match (run.conditions(&variant.conditions)?, exception_error) {
                    (Matched::Unknown, _) => Ok(()),
                    (Matched::No, _) => findings.skip(CONDITION_IS_FALSE),
                    (Matched::Error(cause), _) if findings.ignores_errors => {
                        findings.ignore_error(cause);
                        findings.skip(CONDITION_IS_FALSE)
                    }
                    (Matched::Error(cause), _) => Err(Halt::Error(cause)),
                    // Under Ignore, an error in an exception would otherwise lift the policy.
                    (Matched::Yes, Some(cause)) if !findings.ignores_errors => Err(Halt::Error(cause)),
                    (Matched::Yes, _) => body(run, variant, store, findings),
                }
            },
        );
        match judged {
            Ok(()) | Err(Halt::Error(_)) => gaps.into_result().and(judged),
            halted => halted,
        }
    }
}

/// Why a policy that matches a request is skipped.
pub const CONDITION_IS_FALSE: &str = "one of its matchConditions is false";

impl<B> Variant<B> {
    pub fn has_annotations(&self) -> bool {
        !self.annotations.is_empty()
    }

    /// Notes its audit annotations.
    pub fn annotate<'e>(&'e self, run: &mut Run<'e>, findings: &mut Findings) -> Result<(), Halt> {
        for (key, expression) in &self.annotations {
            match value_of(run, expression)? {
                Some(Outcome::String(text)) => add_annotation(findings, key, text),
                Some(Outcome::Null) | None => {}
                Some(_) => return Err(Halt::Error(expression.failure("it is neither a string nor null"))),
            }
        }
        Ok(())
    }
}

/// The value of an expression, or `None` if it lacks a fact. Expressions share no budget of cost.
pub fn value_of<'e>(run: &mut Run<'e>, expression: &'e Expression) -> Result<Option<Outcome<'e>>, Halt> {
    run.evaluation.renew();
    run.ask(&expression.program)?.or_halt(expression)
}

/// The policy around a check, with the settings that both kinds have.
pub fn policy(
    manifest: &Manifest,
    spec: &PolicySpec,
    route: Route,
    check: impl Check + 'static,
) -> Result<Policy, Problem> {
    let (kind, name) = (manifest.kind(), qualified_name(manifest));
    let id = PolicyId {
        kind: kind.to_owned(),
        name: name.clone(),
        binding: String::new(),
        wording: Wording::Kyverno,
    };
    Ok(Policy {
        id: id.into(),
        failure_policy: spec.failure_policy,
        cluster_selector: cluster_selector(manifest)?,
        ..Policy::new(kind, &name, vec![route], check)
    })
}

fn json_constraints() -> MatchResources {
    let only = |word: &str| vec![word.to_owned()];
    let rule = RuleSpec {
        operations: only(Operation::Create.as_str()),
        api_groups: only(JSON_PAYLOADS.group),
        api_versions: only(JSON_PAYLOADS.version),
        resources: only(JSON_PAYLOADS.resource),
        resource_names: Vec::new(),
        scope: RuleScope::Any,
    };
    MatchResources { resource_rules: vec![rule], ..MatchResources::default() }
}
