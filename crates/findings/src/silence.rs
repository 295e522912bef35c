//! `# tenantry: ignore CHECK`, in a rule or on the lines just above it.

use tenantry_manifests::Span;

use crate::Finding;

pub(crate) fn is_silenced(finding: &Finding) -> bool {
    finding.scope.as_ref().is_some_and(|scope| {
        lines_of(scope).flat_map(ignored_checks).any(|name| name == finding.check.name)
    })
}

fn lines_of(scope: &Span) -> impl Iterator<Item = &str> {
    let source = &scope.source;
    let first = source.line_of(scope.bytes.start);
    let last = source.line_of(scope.bytes.start + scope.text().trim_end().len());
    // A comment that is indented further than the rule's own fields ends the rule before.
    let indent = scope.bytes.start - source.line_range(first).start;
    let leads_in = move |line: &&str| {
        let text = line.trim_start();
        let comment = text.strip_prefix('-').unwrap_or(text).trim_start();
        line.len() - text.len() <= indent && (text == "-" || comment.starts_with('#'))
    };
    let above = (1..first).rev().map(|line| source.line(line)).take_while(leads_in);
    above.chain((first..=last).map(|line| source.line(line)))
}

/// The names in a line's directive. What follows them is the author's reason.
fn ignored_checks(line: &str) -> impl Iterator<Item = &str> {
    let names = line.split('#').skip(1).find_map(|comment| {
        comment.trim_start().strip_prefix("tenantry:")?.trim_start().strip_prefix("ignore ")
    });
    let names = names.map(|names| names.split(" --").next().unwrap_or(names));
    names.unwrap_or_default().split(',').filter_map(|name| name.split_whitespace().next())
}
