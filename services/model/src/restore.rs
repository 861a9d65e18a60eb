//! Putting old values back, where a step may be a respelling and may be a change.
//!
//! The patch is made from the two objects and a list of places, and refuses any place that it would do more to than
//! that. So an adapter that makes it for itself need not trust the service with its objects.

use std::collections::HashSet;

use verdict_value::text::json_string;
use verdict_value::{Document, Kind, Value, parse_duration};

/// [`may_keep_any`] reads no more than this of one value, and goes no deeper.
const MAX_READ_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 32;

/// One value that is kept.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Kept {
    /// Its path, for people.
    pub field: String,
    /// Its JSON Pointer in the new object.
    pub pointer: String,
    /// That in the old object, where an item of a list may stand elsewhere.
    pub old_pointer: String,
}

/// The place is not one at which the new object differs from the old only by a possible respelling.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0} is no old value that could be kept")]
pub struct NotKeepable(String);

/// Appends one step to a JSON Pointer.
pub fn push_token(pointer: &mut String, token: &str) {
    pointer.push('/');
    pointer.push_str(&token.replace('~', "~0").replace('/', "~1"));
}

/// The steps of a JSON Pointer.
pub fn tokens(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~"))
}

/// The operations of a JSON Patch, each as JSON, that gives the new object the old one's values at these places.
pub fn operations<'k>(
    old: Value<'_>,
    new: Value<'_>,
    kept: impl IntoIterator<Item = &'k Kept>,
) -> Result<Vec<String>, NotKeepable> {
    let mut kept: Vec<&Kept> = kept.into_iter().collect();
    // Two policies may keep one value, or one a block and the other a field of it.
    kept.sort_by_key(|one| one.pointer.len());
    let mut patch = Patch::default();
    for one in kept {
        patch.restore(old, new, one).ok_or_else(|| NotKeepable(one.field.clone()))?;
    }
    Ok(patch.operations)
}

/// False only if no policy and no schema could have a value of these objects kept, so that none need be asked. Parts
/// of them may be unread.
pub fn may_keep_any(old: Value<'_>, new: Value<'_>) -> bool {
    // The types of `metadata` are known, so no step in it is in doubt.
    members(old, new).any(|(name, sides)| name != "metadata" && may_keep(sides, MAX_DEPTH))
}

