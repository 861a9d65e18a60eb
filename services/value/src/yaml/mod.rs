//! Users' files, read as kubectl reads them: each YAML or JSON document becomes JSON, and
//! remembers the line that every value came from.

mod repair;
mod scalar;
mod stream;
mod tree;
mod write;

use std::borrow::Cow;

use crate::json::Document;
pub(crate) use tree::first_document;
pub use write::write;

/// One document of a file.
#[derive(Debug, Clone)]
pub struct Converted {
    /// Its content.
    pub json: Document<'static>,
    origins: Origins,
}

#[derive(Debug, Clone)]
enum Origins {
    /// The file was JSON. For each run of it between white space, its offset in the JSON and in the file.
    Runs(Vec<(u32, u32)>),
    /// Offsets in the JSON, ascending, and the offset in the file of the key or item written there.
    Listed(Vec<(u32, u32)>),
}

impl Converted {
    /// The offset in the file of what stands at an offset of the JSON. For the value of a member, that of its key.
    pub fn origin(&self, json_offset: usize) -> usize {
        self.origins.of(json_offset)
    }
}

impl Origins {
    fn of(&self, json_offset: usize) -> usize {
        let (Self::Runs(origins) | Self::Listed(origins)) = self;
        let after = origins.partition_point(|&(offset, _)| offset as usize <= json_offset);
        let (start, origin) = origins.get(after.saturating_sub(1)).copied().unwrap_or_default();
        match self {
            Self::Runs(_) => origin as usize + json_offset.saturating_sub(start as usize),
            Self::Listed(_) => origin as usize,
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

/// What becomes of a key that one mapping has twice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RepeatedKeys {
    /// It is an error.
    #[default]
    Refused,
    /// As in kubectl and Helm.
    LastWins,
}

/// Reads every document that is not empty.
pub fn parse(text: &str) -> Result<Vec<Converted>, SyntaxError> {
    parse_with(text, RepeatedKeys::Refused)
}

/// As [`parse`], with a choice about repeated keys.
pub fn parse_with(text: &str, repeated_keys: RepeatedKeys) -> Result<Vec<Converted>, SyntaxError> {
    // As in kubectl, a leading bracket means JSON, unless the text only makes sense as YAML.
    if text.trim_start().starts_with(['{', '[']) {
        match stream::parse(text) {
            Ok(documents) => return Ok(documents),
            Err(error) => {
                return tree::convert(text, repeated_keys)
                    .map_err(|yaml| if yaml.offset > error.offset { yaml } else { error });
            }
        }
    }
    tree::convert(text, repeated_keys)
}
