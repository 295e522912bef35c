//! Alerts that go quiet just when they are needed. Nearly every alert is silent without its metric,
//! so this looks only at those that are there to notice that something has stopped.

use std::collections::HashMap;

use promql_parser::label::MatchOp;
use tenantry_findings::{Finding, Severity};

use super::{Subject, quoted};
use crate::analysis::{Assumptions, Label, Reading, Recordings, Shape, Test, World, has_vanished};
use crate::catalogue::{PARTIAL_ABSENT, VANISHING_METRIC};
use crate::promql::{Comparison, Expr, Op, Selector};
use crate::rules::Rule;

const OF_LIVENESS: &[&str] =
    &["up", "alive", "live", "healthy", "ready", "running", "online", "reachable"];
const OF_OUTAGE: &[&str] =
    &["down", "dead", "missing", "absent", "unreachable", "offline", "stopped"];
const OF_SUCCESS: &[&str] =
    &["last", "success", "successful", "ok", "heartbeat", "backup", "completion"];
const OF_PROGRESS: &[&str] =
    &["success", "successes", "successful", "succeeded", "completed", "heartbeat", "heartbeats"];
/// The age of these says nothing of whether a job still runs.
const NOT_FRESHNESS: &[&str] = &[
    "expir",
    "not_after",
    "notafter",
    "valid",
    "start",
    "creat",
    "boot",
    "next",
    "delet",
    "oldest",
    "head_message",
];
/// Of the rules that might notice one metric's absence, no more are tried.
const MOST_WATCHERS: usize = 64;

/// The alerts that may fire because a metric is not there, by that metric.
pub(super) struct Watchers<'a>(HashMap<&'a str, Vec<(&'a Expr, &'a Selector)>>);

impl<'a> Watchers<'a> {
    pub(super) fn new(rules: &'a [Rule], recordings: &Recordings<'a>) -> Self {
        let mut watchers: HashMap<_, Vec<_>> = HashMap::new();
        for root in rules.iter().filter(|rule| rule.is_alert).filter_map(|rule| rule.expr.as_ref())
        {
            let recorded = root.selectors().filter_map(|it| recordings.get(it.name()));
            let read: Vec<_> = recorded
                .flatten()
                .take(MOST_WATCHERS)
                .filter_map(|it| it.expr)
                .chain([root])
                .collect();
            if read.iter().flat_map(|expr| expr.nodes()).any(reacts_to_absence) {
                for selector in read.into_iter().flat_map(Expr::selectors) {
                    watchers.entry(selector.name()).or_default().push((root, selector));
                }
            }
        }
        Self(watchers)
    }

    pub(super) fn vanishing_metric(
        &self,
        subject: &Subject<'a, '_>,
        shape: &Shape<'a>,
    ) -> Option<Finding> {
        shape.branches.iter().find_map(|branch| {
            let gate = branch.gates.last()?;
            let test = gate.test.as_ref()?;
            let (tested, ..) = gate.at.binary()?.as_test()?;
            let selector = test.origin.selector()?;
            let (severity, why) = purpose(test, tested, selector, &subject.rule.name)?;
            if self.notice_absence_of(selector, subject) {
                return None;
            }
            let series = test.origin.series_text();
            let predicate = format!(
                "goes quiet if {} vanishes, as {why}, and no rule here notices that",
                quoted(series)
            );
            let finding = subject.finding(&VANISHING_METRIC, severity, test.origin, &predicate);
            // Some `up` is always left, so only one that names its job can be missed.
            let fix =
                (series != "up").then(|| format!("{} or absent({series})", subject.expr.text()));
            Some(Finding { fix, ..finding })
        })
    }

    fn notice_absence_of(&self, gone: &Selector, subject: &Subject<'a, '_>) -> bool {
        let candidates =
            [gone.name(), "up"].into_iter().filter_map(|name| self.0.get(name)).flatten();
        let candidates = candidates.filter(|(_, selector)| has_vanished(selector, gone));
        let mut rules = candidates.map(|(root, _)| *root).take(MOST_WATCHERS).chain([subject.expr]);
        rules.any(|root| {
            let shape = subject.context.analyse(root, Assumptions::ALL, World::Without(gone)).shape;
            shape.branches.iter().any(|branch| branch.marks_absence)
        })
    }
}

