//! Floats, as Go reads them from text.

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
