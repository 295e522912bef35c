//! Quotes parts of an expression in messages.

use crate::promql::{Expr, Matcher};

/// Some of an expression in backticks, short enough for a sentence.
pub(crate) fn quoted(text: &str) -> String {
    const MAX_LENGTH: usize = 60;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() <= MAX_LENGTH {
        return format!("`{text}`");
    }
    let (head, tail) =
        (text.floor_char_boundary(MAX_LENGTH - 25), text.ceil_char_boundary(text.len() - 20));
    format!("`{}...{}`", &text[..head], &text[tail..])
}

/// A comparison's operator and threshold.
pub(crate) fn test_of(comparison: &Expr) -> String {
    match comparison.binary().filter(|binary| !binary.left.is_scalar) {
        Some(binary) => quoted(comparison.slice(binary.op_at.0.start..comparison.span().end)),
        None => quoted(comparison.text()),
    }
}

/// One of a selector's matchers as it was written.
pub(crate) fn matcher_text(node: &Expr, matcher: &Matcher) -> String {
    match node.spans_of(matcher) {
        Some([label, _, value]) => quoted(node.slice(label.start..value.end)),
        None => quoted(&matcher.to_string()),
    }
}

/// A number with three significant digits.
pub(crate) fn rounded(number: f64) -> String {
    format!("{number:.2e}").parse::<f64>().unwrap_or(number).to_string()
}
