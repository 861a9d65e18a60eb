//! Runs a program.

use std::borrow::Cow;

use crate::builtins::{Host, MAX_ARITY};
use crate::inventory::{Inventory, may_hold_secrets};
use crate::meter::{Halt, Meter, OrUndefined, Outcome, defined};
use crate::partial::{Fact, assemble};
use crate::program::{Callee, Clause, Pattern, Program, Rule, Step, Target, Term};
use crate::value::{Shape, Value};

/// The work of a step or a term, and of entering a clause.
const NODE: usize = 4;
const CLAUSE: usize = 12;

type Frame = [Value];
/// Takes each solution of a body, and says whether the search is over.
type Found<'f, 'a> = &'f mut dyn FnMut(&mut Machine<'a>, &mut Frame) -> Outcome<bool>;

/// All that `with` can change.
struct World<'a> {
    input: Value,
    /// The trees whose union is `data.inventory`.
    inventory: Cow<'a, [Value]>,
    lacks_secrets: bool,
    replaced: Vec<(Callee, Value)>,
    /// What each rule without arguments gave.
    known: Vec<Option<Option<Value>>>,
}

pub struct Machine<'a> {
    program: &'a Program,
    host: &'a Host<'a>,
    meter: &'a Meter<'a>,
    world: World<'a>,
}

impl<'a> Machine<'a> {
    pub fn new(program: &'a Program, host: &'a Host<'a>, input: Value, inventory: &'a Inventory) -> Self {
        let known = vec![None; program.rules.len()];
        let world = World {
            input,
            inventory: inventory.trees[..].into(),
            lacks_secrets: inventory.lacks_secrets,
            replaced: Vec::new(),
            known,
        };
        Self { program, host, meter: host.meter, world }
    }

    /// Gives each solution to `found`. Returns whether that ended the search, and is never undefined.
    fn solve(&mut self, steps: &[Step], frame: &mut Frame, found: Found<'_, 'a>) -> Outcome<bool> {
        let meter = self.meter;
        Ok(defined(meter.nested(|| self.run(steps, frame, found)))?.unwrap_or(false))
    }

    fn run(&mut self, steps: &[Step], frame: &mut Frame, found: Found<'_, 'a>) -> Outcome<bool> {
        for (index, step) in steps.iter().enumerate() {
            self.meter.work(NODE)?;
            let rest = &steps[index + 1..];
            let holds = match step {
                Step::Test(term) => !matches!(self.term(term, frame)?, Value::Bool(false)),
                Step::Match(pattern, term) => {
                    let value = self.term(term, frame)?;
                    self.matches(pattern, &value, frame)?
                }
                Step::Not(steps) => !self.solve(steps, frame, &mut |_, _| Ok(true))?,
                Step::Each { collection, key, value } => {
                    for entry in self.term(collection, frame)?.entries() {
                        if self.matches(key, &entry.0, frame)?
                            && self.matches(value, entry.1, frame)?
                            && self.solve(rest, frame, found)?
                        {
                            return Ok(true);
                        }
                    }
                    false
                }
                Step::Every { collection, key, value, steps } => {
                    let collection = self.term(collection, frame)?;
                    for entry in collection.entries() {
                        if !(self.matches(key, &entry.0, frame)?
                            && self.matches(value, entry.1, frame)?
                            && self.solve(steps, frame, &mut |_, _| Ok(true))?)
                        {
                            return Ok(false);
                        }
                    }
                    collection.shape().is_some()
                }
                Step::With(changes, steps) => {
                    let changed = self.changed(changes, frame)?;
                    let mut other = std::mem::replace(&mut self.world, changed);
                    let outcome = self.solve(steps, frame, &mut |machine, frame| {
                        std::mem::swap(&mut machine.world, &mut other);
                        let outcome = machine.solve(rest, frame, found);
                        std::mem::swap(&mut machine.world, &mut other);
                        outcome
                    });
                    self.world = other;
                    return outcome;
                }
            };
            if !holds {
                return Ok(false);
            }
        }
        found(self, frame)
    }

