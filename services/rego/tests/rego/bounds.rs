use std::cell::Cell;

use verdict_rego::{Budget, EvalError, Inventory};

use crate::{evaluate, evaluate_with, showing, unhurried};

const ENDLESS: &str = "r := numbers.range(1, 1000); r[_] + r[_] + r[_] + r[_] < 0; x := 1";

/// Rules up to `f{levels}`, each of which is `step` with `F` for the one before.
fn tower(first: &str, step: &str, levels: usize) -> String {
    let level = |level: usize| format!("\nf{}(x) = {}", level + 1, step.replace('F', &format!("f{level}")));
    format!("f0(x) = {first}{}", (0..levels).map(level).collect::<String>())
}

#[test]
fn an_allowance_asks_for_more_and_is_spent() {
    let mut budget = Budget { allowance: 10_000, ..unhurried() };
    let mut run = |body| evaluate_with(&showing("", body), "{}", &Inventory::default(), &mut budget);
    assert_eq!(run("x := 1").unwrap(), ["1"]);
    assert_eq!(run(ENDLESS), Err(EvalError::NeedsMore));
    assert!(budget.allowance < 100);
}

#[test]
fn the_caller_can_cancel() {
    let polls = Cell::new(0);
    let mut budget = Budget { allowance: u64::MAX, cancelled: &|| polls.replace(polls.get() + 1) == 3 };
    assert_eq!(
        evaluate_with(&showing("", ENDLESS), "{}", &Inventory::default(), &mut budget),
        Err(EvalError::Cancelled)
    );
}

#[test]
fn a_bound_ends_the_evaluation_even_under_not() {
    let doubling = tower("concat(\"\", [x, x])", "F(F(x))", 6);
    let aliases: String = (0..20).map(|level| format!(", &a{} [*a{level}, *a{level}]", level + 1)).collect();
    for (rules, literal, bound) in [
        ("", "numbers.range(0, 9223372036854775807)", "memory"),
        (&*doubling, "f6(\"a\")", "memory"),
        (&doubling, "replace(f4(\"a\"), \"a\", f4(\"a\"))", "memory"),
        (&doubling, "regex.match(\"(a|b){999}c\", f4(f2(\"a\")))", "work"),
        (&doubling, "regex.match(f4(\"a\"), \"a\")", "the size of a pattern"),
        ("", "sprintf(\"%999999999d\", [1])", "width"),
        ("", &format!("regex.match(`(?i){}`, \"a\")", r"[\x{0}-\x{10FFFF}]".repeat(100)), "work"),
        ("", &format!("yaml.unmarshal(`[&a0 1{aliases}]`)"), "memory"),
        ("", "1e999999999 + 1", "digits"),
        (&tower("x * x", "F(F(x))", 5), "f5(3)", "digits"),
        (&tower("[x]", "F(F(x))", 15), "f15(1)", "nesting"),
        (&tower("x", "F(x)", 3_000), "f3000(1)", "nesting"),
    ] {
        let answer = evaluate(&showing(rules, &format!("not {literal}; x := 1")), "{}");
        assert_eq!(answer, Err(EvalError::Exhausted(bound)), "{literal}");
    }
}

#[test]
fn values_that_share_their_parts_are_paid_for_at_full_size() {
    for body in [
        "x := f6(1) == f6(1)",
        "x := f6(1)",
        "x := json.marshal(f6(1))",
        "x := {f6(1), f6(1)}",
        "walk(f6(1), x)",
    ] {
        let template = showing(&tower("[x, x]", "F(F(x))", 6), body);
        let mut budget = Budget { allowance: 200_000, ..unhurried() };
        assert_eq!(
            evaluate_with(&template, "{}", &Inventory::default(), &mut budget),
            Err(EvalError::NeedsMore),
            "{body}"
        );
    }
}

#[test]
fn the_deepest_input_fits_a_small_stack() {
    let deep = format!("{}1{}", r#"{"a":"#.repeat(10_000), "}".repeat(10_000));
    let body =
        "r := input.review; r.x == r.y; sprintf(\"%v\", [r]); x := json.marshal(object.union(r.x, r.y))";
    let review = format!(r#"{{"x": {deep}, "y": {deep}}}"#);
    let thread = std::thread::Builder::new()
        .stack_size(256 << 10)
        .spawn(move || evaluate(&showing("", body), &review));
    assert!(thread.unwrap().join().unwrap().unwrap() == [deep]);
}

#[test]
fn the_deepest_pattern_fits_a_small_stack() {
    let valid = |depth| format!("regex.match(`{}a{}`, \"a\")", "(?:b|".repeat(depth), ")+".repeat(depth));
    let body = format!("not {}; x := {}", valid(600), valid(490));
    let thread =
        std::thread::Builder::new().stack_size(256 << 10).spawn(move || evaluate(&showing("", &body), "{}"));
    assert_eq!(thread.unwrap().join().unwrap().unwrap(), ["true"]);
}
