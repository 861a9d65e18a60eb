//! Showing errors and warnings, with the line of the file where that is safe.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use miette::{
    GraphicalReportHandler, LabeledSpan, MietteDiagnostic, MietteError, MietteSpanContents, Severity,
    SourceCode, SourceSpan, SpanContents,
};
use verdict_engine::load::{LoadError, Problem};
use verdict_value::text::printable;

use crate::terminal::{BAD, DOUBTFUL, MAX_SHOWN_LINE_BYTES, aside, paint};

static HAS_WARNED: AtomicBool = AtomicBool::new(false);

pub fn has_warned() -> bool {
    HAS_WARNED.load(Relaxed)
}

pub fn warn(problem: &Problem) {
    HAS_WARNED.store(true, Relaxed);
    show(problem, Severity::Warning);
}

/// Prints why a command failed.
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
