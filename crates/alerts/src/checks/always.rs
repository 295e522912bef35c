//! Alerts that fire whatever the data says. An alert fires for every series that its expression
//! returns, of any value.

use tenantry_findings::{Check, Severity};

use super::edit::{Edits, operand};
use super::quoted;
use crate::analysis::{Branch, Reading, Shape};
use crate::catalogue::{BOOL_COMPARISON, CONSTANT, NO_CONDITION, PHANTOM_SERIES};
use crate::promql::{Comparison, Expr, Kind, Op};

pub(super) struct Always<'a> {
    pub check: &'static Check,
    pub severity: Severity,
    pub at: &'a Expr,
    pub why: String,
    /// It fires even if no series exists.
    pub is_certain: bool,
    branch: Box<Branch<'a>>,
}

/// Whether the alert is a dead man's switch.
pub(super) fn is_meant_to(name: &str, root: &Expr) -> bool {
    const NAMES: &[&str] = &["watchdog", "deadman", "deadmen", "alwaysfir", "alwayson", "snitch"];
    const IF_CONSTANT: &[&str] = &["heartbeat", "canary", "keepalive", "always"];
    const OF_FAILURE: &[&str] =
        &["missing", "absent", "down", "stale", "fail", "late", "overdue", "not"];
    let name: String =
        name.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_constant = root.selectors().next().is_none();
    root.argument_of("vector").is_some_and(|value| value.kind == Kind::Number(1.0))
        || (has_any(NAMES) && (is_constant || !has_any(OF_FAILURE)))
        || (has_any(IF_CONSTANT) && is_constant)
        || name == "heartbeat"
}

pub(super) fn find<'a>(root: &'a Expr, shape: &Shape<'a>) -> Option<Always<'a>> {
    let found = shape.branches.iter().filter_map(|branch| judge(root, shape, branch));
    found.min_by_key(|always| std::cmp::Reverse(always.severity))
}

fn judge<'a>(root: &'a Expr, shape: &Shape<'a>, branch: &Branch<'a>) -> Option<Always<'a>> {
    let always = |check, severity, at, why| {
        Some(Always {
            check,
            severity,
            at,
            why,
            is_certain: shape.is_certain(),
            branch: Box::new(branch.clone()),
        })
    };
    if !branch.gates.is_empty() && !branch.is_always_there {
        return None;
    }
    if let Some(test) = branch.untested_bool {
        let why = "with `bool` a comparison drops no series, and a value of 0 fires just as 1 does";
        return always(&BOOL_COMPARISON, Severity::Error, test, why.to_owned());
    }
    let passes = branch
        .idle_test
        .map(|test| format!(", and it passes {}", test_of(test)))
        .unwrap_or_default();
    if let Some(or) = branch.fallback_of.and_then(Expr::binary) {
        let fallback = quoted(or.right.text());
        let why = if branch.is_always_there && branch.reading == Reading::Constant {
            format!(
                "{fallback} does not have the labels of the real series, so `or` keeps it beside them{passes}"
            )
        } else if shape.is_certain() {
            format!(
                "{fallback} stands in whenever the left side is empty{passes}, so there is always a result"
            )
        } else {
            return None;
        };
        return always(&PHANTOM_SERIES, Severity::Error, &or.right, why);
    }
    if !branch.gates.is_empty() {
        let why =
            format!("what {} looks for can never exist", quoted(branch.gates.last()?.at.text()));
        return always(&CONSTANT, Severity::Error, root, why);
    }
    if branch.reading == Reading::Constant {
        let (check, why) = if root.selectors().next().is_none() {
            (&CONSTANT, "it reads no metric, and any result fires, even 0".to_owned())
        } else {
            let constant = quoted(branch.origin.text());
            (&PHANTOM_SERIES, format!("{constant} is there whatever the data{passes}"))
        };
        return branch
            .is_always_there
            .then(|| always(check, Severity::Error, branch.origin, why))?;
    }

    let severity = match (branch.reading, branch.is_selective) {
        _ if branch.is_always_there => Severity::Error,
        (Reading::Measure, false) => Severity::Error,
        (Reading::Measure, true) => Severity::Warning,
        // `count(x) > 0` asks in so many words whether `x` exists.
        (Reading::Count, _) if branch.idle_test.is_some() => return None,
        (_, true) if !is_surely_a_number(branch) => return None,
        _ => Severity::Warning,
    };
    if let Some(test) = branch.idle_test {
        let why = match test.binary().and_then(|binary| binary.as_test()) {
            Some((tested, ..)) => {
                format!("no value of {} can fail {}", quoted(tested.text()), test_of(test))
            }
            None => "every value passes one side of `or` or the other".to_owned(),
        };
        return always(&NO_CONDITION, severity, test, why);
    }
    let part = operand_with(root, branch.origin);
    let why = if std::ptr::eq(part, root) {
        "it has no condition, so every series fires, even with a value of 0".to_owned()
    } else {
        format!("{} has no condition, as a comparison binds tighter than `or`", quoted(part.text()))
    };
    always(&NO_CONDITION, severity, part, why)
}

