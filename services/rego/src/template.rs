//! A compiled template, and its evaluation.

use crate::analysis::analyse;
use crate::builtins::Host;
use crate::compile::compile;
use crate::error::{CompileError, EvalError};
use crate::eval::Machine;
use crate::input::{Parameters, Review};
use crate::inventory::Inventory;
use crate::meter::{Halt, Meter, Outcome, defined};
use crate::program::{Callee, Program, Version};
use crate::reads::{InventoryRead, Reads};
use crate::value::{Shape, Value};

/// Enough for the deepest source that the parser accepts. Only what is used is ever touched.
const COMPILER_STACK_BYTES: usize = 64 << 20;

/// A template's Rego with its libraries.
pub struct Template {
    program: Program,
    reads: Reads,
    inventory: Vec<InventoryRead>,
    /// The names of the members of `input` and of a result.
    names: [Value; 4],
}

impl std::fmt::Debug for Template {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Template").field("reads", &self.reads).finish_non_exhaustive()
    }
}

/// What one evaluation reads.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// `input.review`.
    pub review: &'a Review,
    /// `input.parameters`.
    pub parameters: &'a Parameters,
    /// `data.inventory`.
    pub inventory: &'a Inventory,
    /// `time.now_ns()`.
    pub now_ns: i64,
}

/// How long the caller lets evaluations run.
pub struct Budget<'a> {
    /// The work that is left, in units of 5 to 10 ns. Each evaluation takes off what it spent.
    /// With `u64::MAX`, only [`crate::WORK_LIMIT`] applies.
    pub allowance: u64,
    /// Asked at the start, and then about every millisecond.
    pub cancelled: &'a dyn Fn() -> bool,
}

impl Template {
    /// Compiles a target's `rego` and `libs`.
    pub fn compile(rego: &str, libs: &[&str], version: Version) -> Result<Self, CompileError> {
        stacker::grow(COMPILER_STACK_BYTES, || {
            let program = compile(rego, libs, version)?;
            let (reads, inventory) = analyse(&program);
            Ok(Self {
                program,
                reads,
                inventory,
                names: ["parameters", "review", "details", "msg"].map(Value::from),
            })
        })
    }

    /// What it can read of `input.review`.
    pub fn review_reads(&self) -> &Reads {
        &self.reads
    }

    /// What it can read of `data.inventory`. Empty if nothing.
    pub fn inventory_reads(&self) -> &[InventoryRead] {
        &self.inventory
    }

    /// The `msg` of each violation that has one, ordered by `details` and then by `msg`.
    pub fn evaluate(&self, input: Input<'_>, budget: &mut Budget<'_>) -> Result<Vec<String>, EvalError> {
        let meter = Meter::new(budget.allowance, budget.cancelled);
        let messages = self.messages(input, &meter);
        budget.allowance -= meter.spent();
        match messages {
            Ok(Some(messages)) => Ok(messages),
            Ok(None) => Err(EvalError::MessageNotString),
            Err(Halt::Undefined) => Ok(Vec::new()),
            Err(Halt::Allowance) => Err(EvalError::NeedsMore),
            Err(Halt::Cancelled) => Err(EvalError::Cancelled),
            Err(Halt::Veiled) => Err(EvalError::ReadsSecret),
            Err(Halt::NeedsSecrets) => Err(EvalError::NeedsSecrets),
            Err(Halt::Exhausted(bound)) => Err(EvalError::Exhausted(bound)),
            Err(Halt::Conflict(line)) => Err(EvalError::Conflict { line }),
        }
    }

    fn messages(&self, input: Input<'_>, meter: &Meter) -> Outcome<Option<Vec<String>>> {
        let [parameters, review, details, msg] = &self.names;
        let members = [parameters, &input.parameters.0, review, &input.review.0];
        let document = Value::ordered(Shape::Object, members.map(Value::clone).into());
        let host = Host { meter, now_ns: input.now_ns };
        let mut machine = Machine::new(&self.program, &host, document, input.inventory);
        let mut results = Vec::new();
        for (result, _) in machine.call(Callee::Rule(self.program.violation), &[])?.entries() {
            let Some(message) = defined(result.get(msg, meter))?.filter(|_| result.members().is_ok()) else {
                continue;
            };
            let details =
                defined(result.get(details, meter))?.cloned().unwrap_or_else(|| Value::record(Vec::new()));
            results.push(Value::collect(Shape::Array, [details, message.clone()], meter)?);
        }
        let mut messages = Vec::new();
        for result in Value::collect(Shape::Set, results, meter)?.elements()? {
            let message = match &result.elements()?[1] {
                Value::String(message) => message,
                Value::Veiled(_) => return Err(Halt::Veiled),
                _ => return Ok(None),
            };
            meter.reserve(message.len())?;
            messages.push(message.to_string());
        }
        Ok(Some(messages))
    }
}