    fn changed(&mut self, changes: &[(Target, Term)], frame: &mut Frame) -> Outcome<World<'a>> {
        let World { input, inventory, lacks_secrets, replaced, known } = &self.world;
        self.meter.reserve(size_of_val(&known[..]) + size_of_val(&replaced[..]))?;
        let known = vec![None; known.len()];
        let mut world = World {
            input: input.clone(),
            inventory: inventory.clone(),
            lacks_secrets: *lacks_secrets,
            replaced: replaced.clone(),
            known,
        };
        for (target, term) in changes {
            let value = self.term(term, frame)?;
            match target {
                Target::Input(path) => world.input = with_member(&world.input, path, value, self.meter)?,
                Target::Inventory => (world.inventory, world.lacks_secrets) = (vec![value].into(), false),
                Target::Call(callee) => world.replaced.push((*callee, value)),
            }
        }
        Ok(world)
    }

    fn matches(&mut self, pattern: &Pattern, value: &Value, frame: &mut Frame) -> Outcome<bool> {
        let meter = self.meter;
        meter.work(2)?;
        let outcome = match pattern {
            Pattern::Bind(slot) => {
                frame[*slot] = value.clone();
                return Ok(true);
            }
            Pattern::Equal(term) => self.term(term, frame).and_then(|it| it.equals(value, meter)),
            Pattern::Array(patterns) => meter.nested(|| {
                let items = value.items(Shape::Array)?;
                let mut pairs = patterns.iter().zip(items);
                pairs.try_fold(patterns.len() == items.len(), |all, (it, item)| {
                    Ok(all && self.matches(it, item, frame)?)
                })
            }),
            Pattern::Object(patterns) => meter.nested(|| {
                patterns.iter().try_fold(patterns.len() == value.members()?.len(), |all, (key, pattern)| {
                    let member = value.get(&self.term(key, frame)?, meter)?;
                    Ok(all && self.matches(pattern, member, frame)?)
                })
            }),
        };
        Ok(defined(outcome)?.unwrap_or(false))
    }

    fn terms(&mut self, terms: &[Term], frame: &mut Frame) -> Outcome<Vec<Value>> {
        terms.iter().map(|term| self.term(term, frame)).collect()
    }

    #[inline]
    fn term(&mut self, term: &Term, frame: &mut Frame) -> Outcome<Value> {
        let meter = self.meter;
        meter.work(NODE)?;
        match term {
            Term::Const(value) => Ok(value.clone()),
            Term::Local(slot) => Ok(frame[*slot].clone()),
            _ => meter.nested(|| self.compound(term, frame)),
        }
    }

    fn compound(&mut self, term: &Term, frame: &mut Frame) -> Outcome<Value> {
        let meter = self.meter;
        match term {
            Term::Const(_) | Term::Local(_) => self.term(term, frame),
            Term::Input => Ok(self.world.input.clone()),
            Term::Index(head, keys) => {
                let head = self.term(head, frame)?;
                let found = keys.iter().try_fold(&head, |value, key| match key {
                    Term::Const(key) => value.get(key, meter),
                    _ => value.get(&self.term(key, frame)?, meter),
                });
                found.cloned()
            }
            Term::Inventory(keys) => {
                let (keys, mut union) = (self.terms(keys, frame)?, None::<Value>);
                if self.world.lacks_secrets && may_hold_secrets(&keys) {
                    return Err(Halt::NeedsSecrets);
                }
                for tree in self.world.inventory.iter() {
                    if let Some(part) =
                        defined(keys.iter().try_fold(tree, |value, key| value.get(key, meter)))?
                    {
                        union =
                            Some(union.map_or_else(|| Ok(part.clone()), |union| union.merged(part, meter))?);
                    }
                }
                union.or_undefined()
            }
            Term::Package(members) => {
                let mut items = Vec::new();
                for (name, term) in members {
                    items.extend(
                        defined(self.term(term, frame))?.into_iter().flat_map(|it| [name.clone(), it]),
                    );
                }
                Value::collect(Shape::Object, items, meter)
            }
            Term::Call(callee, terms) if terms.len() <= MAX_ARITY => {
                let mut arguments: [Value; MAX_ARITY] = Default::default();
                for (argument, term) in arguments.iter_mut().zip(terms) {
                    *argument = self.term(term, frame)?;
                }
                self.call(*callee, &arguments[..terms.len()])
            }
            Term::Call(callee, terms) => {
                self.terms(terms, frame).and_then(|arguments| self.call(*callee, &arguments))
            }
            Term::Collection(shape, items) => Value::collect(*shape, self.terms(items, frame)?, meter),
            Term::Comprehension { shape, head, steps, line } => {
                let (mut items, mut facts) = (Vec::new(), Vec::new());
                self.solve(steps, frame, &mut |machine, frame| {
                    let value = machine.term(&head[head.len() - 1], frame)?;
                    match &head[..head.len() - 1] {
                        [] => meter.push(&mut items, value)?,
                        keys => {
                            let keys = machine.terms(keys, frame)?;
                            meter.push(&mut facts, Fact { keys, value, contains: false, line: *line })?;
                        }
                    }
                    Ok(false)
                })?;
                if *shape == Shape::Object {
                    assemble(&facts, meter)
                } else {
                    Value::collect(*shape, items, meter)
                }
            }
        }
    }

    pub fn call(&mut self, callee: Callee, arguments: &[Value]) -> Outcome<Value> {
        self.meter.work(self.world.replaced.len())?;
        if let Some((_, value)) = self.world.replaced.iter().rfind(|(it, _)| *it == callee) {
            return Ok(value.clone());
        }
        let id = match callee {
            Callee::Builtin(builtin) => return builtin.call(arguments, self.host),
            Callee::Rule(id) => id,
        };
        let rule = &self.program.rules[id];
        if !arguments.is_empty() {
            return self.complete(rule, arguments);
        }
        if let Some(known) = &self.world.known[id] {
            return known.clone().or_undefined();
        }
        let value = defined(match rule.shape {
            Some(shape) => self.partial(rule, shape),
            None => self.complete(rule, &[]),
        })?;
        self.world.known[id] = Some(value.clone());
        value.or_undefined()
    }

    fn enter(&mut self, clause: &Clause, arguments: &[Value], found: Found<'_, 'a>) -> Outcome<()> {
        /// A frame is freed on return, so only one that is large enough to matter when nested counts as memory.
        const FREE_SLOTS: usize = 256;
        self.meter.work(CLAUSE + clause.slots)?;
        self.meter.reserve(clause.slots.saturating_sub(FREE_SLOTS) * size_of::<Value>())?;
        let mut frame = vec![Value::Null; clause.slots];
        for (pattern, argument) in clause.parameters.iter().zip(arguments) {
            if !self.matches(pattern, argument, &mut frame)? {
                return Ok(());
            }
        }
        self.solve(&clause.steps, &mut frame, found).map(drop)
    }

    fn complete(&mut self, rule: &Rule, arguments: &[Value]) -> Outcome<Value> {
        let mut result = None;
        for definition in &rule.definitions {
            for clause in definition {
                if self.give(clause, arguments, &mut result)? {
                    break;
                }
            }
            if rule.is_predicate && result.is_some() {
                break;
            }
        }
        if let (None, Some(default)) = (&result, &rule.default) {
            self.give(default, arguments, &mut result)?;
        }
        result.or_undefined()
    }

    /// Whether the clause gives a value, which must then be the same as any `result` so far.
    fn give(&mut self, clause: &Clause, arguments: &[Value], result: &mut Option<Value>) -> Outcome<bool> {
        let mut has_given = false;
        self.enter(clause, arguments, &mut |machine, frame| {
            let value = machine.term(&clause.value, frame)?;
            match result {
                Some(earlier) if !earlier.equals(&value, machine.meter)? => {
                    return Err(Halt::Conflict(clause.line));
                }
                Some(_) => {}
                None => *result = Some(value),
            }
            has_given = true;
            Ok(matches!(clause.value, Term::Const(_)))
        })?;
        Ok(has_given)
    }

    fn partial(&mut self, rule: &Rule, shape: Shape) -> Outcome<Value> {
        let (meter, mut facts) = (self.meter, Vec::new());
        for clause in rule.definitions.iter().flatten() {
            self.enter(clause, &[], &mut |machine, frame| {
                let (keys, value) =
                    (machine.terms(&clause.keys, frame)?, machine.term(&clause.value, frame)?);
                meter.reserve(size_of_val(&keys[..]))?;
                meter.push(&mut facts, Fact { keys, value, contains: clause.contains, line: clause.line })?;
                Ok(false)
            })?;
        }
        match shape {
            Shape::Object => assemble(&facts, meter),
            _ => Value::collect(shape, facts.into_iter().map(|fact| fact.value), meter),
        }
    }
}

fn with_member(object: &Value, path: &[Value], value: Value, meter: &Meter) -> Outcome<Value> {
    let Some((key, rest)) = path.split_first() else { return Ok(value) };
    let inner = defined(object.get(key, meter))?.unwrap_or(&Value::Null);
    let member = [key.clone(), meter.nested(|| with_member(inner, rest, value, meter))?];
    Value::collect(
        Shape::Object,
        object.items(Shape::Object).unwrap_or_default().iter().cloned().chain(member),
        meter,
    )
}
