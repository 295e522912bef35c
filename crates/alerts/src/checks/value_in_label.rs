//! A label that holds `$value`, which makes each new value a new alert.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::subject::Subject;
use crate::template::printed_value;

pub(super) static CHECK: Check = check!("value-in-label", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let rule = subject.rule;
    if subject.shape.branches.iter().all(|branch| branch.values.constant().is_some()) {
        return Vec::new();
    }
    let findings = rule.templates(&["labels"]).filter_map(|(key, node, text)| {
        let at = printed_value(text)?;
        let effect = if rule.pending > 0.0 { "may never fire" } else { "resolves and fires anew all the time" };
        let label = key.as_str().unwrap_or_default();
        let predicate = format!("{effect}: with the value in the label `{label}`, each new value starts a new alert; move it to an annotation");
        Some(rule.finding(&CHECK, Severity::Warning, rule.place(node, at), &predicate))
    });
    findings.collect()
}
