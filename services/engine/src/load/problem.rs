//! What is wrong with a file, and where.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use verdict_value::text::{printable, shorten};

/// Messages quote names from the file, which have no limit of their own.
const MAX_MESSAGE_BYTES: usize = 2048;
/// Further into a line than this, which only minified JSON goes, columns are counted in bytes.
const MAX_COUNTED_LINE_BYTES: usize = 4096;

/// A file's name and decoded text.
#[derive(Debug)]
pub struct Source {
    /// What messages call it.
    pub name: String,
    /// Its content.
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub(super) fn new(name: &str, text: String) -> Self {
        Self { name: name.to_owned(), text, line_starts: OnceLock::new() }
    }

    /// The line and column of a byte offset, both counted from 1.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let offset = self.text.floor_char_boundary(offset);
        let (number, line) = self.line_at(offset);
        let before = &self.text[line.start..offset];
        (
            number,
            1 + if before.len() > MAX_COUNTED_LINE_BYTES { before.len() } else { before.chars().count() },
        )
    }

    /// The number of the line that holds an offset, and its bytes less the white space at its end.
    pub fn line_at(&self, offset: usize) -> (usize, Range<usize>) {
        let starts = self.line_starts.get_or_init(|| {
            [0].into_iter().chain(self.text.match_indices('\n').map(|(newline, _)| newline + 1)).collect()
        });
        let number = starts.partition_point(|&start| start <= offset);
        let (start, next) = (starts[number - 1], starts.get(number).copied().unwrap_or(self.text.len()));
        (number, start..start + self.text[start..next].trim_end().len())
    }

    /// From an offset to the end of its line.
    pub fn rest_of_line(&self, offset: usize) -> Range<usize> {
        let start = self.text.floor_char_boundary(offset);
        start..self.line_at(start).1.end.max(start)
    }

    /// `file:line:column`, safe to print.
    pub fn label(&self, offset: usize) -> String {
        let (line, column) = self.position(offset);
        format!("{}:{line}:{column}", printable(&self.name))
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
            write!(formatter, "{}: ", source.label(span.start))?;
        }
        formatter.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(formatter, " ({hint})"))
    }
}

impl std::error::Error for Problem {}
