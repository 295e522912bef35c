//! For a person: findings as a compiler shows them, the gravest last, then the coverage.

use std::fmt::Write;

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use tenantry_manifests::Span;

use super::{details, printable, summary};
use crate::{Finding, Place, Report, Severity};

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
    for finding in of(Severity::Warning).chain(of(Severity::Error)) {
        let _ = writeln!(out, "{}\n", renderer.render(&[group(finding)]));
    }
    for skipped in &report.coverage.skipped {
        let line = format!("not checked: {}: {}", skipped.place, skipped.reason);
        let _ = writeln!(out, "{}", printable(&line));
    }
    for note in &report.coverage.notes {
        let _ = writeln!(out, "{note}");
    }
    if let Some(gravest) = report.findings.iter().max_by_key(|finding| finding.severity) {
        let _ =
            writeln!(out, "For more on a check, run `tenantry explain {}`.", gravest.check.name);
    }
    let _ = writeln!(out, "{}", summary(report));
    out
}

fn group(finding: &Finding) -> Group<'_> {
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(printable(&finding.message)).id(finding.check.name);
    let mut group = match &finding.place {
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

fn snippet<'a>(
    span: &'a Span,
    kind: AnnotationKind,
    label: Option<&'a str>,
) -> Snippet<'a, Annotation<'a>> {
    let source = &span.source;
    let (start, end) = (span.bytes.start, span.bytes.start + span.text().trim_end().len());
    let first = source.line_of(start);
    let shown = source.line_range(first).start..source.line_range(source.line_of(end)).end;
    Snippet::source(&source.text()[shown.clone()])
        .path(printable(source.name()))
        .line_start(first)
        .annotation(kind.span(start - shown.start..end - shown.start).label(label))
}
