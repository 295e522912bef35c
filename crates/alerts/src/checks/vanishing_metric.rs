//! An alert on an outage that goes quiet when its metric vanishes. Nearly every alert is silent
//! without its metric, so this looks only at those that are there to notice that something stopped.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::analysis::{Assumptions, Data, Test, ValueKind, has_vanished};
use crate::promql::{Comparison, Expr, Selector};
use crate::quote::quoted;
use crate::subject::Subject;

pub(super) static CHECK: Check = check!("vanishing-metric", Blind);

const LIVENESS_WORDS: &[&str] =
    &["up", "alive", "live", "healthy", "ready", "running", "online", "reachable"];
const OUTAGE_WORDS: &[&str] =
    &["down", "dead", "missing", "absent", "unreachable", "offline", "stopped"];
const SUCCESS_WORDS: &[&str] =
    &["last", "success", "successful", "ok", "heartbeat", "backup", "completion"];
const PROGRESS_WORDS: &[&str] =
    &["success", "successes", "successful", "succeeded", "completed", "heartbeat", "heartbeats"];
/// The age of these says nothing of whether a job still runs.
const OTHER_TIMESTAMPS: &[&str] = &[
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
/// Of the rules that might notice one metric's absence, no more are analysed.
const MAX_GUARDS: usize = 64;

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let branches = subject.shape.branches.iter().filter(|_| subject.is_working_alert());
    let mut findings = branches.filter_map(|branch| {
        let filter = branch.filters.last()?;
        let test = filter.test.as_ref()?;
        let (tested, ..) = filter.at.binary()?.as_test()?;
        let selector = test.origin.selector()?;
        let (severity, why) = purpose(test, tested, selector, &subject.rule.name)?;
        if is_absence_noticed(selector, subject) {
            return None;
        }
        let series = test.origin.series_text();
        let predicate = format!(
            "goes quiet if {} vanishes, as {why}, and no rule here notices that",
            quoted(series)
        );
        // Some `up` is always left, so only one that names its job can be missed.
        let fix = (series != "up").then(|| format!("{} or absent({series})", subject.expr.text()));
        Some(subject.finding(&CHECK, severity, test.origin, &predicate).with_fix(fix))
    });
    Vec::from_iter(findings.next())
}

fn is_absence_noticed(gone: &Selector, subject: &Subject<'_, '_>) -> bool {
    let guards = subject.index.absence_guards(gone).into_iter();
    let guards = guards.filter(|(_, selector)| has_vanished(selector, gone));
    let may_react = |node: &Expr| {
        node.reacts_to_absence()
            || node
                .selector()
                .is_some_and(|read| subject.context.recordings.contains_key(read.name()))
    };
    let own = Some(subject.expr).filter(|expr| expr.nodes().any(may_react));
    guards.map(|(root, _)| root).take(MAX_GUARDS).chain(own).any(|root| {
        let shape = subject.context.analyse(root, Assumptions::ALL, Data::Without(gone)).shape;
        shape.branches.iter().any(|branch| branch.marks_absence)
    })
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
        let is_freshness = !OTHER_TIMESTAMPS.iter().any(|word| name.contains(word));
        let is_sure = has_word(SUCCESS_WORDS) || selector.has_matcher_on("job");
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
    if test.value_kind == ValueKind::Count {
        // `count(count by (version) (x)) != 1` looks for a second version, not for none.
        let is_of_variety = test.comparison == Comparison::NotEqual
            && tested.aggregate().and_then(|count| count.inner.aggregate()).is_some();
        return (!is_of_variety)
            .then_some((Severity::Warning, "a count of nothing is empty, not 0"));
    }
    let counts_events = |node: &Expr| node.is_call_of(&["rate", "increase", "changes"]);
    if has_word(PROGRESS_WORDS)
        && tested.nodes().any(counts_events)
        && tested.nodes().all(|node| node.binary().is_none())
    {
        return Some((
            sure_if(selector.has_matcher_on("job")),
            "a missing counter has no rate, not a rate of 0",
        ));
    }
    let is_liveness = name == "probe_success"
        || name.rsplit(['_', ':']).next().is_some_and(|word| LIVENESS_WORDS.contains(&word))
        || (test.is_raw
            && threshold <= 1.0
            && OUTAGE_WORDS.iter().any(|word| alert.contains(word)));
    // A rule for every job, or for anyone's exporter, cannot say which series it would miss.
    let is_particular =
        selector.has_matcher_on("job") || (name == "up" && !selector.matchers.is_empty());
    (is_liveness && (test.is_raw || name == "up"))
        .then(|| (sure_if(is_particular), "a missing series is not 0"))
}
