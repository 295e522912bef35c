//! Whether a rule as a whole never fires or always fires. An alert fires for every series that its
//! expression returns, of any value. The checks put a verdict into words.

use std::mem::discriminant;
use std::rc::Rc;

use tenantry_findings::Severity;

use crate::analysis::{Branch, Empty, Shape, ValueKind};
use crate::edit::operand_with;
use crate::promql::{Expr, Kind, Op};

pub(crate) enum Verdict<'a> {
    Never(Rc<Empty<'a>>),
    Always(Box<Always<'a>>),
}

pub(crate) struct Always<'a> {
    pub reason: Reason<'a>,
    pub severity: Severity,
    pub at: &'a Expr,
    /// It fires even if no series exists.
    pub is_certain: bool,
    pub branch: Branch<'a>,
}

/// Why an alert always fires.
#[derive(Clone, Copy)]
pub(crate) enum Reason<'a> {
    UntestedBool,
    FallbackBesideSeries,
    FallbackWhenEmpty,
    ConstantOperand,
    AlwaysAbsent(&'a Expr),
    NoMetric,
    TestCannotFail,
    NoTest,
}

impl<'a> Verdict<'a> {
    pub(crate) fn of(root: &'a Expr, shape: &Shape<'a>) -> Option<Self> {
        if let Some(empty) = &shape.why_empty {
            return Some(Self::Never(Rc::clone(empty)));
        }
        let found = shape.branches.iter().filter_map(|branch| always(root, shape, branch));
        Some(Self::Always(Box::new(found.min_by_key(|always| std::cmp::Reverse(always.severity))?)))
    }

    /// Whether both would be reported by the same check, with the same severity.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let kind = |always: &Always<'a>| {
            let reason = match always.reason {
                Reason::FallbackWhenEmpty | Reason::ConstantOperand => Reason::FallbackBesideSeries,
                Reason::TestCannotFail => Reason::NoTest,
                other => other,
            };
            (discriminant(&reason), always.severity)
        };
        match (self, other) {
            (Self::Never(_), Self::Never(_)) => true,
            (Self::Always(one), Self::Always(other)) => kind(one) == kind(other),
            _ => false,
        }
    }
}

fn always<'a>(root: &'a Expr, shape: &Shape<'a>, branch: &Branch<'a>) -> Option<Always<'a>> {
    if !branch.filters.is_empty() && !branch.is_always_present {
        return None;
    }
    let is_constant = branch.value_kind == ValueKind::Constant;
    let (reason, severity, at) = if let Some(test) = branch.untested_bool {
        (Reason::UntestedBool, Severity::Error, test)
    } else if let Some(or) = branch.fallback_of.and_then(Expr::binary) {
        let reason = if branch.is_always_present && is_constant {
            Reason::FallbackBesideSeries
        } else {
            shape.is_certain().then_some(Reason::FallbackWhenEmpty)?
        };
        (reason, Severity::Error, &or.right)
    } else if let Some(filter) = branch.filters.last() {
        (Reason::AlwaysAbsent(filter.at), Severity::Error, root)
    } else if is_constant {
        let reason = if root.selectors().next().is_none() {
            Reason::NoMetric
        } else {
            Reason::ConstantOperand
        };
        (branch.is_always_present.then_some(reason)?, Severity::Error, branch.origin)
    } else if let Some(test) = branch.always_true_test {
        (Reason::TestCannotFail, severity_without_condition(branch)?, test)
    } else {
        (Reason::NoTest, severity_without_condition(branch)?, operand_with(root, branch.origin))
    };
    let is_doubtful = !shape.is_certain() && may_lose_all_pairs(root);
    let severity = if is_doubtful { severity.min(Severity::Warning) } else { severity };
    Some(Always { reason, severity, at, is_certain: shape.is_certain(), branch: branch.clone() })
}

/// Whether a join may find no pairs although every series exists, because an operand has been
/// thinned out or given other labels.
fn may_lose_all_pairs(root: &Expr) -> bool {
    let reshapes = |node: &Expr| {
        node.is_call_of(&["label_replace", "label_join"])
            || node.aggregate().is_some_and(|aggregate| {
                aggregate.parameter.is_some() && aggregate.op != "quantile"
            })
            || node
                .binary()
                .is_some_and(|binary| binary.op == Op::Or && !binary.matching.keeps_all())
    };
    let is_join = |node: &Expr| {
        node.binary().is_some_and(|binary| {
            binary.op != Op::Or && !binary.left.is_scalar && !binary.right.is_scalar
        })
    };
    root.nodes().any(is_join) && root.nodes().any(reshapes)
}

/// `None` if the mere presence of the series may be what the alert is about.
fn severity_without_condition(branch: &Branch<'_>) -> Option<Severity> {
    Some(match (branch.value_kind, branch.is_selective) {
        _ if branch.is_always_present => Severity::Error,
        (ValueKind::Measure, false) => Severity::Error,
        (ValueKind::Measure, true) => Severity::Warning,
        // `count(x) > 0` asks in so many words whether `x` exists.
        (ValueKind::Count, _) if branch.always_true_test.is_some() => return None,
        (_, true) if !exists_when_healthy(branch) => return None,
        _ => Severity::Warning,
    })
}

/// Whether the series exists in good times too, although matchers pick it out.
fn exists_when_healthy(branch: &Branch<'_>) -> bool {
    let name = branch.metric();
    branch.always_true_test.is_some()
        || (branch.value_kind == ValueKind::Sample
            && ["_total", "_bytes", "_seconds"].iter().any(|suffix| name.ends_with(suffix)))
}

/// Whether the alert is meant to fire all the time.
pub(crate) fn is_dead_mans_switch(name: &str, root: &Expr) -> bool {
    const NAMES: &[&str] = &["watchdog", "deadman", "deadmen", "alwaysfir", "alwayson", "snitch"];
    const IF_CONSTANT: &[&str] = &["heartbeat", "canary", "keepalive", "always"];
    const FAILURE_WORDS: &[&str] =
        &["missing", "absent", "down", "stale", "fail", "late", "overdue", "not"];
    let name: String =
        name.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_constant = root.selectors().next().is_none();
    root.argument_of("vector").is_some_and(|value| value.kind == Kind::Number(1.0))
        || (has_any(NAMES) && (is_constant || !has_any(FAILURE_WORDS)))
        || (has_any(IF_CONSTANT) && is_constant)
        || name == "heartbeat"
}
