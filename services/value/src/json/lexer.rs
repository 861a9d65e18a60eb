//! The tokens of JSON. Each function takes the offset where its token starts and returns where it ends.

use wide::u8x16;

use super::{JsonError, JsonFault};

#[cold]
pub fn fail<T>(bytes: &[u8], offset: usize, fault: JsonFault) -> Result<T, JsonError> {
    let fault = if offset < bytes.len() { fault } else { JsonFault::Truncated };
    Err(JsonError { fault, offset: offset.min(bytes.len()) })
}

/// The next byte that is not white space, and its offset. The end of the text reads as 0.
#[inline(always)]
pub fn peek(bytes: &[u8], mut at: usize) -> (u8, usize) {
    loop {
        match bytes.get(at) {
            Some(&byte) if byte > b' ' => return (byte, at),
            Some(b' ' | b'\n' | b'\r' | b'\t') => at += 1,
            _ => return (0, at),
        }
    }
}

/// The end of a string, and whether it has escapes.
#[inline(always)]
pub fn string(bytes: &[u8], start: usize) -> Result<(usize, bool), JsonError> {
    let at = next_special(bytes, start + 1);
    if bytes.get(at) == Some(&b'"') { Ok((at + 1, false)) } else { Ok((escaped_string(bytes, at)?, true)) }
}

#[inline(never)]
fn escaped_string(bytes: &[u8], mut at: usize) -> Result<usize, JsonError> {
    loop {
        at += match &bytes[at..] {
            [b'"', ..] => return Ok(at + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) => 6,
            _ => return fail(bytes, at, JsonFault::BadString),
        };
        at = next_special(bytes, at);
    }
}

/// The offset of the next quote, backslash or control character, or of the end.
#[inline(always)]
fn next_special(bytes: &[u8], mut at: usize) -> usize {
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk::<16>) {
        let chunk = u8x16::from(*chunk);
        let special = chunk.simd_eq(u8x16::splat(b'"'))
            | chunk.simd_eq(u8x16::splat(b'\\'))
            | chunk.min(u8x16::splat(0x1f)).simd_eq(chunk);
        let mask = special.to_bitmask();
        if mask != 0 {
            return at + mask.trailing_zeros() as usize;
        }
        at += 16;
    }
    while bytes.get(at).is_some_and(|&byte| byte != b'"' && byte != b'\\' && byte > 0x1f) {
        at += 1;
    }
    at
}

#[inline]
pub fn number(bytes: &[u8], start: usize) -> Result<usize, JsonError> {
    let digits = |from: usize| match bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => fail(bytes, from, JsonFault::BadNumber),
        count => Ok(from + count),
    };
    let mut at = start + usize::from(bytes[start] == b'-');
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

#[inline(always)]
pub fn word(bytes: &[u8], start: usize, word: &[u8]) -> Result<usize, JsonError> {
    if bytes[start..].starts_with(word) {
        Ok(start + word.len())
    } else if word.starts_with(&bytes[start..]) {
        fail(bytes, bytes.len(), JsonFault::Truncated)
    } else {
        fail(bytes, start, JsonFault::ExpectedValue)
    }
}

/// Resolves the escapes of a string that [`string`] accepted. A lone surrogate becomes U+FFFD, which
/// is what the API server stores for it.
pub fn unescape(quoted: &str) -> String {
    let mut text = String::with_capacity(quoted.len());
    let mut rest = quoted;
    while let Some(at) = rest.find('\\') {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        if rest.starts_with("\\u") {
            let units = std::iter::from_fn(|| {
                let (hex, after) = rest.strip_prefix("\\u")?.split_at_checked(4)?;
                rest = after;
                u16::from_str_radix(hex, 16).ok()
            });
            text.extend(char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
            continue;
        }
        text.push(match rest.as_bytes()[1] {
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            itself => char::from(itself),
        });
        rest = &rest[2..];
    }
    text.push_str(rest);
    text
}
