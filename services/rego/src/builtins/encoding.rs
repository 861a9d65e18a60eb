//! JSON, YAML, base64, hex and URL queries.

use std::collections::HashMap;

use base64::Engine;
use base64::alphabet::{Alphabet, STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig, general_purpose};
use verdict_value::embedded::{self, Unreadable};

use super::{Builtin, builtin, print, truth};
use crate::convert::whole;
use crate::meter::{Halt, Meter, OrUndefined, Outcome, defined, require};
use crate::value::Value;

/// The most memory that a byte of JSON takes as values, as in `[[],[],…]`.
const BYTES_PER_JSON_BYTE: usize = 32;
const WORK_PER_YAML_BYTE: usize = 20;

pub static ALL: &[Builtin] = &[
    builtin("json.marshal", 1, |a, m| {
        let mut text = String::new();
        print::json(&a[0], &mut text, m)?;
        Value::string(&text, m)
    }),
    builtin("json.unmarshal", 1, |a, m| from_json(&a[0], m)),
    builtin("json.is_valid", 1, |a, m| truth(defined(from_json(&a[0], m))?.is_some())),
    builtin("yaml.unmarshal", 1, |a, m| from_yaml(&a[0], m)),
    builtin("yaml.is_valid", 1, |a, m| truth(defined(from_yaml(&a[0], m))?.is_some())),
    builtin("base64.encode", 1, |a, m| Value::string(&general_purpose::STANDARD.encode(a[0].text()?), m)),
    builtin("base64url.encode", 1, |a, m| Value::string(&general_purpose::URL_SAFE.encode(a[0].text()?), m)),
    builtin("base64url.encode_no_pad", 1, |a, m| {
        Value::string(&general_purpose::URL_SAFE_NO_PAD.encode(a[0].text()?), m)
    }),
    builtin("base64.decode", 1, |a, m| from_base64(&a[0], &STANDARD, DecodePaddingMode::RequireCanonical, m)),
    builtin("base64url.decode", 1, |a, m| from_base64(&a[0], &URL_SAFE, DecodePaddingMode::Indifferent, m)),
    builtin("base64.is_valid", 1, |a, m| {
        truth(defined(from_base64(&a[0], &STANDARD, DecodePaddingMode::RequireCanonical, m))?.is_some())
    }),
    builtin("hex.encode", 1, |a, m| Value::string(&hex(a[0].text()?, m)?, m)),
    builtin("hex.decode", 1, |a, m| {
        m.work(a[0].text()?.len())?;
        from_bytes(&a[0].text()?.as_bytes().chunks(2).map(from_hex).collect::<Outcome<Vec<_>>>()?, m)
    }),
    builtin("urlquery.encode", 1, |a, m| {
        m.work(a[0].text()?.len() * 8)?;
        let encoded = a[0].text()?.bytes().map(|byte| match byte {
            b' ' => "+".into(),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        });
        Value::string(&encoded.collect::<String>(), m)
    }),
    builtin("urlquery.decode", 1, |a, m| {
        m.work(a[0].text()?.len())?;
        let text = a[0].text()?.replace('+', " ");
        let mut parts = text.as_bytes().split(|byte| *byte == b'%');
        let mut bytes = parts.next().unwrap_or_default().to_vec();
        for part in parts {
            let (digits, rest) = part.split_at_checked(2).or_undefined()?;
            bytes.push(from_hex(digits)?);
            bytes.extend(rest);
        }
        from_bytes(&bytes, m)
    }),
];

pub fn hex(text: &str, meter: &Meter) -> Outcome<String> {
    meter.reserve(2 * text.len())?;
    meter.work(text.len())?;
    Ok(text
        .bytes()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|it| char::from_digit(it.into(), 16))
        .collect())
}

fn from_hex(digits: &[u8]) -> Outcome<u8> {
    require(digits.len() == 2)?;
    digits
        .iter()
        .try_fold(0, |byte, digit| Some(byte * 16 + char::from(*digit).to_digit(16)? as u8))
        .or_undefined()
}

fn from_bytes(bytes: &[u8], meter: &Meter) -> Outcome<Value> {
    Value::string(&String::from_utf8_lossy(bytes), meter)
}

fn from_base64(
    text: &Value,
    alphabet: &Alphabet,
    padding: DecodePaddingMode,
    meter: &Meter,
) -> Outcome<Value> {
    meter.work(text.text()?.len() / 2)?;
    let config =
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true).with_decode_padding_mode(padding);
    from_bytes(
        &GeneralPurpose::new(alphabet, config)
            .decode(text.text()?.replace(['\r', '\n'], ""))
            .or_undefined()?,
        meter,
    )
}

fn from_json(text: &Value, meter: &Meter) -> Outcome<Value> {
    meter.reserve(text.text()?.len() * BYTES_PER_JSON_BYTE)?;
    Ok(whole(embedded::json(text.text()?).map_err(halt)?.root()))
}

/// To be undefined would switch a rule off for a text that OPA reads.
fn halt(cause: Unreadable) -> Halt {
    match cause {
        Unreadable::Invalid => Halt::Undefined,
        Unreadable::Unsupported => Halt::Exhausted("the forms of JSON and YAML"),
    }
}

/// The most times that aliases can multiply a text, known before the parser expands them.
fn alias_growth(text: &str) -> usize {
    let names = |sign| {
        let rests = text.split(sign).skip(1);
        rests.filter_map(|rest| rest.split([' ', '\t', '\r', '\n', ',', '[', ']', '{', '}', '&', '*']).next())
    };
    // For each name: how often it is defined, and how many copies of it there are.
    let mut anchors: HashMap<&str, (u32, usize)> = HashMap::new();
    names('&').filter(|name| !name.is_empty()).for_each(|name| anchors.entry(name).or_insert((0, 1)).0 += 1);
    names('*').for_each(|name| anchors.get_mut(name).into_iter().for_each(|anchor| anchor.1 += 1));
    anchors.into_values().map(|(times, copies)| copies.saturating_pow(times)).fold(1, usize::saturating_mul)
}

fn from_yaml(text: &Value, meter: &Meter) -> Outcome<Value> {
    meter.work(text.text()?.len() * WORK_PER_YAML_BYTE)?;
    meter.reserve(text.text()?.len() * BYTES_PER_JSON_BYTE)?;
    meter.reserve(text.text()?.len().saturating_mul(alias_growth(text.text()?)))?;
    let Some(document) = embedded::yaml(text.text()?).map_err(halt)? else { return Ok(Value::Null) };
    // Aliases make the document larger than its text.
    meter.reserve(document.root().raw().len().saturating_sub(text.text()?.len()) * BYTES_PER_JSON_BYTE)?;
    Ok(whole(document.root()))
}
