//! Compiles the expressions of a manifest, and refuses what the API server refuses at creation.

use verdict_cel::{
    CompileError, Environment, Expect, FieldRead, LookupVerb, Lookups, Program, Reads, Scope, Variable,
};
use verdict_model::{Access, Looked, Lookup, Part, Reason};
use verdict_schema::Catalog;
use verdict_value::names::is_qualified_name;

use super::envelope::first_repeat;
use super::matching::Matcher;
use super::spec::{AuditAnnotationSpec, NamedExpression, ReasonSpec, ValidationSpec};
use super::{bypass, fields, misnamed};
use crate::load::{Loader, Manifest, Problem};
use crate::route::Wanted;

/// The API server's limits.
const MAX_CONDITIONS: usize = 64;
const MAX_ANNOTATIONS: usize = 20;
const MAX_VALUE_EXPRESSION_BYTES: usize = 5 << 10;
const RESERVED_WORDS: &str = "true false null in as break const continue else for function if import let loop \
    package namespace return var void while";

#[derive(Debug)]
pub struct Expression {
    pub text: String,
    pub program: Program,
}

impl Expression {
    /// The API server's words for an error in it.
    pub fn failure(&self, cause: &str) -> String {
        format!("expression '{}' resulted in error: {cause}", self.text)
    }
}

#[derive(Debug)]
pub struct Validation {
    pub expression: Expression,
    pub message_program: Option<Program>,
    /// For when `message_program` gives none.
    pub message: String,
    pub reason: Reason,
}

/// The variables of a policy, and what its expressions read, taken together.
#[derive(Debug, Default)]
pub struct Compiled {
    pub variables: Vec<Variable>,
    pub reads: Reads,
    pub lookups: Lookups,
    /// Whether its verdict depends on who writes. A message may name the user without that.
    pub depends_on_user: bool,
    /// Whether its dialect gives validations a null `namespaceObject`.
    pub hides_namespace: bool,
    fields: Vec<FieldRead>,
}

impl Compiled {
    /// What to add to the `wanted` of the policy's routes.
    pub fn wanted(&self) -> impl Iterator<Item = Wanted> + use<> {
        let namespace = self.reads.namespace_object.then_some(Wanted::Namespace);
        namespace.into_iter().chain(self.reads.managed_fields.then_some(Wanted::Part(Part::ManagedFields)))
    }

    /// For `Check::lookups`.
    pub fn declared_lookups(&self) -> Vec<Lookup> {
        let constant = self.lookups.constant.iter().map(|call| {
            let access = if call.verb == LookupVerb::Get { Access::Get } else { Access::Collect };
            let lookup = Lookup::new(access, Looked::resource(&call.api_version, &call.resource));
            match &call.namespace {
                Some(namespace) => lookup.in_namespace(namespace).named(&call.name),
                None if call.is_in_request_namespace => lookup.in_request_namespace().named(&call.name),
                // It takes the right everywhere, or a writer could name a namespace in which the policy is held back.
                None if access == Access::Get => lookup.named(&call.name),
                None => Lookup { access: Access::List, is_watched: true, ..lookup },
            }
        });
        let computed = || {
            Lookup::new(
                Access::Get,
                Looked::Computed("a resource.Get or resource.List whose resource is computed".into()),
            )
        };
        constant
            .chain(self.lookups.computed.then(computed))
            .chain(self.reads.authorizer.then(Lookup::access_reviews))
            .collect()
    }

    /// For `Check::lint`: the misspelt fields that a cluster's schemas show.
    pub fn lint(&self, matcher: &Matcher, schemas: &Catalog) -> Vec<String> {
        let is_new = |known: &verdict_schema::ResourceType| {
            matcher.rules().any(|rule| rule.reaches(&known.group, &known.plural))
                && Catalog::built_in().versions(&known.group, &known.plural).next().is_none()
        };
        if !schemas.types().iter().any(is_new) {
            return Vec::new();
        }
        fields::sentences(
            &self.fields,
            &fields::matched_types(matcher.rules(), [schemas, Catalog::built_in()]),
        )
    }

    pub(super) fn include(&mut self, program: &Program, decides: bool) {
        let (reads, lookups) = (program.reads(), program.lookups());
        self.reads = self.reads | reads;
        self.depends_on_user |= decides && (reads.authorizer || reads.user_info);
        self.lookups.computed |= lookups.computed;
        self.lookups.constant.extend(lookups.constant.iter().cloned());
        self.fields.extend(program.fields().iter().cloned());
    }
}

/// Compiles the expressions of one policy. An expression sees the variables that were compiled before it, so
/// conditions come first.
///
/// The methods that take the [`Loader`] note each error there, and give `None` if there was one.
pub struct Compiler<'a> {
    manifest: &'a Manifest,
    base: &'a [&'a str],
    /// That of the expressions to come.
    pub environment: Environment<'a>,
    /// Whether they may name `params`.
    pub has_params: bool,
    /// Whether they may name `authorizer`.
    pub has_authorizer: bool,
    compiled: Compiled,
    /// Each expression's path below `base`, its text, and where its reads end in `compiled.fields`.
    places: Vec<(Vec<String>, String, usize)>,
}

