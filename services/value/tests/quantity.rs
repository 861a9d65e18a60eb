//! Quantities, by rule and against apimachinery's recorded answers.

use verdict_value::Quantity;

fn quantity(text: &str) -> Quantity {
    text.parse().unwrap_or(Quantity::from_nanos(-7))
}

#[test]
fn spellings_of_one_amount_are_equal() {
    for (a, b) in [
        ("2Gi", "2048Mi"),
        ("1.5Gi", "1610612736"),
        ("500m", ".5"),
        ("1E3", "1k"),
        ("0.1n", "1e-2000000000"),
        ("0.9999999999", "1"),
        ("8Ei", "16Ei"),
        ("-0", "Gi"),
        ("1e2000000000", "10e1999999999"),
        ("1e4294967297", "10"),
    ] {
        assert_eq!(a.parse::<Quantity>().unwrap(), b.parse().unwrap(), "{a} {b}");
    }
}

#[test]
fn refuses_what_apimachinery_refuses() {
    for text in ["", "Pi", "e-10", "1K", "1e1.5", "1 Gi", "1e", "--1", "1e99999999999999999999", "１"] {
        assert!(text.parse::<Quantity>().is_err(), "{text}");
    }
}

#[test]
fn sums_are_exact_and_bounded() {
    let sum = |a, b| quantity(a).checked_add(&quantity(b));
    assert!(sum("1e100", "1").unwrap() > quantity("1e100"));
    assert!(sum("4Ei", "4Ei").unwrap() > quantity("8Ei"));
    assert_eq!(sum("1e100", "-1e100"), Some(Quantity::ZERO));
    assert_eq!(sum("1e2000000000", "1"), None);
    assert!(quantity("-1e100") < quantity("-1e99"));
}

#[test]
#[ignore = "needs the recorded answers: set VERDICT_CASES to their folder"]
fn agrees_with_recorded_answers() {
    let path = format!("{}/quantities.jsonl", std::env::var("VERDICT_CASES").unwrap());
    let recorded = std::fs::read_to_string(path).unwrap();
    assert!(!recorded.is_empty());
    for line in recorded.lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let ours = case["text"].as_str().unwrap().parse::<Quantity>().ok();
        let nanos = case["nanos"].as_str();
        assert_eq!(ours, nanos.map(|nanos| format!("{nanos}n").parse().unwrap()), "{line}");
        if let Some(small) = ours.and_then(|ours| ours.nanos()) {
            assert_eq!(Some(small.to_string().as_str()), nanos, "{line}");
        }
    }
    println!("{} quantities agree", recorded.lines().count());
}
