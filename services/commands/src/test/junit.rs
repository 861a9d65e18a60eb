//! The results as JUnit XML, which CI systems show as tests.

use std::fmt::Write as _;

use verdict_value::text::printable;

use super::suite::Outcome;
use crate::terminal::Exit;

pub fn xml(suites: &[(String, Vec<Outcome>)]) -> String {
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"verdict\" {}>\n",
        totals(suites.iter().flat_map(|(_, outcomes)| outcomes))
    );
    // Writing to a `String` cannot fail.
    for (suite, outcomes) in suites {
        let suite = escape(suite);
        let _ = writeln!(xml, "  <testsuite name=\"{suite}\" {}>", totals(outcomes.iter()));
        for Outcome { name, place, exit, details, time } in outcomes {
            let (name, time) = (escape(name), time.as_secs_f64());
            let _ = write!(xml, "    <testcase name=\"{name}\" classname=\"{suite}\" time=\"{time:.6}\">");
            if *exit != Exit::Yes {
                let element = if *exit == Exit::No { "failure" } else { "error" };
                let lines: Vec<String> =
                    [place].into_iter().chain(details).map(|line| escape(line)).collect();
                let message = lines.get(1).map_or("", String::as_str);
                let _ = write!(xml, "<{element} message=\"{message}\">{}</{element}>", lines.join("\n"));
            }
            xml.push_str("</testcase>\n");
        }
        xml.push_str("  </testsuite>\n");
    }
    xml + "</testsuites>\n"
}

fn totals<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> String {
    let mut counts = [0; 3];
    outcomes.for_each(|outcome| counts[outcome.exit as usize] += 1);
    format!("tests=\"{}\" failures=\"{}\" errors=\"{}\"", counts.iter().sum::<usize>(), counts[1], counts[2])
}

fn escape(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
