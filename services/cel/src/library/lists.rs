//! Kubernetes' list functions, and cel-go's set functions.

use std::cmp::Ordering;

use super::{Cost, Function, Library, operators};
use crate::compare::{contains, equal, order};
use crate::context::{Context, Fault, Res};
use crate::val::{List, Val};

const ORDERED: [&str; 8] = ["int", "uint", "double", "bool", "duration", "timestamp", "string", "bytes"];

pub fn declare(library: &mut Library) {
    library.add_each(&ORDERED, ".isSorted(list<$>) -> bool", Cost::Traversal, is_sorted);
    library.add_each(&ORDERED, ".min(list<$>) -> $", Cost::Traversal, |_, arguments| {
        extreme(arguments, Ordering::Greater, Fault::Error(&"min called on empty list"))
    });
    library.add_each(&ORDERED, ".max(list<$>) -> $", Cost::Traversal, |_, arguments| {
        extreme(arguments, Ordering::Less, Fault::Error(&"max called on empty list"))
    });
    let functions: [(&str, Function); 6] = [
        (".sum(list<int>) -> int", |context, arguments| sum(context, arguments, Val::Int(0))),
        (".sum(list<uint>) -> uint", |context, arguments| sum(context, arguments, Val::Uint(0))),
        (".sum(list<double>) -> double", |context, arguments| sum(context, arguments, Val::Double(0.0))),
        (".sum(list<duration>) -> duration", |context, arguments| sum(context, arguments, Val::Duration(0))),
        (".indexOf(list<A>, A) -> int", |context, arguments| position(context, arguments, false)),
        (".lastIndexOf(list<A>, A) -> int", |context, arguments| position(context, arguments, true)),
    ];
    for (signature, function) in functions {
        library.add(signature, Cost::Traversal, function);
    }

    library.add("sets.contains(list<A>, list<A>) -> bool", Cost::Pairs(1), |context, arguments| {
        let (all, some) = two_lists(arguments)?;
        Ok(Val::Bool(!any_item(context, some, all, false)?))
    });
    library.add("sets.equivalent(list<A>, list<A>) -> bool", Cost::Pairs(2), |context, arguments| {
        let (a, b) = two_lists(arguments)?;
        Ok(Val::Bool(!any_item(context, b, a, false)? && !any_item(context, a, b, false)?))
    });
    library.add("sets.intersects(list<A>, list<A>) -> bool", Cost::Pairs(1), |context, arguments| {
        let (a, b) = two_lists(arguments)?;
        any_item(context, a, b, true).map(Val::Bool)
    });
}

fn two_lists<'a>(arguments: &[Val<'a>]) -> Res<'a, (List<'a>, List<'a>)> {
    take!(arguments, a, b);
    a.as_list().zip(b.as_list()).ok_or(Fault::NoOverload)
}

/// Whether some item of one list is in another or, if `present` is false, is missing from it.
fn any_item<'a>(context: &mut Context<'a>, of: List<'a>, within: List<'a>, present: bool) -> Res<'a, bool> {
    for item in of.iter() {
        context.meter.work(1)?;
        if contains(context, within, item)? == present {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The items of the only argument. Each must have an order, though two may have none between them.
fn ordered_items<'a>(arguments: &[Val<'a>]) -> Res<'a, impl Iterator<Item = Res<'a>>> {
    take!(arguments, list);
    Ok(list.as_list().ok_or(Fault::NoOverload)?.iter().map(|item| match item.revealed()? {
        Val::Bool(_) | Val::Int(_) | Val::Uint(_) | Val::Double(_) => Ok(item),
        Val::String(_) | Val::Bytes(_) | Val::Duration(_) | Val::Timestamp(_) => Ok(item),
        _ => Err(Fault::NoOverload),
    }))
}

fn is_sorted<'a>(_: &mut Context<'a>, arguments: &[Val<'a>]) -> Res<'a> {
    let mut previous = Val::Null;
    for item in ordered_items(arguments)? {
        if order(std::mem::replace(&mut previous, item?), item?).is_ok_and(Ordering::is_gt) {
            return Ok(Val::Bool(false));
        }
    }
    Ok(Val::Bool(true))
}

fn extreme<'a>(arguments: &[Val<'a>], yields_if: Ordering, if_empty: Fault<'a>) -> Res<'a> {
    let mut items = ordered_items(arguments)?;
    let first = items.next().ok_or(if_empty)??;
    items.try_fold(
        first,
        |best, item| if order(best, item?).ok() == Some(yields_if) { item } else { Ok(best) },
    )
}

fn sum<'a>(context: &mut Context<'a>, arguments: &[Val<'a>], zero: Val<'a>) -> Res<'a> {
    take!(arguments, list);
    let mut items = list.as_list().ok_or(Fault::NoOverload)?.iter().peekable();
    if items.peek().is_some_and(|first| first.type_name() != zero.type_name()) {
        return Err(Fault::NoOverload);
    }
    items.try_fold(zero, |total, item| operators::add(context, &[total, item]))
}

fn position<'a>(context: &mut Context<'a>, arguments: &[Val<'a>], last: bool) -> Res<'a> {
    take!(arguments, list, wanted);
    let mut found = -1;
    for (item, position) in list.as_list().ok_or(Fault::NoOverload)?.iter().zip(0..) {
        if equal(context, item, wanted)? == Some(true) {
            found = position;
            if !last {
                break;
            }
        }
    }
    Ok(Val::Int(found))
}
