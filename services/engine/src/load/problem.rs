//! What is wrong with a file, and where.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use verdict_value::text::{printable, shorten};

/// Messages quote names from the file, which have no limit of their own.
const MAX_MESSAGE_BYTES: usize = 2048;

/// A file's name and decoded text.
#[derive(Debug)]
pub struct Source {
    /// What messages call it.
    pub name: String,
    /// Its content.
    pub text: String,
}

impl Source {
    /// The line and column of a byte offset, both counted from 1.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        (before.bytes().filter(|&byte| byte == b'\n').count() + 1, before[line_start..].chars().count() + 1)
    }

    /// From an offset to the end of its line.
    pub fn rest_of_line(&self, offset: usize) -> Range<usize> {
        let start = self.text.floor_char_boundary(offset);
        start..start + self.text[start..].lines().next().unwrap_or_default().trim_end().len()
    }
}

/// An error or a warning about a place in a file.
#[derive(Debug, Clone)]
pub struct Problem {
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// The file and the bytes of its text, unless the problem is with the set as a whole.
    pub place: Option<(Arc<Source>, Range<usize>)>,
}

impl Problem {
    /// A problem with no one place.
    pub fn new(message: impl AsRef<str>) -> Self {
        Self { message: tidy(message.as_ref()), hint: None, place: None }
    }

    /// A problem at an offset of a file.
    pub fn at(source: &Arc<Source>, offset: usize, message: impl AsRef<str>) -> Self {
        Self { place: Some((source.clone(), source.rest_of_line(offset))), ..Self::new(message) }
    }

    /// Adds what to do about it.
    pub fn hint(self, hint: impl AsRef<str>) -> Self {
        Self { hint: Some(tidy(hint.as_ref())), ..self }
    }

    /// Adds the right spelling, if one is near.
    pub fn suggest(self, spelling: Option<impl fmt::Display>) -> Self {
        match spelling {
            Some(spelling) => self.hint(format!("did you mean {spelling}?")),
            None => self,
        }
    }
}

fn tidy(text: &str) -> String {
    printable(&shorten(text, MAX_MESSAGE_BYTES)).into_owned()
}

/// One line: `file:line:column: message (hint)`.
impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((source, span)) = &self.place {
            let (line, column) = source.position(span.start);
            write!(formatter, "{}:{line}:{column}: ", printable(&source.name))?;
        }
        formatter.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(formatter, " ({hint})"))
    }
}

impl std::error::Error for Problem {}