fn may_keep([old, new]: [Option<Value<'_>>; 2], depth_left: usize) -> bool {
    if old.map(Value::raw) == new.map(Value::raw) {
        return false;
    }
    let (Some(before), Some(after)) = (old, new) else { return operation_for(old, new, true).is_some() };
    let Some(depth_left) = depth_left.checked_sub(1) else { return true };
    match (before.kind(), after.kind()) {
        (Kind::Unread, _) | (_, Kind::Unread) => {
            let [old, new] = [before, after]
                .map(|value| value.raw().as_bytes())
                .map(|json| (json.len() <= MAX_READ_BYTES).then(|| Document::parse(json).ok()).flatten());
            old.zip(new).is_none_or(|(old, new)| may_keep([Some(old.root()), Some(new.root())], depth_left))
        }
        (Kind::Object, Kind::Object) => members(before, after).any(|(_, sides)| may_keep(sides, depth_left)),
        // A schema may pair items by any key. Only where a single one differs is its partner known without.
        (Kind::Array, Kind::Array) => {
            let mut differing = before.items().zip(after.items()).filter(|(old, new)| old.raw() != new.raw());
            before.len() != after.len()
                || differing.next().is_some_and(|(old, new)| may_keep([Some(old), Some(new)], depth_left))
                || differing.next().is_some()
        }
        _ => operation_for(old, new, true).is_some(),
    }
}

/// Each name that either object has, with its old and its new value.
fn members<'a>(old: Value<'a>, new: Value<'a>) -> impl Iterator<Item = (&'a str, [Option<Value<'a>>; 2])> {
    let added = new.members().filter(move |(name, _)| old.get(name).is_none());
    let others = old.members().map(move |(name, value)| (name, [Some(value), new.get(name)]));
    others.chain(added.map(|(name, value)| (name, [None, Some(value)])))
}

#[derive(Default)]
struct Patch {
    operations: Vec<String>,
    restored: HashSet<String>,
    created: HashSet<String>,
}

impl Patch {
    fn restore(&mut self, old: Value<'_>, new: Value<'_>, kept: &Kept) -> Option<()> {
        let (steps, old_steps): (Vec<_>, Vec<_>) =
            (tokens(&kept.pointer).collect(), tokens(&kept.old_pointer).collect());
        (!steps.is_empty() && steps.len() == old_steps.len()).then_some(())?;
        let (mut old, mut new) = (Some(old), Some(new));
        let (mut pointer, mut is_same_item) = (String::new(), true);
        for (step, old_step) in steps.iter().zip(&old_steps) {
            let present = [old, new].map(|side| side.and_then(Value::non_null));
            if present.iter().flatten().any(|parent| parent.kind() == Kind::Array) {
                let [before, after] =
                    [present[0]?.item(old_step.parse().ok()?)?, present[1]?.item(step.parse().ok()?)?];
                is_same_item &= step == old_step
                    || before
                        .members()
                        .any(|(key, value)| after.get(key).is_some_and(|other| other.raw() == value.raw()));
                (old, new) = (Some(before), Some(after));
            } else {
                (step == old_step && present.iter().flatten().all(|parent| parent.kind() == Kind::Object))
                    .then_some(())?;
                if present[1].is_none() && self.created.insert(pointer.clone()) {
                    self.push("add", &pointer, Some("{}"));
                }
                [old, new] = present.map(|parent| parent?.get(step));
            }
            push_token(&mut pointer, step);
            if self.restored.contains(&pointer) {
                return Some(());
            }
        }
        let operation = operation_for(old, new, is_same_item)?;
        self.push(operation, &pointer, old.map(Value::raw));
        self.restored.insert(pointer);
        Some(())
    }

    fn push(&mut self, operation: &str, pointer: &str, value: Option<&str>) {
        let value = value.map(|json| format!(r#","value":{json}"#)).unwrap_or_default();
        self.operations.push(format!(r#"{{"op":"{operation}","path":{}{value}}}"#, json_string(pointer)));
    }
}

/// The operation that puts the old value back, if the step may be a respelling. `is_same_item` is false within list
/// items that have nothing in common.
fn operation_for(old: Option<Value<'_>>, new: Option<Value<'_>>, is_same_item: bool) -> Option<&'static str> {
    match [old, new].map(|side| side.and_then(Value::non_null)) {
        // Go leaves a zero out, and the server then fills in a default.
        [Some(old), Some(new)]
            if is_same_item && old.kind() == new.kind() && matches!(old.raw(), "0" | "false" | r#""""#) =>
        {
            Some("replace")
        }
        [Some(old), Some(new)] => may_be_respelled(old.as_str()?, new.as_str()?).then_some("replace"),
        [Some(value), None] | [None, Some(value)]
            if is_same_item || value.len() + value.as_str().map_or(0, str::len) == 0 =>
        {
            Some(if old.is_some() { "add" } else { "remove" })
        }
        _ => None,
    }
}

/// Two spellings of one duration, or two times within one second.
fn may_be_respelled(old: &str, new: &str) -> bool {
    let second = |text: &str| {
        text.parse::<jiff::Timestamp>().ok().map(|time| time.as_nanosecond().div_euclid(1_000_000_000))
    };
    parse_duration(old).is_some_and(|nanos| Some(nanos) == parse_duration(new))
        || second(old).is_some_and(|old| Some(old) == second(new))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_update_with_no_step_in_doubt_has_surely_nothing_to_keep() {
        for (old, new, may_keep) in [
            (r#"{"a":{"n":1,"s":"1Gi"}}"#, r#"{"a":{"s":"2Gi","n":0}}"#, false),
            (r#"{"a":null}"#, "{}", false),
            (r#"{"a":[{"n":1},{"n":2}]}"#, r#"{"a":[{"n":1},{"n":3}]}"#, false),
            (r#"{"a":{"d":"1h"}}"#, r#"{"a":{"d":"2h"}}"#, false),
            (r#"{"a":{"d":"1h"}}"#, r#"{"a":{"d":"60m"}}"#, true),
            (r#"{"a":{"n":0}}"#, r#"{"a":{"n":3}}"#, true),
            (r#"{"a":{}}"#, r#"{"a":{"on":false}}"#, true),
            (r#"{"a":{"b":{}}}"#, r#"{"a":{"b":null}}"#, true),
            (r#"{"metadata":{}}"#, r#"{"metadata":{"n":0}}"#, true),
            (r#"{"a":[{"k":1}]}"#, r#"{"a":[{"k":1},{"k":2}]}"#, true),
            // By position only `k` differs. Paired by `k`, a zero has moved.
            (r#"{"a":[{"k":1,"n":0},{"k":2}]}"#, r#"{"a":[{"k":2,"n":0},{"k":1}]}"#, true),
        ] {
            let [old, new] = [(old, ""), (new, r#""finalizers":[]"#)]
                .map(|(spec, metadata)| format!(r#"{{"metadata":{{{metadata}}},"spec":{spec}}}"#));
            for depth in [1, 2, 3, 9] {
                let [before, after] =
                    [&old, &new].map(|json| Document::outline(json.as_bytes(), depth).unwrap());
                assert_eq!(may_keep_any(before.root(), after.root()), may_keep, "{old} {new} at {depth}");
            }
        }
    }
}
