//! What the commands print. Colour is for terminals only, and a closed pipe is no error.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use miette::{
    GraphicalReportHandler, LabeledSpan, MietteDiagnostic, MietteError, MietteSpanContents, Severity,
    SourceCode, SourceSpan, SpanContents,
};
use verdict_engine::load::{LoadError, Problem};
use verdict_value::text::printable;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

/// A longer line of a file is minified, and is not shown.
pub const MAX_SHOWN_LINE_BYTES: usize = 200;

/// How a command ends. Of several results, the greatest counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// Allowed, equal or passed.
    #[default]
    Yes,
    /// Denied, different or failed.
    No,
    /// There is no answer.
    Error,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Text,
    /// One line per object
    Json,
}

/// Standard output. It keeps its first error for [`Out::finish`], so a reader that leaves early changes no exit status.
pub struct Out {
    stream: AutoStream<Box<dyn Write>>,
    state: io::Result<()>,
}

impl Out {
    pub fn new() -> Self {
        let buffered: Box<dyn Write> = Box::new(BufWriter::new(io::stdout()));
        Self { stream: AutoStream::new(buffered, AutoStream::choice(&io::stdout())), state: Ok(()) }
    }

    /// Users' text in the line must have gone through [`printable`] or [`paint`].
    pub fn line(&mut self, line: impl Display) {
        if self.state.is_ok() {
            self.state = writeln!(self.stream, "{line}");
        }
    }

    /// One line of JSON. What could drive a terminal is escaped, which changes no value.
    pub fn json(&mut self, value: &impl serde::Serialize) {
        let json = serde_json::to_string(value).unwrap_or_default();
        if printable(&json) == json {
            return self.line(json);
        }
        let escape = |c: char| match c.to_string() {
            text if printable(&text) == text => text,
            _ => format!("\\u{:04x}", u32::from(c)),
        };
        self.line(json.chars().map(escape).collect::<String>());
    }

    pub fn flush(&mut self) {
        if self.state.is_ok() {
            self.state = self.stream.flush();
        }
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        self.flush();
        match self.state {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                anyhow::bail!("cannot write the output: {error}")
            }
            _ => Ok(()),
        }
    }
}

/// The text, made safe to print, in a style.
pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}

/// `1 case`, `2 cases`.
pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// A line on standard error.
pub fn aside(line: impl Display) {
    // There is nowhere left to report that this failed.
    let _ = writeln!(anstream::stderr(), "{line}");
}

pub fn warn(problem: &Problem) {
    show(problem, Severity::Warning);
}

pub fn show_error(error: &anyhow::Error) {
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(LoadError(problems)), _) => problems.iter().for_each(|problem| show(problem, Severity::Error)),
        (_, Some(problem)) => show(problem, Severity::Error),
        _ => {
            let lines: Vec<_> =
                format!("{error:#}").lines().map(|line| printable(line).into_owned()).collect();
            aside(format_args!("{} {}", paint(BAD, "error:"), lines.join("\n")));
        }
    }
}

fn show(problem: &Problem, severity: Severity) {
    let (word, style) = if severity == Severity::Error { ("error:", BAD) } else { ("warning:", DOUBTFUL) };
    let drawn = io::IsTerminal::is_terminal(&io::stderr()).then(|| draw(problem, severity)).flatten();
    aside(drawn.unwrap_or_else(|| format!("{} {problem}", paint(style, word))));
}

/// The problem with its line of the file, if that is safe to show.
fn draw(problem: &Problem, severity: Severity) -> Option<String> {
    let (source, span) = problem.place.as_ref()?;
    let (number, line) = source.line_at(span.start);
    let text = &source.text[line.clone()];
    // A file that cannot be read has no objects to ask for their kind.
    let may_be_secret = ["Secret", "stringData"].iter().any(|word| source.text.contains(word));
    if may_be_secret || text.len() > MAX_SHOWN_LINE_BYTES || printable(text) != text || span.end > line.end {
        return None;
    }
    let diagnostic =
        MietteDiagnostic { help: problem.hint.clone(), ..MietteDiagnostic::new(&problem.message) }
            .with_severity(severity)
            .with_label(LabeledSpan::underline(span.start - line.start..span.end - line.start));
    let line = Line { file: printable(&source.name).into_owned(), number, text: text.to_owned() };
    let mut drawn = String::new();
    let report = miette::Report::new(diagnostic).with_source_code(line);
    GraphicalReportHandler::new().render_report(&mut drawn, report.as_ref()).ok()?;
    Some(drawn)
}

/// The one line of a file that miette may show.
struct Line {
    file: String,
    number: usize,
    text: String,
}

impl SourceCode for Line {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        _lines_before: usize,
        _lines_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let (text, whole) = (self.text.as_bytes(), (0..self.text.len()).into());
        Ok(Box::new(MietteSpanContents::new_named(
            self.file.clone(),
            text,
            whole,
            self.number - 1,
            span.offset(),
            1,
        )))
    }
}

#[cfg(test)]
mod tests {
    use verdict_engine::load::Manifest;

    use super::*;

    #[test]
    fn draws_the_line_of_a_problem_unless_the_file_may_hold_a_secret() {
        let drawn = |kind: &str| {
            let text = format!("kind: {kind}\nkey: neighbour\nkey: culprit\n");
            draw(&Manifest::read("a.yaml", text.as_bytes()).unwrap_err(), Severity::Error)
        };
        let shown = drawn("ConfigMap").unwrap();
        assert!(
            shown.contains("a.yaml:3:1") && shown.contains("culprit") && !shown.contains("neighbour"),
            "{shown}"
        );
        assert_eq!(drawn("Secret"), None);
    }
}
