//! Finds what a program can read, by following parts of the input through variables, rules and calls.
//!
//! A value is followed while only constant keys are taken from it. Any other use reads all of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use verdict_value::with_stack;

use crate::program::{Callee, Clause, Pattern, Program, Step, Term};
use crate::reads::{InventoryRead, Reads, Scope};
use crate::value::{Shape, Value};

/// The most nodes and paths that are followed. A program that needs more is taken to read everything.
const BUDGET: usize = 200_000;
/// The longest path that is told apart from what lies under it.
const MAX_PATH: usize = 16;

/// Starts with `input` or `inventory`. `None` is a key that is not constant.
type Path<'a> = Vec<Option<&'a str>>;
/// The places that a value may be from.
type Origins<'a> = BTreeSet<Path<'a>>;

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Use {
    Passed,
    Tested,
    Whole,
}

struct Analysis<'a> {
    program: &'a Program,
    budget: usize,
    uses: BTreeMap<Path<'a>, Use>,
    calls: HashMap<(usize, Vec<Origins<'a>>), Origins<'a>>,
    /// Every constant key that is taken from anything.
    keys: BTreeSet<&'a str>,
}

/// What can be read of `input.review`, and of the inventory.
pub fn analyse(program: &Program) -> (Reads, Vec<InventoryRead>) {
    let mut analysis = Analysis {
        program,
        budget: BUDGET,
        uses: BTreeMap::new(),
        calls: HashMap::new(),
        keys: BTreeSet::new(),
    };
    let result = analysis.rule(program.violation, Vec::new());
    analysis.note(&result, Use::Whole);
    if analysis.budget == 0 {
        analysis.uses = [(vec![Some("input")], Use::Whole), (vec![Some("inventory")], Use::Whole)].into();
    }
    let (mut input, mut inventory) = (Reads::default(), BTreeSet::new());
    let mut uses = analysis.uses.iter().peekable();
    while let Some((path, &usage)) = uses.next() {
        if path[0] == Some("input") {
            input.note(path[1..].iter().map_while(|key| *key), usage == Use::Whole || path.contains(&None));
        } else if usage != Use::Passed || !uses.peek().is_some_and(|(next, _)| next.starts_with(path)) {
            let key = |index: usize| path.get(index).copied().flatten().map(String::from);
            inventory.insert(match key(1).as_deref() {
                Some("cluster") => {
                    InventoryRead { scope: Some(Scope::Cluster), api_version: key(2), kind: key(3) }
                }
                Some("namespace") => {
                    InventoryRead { scope: Some(Scope::Namespace), api_version: key(3), kind: key(4) }
                }
                Some(_) => continue,
                None => InventoryRead { scope: None, api_version: None, kind: None },
            });
        }
    }
    let mut review = input.member("review").cloned().unwrap_or_default();
    // The review was not followed all the way, so any key may be taken from it.
    if review.is_whole() {
        analysis.keys.iter().for_each(|key| review.note([*key].into_iter(), true));
    }
    (review, inventory.into_iter().collect())
}

fn constant(term: &Term) -> Option<&str> {
    if let Term::Const(value) = term { value.text().ok() } else { None }
}

impl<'a> Analysis<'a> {
    fn spend(&mut self, amount: usize) -> bool {
        self.budget = self.budget.saturating_sub(amount);
        self.budget > 0
    }

    fn note(&mut self, origins: &Origins<'a>, usage: Use) {
        for path in origins {
            let noted = self.uses.entry(path.clone()).or_insert(usage);
            *noted = usage.max(*noted);
        }
    }

