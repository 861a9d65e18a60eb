//! Whose turn it is to change the object.

use std::cell::Cell;
use std::collections::HashSet;
use std::ops::Range;

use verdict_model::{Action, Cause, Decision, Failure, MAX_VIOLATIONS, OverBudget};
use verdict_schema::patch::{Unknown, is_equal};

use super::step::{self, Step};
use crate::check::{Findings, LEFT_OUT};
use crate::context::{Context, Halt};
use crate::decide;
use crate::draft::Draft;
use crate::policy::Policy;
use crate::route::{Mutator, Route, Stage};

/// Gatekeeper gives up after one pass more than it has mutators. It counts those that do not match too.
const MIN_PASSES: usize = 8;

pub struct Turns<'a> {
    sent: &'a Context<'a>,
    draft: Draft<'a>,
    rows: Vec<Row<'a>>,
    /// How often the object has changed.
    changes: usize,
    /// The dialect whose changes the API server has yet to read.
    unsettled: Option<Stage>,
    /// Whether a Secret's value may have been written where the next policy can read it unveiled.
    holds_secret: bool,
    /// Whether a change counts only if its policy would not make another on top of it.
    only_resting: bool,
    is_waiting: bool,
}

/// One policy, with the routes by which it may match.
struct Row<'a> {
    policy: &'a Policy,
    routes: &'a [(&'a Policy, &'a Route)],
    mutator: Mutator,
    /// `None` unless it has applied.
    findings: Option<Findings>,
    /// The number of changes after its last turn.
    seen: usize,
    has_just_changed: bool,
}

impl<'a> Turns<'a> {
    pub fn new(mutators: &'a [(&'a Policy, &'a Route)], sent: &'a Context<'a>) -> Self {
        let rows = mutators.chunk_by(|(a, _), (b, _)| std::ptr::eq(*a, *b)).filter_map(|routes| {
            let &(policy, route) = routes.first()?;
            Some(Row {
                policy,
                routes,
                mutator: route.mutator?,
                findings: None,
                seen: 0,
                has_just_changed: false,
            })
        });
        let (draft, rows) = (Draft::new(sent), rows.collect());
        Self {
            sent,
            draft,
            rows,
            changes: 0,
            unsettled: None,
            holds_secret: false,
            only_resting: false,
            is_waiting: false,
        }
    }

    /// Every policy has its turn, and then those that ask for it have one more.
    pub fn run_all(&mut self) -> Result<(), OverBudget> {
        let start_of = |stage| self.rows.partition_point(|row| row.mutator.stage < stage);
        let (gatekeeper, kyverno) = (start_of(Stage::Gatekeeper), start_of(Stage::Kyverno));
        self.run_each(0..gatekeeper)?;
        self.run_until_stable(gatekeeper..kyverno)?;
        self.run_each(kyverno..self.rows.len())?;
        let changes = self.changes;
        for number in 0..self.rows.len() {
            let Row { mutator, seen, findings, .. } = &self.rows[number];
            // The API server's own policies are reinvoked even for their own change.
            let is_stale =
                if mutator.stage == Stage::Kubernetes { changes > 0 } else { self.changes > *seen };
            let has_applied = findings.as_ref().is_some_and(|findings| findings.skipped.is_none());
            if mutator.is_reinvoked && is_stale && has_applied {
                self.run(number)?;
            }
        }
        Ok(())
    }

    /// For the entry that the API server reinvokes. It is also called right after the first, and cannot tell the two
    /// calls apart. So a policy that would change its own result again is left out, and never applies once too often.
    pub fn run_those_that_rest(&mut self) -> Result<(), OverBudget> {
        self.only_resting = true;
        self.run_each(0..self.rows.len())
    }

    /// Reads the changes as the API server does after a webhook. What it cannot read, it will refuse itself.
    pub fn settle(&mut self) -> Result<(), OverBudget> {
        match self.unsettled.take().map(|_| self.draft.decode(Unknown::Dropped)) {
            Some(Err(Halt::OverBudget)) => return Err(OverBudget),
            Some(Err(Halt::Waiting)) => self.is_waiting = true,
            _ => {}
        }
        Ok(())
    }

    /// `None` while a fact is missing.
    pub fn finish(self) -> Option<(Decision, Draft<'a>)> {
        let mut decision = Decision::default();
        for Row { policy, findings, .. } in self.rows {
            findings.into_iter().for_each(|findings| decide::add(&mut decision, policy, findings));
        }
        (!self.is_waiting).then_some((decision, self.draft))
    }

    fn run_each(&mut self, mut numbers: Range<usize>) -> Result<(), OverBudget> {
        numbers.try_for_each(|number| self.run(number))
    }