/// Whether the series exists in good times too, although matchers pick it out.
fn is_surely_a_number(branch: &Branch<'_>) -> bool {
    let name = branch.metric();
    branch.idle_test.is_some()
        || (branch.reading == Reading::Sample
            && ["_total", "_bytes", "_seconds"].iter().any(|it| name.ends_with(it)))
}

/// A comparison's operator and threshold.
pub(super) fn test_of(comparison: &Expr) -> String {
    match comparison.binary().filter(|binary| !binary.left.is_scalar) {
        Some(binary) => quoted(comparison.slice(binary.op_at.0.start..comparison.span().end)),
        None => quoted(comparison.text()),
    }
}

/// The operand of the outermost `or`s that holds a node.
fn operand_with<'a>(root: &'a Expr, node: &Expr) -> &'a Expr {
    let holds = |side: &&Expr| side.nodes().any(|it| std::ptr::eq(it, node));
    let or = root.binary().filter(|binary| binary.op == Op::Or);
    let side = or.and_then(|or| [&or.left, &or.right].into_iter().find(holds));
    side.map_or(root, |side| operand_with(side, node))
}

impl Always<'_> {
    pub(super) fn correction(&self, root: &Expr) -> Option<Edits> {
        if !self.at.is_in_rule_of(root) {
            return None;
        }
        if self.check == &BOOL_COMPARISON {
            return without_bool(self.at);
        }
        regrouped(root).or_else(|| self.without_phantom(root)).or_else(|| self.with_condition())
    }

    fn without_phantom(&self, root: &Expr) -> Option<Edits> {
        let or = self.branch.fallback_of?;
        let real = &or.binary()?.left;
        let whole = operand_with(root, or);
        if self.branch.idle_test.is_none() || whole.nodes().all(|node| !std::ptr::eq(node, or)) {
            return Some(Edits::of(or.span(), real.text()));
        }
        absent_for_fallback(or, whole)
    }

    fn with_condition(&self) -> Option<Edits> {
        if let Some(percentile) = self.at.nodes().find_map(rank_in_percent) {
            return Some(percentile);
        }
        let Some(test) = self.branch.idle_test else {
            let is_rate = |node: &Expr| {
                ["rate", "irate", "increase", "changes"]
                    .iter()
                    .any(|it| node.argument_of(it).is_some())
            };
            let counts_events = self.at.nodes().any(is_rate)
                && self.at.nodes().all(|it| {
                    it.binary().is_none() && it.argument_of("histogram_quantile").is_none()
                });
            return counts_events.then(|| Edits::default().around(self.at.span(), "", " > 0"));
        };
        let binary = test.binary()?;
        let op = match binary.op {
            Op::Or => "and",
            Op::Compare(Comparison::AtLeast) => ">",
            Op::Compare(Comparison::AtMost) => "<",
            _ => return None,
        };
        Some(Edits::of(binary.op_at.0.clone(), op))
    }
}

pub(super) fn without_bool(comparison: &Expr) -> Option<Edits> {
    let binary = comparison.binary()?;
    Some(Edits::of(binary.op_at.0.end..binary.matching_at.0.start, ""))
}

/// A test of `m or vector(0)` as `absent(m)`, or that test of `m`.
pub(super) fn absent_for_fallback(or: &Expr, test: &Expr) -> Option<Edits> {
    let real = &or.binary()?.left;
    let absent = format!("absent({}) or (", real.text());
    let is_argument = test.parent_of(or).is_some_and(|parent| parent.binary().is_none());
    let place = if is_argument { or.span() } else { or.span_with_parentheses() };
    Some(Edits::of(place, operand(real)).around(test.span(), &absent, ")"))
}

/// `a or b > 5` as `(a or b) > 5`, if `a` has no comparison of its own.
fn regrouped(root: &Expr) -> Option<Edits> {
    root.nodes().filter_map(Expr::binary).filter(|it| it.op == Op::Or).find_map(|or| {
        let test = or
            .right
            .binary()
            .filter(|it| it.as_test().is_some() && !or.right.is_parenthesised())?;
        let is_tested =
            or.left.binary().is_some_and(|it| !matches!(it.op, Op::Arithmetic(_) | Op::Or));
        let is_fallback = test.left.selectors().next().is_none();
        let both = or.left.span_with_parentheses().start..test.left.span_with_parentheses().end;
        let has_test = or.left.nodes().any(|it| {
            it.argument_of("absent").is_some()
                || it.binary().is_some_and(|it| it.as_test().is_some())
        });
        (!is_tested && (is_fallback || !has_test) && !test.left.is_scalar)
            .then(|| Edits::default().around(both, "(", ")"))
    })
}

/// `histogram_quantile(95, ...)` as `histogram_quantile(0.95, ...)`.
pub(super) fn rank_in_percent(node: &Expr) -> Option<Edits> {
    let rank =
        (node.argument_of("histogram_quantile").or_else(|| node.argument_of("quantile_over_time")))
            .or_else(|| node.aggregate().filter(|it| it.op == "quantile")?.parameter.as_ref())?;
    match rank.kind {
        Kind::Number(percent) if percent > 1.0 && percent <= 100.0 => {
            Some(Edits::of(rank.span(), ((percent * 1e4).round() / 1e6).to_string()))
        }
        _ => None,
    }
}