fn reacts_to_absence(node: &Expr) -> bool {
    node.argument_of("absent").or_else(|| node.argument_of("absent_over_time")).is_some()
        || node.binary().is_some_and(|binary| matches!(binary.op, Op::Or | Op::Unless))
}

/// If the test is there to notice that something has stopped: how sure that is, and why it will not.
fn purpose(
    test: &Test<'_>,
    tested: &Expr,
    selector: &Selector,
    alert: &str,
) -> Option<(Severity, &'static str)> {
    let (name, alert) = (selector.name().to_lowercase(), alert.to_lowercase());
    let has_word = |words: &[&str]| name.split(['_', ':']).any(|word| words.contains(&word));
    let sure_if = |is_sure| if is_sure { Severity::Warning } else { Severity::Advice };
    if test.is_of_age {
        let is_freshness = !NOT_FRESHNESS.iter().any(|word| name.contains(word));
        let is_sure = has_word(OF_SUCCESS) || selector.has_matcher_on("job");
        return is_freshness.then(|| (sure_if(is_sure), "a missing series has no age"));
    }
    let threshold = test.threshold?;
    let is_floor = match test.comparison {
        Comparison::Less | Comparison::NotEqual => threshold > 0.0,
        Comparison::AtMost => threshold >= 0.0,
        Comparison::Equal => threshold == 0.0,
        Comparison::Greater | Comparison::AtLeast => false,
    };
    if !is_floor {
        return None;
    }
    if test.reading == Reading::Count {
        // `count(count by (version) (x)) != 1` looks for a second version, not for none.
        let is_of_variety = test.comparison == Comparison::NotEqual
            && tested.aggregate().and_then(|it| it.inner.aggregate()).is_some();
        return (!is_of_variety)
            .then_some((Severity::Warning, "a count of nothing is empty, not 0"));
    }
    let counts_events = |node: &Expr| {
        ["rate", "increase", "changes"].iter().any(|it| node.argument_of(it).is_some())
    };
    if has_word(OF_PROGRESS)
        && tested.nodes().any(counts_events)
        && tested.nodes().all(|node| node.binary().is_none())
    {
        return Some((
            sure_if(selector.has_matcher_on("job")),
            "a missing counter has no rate, not a rate of 0",
        ));
    }
    let is_liveness = name == "probe_success"
        || name.rsplit(['_', ':']).next().is_some_and(|it| OF_LIVENESS.contains(&it))
        || (test.is_raw && threshold <= 1.0 && OF_OUTAGE.iter().any(|word| alert.contains(word)));
    // A rule for every job, or for anyone's exporter, cannot say which series it would miss.
    let is_particular =
        selector.has_matcher_on("job") || (name == "up" && !selector.matchers.is_empty());
    (is_liveness && (test.is_raw || name == "up"))
        .then(|| (sure_if(is_particular), "a missing series is not 0"))
}

/// `absent(x{site=~"a|b"})` stays quiet until both are gone.
pub(super) fn partial_absent(subject: &Subject<'_, '_>) -> Option<Finding> {
    subject.expr.nodes().find_map(|node| {
        let wanted = node.argument_of("absent").or_else(|| node.argument_of("absent_over_time"))?;
        let matcher = wanted.selectors().next()?.matchers.iter().find(|matcher| {
            let is_list = matches!(matcher.op, MatchOp::Re(_)) && matcher.value.contains('|');
            is_list && Label::passing(matcher).few().is_some_and(|few| few.len() > 1)
        })?;
        let predicate = format!(
            "stays quiet until every `{}` that it lists is gone; give each its own `absent`",
            matcher.name
        );
        Some(subject.finding(&PARTIAL_ABSENT, Severity::Advice, node, &predicate))
    })
}
