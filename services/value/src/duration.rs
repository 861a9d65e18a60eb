//! Go durations, such as `1h30m`.

/// The nanoseconds in a duration, read as Go's `time.ParseDuration` reads it.
pub fn parse_duration(text: &str) -> Option<i64> {
    parse_duration_with(text, &[])
}

/// The same, with further units and their nanoseconds.
pub fn parse_duration_with(text: &str, units: &[(&str, u64)]) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0_i128;
    loop {
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let unit;
        (unit, rest) =
            after.split_at(after.find(|c: char| c.is_ascii_digit() || c == '.').unwrap_or(after.len()));
        let further = || units.iter().find(|(name, _)| *name == unit).map(|&(_, nanos)| nanos);
        total += amount(number, unit_nanos(unit).or_else(further)?)?;
        if rest.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).ok();
        }
    }
}

fn unit_nanos(unit: &str) -> Option<u64> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    })
}

fn amount(number: &str, unit: u64) -> Option<i128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let digits = |text: &str| if text.is_empty() { Some(0) } else { text.parse::<u64>().ok() };
    // Go keeps the digits that fit 63 bits, and scales them in floating point.
    let fraction = &fraction[..fraction.len().min(18)];
    let part = digits(fraction)? as f64 * (unit as f64 / 10_f64.powi(fraction.len() as i32));
    Some(i128::from(digits(whole)?.checked_mul(unit)?) + part as i128)
}