impl<'a> Compiler<'a> {
    /// `base` leads to the object that holds `matchConditions`, `variables` and the like. Other paths start there.
    pub fn new(manifest: &'a Manifest, base: &'a [&'a str], environment: Environment<'a>) -> Self {
        Self {
            manifest,
            base,
            environment,
            has_params: false,
            has_authorizer: true,
            compiled: Compiled::default(),
            places: Vec::new(),
        }
    }

    /// Loads every item of a list, given its position.
    pub fn each<S, T>(
        &mut self,
        loader: &mut Loader,
        items: impl IntoIterator<Item = S>,
        mut load: impl FnMut(&mut Self, &str, S) -> Result<T, Problem>,
    ) -> Option<Vec<T>> {
        let loaded =
            items.into_iter().enumerate().map(|(at, item)| loader.keep(load(self, &at.to_string(), item)));
        loaded.collect::<Vec<_>>().into_iter().collect()
    }

    /// `matchConditions`.
    pub fn conditions(
        &mut self,
        loader: &mut Loader,
        specs: Vec<NamedExpression>,
    ) -> Option<Vec<Expression>> {
        const LIST: &str = "matchConditions";
        loader.keep(self.check_list(LIST, specs.iter().map(|spec| &spec.name), "name", MAX_CONDITIONS))?;
        self.each(loader, specs, |this, at, spec| {
            if !is_qualified_name(&spec.name) {
                let message = "a condition's name must be like a label's key, such as not-a-node";
                return Err(this.problem(&[LIST, at, "name"], message));
            }
            this.expression(&[LIST, at, "expression"], spec.expression, Expect::Bool)
        })
    }

    /// `variables`.
    pub fn variables(&mut self, loader: &mut Loader, specs: Vec<NamedExpression>) -> Option<()> {
        let load = |this: &mut Self, at: &str, NamedExpression { name, expression }| {
            let result = this.variable(&["variables", at, "expression"], &name, &expression);
            let is_identifier = name.starts_with(|first: char| !first.is_ascii_digit())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                && !RESERVED_WORDS.split(' ').any(|word| word == name);
            if !is_identifier {
                let message = "a variable's name must be a CEL identifier, and no reserved word";
                return Err(this.problem(&["variables", at, "name"], message));
            }
            result
        };
        self.each(loader, specs, load).map(drop)
    }

    /// One variable, which may be one that the dialect itself defines.
    pub fn variable(&mut self, path: &[&str], name: &str, text: &str) -> Result<(), Problem> {
        let scope = Scope { variables: Some(&self.compiled.variables), ..self.scope() };
        let (variable, result) = match self.environment.compile_variable(name, text, scope) {
            Ok(variable) => (variable, Ok(())),
            Err(error) => (Variable::broken(name), Err(self.problem_in(path, text, error))),
        };
        self.include(path, text, variable.program(), true);
        self.compiled.variables.push(variable);
        result
    }

    /// `validations`.
    pub fn validations(
        &mut self,
        loader: &mut Loader,
        specs: Vec<ValidationSpec>,
    ) -> Option<Vec<Validation>> {
        self.each(loader, specs, |this, position, spec| {
            let at = |field| ["validations", position, field];
            let expression = this.expression(&at("expression"), spec.expression, Expect::Bool)?;
            let message = match spec.message.trim() {
                "" if spec.message.is_empty() => format!("failed expression: {}", expression.text.trim()),
                "" => return Err(this.problem(&at("message"), "message must not be blank")),
                text if text.contains(['\n', '\r']) => {
                    return Err(this.problem(&at("message"), "message must not contain line breaks"));
                }
                text => text.to_owned(),
            };
            let message_expression = Some(spec.message_expression).filter(|text| !text.is_empty());
            let message_expression = message_expression
                .map(|text| this.expression(&at("messageExpression"), text, Expect::String));
            let reason = match spec.reason {
                ReasonSpec::Invalid => Reason::Invalid,
                ReasonSpec::Forbidden => Reason::Forbidden,
                ReasonSpec::RequestEntityTooLarge => Reason::RequestEntityTooLarge,
            };
            let message_program = message_expression.transpose()?.map(|expression| expression.program);
            Ok(Validation { expression, message_program, message, reason })
        })
    }

    /// `auditAnnotations`, each with its key in the audit log.
    pub fn annotations(
        &mut self,
        loader: &mut Loader,
        specs: Vec<AuditAnnotationSpec>,
    ) -> Option<Vec<(String, Expression)>> {
        const LIST: &str = "auditAnnotations";
        loader.keep(self.check_list(LIST, specs.iter().map(|spec| &spec.key), "key", MAX_ANNOTATIONS))?;
        self.each(loader, specs, |this, position, spec| {
            let at = |field| [LIST, position, field];
            let key = format!("{}/{}", this.manifest.name(), spec.key);
            if !is_qualified_name(&key) {
                return Err(this.problem(&at("key"), "a key must be like a label's key, with no prefix"));
            }
            if spec.value_expression.trim().len() > MAX_VALUE_EXPRESSION_BYTES {
                return Err(
                    this.problem(&at("valueExpression"), "valueExpression may have 5120 bytes at most")
                );
            }
            Ok((key, this.expression(&at("valueExpression"), spec.value_expression, Expect::StringOrNull)?))
        })
    }

    /// Any one expression.
    pub fn expression(&mut self, path: &[&str], text: String, expect: Expect) -> Result<Expression, Problem> {
        // Only a message expects a plain string, and a message may not use the authorizer.
        let scope = Scope { authorizer: self.has_authorizer && expect != Expect::String, ..self.scope() };
        let program = self.environment.compile(&text, scope, expect);
        let program = program.map_err(|error| self.problem_in(path, &text, error))?;
        self.include(path, &text, &program, !matches!(expect, Expect::String | Expect::StringOrNull));
        Ok(Expression { text, program })
    }

    /// Warns of what loads but is likely a mistake, in `spec.matchConstraints` and in the expressions so far.
    pub fn warn(&self, loader: &mut Loader, matcher: &Matcher) {
        let Loader { warnings, definitions, .. } = loader;
        warnings.extend(bypass::warnings(self.manifest, matcher, definitions));
        warnings.extend(misnamed::warnings(self.manifest, matcher, definitions));
        warnings.extend(
            self.misspelt_fields(&fields::matched_types(matcher.rules(), [definitions, Catalog::built_in()])),
        );
    }

    /// A warning for each field that the expressions so far read, and that none of these types has.
    pub fn misspelt_fields(&self, types: &[&verdict_schema::ResourceType]) -> Vec<Problem> {
        let (mut warnings, mut start) = (Vec::new(), 0);
        for (path, text, end) in &self.places {
            let path: Vec<_> = path.iter().map(String::as_str).collect();
            let mut seen = std::collections::HashSet::new();
            for read in &self.compiled.fields[start..*end] {
                let Some(found) =
                    fields::misspelt(read, types).filter(|found| seen.insert(found.to_string()))
                else {
                    continue;
                };
                let error = CompileError { message: found.to_string(), range: read.range.clone() };
                warnings.push(self.problem_in(&path, text, error).suggest(found.nearest));
            }
            start = *end;
        }
        warnings
    }

    /// What the expressions have in common.
    pub fn finish(self) -> Compiled {
        self.compiled
    }

    /// A problem at a path below the base.
    pub fn problem(&self, path: &[&str], message: impl AsRef<str>) -> Problem {
        self.manifest.problem(&[self.base, path].concat(), message)
    }

    fn problem_in(&self, path: &[&str], text: &str, error: CompileError) -> Problem {
        Self::locate(self.manifest, &[self.base, path].concat(), text, error)
    }

    fn include(&mut self, path: &[&str], text: &str, program: &Program, decides: bool) {
        self.compiled.include(program, decides);
        let path = path.iter().map(|&step| step.to_owned()).collect();
        self.places.push((path, text.to_owned(), self.compiled.fields.len()));
    }

    fn check_list<'n>(
        &self,
        list: &str,
        names: impl ExactSizeIterator<Item = &'n String>,
        field: &str,
        most: usize,
    ) -> Result<(), Problem> {
        if names.len() > most {
            return Err(self.problem(&[list], format!("a policy may have {most} {list} at most")));
        }
        first_repeat(names)
            .map_or(Ok(()), |_| Err(self.problem(&[list], format!("two {list} have the same {field}"))))
    }

