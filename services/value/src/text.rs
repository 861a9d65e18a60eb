//! Keeping users' text as text in messages, logs, terminals and JSON.

use std::borrow::Cow;

/// The text with control and direction-changing characters spelled as escapes, so that it can
/// neither start a line of its own nor drive a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.bytes().all(|byte| (b' '..0x7f).contains(&byte)) || !text.contains(is_active) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_active(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

/// At most `max_bytes` of the text, ending in `...` if any was cut.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}...", &text[..text.floor_char_boundary(max_bytes.saturating_sub(3))]))
}

/// Appends the text as a JSON string.
pub fn push_json_string(json: &mut Vec<u8>, text: &str) {
    // Writing to a `Vec` cannot fail.
    let _ = serde_json::to_writer(json, text);
}

/// The text as a JSON string, which is also a CEL string literal of the same value.
pub fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
