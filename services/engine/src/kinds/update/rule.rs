//! One of a policy's `rules`: what may happen to the value at a path.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use semver::Version;
use verdict_cel::CompileError;
use verdict_model::path::key_text;
use verdict_model::update_rules::{Allow, FieldRule, Order, VersionStep};
use verdict_schema::diff::Watched;
use verdict_value::text::shorten;
use verdict_value::{Quantity, Value, parse_duration};

use crate::cel::Condition;

/// How much of a condition, or of a list of values, a denial shows.
const MAX_QUOTED_BYTES: usize = 160;

#[derive(Debug)]
pub struct Rule {
    allow: Vec<Allow>,
    pub when: Option<Condition>,
    order: Option<Order>,
    max_step: Option<VersionStep>,
    transitions: BTreeMap<String, Vec<String>>,
    /// What may happen to the value instead.
    allowed: String,
    /// When the rule applies, for a denial. Empty if it always does.
    pub condition: String,
}

/// Why a rule refuses a step.
pub enum Refusal {
    /// The value may not be edited, so the denial names the field below it that was.
    Edit(String),
    /// It may not go from its old value to its new one.
    Step(String),
}

impl Rule {
    /// The field that makes a rule mean nothing, or other than it seems to, with the cause.
    pub fn contradiction(rule: &FieldRule) -> Option<(&'static str, &'static str)> {
        let allows = |any: &[Allow]| rule.allow.iter().any(|allow| any.contains(allow));
        let faults = [
            (rule.paths.is_empty(), "paths", "the rule names no path"),
            (
                rule.max_step.is_some() && rule.order != Some(Order::Semver),
                "maxStep",
                "maxStep needs `as: semver`",
            ),
            (
                rule.max_step.is_some() && !allows(&[Allow::Increase, Allow::Decrease, Allow::Edit]),
                "maxStep",
                "maxStep needs `allow` to have increase or decrease",
            ),
            (
                !rule.transitions.is_empty() && allows(&[Allow::Increase, Allow::Decrease, Allow::Edit]),
                "transitions",
                "beside transitions, `allow` may have only set and unset",
            ),
            (
                rule.transitions
                    .values()
                    .flatten()
                    .any(|value| value.is_object() || value.is_array() || value.is_null()),
                "transitions",
                "a transition leads to a string, a number or a bool",
            ),
        ];
        faults.into_iter().find(|(is_there, ..)| *is_there).map(|(_, field, cause)| (field, cause))
    }

    pub fn new(rule: &FieldRule) -> Result<Self, CompileError> {
        let text =
            |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let quoted = |when: &String| {
            format!(
                " while {}",
                shorten(&when.split_whitespace().collect::<Vec<_>>().join(" "), MAX_QUOTED_BYTES)
            )
        };
        Ok(Self {
            allow: rule.allow.clone(),
            when: rule.when.as_deref().map(Condition::compile).transpose()?,
            order: rule.order,
            max_step: rule.max_step,
            transitions: rule
                .transitions
                .iter()
                .map(|(from, to)| (from.clone(), to.iter().map(text).collect()))
                .collect(),
            allowed: allowed(rule),
            condition: rule.when.as_ref().map(quoted).unwrap_or_default(),
        })
    }

    /// Judges a difference at or below the watched place. One that is unknown is judged as the change that it may be.
    pub fn judge(&self, watched: &Watched<'_>, is_unknown: bool, shows_values: bool) -> Result<(), Refusal> {
        let is_set = match watched.is_set {
            // Were the zero known to differ from absent, it would be set.
            [false, false] => watched.written.map(|side| side.and_then(Value::non_null).is_some()),
            is_set => is_set,
        };
        let coming_or_going = match is_set {
            [false, true] => Some(Allow::Set),
            [true, false] => Some(Allow::Unset),
            _ => None,
        };
        let has_zero = watched
            .written
            .iter()
            .zip(is_set)
            .any(|(side, is_set)| side.and_then(Value::non_null).is_some() && !is_set);
        let refused = || {
            Refusal::Step(
                self.allowed.clone() + if has_zero { ", and here a zero counts as unset" } else { "" },
            )
        };
        match (coming_or_going, watched.meant) {
            (Some(Allow::Set), [_, Some(new)]) if self.allows(Allow::Set) && !is_unknown => {
                self.order.map_or(Ok(()), |order| rank(new, order).map(drop))
            }
            (Some(step), _) if self.allows(step) => Ok(()),
            // Taken for a step to its default, it could then be set to anything.
            (Some(Allow::Unset), _) if self.allows(Allow::Set) => Err(refused()),
            (Some(_), [Some(old), Some(new)]) if self.is_listed(old, new, watched) => Ok(()),
            // A default stands in for the side that is absent.
            (Some(_), [Some(old), Some(new)]) if watched.written.iter().any(Option::is_none) => {
                self.judge_edit(old, new, watched, shows_values)
            }
            (None, [Some(old), Some(new)]) => self.judge_edit(old, new, watched, shows_values),
            _ => Err(refused()),
        }
    }

    /// Whether `as` says what two values are, so that they cannot be respellings of another type.
    pub fn knows_type(&self, watched: &Watched<'_>) -> bool {
        self.order.is_some() && watched.is_set == [true; 2]
    }

