//! Corrections, made in the author's own text so that its layout stays.

use std::ops::Range;

use crate::promql::{Aggregate, Expr, Grouping};

#[derive(Default)]
pub(super) struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    pub(super) fn of(at: Range<usize>, text: impl Into<String>) -> Self {
        Self::default().and(at, text)
    }

    pub(super) fn and(mut self, at: Range<usize>, text: impl Into<String>) -> Self {
        self.0.push((at, text.into()));
        self
    }

    /// Outside whatever has been put around the same place so far.
    pub(super) fn around(mut self, at: Range<usize>, before: &str, after: &str) -> Self {
        self.0.insert(0, (at.start..at.start, before.to_owned()));
        self.and(at.end..at.end, after)
    }

    /// The whole expression, edited. `None` if edits overlap.
    pub(super) fn applied_to(mut self, root: &Expr) -> Option<String> {
        self.0.sort_by_key(|(at, _)| (at.start, at.end));
        let whole = root.span_with_parentheses();
        let (mut text, mut done) = (String::new(), whole.start);
        for (at, new) in self.0 {
            text += root.slice(done..Some(at.start).filter(|&start| start >= done)?);
            text += &new;
            done = at.end;
        }
        Some(text + root.slice(done..whole.end))
    }
}

/// As an operand of any operator.
pub(super) fn operand(expr: &Expr) -> String {
    if expr.binary().is_some() { format!("({})", expr.text()) } else { expr.text().to_owned() }
}

pub(super) fn label_list<'n>(names: impl IntoIterator<Item = &'n str>) -> String {
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let written = |name| if is_plain(name) { name.to_owned() } else { format!("{name:?}") };
    format!("({})", names.into_iter().map(written).collect::<Vec<_>>().join(", "))
}

/// Makes an aggregation keep a label.
pub(super) fn keeping(aggregate: &Aggregate, label: &str) -> Edits {
    let others =
        aggregate.grouping.names().iter().map(String::as_str).filter(|name| *name != label);
    let clause = match aggregate.grouping {
        Grouping::Only(_) => format!("by {}", label_list(others.chain([label]))),
        Grouping::Except(_) => format!("without {}", label_list(others)),
    };
    let at = aggregate.grouping_at.0.clone();
    let clause = if at.is_empty() { format!(" {clause} ") } else { clause };
    Edits::of(at, clause)
}