    fn under(&mut self, origins: Origins<'a>, key: Option<&'a str>) -> Origins<'a> {
        self.keys.extend(key);
        if !self.spend(origins.len()) {
            return Origins::new();
        }
        let (short, long): (Origins, Origins) = origins.into_iter().partition(|path| path.len() < MAX_PATH);
        self.note(&long, Use::Whole);
        let origins = short.into_iter().map(|path| [&path[..], &[key]].concat()).collect();
        self.note(&origins, Use::Passed);
        origins
    }

    fn consume(&mut self, terms: impl IntoIterator<Item = &'a Term>, frame: &mut [Origins<'a>]) {
        for term in terms {
            let origins = self.term(term, frame);
            self.note(&origins, Use::Whole);
        }
    }

    fn term(&mut self, term: &'a Term, frame: &mut [Origins<'a>]) -> Origins<'a> {
        let origins = if self.spend(1) { with_stack(|| self.origins(term, frame)) } else { Origins::new() };
        if self.spend(origins.len()) { origins } else { Origins::new() }
    }

    fn index(&mut self, origins: Origins<'a>, keys: &'a [Term], frame: &mut [Origins<'a>]) -> Origins<'a> {
        self.note(&origins, Use::Passed);
        self.consume(keys, frame);
        keys.iter().fold(origins, |origins, key| self.under(origins, constant(key)))
    }

    fn origins(&mut self, term: &'a Term, frame: &mut [Origins<'a>]) -> Origins<'a> {
        match term {
            Term::Const(_) => {}
            Term::Local(slot) => return frame[*slot].clone(),
            Term::Input => return [vec![Some("input")]].into(),
            Term::Inventory(keys) => return self.index([vec![Some("inventory")]].into(), keys, frame),
            Term::Index(head, keys) => {
                let origins = self.term(head, frame);
                return self.index(origins, keys, frame);
            }
            Term::Call(Callee::Rule(id), arguments) => {
                let arguments = arguments.iter().map(|it| self.term(it, frame)).collect();
                return self.rule(*id, arguments);
            }
            Term::Call(Callee::Builtin(builtin), arguments) => match (builtin.name, &arguments[..]) {
                ("object.get", [object, Term::Const(key), default]) => {
                    let keys = key.items(Shape::Array).unwrap_or(std::slice::from_ref(key));
                    let object = self.term(object, frame);
                    let found =
                        keys.iter().fold(object, |origins, key: &Value| self.under(origins, key.text().ok()));
                    return found.into_iter().chain(self.term(default, frame)).collect();
                }
                _ => self.consume(arguments, frame),
            },
            Term::Package(members) => self.consume(members.iter().map(|(_, term)| term), frame),
            Term::Collection(_, items) => self.consume(items, frame),
            Term::Comprehension { head, steps, .. } => {
                self.steps(steps, frame);
                self.consume(head, frame);
            }
        }
        Origins::new()
    }

    fn pattern(&mut self, pattern: &'a Pattern, origins: Origins<'a>, frame: &mut [Origins<'a>]) {
        if !matches!(pattern, Pattern::Bind(_)) {
            self.note(&origins, Use::Whole);
        }
        match pattern {
            Pattern::Bind(slot) => frame[*slot] = origins,
            Pattern::Equal(term) => self.consume([term], frame),
            Pattern::Array(items) => items.iter().for_each(|item| self.pattern(item, Origins::new(), frame)),
            Pattern::Object(members) => members.iter().for_each(|(key, member)| {
                self.consume([key], frame);
                self.pattern(member, Origins::new(), frame);
            }),
        }
    }

    fn steps(&mut self, steps: &'a [Step], frame: &mut [Origins<'a>]) {
        for step in steps {
            match step {
                Step::Test(term) => {
                    let origins = self.term(term, frame);
                    self.note(&origins, Use::Tested);
                }
                Step::Match(pattern, term) => {
                    let origins = self.term(term, frame);
                    self.pattern(pattern, origins, frame);
                }
                Step::Each { collection, key, value } | Step::Every { collection, key, value, .. } => {
                    let collection = self.term(collection, frame);
                    let items = self.under(collection, None);
                    self.pattern(key, Origins::new(), frame);
                    self.pattern(value, items, frame);
                }
                Step::With(changes, _) => self.consume(changes.iter().map(|(_, term)| term), frame),
                Step::Not(_) => {}
            }
            if let Step::Every { steps, .. } | Step::Not(steps) | Step::With(_, steps) = step {
                with_stack(|| self.steps(steps, frame));
            }
        }
    }

    fn clause(&mut self, clause: &'a Clause, arguments: &[Origins<'a>]) -> Origins<'a> {
        if !self.spend(1 + clause.slots + arguments.iter().map(Origins::len).sum::<usize>()) {
            return Origins::new();
        }
        let mut frame = vec![Origins::new(); clause.slots];
        for (pattern, argument) in clause.parameters.iter().zip(arguments) {
            self.pattern(pattern, argument.clone(), &mut frame);
        }
        self.steps(&clause.steps, &mut frame);
        self.consume(&clause.keys, &mut frame);
        self.term(&clause.value, &mut frame)
    }

    fn rule(&mut self, id: usize, arguments: Vec<Origins<'a>>) -> Origins<'a> {
        let call = (id, arguments);
        if let Some(known) = self.calls.get(&call) {
            return known.clone();
        }
        let rule = &self.program.rules[id];
        let mut result = Origins::new();
        for clause in rule.definitions.iter().flatten().chain(&rule.default) {
            result.extend(self.clause(clause, &call.1));
        }
        // A set compares its members, and so does a rule that may be given two values.
        let may_repeat =
            |clause: &Clause| clause.steps.iter().any(|it| matches!(it, Step::Each { .. } | Step::With(..)));
        if rule.shape.is_some()
            || rule.definitions.len() > 1
            || rule.definitions.iter().flatten().any(may_repeat)
        {
            self.note(&std::mem::take(&mut result), Use::Whole);
        }
        self.calls.insert(call, result.clone());
        result
    }
}