    fn allows(&self, step: Allow) -> bool {
        self.allow.contains(&step)
    }

    fn judge_edit(
        &self,
        old: Value<'_>,
        new: Value<'_>,
        watched: &Watched<'_>,
        shows_values: bool,
    ) -> Result<(), Refusal> {
        let ranks = self.order.map(|order| Ok([rank(old, order)?, rank(new, order)?])).transpose()?;
        let direction =
            ranks.as_ref().map_or_else(|| watched.order(old, new), |[old, new]| Some(old.cmp(new)));
        let is_allowed = match direction {
            Some(Ordering::Equal) if ranks.is_some() => return Ok(()),
            _ if self.allows(Allow::Edit) || self.is_listed(old, new, watched) => true,
            Some(Ordering::Less) => self.allows(Allow::Increase),
            Some(Ordering::Greater) => self.allows(Allow::Decrease),
            _ => false,
        };
        match (is_allowed, ranks, self.max_step) {
            (true, Some([Rank::Version(old), Rank::Version(new)]), Some(step))
                if !is_within(step, &old, &new) =>
            {
                Err(Refusal::Step(step_limit(step).to_owned()))
            }
            (true, ..) => Ok(()),
            _ if !self.transitions.is_empty() && shows_values => {
                Err(Refusal::Step(self.successors(old, watched)))
            }
            _ if direction.is_none() && (self.allows(Allow::Increase) || self.allows(Allow::Decrease)) => {
                Err(Refusal::Step(format!("{}, and these values have no order", self.allowed)))
            }
            _ => Err(Refusal::Edit(self.allowed.clone())),
        }
    }

    fn next_of(&self, old: Value<'_>, watched: &Watched<'_>) -> &[String] {
        let listed = self.transitions.iter().find(|(from, _)| self.is_spelling_of(from, old, watched));
        listed.map_or(&[], |(_, to)| to)
    }

    fn is_listed(&self, old: Value<'_>, new: Value<'_>, watched: &Watched<'_>) -> bool {
        self.next_of(old, watched).iter().any(|to| self.is_spelling_of(to, new, watched))
    }

    fn is_spelling_of(&self, text: &str, value: Value<'_>, watched: &Watched<'_>) -> bool {
        let by_order = |order| {
            Rank::parse(text, order).is_some_and(|rank| Some(rank) == Rank::parse(key_text(value), order))
        };
        text == key_text(value) || self.order.or(watched.text_order()).is_some_and(by_order)
    }

    fn successors(&self, old: Value<'_>, watched: &Watched<'_>) -> String {
        match self.next_of(old, watched) {
            [] => "this value is final".to_owned(),
            next => format!("it may only become {}", shorten(&next.join(" or "), MAX_QUOTED_BYTES)),
        }
    }
}

/// A value in the order that `as` names.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Amount(Quantity),
    Nanoseconds(i64),
    Version(Version),
}

impl Rank {
    fn parse(text: &str, order: Order) -> Option<Self> {
        match order {
            // Kubernetes reads a bare suffix as zero, which no one means here.
            Order::Quantity => text
                .trim()
                .parse()
                .ok()
                .filter(|_| text.contains(|c: char| c.is_ascii_digit()))
                .map(Self::Amount),
            Order::Duration => parse_duration(text).map(Self::Nanoseconds),
            Order::Semver => text.strip_prefix('v').unwrap_or(text).parse().ok().map(Self::Version),
        }
    }
}

fn rank(value: Value<'_>, order: Order) -> Result<Rank, Refusal> {
    let wanted = match order {
        Order::Quantity => "it must be a quantity, such as 10Gi",
        Order::Duration => "it must be a duration, such as 1h30m",
        Order::Semver => "it must be a semantic version, such as 1.2.3",
    };
    Rank::parse(key_text(value), order).ok_or_else(|| Refusal::Step(wanted.to_owned()))
}

fn is_within(step: VersionStep, old: &Version, new: &Version) -> bool {
    match step {
        VersionStep::Patch => (old.major, old.minor) == (new.major, new.minor),
        VersionStep::Minor => old.major == new.major && old.minor.abs_diff(new.minor) <= 1,
        VersionStep::Major => old.major.abs_diff(new.major) <= 1,
    }
}

fn step_limit(step: VersionStep) -> &'static str {
    match step {
        VersionStep::Patch => "it may only move within its minor version",
        VersionStep::Minor => "it may only move one minor version at a time",
        VersionStep::Major => "it may only move one major version at a time",
    }
}

fn allowed(rule: &FieldRule) -> String {
    let deeds = [
        (Allow::Increase, "grow"),
        (Allow::Decrease, "shrink"),
        (Allow::Set, "be set"),
        (Allow::Edit, "be edited"),
        (Allow::Unset, "be removed"),
    ];
    let mut deeds: Vec<_> =
        deeds.into_iter().filter(|(allow, _)| rule.allow.contains(allow)).map(|(_, deed)| deed).collect();
    deeds.extend((!rule.transitions.is_empty()).then_some("follow its transitions"));
    match &deeds[..] {
        [] => "it must stay as it is".to_owned(),
        ["be set"] => "it may be set once".to_owned(),
        [only] => format!("it may only {only}"),
        [first @ .., last] => format!("it may only {} or {last}", first.join(", ")),
    }
}
