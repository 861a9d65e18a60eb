//! The functions of regular expressions and globs.

use regex_automata::util::captures::Captures;
use regex_automata::util::interpolate;

use super::regex::Regex;
use super::strings::strings;
use super::{Builtin, Host, builtin, truth};
use crate::meter::{Halt, Meter, OrUndefined, Outcome, defined};
use crate::value::{Shape, Value};

pub static ALL: &[Builtin] = &[
    builtin("regex.match", 2, is_match),
    builtin("re_match", 2, is_match),
    builtin("regex.is_valid", 1, |a, m| {
        truth(defined(a[0].text().and_then(|it| Regex::get(it, m)))?.is_some())
    }),
    builtin("regex.find_n", 3, |a, m| {
        let (text, mut found) = (a[1].text()?, Vec::new());
        search(&*Regex::get(a[0].text()?, m)?, text, a[2].int()?, m, |groups| {
            m.push(&mut found, group(groups, 0, text))
        })?;
        strings(found.into_iter(), m)
    }),
    builtin("regex.find_all_string_submatch_n", 3, |a, m| {
        let (regex, text, mut found) = (Regex::get(a[0].text()?, m)?, a[1].text()?, Vec::new());
        search(&regex, text, a[2].int()?, m, |groups| {
            m.push(&mut found, strings((0..=regex.names.len()).map(|index| group(groups, index, text)), m)?)
        })?;
        Value::collect(Shape::Array, found, m)
    }),
    builtin("regex.split", 2, |a, m| split(&a[0], a[1].text()?, m)),
    builtin("regex.replace", 3, |a, m| replace(a[0].text()?, &a[1], a[2].text()?, m)),
    builtin("glob.match", 3, |a, m| {
        truth(Regex::get(&glob(a[0].text()?, &a[1], m)?, m)?.is_match(a[2].text()?, m)?)
    }),
    builtin("glob.quote_meta", 1, |a, m| {
        let mut quoted = String::new();
        for part in a[0].text()?.split_inclusive(|_| true) {
            m.write(&mut quoted, if "*?\\[]{}".contains(part) { "\\" } else { "" })?;
            m.write(&mut quoted, part)?;
        }
        Value::string(&quoted, m)
    }),
];

fn is_match(arguments: &[Value], host: &Host) -> Outcome<Value> {
    truth(Regex::get(arguments[0].text()?, host)?.is_match(arguments[1].text()?, host)?)
}

fn group<'a>(groups: &Captures, index: usize, text: &'a str) -> &'a str {
    groups.get_group(index).and_then(|span| text.get(span.range())).unwrap_or_default()
}

/// Gives the first `most` matches to `found`, or all if that is negative.
fn search(
    regex: &Regex,
    text: &str,
    most: i64,
    meter: &Meter,
    mut found: impl FnMut(&Captures) -> Outcome<()>,
) -> Outcome<()> {
    /// A search may read to the end before it settles on a short match, but seldom does.
    const REREAD_SHARE: usize = 16;
    meter.work(regex.work(text.len()).saturating_mul(regex.engine.captures_len()))?;
    for groups in regex.engine.captures_iter(text).take(usize::try_from(most).unwrap_or(usize::MAX)) {
        meter.work(regex.work((text.len() - groups.get_match().or_undefined()?.end()) / REREAD_SHARE))?;
        found(&groups)?;
    }
    Ok(())
}

fn split(pattern: &Value, text: &str, meter: &Meter) -> Outcome<Value> {
    let (mut parts, mut start, mut end) = (Vec::new(), 0, 0);
    search(&*Regex::get(pattern.text()?, meter)?, text, -1, meter, |groups| {
        let found = groups.get_match().or_undefined()?;
        if found.end() != 0 {
            meter.push(&mut parts, text.get(start..found.start()).or_undefined()?)?;
        }
        (start, end) = (found.end(), found.start());
        Ok(())
    })?;
    if end != text.len() || (text.is_empty() && !pattern.text()?.is_empty()) {
        parts.push(text.get(start..).or_undefined()?);
    }
    strings(parts.into_iter(), meter)
}

fn replace(text: &str, pattern: &Value, replacement: &str, meter: &Meter) -> Outcome<Value> {
    let (mut out, mut start, references) = (String::new(), 0, replacement.matches('$').count());
    let regex = Regex::get(pattern.text()?, meter)?;
    search(&regex, text, -1, meter, |groups| {
        let found = groups.get_match().or_undefined()?;
        meter.write(&mut out, text.get(start..found.start()).or_undefined()?)?;
        meter.reserve(replacement.len().saturating_add(references.saturating_mul(found.len())))?;
        meter.scan(references.saturating_mul(replacement.len()))?;
        meter.work(references.saturating_mul(regex.names.len()))?;
        // Of several groups with one name, Go takes the first that matched.
        let by_name = |name: &str| {
            let mut named = (1..).zip(&regex.names).filter(|(_, own)| !name.is_empty() && *own == name);
            named.find_map(|(index, _)| groups.get_group(index).map(|_| index))
        };
        interpolate::string(
            replacement,
            |index, out| out.push_str(group(groups, index, text)),
            by_name,
            &mut out,
        );
        start = found.end();
        Ok(())
    })?;
    meter.write(&mut out, text.get(start..).or_undefined()?)?;
    Value::string(&out, meter)
}

/// The regular expression of a glob.
fn glob(pattern: &str, delimiters: &Value, meter: &Meter) -> Outcome<String> {
    let literal = |it: char| if it.is_ascii_punctuation() { format!("\\{it}") } else { it.to_string() };
    let mut ends = String::new();
    if !matches!(delimiters, Value::Null) {
        for delimiter in delimiters.items(Shape::Array)? {
            meter.write(&mut ends, &literal(delimiter.text()?.parse().or_undefined()?))?;
        }
        ends += if ends.is_empty() { "." } else { "" };
    }
    let any = if ends.is_empty() { ".".into() } else { format!("[^{ends}]") };
    let (mut out, mut open, mut characters) = (String::from("(?s)^(?:"), 0, pattern.chars().peekable());
    meter.work(pattern.len().saturating_mul(8 + any.len()))?;
    while let Some(character) = characters.next() {
        match character {
            '*' if characters.next_if_eq(&'*').is_some() => out += ".*",
            '*' => out += &format!("{any}*"),
            '?' => out += &any,
            '{' => (out, open) = (out + "(?:", open + 1),
            ',' if open > 0 => out += "|",
            '}' if open > 0 => (out, open) = (out + ")", open - 1),
            '[' => {
                out += if characters.next_if_eq(&'!').is_some() { "[^" } else { "[" };
                let mut members = Vec::new();
                while characters.next_if_eq(&']').is_none() {
                    characters.next_if_eq(&'\\');
                    members.push(characters.next().or_undefined()?);
                }
                // A class is one range, or a list.
                match members[..] {
                    [low, '-', high] => out += &format!("{}-{}", literal(low), literal(high)),
                    [] | [_, '-', ..] => return Err(Halt::Undefined),
                    _ => out.extend(members.into_iter().map(literal)),
                }
                out += "]";
            }
            '\\' => out.extend(characters.next().map(literal)),
            _ => out += &literal(character),
        }
    }
    // In OPA an open brace closes at the end, and a lone `?` or `[!…]` also matches nothing at all.
    let is_lone =
        pattern == "?" || (pattern.starts_with("[!") && pattern.find(']') == Some(pattern.len() - 1));
    Ok(out + &")".repeat(open) + if is_lone { ")?$" } else { ")$" })
}
