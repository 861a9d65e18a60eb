//! Go's spellings of floats and strings, which show in CEL's conversions.

use std::fmt::Write;
use std::sync::LazyLock;

use regex_syntax::hir::ClassUnicode;
use verdict_value::regexp::named_class;

/// A float as `%g` prints it.
pub fn float_text(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.to_owned();
    }
    match scientific(&format!("{number:e}")) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}

/// The digits and the exponent of what `{:e}` printed for a finite float.
pub fn scientific(text: &str) -> Option<(&str, i32)> {
    let (digits, exponent) = text.split_once('e')?;
    Some((digits, exponent.parse().ok()?))
}

/// The letter of a character's escape, in Go and in CEL alike.
pub fn escape_letter(character: char) -> Option<char> {
    let position = "\x07\x08\x0c\n\r\t\x0b\\\"".find(character)?;
    "abfnrtv\\\"".chars().nth(position)
}

/// A string as `%q` prints it.
pub fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        // Writing to a string cannot fail.
        let _ = match (escape_letter(character), u32::from(character)) {
            (Some(letter), _) => write!(quoted, "\\{letter}"),
            _ if is_printable(character) => quoted.write_char(character),
            (_, code @ ..0x80) => write!(quoted, "\\x{code:02x}"),
            (_, code @ ..0x1_0000) => write!(quoted, "\\u{code:04x}"),
            (_, code) => write!(quoted, "\\U{code:08x}"),
        };
    }
    quoted + "\""
}

fn is_printable(character: char) -> bool {
    static PRINTABLE: LazyLock<Option<ClassUnicode>> = LazyLock::new(|| named_class(r"[\pL\pM\pN\pP\pS]"));
    if character.is_ascii() {
        return !character.is_ascii_control();
    }
    let ranges = PRINTABLE.as_ref().map_or(&[][..], ClassUnicode::ranges);
    let next = ranges.partition_point(|range| range.end() < character);
    ranges.get(next).is_some_and(|range| range.start() <= character)
}
