//! Go's spellings of floats and strings, which show in CEL's conversions.

use std::fmt::Write;
use std::sync::LazyLock;

use regex_syntax::hir::ClassUnicode;

use crate::pattern::named_class;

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

/// `strconv.ParseFloat`, which takes hexadecimal and underscores, and refuses to overflow.
pub fn parse_float(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if unsigned.starts_with(['i', 'I', 'n', 'N']) {
        return text.parse().ok().filter(|number: &f64| !number.is_nan() || unsigned == text);
    }
    let hexadecimal = unsigned.get(..2).is_some_and(|prefix| prefix.eq_ignore_ascii_case("0x"));
    let is_digit = |byte: u8| if hexadecimal { byte.is_ascii_hexdigit() } else { byte.is_ascii_digit() };
    let bytes = unsigned.as_bytes();
    let separates = |at: usize| {
        let follows_digit = at > 0 && (is_digit(bytes[at - 1]) || hexadecimal && at == 2);
        follows_digit && bytes.get(at + 1).copied().is_some_and(is_digit)
    };
    if !unsigned.match_indices('_').all(|(at, _)| separates(at)) || unsigned.starts_with(['+', '-']) {
        return None;
    }
    let plain = unsigned.replace('_', "");
    let size = if hexadecimal { parse_hexadecimal(&plain[2..])? } else { plain.parse().ok()? };
    size.is_finite().then_some(if text.starts_with('-') { -size } else { size })
}

fn parse_hexadecimal(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut mantissa = 0_u64;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        if mantissa >> 60 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    let exponent = exponent.clamp(-2000, 2000) as i32;
    let number = mantissa as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2);
    (!whole.is_empty() || !fraction.is_empty()).then_some(number)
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
