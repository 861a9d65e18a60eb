use verdict_rego::{EvalError, Template, Version};

use crate::{evaluate, showing, template};

const REVIEW: &str = r#"{"n": 1000000, "list": [3, 1, 2], "map": {"b": 2, "a": false}}"#;

#[test]
fn an_undefined_operand_fails_a_negation_unless_it_is_a_side_of_an_equality() {
    for (literal, holds) in [
        ("not f(input.missing)", false),
        ("not startswith(input.missing, \"a\")", false),
        ("not input.missing != 1", false),
        ("not count(input.missing) == 0", false),
        ("not input.review.map[input.missing]", false),
        ("not input.missing == 1", true),
        ("not input.missing", true),
        ("not input.review.map.a", true),
        ("not startswith(input.review.n, \"a\")", true),
    ] {
        let messages = evaluate(&showing("f(n) { n < 5 }", &format!("{literal}; x := 1")), REVIEW).unwrap();
        assert_eq!(!messages.is_empty(), holds, "{literal}");
    }
}

#[test]
fn bodies_give_what_they_give_in_opa() {
    for (rules, body, expected) in [
        ("", "n := 2\n(n + 1) * 2 > 5\nx := n", "2"),
        ("", "x > 2; x = input.review.list[_]", "3"),
        ("", "x := [1 / 3, 6 / 3, 0.1 + 0.2, input.review.n % 7]", "[0.33333333333333333334, 2, 0.3, 1]"),
        (
            "",
            "x := [2.50, set(), {1: \"a\\\"\"}, {2, \"a\", null}]",
            r#"[2.50, set(), {1: "a\""}, {null, 2, "a"}]"#,
        ),
        (
            "",
            "x := sprintf(\"%v %d %05.1f %v\", [1234567.5, \"a\", 2.25])",
            "1.2345675e+06 %!d(string=a) 002.2 %!v(MISSING)",
        ),
        (
            "",
            "x := sprintf(\"%v %x %+d\", [900719925474099.25, 0.1, 0.5])",
            "9.007199254740992e+14 0x1.999999999999ap-04 %!d(float64=+0.5)",
        ),
        ("", "x := [min({null, 1}), min([null, 1]), ceil(-0.4), floor(-1.4)]", "[1, null, 1, -2]"),
        ("", r#"x := [glob.match("{a,b", [], "b"), glob.match("?", [], "")]"#, "[true, true]"),
        ("", "x := [k | input.review.map[k]]", r#"["b"]"#),
        ("", "x := {p | walk(input.review.map, [p, 2])}", r#"{["b"]}"#),
        (
            "",
            r#"x := [regex.match(`^\d$`, "٣"), regex.match(`a{`, "a{"), glob.match("*", [], "a.b")]"#,
            "[false, true, false]",
        ),
        ("", r#"x := regex.replace("xy", `(?P<a>x)|(?P<a>y)`, "[$a]")"#, "[x][y]"),
        ("", r#"x := regex.find_all_string_submatch_n(`(?<1a>b)(c){0}`, "b", -1)"#, r#"[["b", "b", ""]]"#),
        (
            "",
            r"x := [regex.is_valid(p) | p := [`a**`, `(?x)a`, `\p{Emoji}`, `\p{uppercase letter}`][_]]",
            "[false, false, false, true]",
        ),
        ("", r#"x := time.parse_duration_ns("1y2w3d4h") / time.parse_duration_ns("1h")"#, "9172"),
        (
            "",
            r#"x := [(to_number(n) + 1) | n := ["1_000", "0x1p4", "0x10", "1__0", "Inf"][_]]"#,
            "[1001, 17]",
        ),
        ("", "print(input.missing); trace(\"a\"); x := time.now_ns()", "42"),
        ("s[n] { n := 1 } { n := 2 }", "x := s", "{1, 2}"),
        ("f(n) = 1 { n > 5 } else = 2", "x := [f(9), f(0)]", "[1, 2]"),
        ("default d = 1\nd = input.missing", "x := d", "1"),
        (
            "r = input.review.n",
            "a := r; b := r with input.review.n as 2; x := [a, b, r]",
            "[1000000, 2, 1000000]",
        ),
        ("", "x := count(input.review.list) with count as 7", "7"),
    ] {
        assert_eq!(evaluate(&showing(rules, body), REVIEW).unwrap(), [expected], "{body}");
    }
}

#[test]
fn two_values_for_one_thing_are_an_error_that_quotes_neither() {
    for (rules, body) in [
        ("r = input.review.list[_]", "x := r"),
        ("f(_) = 1\nf(_) = 2", "not f(0); x := 1"),
        ("o[1] = n { n := input.review.list[_] }", "x := o"),
        ("", "x := {1: n | n := input.review.list[_]}"),
    ] {
        assert!(
            matches!(evaluate(&showing(rules, body), REVIEW), Err(EvalError::Conflict { .. })),
            "{rules} {body}"
        );
    }
}

#[test]
fn a_result_counts_by_its_message_and_details() {
    let results = template("violation[r] { r := input.review[_] }");
    let review = r#"[{"msg": "b"}, {"msg": "b", "extra": 1}, {"msg": "a", "details": {"k": 1}}, {"msg": "a"}, {}, "msg"]"#;
    assert_eq!(evaluate(&results, review).unwrap(), ["a", "b", "a"]);
    assert_eq!(evaluate(&results, r#"[{"msg": 1}]"#), Err(EvalError::MessageNotString));
}

#[test]
fn a_v1_template_uses_its_libraries() {
    let rego = r#"package a
        import data.lib.sizes as s
        seen.by[n % 2] contains n if some n in input.review.list
        violation contains {"msg": sprintf("%v %v", [seen, [data.lib.sizes.most]])} if {
            every n in input.review.list { s.fits(n) }
        }"#;
    let template =
        Template::compile(rego, &["package lib.sizes\nmost := 3\nfits(n) if n <= most"], Version::V1)
            .unwrap();
    assert_eq!(evaluate(&template, REVIEW).unwrap(), [r#"{"by": {0: {2}, 1: {1, 3}}} [3]"#]);
    assert_eq!(evaluate(&template, r#"{"list": [4]}"#).unwrap(), [""; 0]);
}
