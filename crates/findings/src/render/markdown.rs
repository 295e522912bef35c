//! For a pull request's comment: the most severe findings first, and short enough to be posted.

use std::fmt::Write;

use super::{details, printable, summary};
use crate::{Finding, Report};

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_FINDINGS_BYTES: usize = 40_000;
const MAX_LIST_BYTES: usize = 10_000;

pub(super) fn render(report: &Report) -> String {
    let title = match (report.findings.len(), &report.coverage.base) {
        (0, _) if report.coverage.is_empty() => "nothing was checked".to_owned(),
        (count, Some(_)) => format!("this change brings {}", findings(count)),
        (count, None) => findings(count),
    };
    let mut out = format!("### tenantry: {title}\n\n");
    let mut sorted: Vec<_> = report.findings.iter().collect();
    sorted.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let connections = super::connections(report);
    let items =
        within(MAX_FINDINGS_BYTES.saturating_sub(connections.len()), sorted.into_iter().map(item));
    if !items.is_empty() {
        let _ = writeln!(out, "{items}");
    }
    if let Some((heading, lines)) = super::replay::lines(&report.replays).split_first() {
        let _ = writeln!(out, "{heading}\n");
        if !lines.is_empty() {
            let _ = writeln!(
                out,
                "{}\n",
                fenced(&within(
                    MAX_LIST_BYTES,
                    lines.iter().map(|line| format!("{}\n", line.trim_start()))
                ))
            );
        }
    }
    out += &connections;
    let skipped = &report.coverage.skipped;
    if !skipped.is_empty() {
        let lines = skipped.iter().map(|skipped| {
            format!("- {}: {}\n", escaped(&skipped.place.to_string()), prose(&skipped.reason))
        });
        let _ = writeln!(
            out,
            "<details><summary>Not checked: {}</summary>\n\n{}\n</details>\n",
            skipped.len(),
            within(MAX_LIST_BYTES, lines)
        );
    }
    for line in report.coverage.notes.iter().chain([&summary(report)]) {
        let _ = writeln!(out, "{}", prose(line));
    }
    out
}

fn findings(count: usize) -> String {
    if count == 0 { "no findings".to_owned() } else { super::counted(count, "findings") }
}

fn item(finding: &Finding) -> String {
    let place = escaped(&finding.place.to_string());
    let mut text = format!(
        "- **{}** `{}` at {place}: {}\n",
        finding.severity,
        finding.check.name,
        prose(&finding.message)
    );
    for (heading, detail) in details(finding) {
        let _ = match heading {
            "note" => writeln!(text, "\n  It {}.", prose(&detail)),
            _ => writeln!(text, "\n  {heading}:\n  {}", fenced(&detail).replace('\n', "\n  ")),
        };
    }
    text
}

/// As many whole items as fit, and the number of the rest.
fn within(limit: usize, items: impl ExactSizeIterator<Item = String>) -> String {
    let (mut text, total) = (String::new(), items.len());
    for (shown, item) in items.enumerate() {
        if text.len() + item.len() > limit {
            return format!("{text}- and {} more\n", total - shown);
        }
        text += &item;
    }
    text
}

fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    let lines: Vec<_> = text.lines().map(|line| printable(&line.replace('\t', " "))).collect();
    format!("{fence}\n{}\n{fence}", lines.join("\n"))
}

/// A message, in which only pairs of backticks are markup.
fn prose(text: &str) -> String {
    let parts: Vec<_> = text.split('`').collect();
    if parts.len() % 2 == 0 || text.contains("``") {
        return escaped(text);
    }
    let marked = parts.iter().enumerate().map(|(index, part)| {
        if index % 2 == 1 { format!("`{}`", printable(part)) } else { escaped(part) }
    });
    marked.collect()
}

/// Text that makes no markup, link or mention.
fn escaped(text: &str) -> String {
    let mut out = String::new();
    for character in printable(text).chars() {
        match character {
            '@' | '#' => out.extend([character, '\u{200b}']),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '~' | '|' | '$' => {
                out.extend(['\\', character]);
            }
            _ => out.push(character),
        }
    }
    out.replace("://", ":\u{200b}//").replace("www.", "www\u{200b}.")
}