    fn scope(&self) -> Scope<'_> {
        let variables = Some(&self.compiled.variables[..]).filter(|variables| !variables.is_empty());
        Scope { params: self.has_params, authorizer: self.has_authorizer, variables }
    }

    /// Points into the expression at a path of a manifest. YAML only adds characters to it and changes its white space, so
    /// its other characters can be found in the file one after another.
    pub fn locate(manifest: &Manifest, path: &[&str], expression: &str, error: CompileError) -> Problem {
        let mut problem = manifest.problem(path, error.message);
        let Some((source, span)) = &mut problem.place else { return problem };
        let from_key = &source.text[span.start..];
        let value = path
            .last()
            .and_then(|key| from_key.strip_prefix(key))
            .map_or(from_key, |rest| rest.trim_start_matches([' ', ':']));
        let mut written =
            value.char_indices().map(|(offset, found)| (source.text.len() - value.len() + offset, found));
        let placed = expression.char_indices().filter(|(_, wanted)| !wanted.is_whitespace()).map_while(
            |(at, wanted)| {
                written
                    .find(|(_, found)| *found == wanted)
                    .map(|(offset, _)| (at, offset..offset + wanted.len_utf8()))
            },
        );
        // An error at the very end is shown at the last character.
        let start =
            error.range.start.min(expression.trim_end().char_indices().next_back().map_or(0, |(at, _)| at));
        let within =
            placed.take_while(|(at, _)| *at < error.range.end.max(start + 1)).filter(|(at, _)| *at >= start);
        if let Some(found) = within.map(|(_, bytes)| bytes).reduce(|first, last| first.start..last.end) {
            *span = found.start..found.end.min(source.rest_of_line(found.start).end);
        }
        problem
    }
}
