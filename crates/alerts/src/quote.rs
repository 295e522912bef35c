//! Quotes parts of an expression in messages.

use crate::promql::Expr;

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
