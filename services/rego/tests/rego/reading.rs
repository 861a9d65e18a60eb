use verdict_rego::{Inventory, InventoryRead, ObjectList, Objects, Scope};
use verdict_value::Document;

use crate::{evaluate_with, showing, unhurried};

#[test]
fn a_template_says_whether_it_can_read_a_field() {
    for (rules, body, reads_data) in [
        ("", "x := input.review.object.kind", false),
        ("", "input.review.object; x := input.parameters", false),
        ("f(r) = r.object.kind", "x := f(input.review)", false),
        ("o = input.review.object", "x := object.get(o, [\"metadata\", \"name\"], 0)", false),
        ("f(r) = r.object", "x := f(input.review).data.key", true),
        ("", "x := object.get(input.parameters, \"a\", input.review.object).data", true),
        ("", "x := input.review.object[input.parameters.field].key", true),
        ("", "input.review.object[x]", true),
        ("", "x := count(input.review.object)", true),
        ("s[o] { o := input.review.object }", "x := count(s)", true),
        ("p = input.parameters.data", "x := p with input.parameters as input.review.object", true),
        ("", "x := input", true),
    ] {
        assert_eq!(showing(rules, body).review_reads().may_read(&["object", "data"]), reads_data, "{body}");
    }
}

#[test]
fn a_template_says_which_kinds_it_reads() {
    let read = |scope, api_version: Option<&str>, kind: Option<&str>| {
        vec![InventoryRead {
            scope,
            api_version: api_version.map(String::from),
            kind: kind.map(String::from),
        }]
    };
    for (body, expected) in [
        ("x := 1", vec![]),
        (
            "x := data.inventory.namespace[_][_].Ingress[_].spec",
            read(Some(Scope::Namespace), None, Some("Ingress")),
        ),
        (
            "c := data.inventory.cluster; x := c.v1.Node[_]",
            read(Some(Scope::Cluster), Some("v1"), Some("Node")),
        ),
        (
            "x := data.inventory.cluster.v1[input.review.kind.kind]",
            read(Some(Scope::Cluster), Some("v1"), None),
        ),
        ("x := data.inventory", read(None, None, None)),
    ] {
        assert_eq!(showing("", body).inventory_reads(), expected, "{body}");
    }
}

#[test]
fn lists_are_read_as_one_inventory() {
    let lists = [
        (
            "Pod",
            r#"[{"metadata": {"name": "p", "namespace": "a"}}, {"metadata": {"name": "q", "namespace": "b"}}]"#,
        ),
        ("Service", r#"[{"metadata": {"name": "s", "namespace": "a"}}]"#),
        ("Node", r#"[{"metadata": {"name": "n"}}]"#),
    ];
    let lists = lists.map(|(kind, items)| {
        ObjectList::new(
            "v1",
            kind,
            &[Objects::new(Document::parse(items.as_bytes()).unwrap().root().items(), false)],
        )
    });
    let inventory: Inventory = lists.iter().collect();
    for (body, expected) in [
        ("x := [name | data.inventory.namespace[_][_][_][name]]", r#"["p", "s", "q"]"#),
        ("x := [o.metadata.name | o := data.inventory.namespace.a.v1[_][_]]", r#"["p", "s"]"#),
        (
            "not data.inventory.namespace.b.v1.Service; x := data.inventory.cluster.v1.Node.n.metadata.name",
            "n",
        ),
    ] {
        assert_eq!(
            evaluate_with(&showing("", body), "{}", &inventory, &mut unhurried()).unwrap(),
            [expected],
            "{body}"
        );
    }
}

#[test]
fn a_member_of_the_review_is_named_through_any_rule() {
    for (rules, body, is_named) in [
        ("r = input.review { input.review }\nr = {} { not input.review }", "x := r.userInfo.username", true),
        ("rs[r] { r := input.review }", "x := rs[_].userInfo", true),
        ("", "x := json.marshal(input.review)", false),
        ("", "x := input.review.object.userInfo", false),
    ] {
        assert_eq!(showing(rules, body).review_reads().names("userInfo"), is_named, "{body}");
    }
}

#[test]
fn text_that_go_reads_never_leaves_a_rule_undefined() {
    let read = |function: &str, text: &str| {
        let template = showing("", &format!("x := {function}(input.review.text).admin"));
        crate::evaluate(&template, &serde_json::json!({ "text": text }).to_string())
    };
    for (function, text) in [
        ("json.unmarshal", r#"{"x":1,"x":1,"admin":false,"admin":true}"#),
        ("yaml.unmarshal", r#"{"x":1,"x":1,"admin":true}"#),
        ("yaml.unmarshal", "admin: false\nadmin: true"),
        ("yaml.unmarshal", "admin: true\n---\n[broken"),
    ] {
        assert_eq!(read(function, text), Ok(vec!["true".to_owned()]), "{text}");
    }
    let deep = format!(r#"{{"x":1,"x":{}{},"admin":true}}"#, "[".repeat(200), "]".repeat(200));
    assert!(read("json.unmarshal", &deep).is_err());
    assert_eq!(read("json.unmarshal", r#"{"x":1,"x":1,"admin":tru}"#), Ok(Vec::new()));
}

#[test]
fn a_pattern_may_repeat_unicode_classes() {
    let template = showing("", r"x := regex.match(`^[\p{L}\p{Z}\p{N}_.:/=+\-@]{1,128}$`, input.review.text)");
    assert_eq!(crate::evaluate(&template, r#"{"text":"équipe 1"}"#), Ok(vec!["true".to_owned()]));
}
