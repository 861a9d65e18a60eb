//! JSON values that follow each other, as `jq`, `kubectl get --watch` and JSON Lines have them.
//!
//! Each loses its white space, so that a message which quotes a value reads the same as from YAML.

use super::{Converted, Origins, SyntaxError};
use crate::json::Document;

pub fn parse(text: &str) -> Result<Vec<Converted>, SyntaxError> {
    let mut documents = Vec::new();
    let mut start = 0;
    loop {
        let rest = text[start..].trim_ascii_start();
        start = text.len() - rest.len();
        if rest.is_empty() {
            return Ok(documents);
        }
        if rest.starts_with('#') {
            start += rest.find('\n').unwrap_or(rest.len());
            continue;
        }
        let (json, runs, end) = next_value(text, start);
        let origins = Origins::Runs(runs);
        let json = Document::from_string(json).map_err(|error| SyntaxError {
            message: error.fault.to_string(),
            offset: origins.of(error.offset),
        })?;
        documents.push(Converted { json, origins });
        start = end;
    }
}

/// Copies the text up to the bracket that closes the first one. Whether that is JSON is left to the parser.
fn next_value(text: &str, start: usize) -> (String, Vec<(u32, u32)>, usize) {
    let (mut json, mut runs) = (String::new(), Vec::new());
    let mut copy = |from: usize, to: usize| {
        let is_word = |c: char| !"{}[]:,\"".contains(c);
        // `1 2` must not become `12`.
        if json.ends_with(is_word) && text[from..to].starts_with(is_word) {
            json.push(' ');
        }
        if from < to {
            runs.push((json.len() as u32, from as u32));
            json.push_str(&text[from..to]);
        }
    };
    let (mut run_start, mut end, mut depth) = (start, text.len(), 0_usize);
    let (mut in_string, mut escaped) = (false, false);
    for (offset, byte) in (start..).zip(text[start..].bytes()) {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b' ' | b'\t' | b'\r' | b'\n' => copy(std::mem::replace(&mut run_start, offset + 1), offset),
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth > 1 => depth -= 1,
            b'}' | b']' => {
                end = offset + 1;
                break;
            }
            _ => {}
        }
    }
    copy(run_start, end);
    (json, runs, end)
}