    /// Passes repeat until one leaves the object as it found it. If none does, none of them counts.
    fn run_until_stable(&mut self, numbers: Range<usize>) -> Result<(), OverBudget> {
        if numbers.is_empty() {
            return Ok(());
        }
        let start = self.draft.clone();
        for _ in 0..MIN_PASSES.max(numbers.len() + 1) {
            let (before, changes) = (self.draft.clone(), self.changes);
            self.run_each(numbers.clone())?;
            let is_same = || before.object().zip(self.draft.object()).is_some_and(|(a, b)| is_equal(a, b));
            if self.is_waiting || self.changes == changes || is_same() {
                return Ok(());
            }
        }
        self.draft = start;
        for Row { policy, findings, has_just_changed, .. } in &mut self.rows[numbers] {
            let Some(findings) = findings else { continue };
            findings.result.changed.clear();
            if *has_just_changed {
                let cause = "mutation not converging: every pass changes the object again".to_owned();
                findings.result.failure = Some(decide::failure(policy, cause));
            }
        }
        Ok(())
    }

    /// A policy goes on while another waits, so that all that is missing is asked for in one round.
    fn run(&mut self, number: usize) -> Result<(), OverBudget> {
        let row = &mut self.rows[number];
        let (policy, routes, stage) = (row.policy, row.routes, row.mutator.stage);
        row.has_just_changed = false;
        let has_had_its_say = |findings: &Findings| {
            findings.has_violations() || findings.result.failure.as_ref().is_some_and(Failure::blocks)
        };
        if row.findings.as_ref().is_some_and(has_had_its_say) {
            return Ok(());
        }
        if self.unsettled != Some(stage) {
            self.settle()?;
        }
        for (_, route) in routes {
            self.sent.budget.spend(decide::matching_work(policy, route))?;
            let mut findings = policy.findings();
            let taken = Cell::new(None);
            let applied = self.draft.read(|current| {
                let selected = if stage == Stage::Kubernetes { self.sent } else { current };
                decide::apply(selected, policy, route, &mut findings, |findings| {
                    if !policy.check.selects(selected) {
                        return findings.skip(LEFT_OUT);
                    }
                    let step = step::take(policy, current, findings)?;
                    taken.set(if self.only_resting {
                        step::if_at_rest(step, policy, current)?
                    } else {
                        step
                    });
                    Ok(())
                })
            });
            findings.result.quotes_secret |= self.holds_secret;
            match applied.map(|()| taken.take()) {
                Ok(_) if findings.is_silent() => continue,
                Ok(None) => {}
                Ok(Some(step)) => self.accept(number, step, &mut findings)?,
                Err(Halt::Error(cause)) => findings.result.failure = Some(decide::failure(policy, cause)),
                Err(Halt::Waiting) => self.is_waiting = true,
                Err(Halt::OverBudget | Halt::ReadsSecret) => return Err(OverBudget),
            }
            self.rows[number].record(findings, self.changes);
            break;
        }
        Ok(())
    }

    fn accept(
        &mut self,
        number: usize,
        Step { object, paths }: Step,
        findings: &mut Findings,
    ) -> Result<(), OverBudget> {
        let row = &mut self.rows[number];
        if row.policy.action != Action::Deny {
            paths.into_iter().for_each(|path| findings.report(Cause::Mutation, path, "would be changed"));
            return Ok(());
        }
        if let Err(cause) = self.draft.replace(object).map_err(|_| OverBudget)? {
            findings.result.failure = Some(decide::failure(row.policy, cause));
            return Ok(());
        }
        findings.result.changed = paths;
        row.has_just_changed = true;
        self.changes += 1;
        self.unsettled = Some(row.mutator.stage).filter(|&stage| stage != Stage::Kubernetes);
        self.holds_secret |= findings.result.quotes_secret;
        Ok(())
    }
}

impl Row<'_> {
    /// The last turn's findings stand, with the changes of all.
    fn record(&mut self, mut findings: Findings, changes: usize) {
        if let Some(Findings { result: mut earlier, .. }) = self.findings.take() {
            let known: HashSet<&String> = earlier.changed.iter().collect();
            findings.result.changed.retain(|path| !known.contains(path));
            earlier.changed.append(&mut findings.result.changed);
            earlier.changed.truncate(MAX_VIOLATIONS);
            findings.result.changed = earlier.changed;
            findings.result.quotes_secret |= earlier.quotes_secret;
            findings.result.failure = findings.result.failure.take().or(earlier.failure);
        }
        (self.findings, self.seen) = (Some(findings), changes);
    }
}
