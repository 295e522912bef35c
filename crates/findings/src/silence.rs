//! `# tenantry: ignore CHECK`, in a rule or on the lines just above it.

use tenantry_manifests::Span;

use crate::Finding;

/// A longer line holds many rules, as JSON does, so a comment there is about none in particular.
const MAX_LINE_BYTES: usize = 4096;

pub(crate) fn is_silenced(finding: &Finding) -> bool {
    let Some(scope) = &finding.scope else { return false };
    let is_long =
        |offset| scope.source.line_range(scope.source.line_of(offset)).len() > MAX_LINE_BYTES;
    let silences = |line| ignored_checks(line).any(|name| name == finding.check.name);
    if is_long(scope.bytes.start) || is_long(scope.bytes.end) {
        scope.text().lines().any(silences)
    } else {
        lines_of(scope).any(silences)
    }
}

/// A scope's own lines, and the comments that go with it. One that is indented like a rule's fields
/// belongs to the rule above it, and one that is indented less to the rule below.
fn lines_of(scope: &Span) -> impl Iterator<Item = &str> {
    let source = &scope.source;
    let end = scope.bytes.start + scope.text().trim_end().len();
    let (first, last) = (source.line_of(scope.bytes.start), source.line_of(end));
    let field_indent = scope.bytes.start - source.line_range(first).start;
    let is_comment = |line: &str| line.trim_start().starts_with('#');
    let is_among_fields = move |line: &str| line.len() - line.trim_start().len() >= field_indent;
    let opens_item = |line: &str| line.trim_start().starts_with('-') && !line.starts_with("---");

    let mut is_inside = field_indent == 0 || !opens_item(source.line(first));
    let above = (1..first).rev().map(|line| source.line(line)).take_while(move |line| {
        if is_inside && field_indent > 0 && opens_item(line) {
            is_inside = false;
            return true;
        }
        is_comment(line) && (is_inside || !is_among_fields(line))
    });
    let below = source.text()[end..].lines().skip(1);
    let below =
        below.take_while(move |line| field_indent > 0 && is_comment(line) && is_among_fields(line));
    above.chain((first..=last).map(|line| source.line(line))).chain(below)
}

/// The names in a line's directive. What follows them is the author's reason.
fn ignored_checks(line: &str) -> impl Iterator<Item = &str> {
    let names = line.split('#').skip(1).find_map(|comment| {
        comment.trim_start().strip_prefix("tenantry:")?.trim_start().strip_prefix("ignore ")
    });
    let names = names.map(|names| names.split(" --").next().unwrap_or(names));
    names.unwrap_or_default().split(',').filter_map(|name| name.split_whitespace().next())
}
