//! Fixes, made in the author's own text so that its layout stays.

use std::ops::Range;

use crate::promql::{Aggregate, Expr, Grouping, Kind, Matcher, Op, label_name, string_literal};

#[derive(Default)]
pub(crate) struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    pub(crate) fn of(at: Range<usize>, text: impl Into<String>) -> Self {
        Self::default().and(at, text)
    }

    pub(crate) fn and(mut self, at: Range<usize>, text: impl Into<String>) -> Self {
        self.0.push((at, text.into()));
        self
    }

    /// Outside whatever has been put around the same place so far.
    pub(crate) fn around(mut self, at: Range<usize>, before: &str, after: &str) -> Self {
        self.0.insert(0, (at.start..at.start, before.to_owned()));
        self.and(at.end..at.end, after)
    }

    /// The whole expression, edited. `None` if edits overlap.
    pub(crate) fn applied_to(mut self, root: &Expr) -> Option<String> {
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

/// Replaces a part of one of a selector's matchers.
pub(crate) fn in_matcher(
    node: &Expr,
    matcher: &Matcher,
    part: MatcherPart,
    text: &str,
) -> Option<Edits> {
    let [label, operator, value] = node.spans_of(matcher)?;
    Some(match part {
        MatcherPart::Label => Edits::of(label, label_name(text)),
        MatcherPart::Operator => Edits::of(operator, text),
        MatcherPart::Value => Edits::of(value, string_literal(text)),
    })
}

#[derive(Clone, Copy)]
pub(crate) enum MatcherPart {
    Label,
    Operator,
    Value,
}

/// As an operand of any operator.
pub(crate) fn operand(expr: &Expr) -> String {
    if expr.binary().is_some() { format!("({})", expr.text()) } else { expr.text().to_owned() }
}

pub(crate) fn label_list<'n>(names: impl IntoIterator<Item = &'n str>) -> String {
    format!("({})", names.into_iter().map(label_name).collect::<Vec<_>>().join(", "))
}

/// Makes an aggregation keep a label.
pub(crate) fn keeping(aggregate: &Aggregate, label: &str) -> Edits {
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

/// Wraps the instant selectors among `nodes` in a function of a range.
pub(crate) fn windowed<'e>(
    root: &Expr,
    nodes: impl IntoIterator<Item = &'e Expr>,
    function: &str,
    window: &str,
) -> Option<Edits> {
    let is_instant = |node: &&Expr| {
        node.is_in_rule_of(root) && node.selector().is_some_and(|selector| selector.range.is_none())
    };
    nodes.into_iter().filter(is_instant).try_fold(None, |edits: Option<Edits>, node| {
        let series = node.selector()?.series.0.clone();
        let edits = edits.unwrap_or_default().around(
            series,
            &format!("{function}("),
            &format!("[{window}]"),
        );
        Some(Some(edits.around(node.span(), "", ")")))
    })?
}

/// `histogram_quantile(95, ...)` as `histogram_quantile(0.95, ...)`.
pub(crate) fn rank_in_percent(node: &Expr) -> Option<Edits> {
    let rank =
        (node.argument_of("histogram_quantile").or_else(|| node.argument_of("quantile_over_time")))
            .or_else(|| {
                node.aggregate().filter(|aggregate| aggregate.op == "quantile")?.parameter.as_ref()
            })?;
    match rank.kind {
        Kind::Number(percent) if percent > 1.0 && percent <= 100.0 => {
            Some(Edits::of(rank.span(), ((percent * 1e4).round() / 1e6).to_string()))
        }
        _ => None,
    }
}

/// `a or b > 5` as `(a or b) > 5`, if `a` has no comparison of its own.
pub(crate) fn regrouped(root: &Expr) -> Option<Edits> {
    root.nodes().filter_map(Expr::binary).filter(|binary| binary.op == Op::Or).find_map(|or| {
        let test = or
            .right
            .binary()
            .filter(|binary| binary.as_test().is_some() && !or.right.is_parenthesised())?;
        let is_tested =
            or.left.binary().is_some_and(|binary| !matches!(binary.op, Op::Arithmetic(_) | Op::Or));
        let is_fallback = test.left.selectors().next().is_none();
        let both = or.left.span_with_parentheses().start..test.left.span_with_parentheses().end;
        let has_test = or.left.nodes().any(|node| {
            node.argument_of("absent").is_some()
                || node.binary().is_some_and(|binary| binary.as_test().is_some())
        });
        (!is_tested && (is_fallback || !has_test) && !test.left.is_scalar)
            .then(|| Edits::default().around(both, "(", ")"))
    })
}

/// The operand of the outermost `or`s that holds a node.
pub(crate) fn operand_with<'a>(root: &'a Expr, node: &Expr) -> &'a Expr {
    let holds = |side: &&Expr| side.nodes().any(|part| std::ptr::eq(part, node));
    let or = root.binary().filter(|binary| binary.op == Op::Or);
    let side = or.and_then(|or| [&or.left, &or.right].into_iter().find(holds));
    side.map_or(root, |side| operand_with(side, node))
}
