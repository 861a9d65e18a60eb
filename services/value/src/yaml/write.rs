//! From JSON to block-style YAML, for people to read.

use super::scalar::{self, Plain};
use crate::json::{Kind, Value};
use crate::text::json_string;

/// Anything indented further stays JSON, so that the text grows no faster than the value.
const MAX_INDENT: usize = 128;

/// The value as YAML, ending in a newline.
pub fn write(value: Value<'_>) -> String {
    let mut yaml = String::new();
    block(&mut yaml, value, 0);
    yaml
}

/// Continues the current line, which has been indented already.
fn block(yaml: &mut String, value: Value<'_>, indent: usize) {
    if !is_block(value, indent) {
        yaml.push_str(&value.as_str().map_or_else(|| value.raw().to_owned(), string));
        return yaml.push('\n');
    }
    let children = value
        .items()
        .map(|item| (None, item))
        .chain(value.members().map(|(key, member)| (Some(key), member)));
    for (position, (key, child)) in children.enumerate() {
        yaml.extend(std::iter::repeat_n(' ', if position == 0 { 0 } else { indent }));
        yaml.push_str(&match key {
            None => "- ".to_owned(),
            Some(key) if is_block(child, indent + 2) => format!("{}:\n{:indent$}  ", string(key), ""),
            Some(key) => format!("{}: ", string(key)),
        });
        block(yaml, child, indent + 2);
    }
}

fn is_block(value: Value<'_>, indent: usize) -> bool {
    matches!(value.kind(), Kind::Array | Kind::Object) && !value.is_empty() && indent <= MAX_INDENT
}

fn string(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@=+".contains(c))
        && !text.ends_with(':')
        && scalar::resolve(text) == Plain::Text;
    if is_plain { text.to_owned() } else { json_string(text) }
}
