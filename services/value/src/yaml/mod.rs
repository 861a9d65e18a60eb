//! Users' files, read as kubectl reads them: each YAML or JSON document becomes JSON, and
//! remembers the line that every value came from.

mod scalar;
mod tree;

use std::borrow::Cow;

use crate::json::{Document, JsonFault};

/// One document of a file.
#[derive(Debug, Clone)]
pub struct Converted {
    /// Its content.
    pub json: Document<'static>,
    origins: Origins,
}

#[derive(Debug, Clone)]
enum Origins {
    /// The file was JSON, and this document starts at that offset.
    Shifted(usize),
    /// Offsets in the JSON, ascending, and the offset in the file of the key or item written there.
    Listed(Vec<(u32, u32)>),
}

impl Converted {
    /// The offset in the file of what stands at an offset of the JSON. For the value of a member, that of its key.
    pub fn origin(&self, json_offset: usize) -> usize {
        match &self.origins {
            Origins::Shifted(start) => start + json_offset,
            Origins::Listed(origins) => {
                let after = origins.partition_point(|&(offset, _)| offset as usize <= json_offset);
                origins.get(after.saturating_sub(1)).map_or(0, |&(_, origin)| origin as usize)
            }
        }
    }
}

/// Why a file cannot be read. It quotes no value, as the file may hold a Secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SyntaxError {
    /// The cause.
    pub message: String,
    /// Where, in bytes of the decoded text.
    pub offset: usize,
}

/// Turns a file's bytes into text: UTF-8, or what its byte order mark says.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, SyntaxError> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let message = format!("the file is not valid {}; save it as UTF-8", encoding.name());
        return Err(SyntaxError { message, offset: text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0) });
    }
    Ok(text)
}

/// Reads every document that is not empty.
pub fn parse(text: &str) -> Result<Vec<Converted>, SyntaxError> {
    // As in kubectl, a leading brace means JSON, unless the text only makes sense as YAML.
    if text.trim_start().starts_with('{') {
        match parse_json_stream(text) {
            Ok(documents) => return Ok(documents),
            Err(error) => {
                return tree::convert(text)
                    .map_err(|yaml| if yaml.offset > error.offset { yaml } else { error });
            }
        }
    }
    tree::convert(text)
}

/// Reads JSON values that follow each other, as `jq` and `kubectl get --watch` print them.
fn parse_json_stream(text: &str) -> Result<Vec<Converted>, SyntaxError> {
    let mut documents = Vec::new();
    let mut start = 0;
    while start < text.len() {
        let rest = &text.as_bytes()[start..];
        let length = match Document::outline(rest, 0) {
            Err(error) if error.fault == JsonFault::TrailingText => error.offset,
            _ => rest.len(),
        };
        let json = Document::parse(&rest[..length]).map_err(|error| SyntaxError {
            message: error.fault.to_string(),
            offset: start + error.offset,
        })?;
        documents.push(Converted { json: json.into_owned(), origins: Origins::Shifted(start) });
        start += length;
    }
    Ok(documents)
}
