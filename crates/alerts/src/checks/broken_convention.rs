//! An alert without a label or annotation that `.tenantry.yaml` requires, or with a value that it
//! does not allow.

use tenantry_findings::{Check, Conventions, Finding, Severity, check};

use crate::rules::{Rule, first_line};

pub(super) static CHECK: Check = check!("broken-convention", Convention);

pub(super) fn run(rule: &Rule, conventions: &Conventions) -> Vec<Finding> {
    let required = [
        ("labels", "label", &conventions.labels),
        ("annotations", "annotation", &conventions.annotations),
    ];
    let required =
        required.into_iter().filter(|_| rule.is_alert).flat_map(|(field, kind, names)| {
            names.iter().map(move |(name, allowed)| (field, kind, name, allowed))
        });
    let findings = required.filter_map(|(field, kind, name, allowed)| {
        let inherited = || rule.group.as_ref().filter(|_| field == "labels")?.at(&[field, name]);
        let node = rule.node.at(&[field, name]).or_else(inherited);
        let (place, predicate) = match node
            .and_then(|node| Some((node, node.as_str().filter(|text| !text.trim().is_empty())?)))
        {
            None => (
                first_line(&rule.node, &rule.file),
                format!("lacks the {kind} `{name}`, which the config requires"),
            ),
            // Which of the listed values a template gives is not known before it runs.
            Some((_, text))
                if allowed.admits(text.trim()) || (allowed.is_list() && text.contains("{{")) =>
            {
                return None;
            }
            Some((node, text)) => (
                rule.place(node, 0..0),
                format!("has {:?} for the {kind} `{name}`, which must {allowed}", text.trim()),
            ),
        };
        Some(rule.finding(&CHECK, Severity::Error, place, &predicate))
    });
    findings.collect()
}
