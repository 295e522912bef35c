//! GitHub Actions' workflow commands, which become annotations on a pull request.

use std::fmt::Write;

use super::{full_message, printable, summary};
use crate::{Place, Report, Severity};

pub(super) fn render(report: &Report) -> String {
    let mut out = String::new();
    for finding in &report.findings {
        let level = match finding.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Advice => "notice",
        };
        command(&mut out, level, &finding.place, finding.check.name, &full_message(finding));
    }
    for skipped in &report.coverage.skipped {
        command(&mut out, "notice", &skipped.place, "not checked", &skipped.reason);
    }
    for line in super::replay::lines(&report.replays)
        .iter()
        .chain(&report.coverage.notes)
        .chain([&summary(report)])
    {
        let _ = writeln!(out, "{line}");
    }
    out
}

fn command(out: &mut String, level: &str, place: &Place, title: &str, message: &str) {
    let file = escape(place.file()).replace(':', "%3A").replace(',', "%2C");
    let _ = write!(out, "::{level} file={file}");
    if let Some(span) = place.span() {
        let (start, end) = (span.start(), span.end());
        let _ = write!(out, ",line={},endLine={}", start.line, end.line);
        // GitHub takes columns only within one line.
        if start.line == end.line {
            let _ = write!(out, ",col={},endColumn={}", start.column, end.column);
        }
    }
    let _ = writeln!(out, ",title={title}::{}", escape(message));
}

fn escape(text: &str) -> String {
    printable(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"))
}
