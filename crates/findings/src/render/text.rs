//! For a person: findings as a compiler shows them, the most severe last, then the coverage.

use std::collections::BTreeMap;
use std::fmt::Write;

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use tenantry_manifests::Span;

use super::{details, printable, summary};
use crate::{Finding, NotChecked, Place, Report, Severity};

/// A line that is pasted into every rule would otherwise bury all other warnings.
const SHOWN_IN_FULL: usize = 3;
/// How much of a very long line is shown on each side of a finding.
const MAX_CONTEXT_BYTES: usize = 1000;

pub(super) fn render(report: &Report, colour: bool) -> String {
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    let of = |severity| report.findings.iter().filter(move |found| found.severity == severity);
    let mut out = String::new();
    for advice in of(Severity::Advice) {
        let line = format!("advice[{}]: {}: {}", advice.check.name, advice.place, advice.message);
        let _ = writeln!(out, "{}", printable(&line));
    }
    if !out.is_empty() {
        out.push('\n');
    }
    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for warning in of(Severity::Warning) {
        let is_repeat = warning.place.span().is_some_and(|span| {
            let same = alike.entry((warning.check.name, span.text())).or_default();
            same.push(warning);
            same.len() > SHOWN_IN_FULL
        });
        if !is_repeat {
            let _ = writeln!(out, "{}\n", renderer.render(&[group(warning)]));
        }
    }
    for ((check, text), same) in alike.iter().filter(|(_, same)| same.len() > SHOWN_IN_FULL) {
        list_repeats(&mut out, check, text, &same[SHOWN_IN_FULL..]);
    }
    for error in of(Severity::Error) {
        let _ = writeln!(out, "{}\n", renderer.render(&[group(error)]));
    }
    let replays = super::replay::lines(&report.replays);
    if !replays.is_empty() {
        let _ = writeln!(out, "{}\n", replays.join("\n"));
    }
    out += &super::connections(report);
    list_skipped(&mut out, &report.coverage.skipped);
    for note in &report.coverage.notes {
        let _ = writeln!(out, "{note}");
    }
    if let Some(most_severe) = report.findings.iter().max_by_key(|finding| finding.severity) {
        let _ = writeln!(
            out,
            "For more on a check, run `tenantry explain {}`.",
            most_severe.check.name
        );
    }
    let _ = writeln!(out, "{}", summary(report));
    out
}

/// A server that is down gives every rule the same reason, which is shown only a few times.
fn list_skipped(out: &mut String, skipped: &[NotChecked]) {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for NotChecked { place, reason } in skipped {
        let of_server = reason.find(": the server").map(|start| &reason[start + 2..]);
        let is_repeat = of_server.is_some_and(|cause| {
            *counts.entry(cause).and_modify(|count| *count += 1).or_insert(1) > SHOWN_IN_FULL
        });
        if !is_repeat {
            let _ = writeln!(out, "{}", printable(&format!("not checked: {place}: {reason}")));
        }
    }
    for (cause, count) in counts.into_iter().filter(|(_, count)| *count > SHOWN_IN_FULL) {
        let _ = writeln!(
            out,
            "not checked: {} more rules: {}",
            count - SHOWN_IN_FULL,
            printable(cause)
        );
    }
}

fn list_repeats(out: &mut String, check: &str, text: &str, repeats: &[&Finding]) {
    let text = printable(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    let _ = writeln!(out, "warning[{check}]: {} more like those above, at `{text}`", repeats.len());
    for in_file in repeats.chunk_by(|a, b| a.place.file() == b.place.file()) {
        let subjects = in_file.iter().map(|finding| {
            let line = finding.place.start().map_or(0, |start| start.line);
            format!("{} (line {line})", finding.subject)
        });
        let subjects = subjects.collect::<Vec<_>>().join(", ");
        let _ =
            writeln!(out, "  {}", printable(&format!("{}: {subjects}", in_file[0].place.file())));
    }
    out.push('\n');
}

fn group(finding: &Finding) -> Group<'_> {
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(printable(&finding.message)).id(finding.check.name);
    let mut group = match &finding.place {
        Place::Text(span) if is_cut(span) => {
            let start = span.start();
            let origin = Origin::path(printable(span.source.name()))
                .line(start.line)
                .char_column(start.column);
            title.element(origin).element(snippet(span, AnnotationKind::Primary, None))
        }
        Place::Text(span) => title.element(snippet(span, AnnotationKind::Primary, None)),
        Place::Named(name) => title.element(Origin::path(printable(name))),
    };
    if let Some((span, label)) = &finding.related {
        group = group.element(snippet(span, AnnotationKind::Context, Some(label)));
    }
    group.elements(details(finding).into_iter().map(|(heading, text)| {
        let lines: Vec<_> = text.lines().map(|line| printable(&line.replace('\t', " "))).collect();
        Level::NOTE.with_name(heading).message(lines.join("\n"))
    }))
}

/// Whether the start of the span's line is left out, so that a snippet would give the wrong column.
fn is_cut(span: &Span) -> bool {
    span.bytes.start - span.source.line_range(span.source.line_of(span.bytes.start)).start
        > MAX_CONTEXT_BYTES
}

fn snippet<'a>(
    span: &'a Span,
    kind: AnnotationKind,
    label: Option<&'a str>,
) -> Snippet<'a, Annotation<'a>> {
    let source = &span.source;
    let (start, end) = (span.bytes.start, span.bytes.start + span.text().trim_end().len());
    let first = source.line_of(start);
    let text = source.text();
    let shown = source
        .line_range(first)
        .start
        .max(text.floor_char_boundary(start.saturating_sub(MAX_CONTEXT_BYTES)))
        ..source
            .line_range(source.line_of(end))
            .end
            .min(text.floor_char_boundary(end + MAX_CONTEXT_BYTES));
    Snippet::source(&text[shown.clone()])
        .path((!is_cut(span)).then(|| printable(source.name())))
        .line_start(first)
        .annotation(kind.span(start - shown.start..end - shown.start).label(label))
}
