//! A template that prints a label which the result cannot have.

use tenantry_findings::{Check, Engine, Finding, Severity, check};

use crate::analysis::Shape;
use crate::server::names::is_failure_label;
use crate::subject::{ASSUMES_SERVER_LABELS, Subject};
use crate::template::printed_labels;

pub(super) static CHECK: Check = check!("missing-label", Template);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    Vec::from_iter(find(subject))
}

/// One finding for a rule, at the first label that is missing.
fn find(subject: &Subject<'_, '_>) -> Option<Finding> {
    let (rule, shape) = (subject.rule, &subject.shape);
    if !shape.branches.iter().all(|branch| branch.labels.lacks_any()) {
        return None;
    }
    // vmalert, unlike Prometheus, lets an annotation see the rule's own labels.
    let is_added = |name: &str| {
        rule.engine == Engine::VictoriaMetrics
            && (matches!(name, "alertname" | "alertgroup")
                || rule.labels.iter().any(|(own, text)| own == name && !text.contains("{{")))
    };
    let lacks = |shape: &Shape<'_>, name: &str| {
        !shape.is_empty() && shape.branches.iter().all(|branch| !branch.labels.may_have(name))
    };
    let is_dropped =
        |name: &str| subject.server().is_none() || lacks(&subject.shape_without_server(), name);
    // Healthy series may lack `reason`, but not those for which the alert has fired.
    let has_fired = || subject.replay().is_some_and(|replayed| replayed.firing.times > 0);
    let is_missing = |name: &str| {
        lacks(shape, name)
            && !is_added(name)
            && (!is_failure_label(name) || is_dropped(name) || has_fired())
    };
    let mut missing = rule
        .templates(&["labels", "annotations"])
        .flat_map(|(_, node, text)| {
            printed_labels(text).into_iter().map(move |label| (node, label))
        })
        .filter(|(_, (name, _))| is_missing(name));
    let (node, (first, at)) = missing.next()?;

    let list = |mut names: Vec<&str>| {
        names.sort_unstable();
        names.dedup();
        names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
    };
    let wanted = list(missing.map(|(_, (name, _))| name).chain([first]).collect());
    let kept = list(shape.branches.iter().flat_map(|branch| branch.labels.names()).collect());
    let result = match kept.as_str() {
        _ if shape.branches.iter().any(|branch| branch.labels.is_open()) => {
            "its expression drops that".to_owned()
        }
        "" => "its result has no labels".to_owned(),
        _ => format!("its result has only {kept}"),
    };
    let predicate = format!("prints nothing for {wanted}: {result}");
    let finding = rule.finding(&CHECK, Severity::Warning, rule.place(node, at), &predicate);
    Some(if is_dropped(first) {
        finding
    } else {
        finding.assuming(ASSUMES_SERVER_LABELS).shown_by(subject.query_for_labels())
    })
}
