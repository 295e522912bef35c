//! A label or annotation that Prometheus cannot parse as a template.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::rules::Rule;
use crate::template::syntax_error;

pub(super) static CHECK: Check = check!("invalid-template", Syntax);

pub(super) fn run(rule: &Rule) -> Vec<Finding> {
    let findings = rule.templates(&["labels", "annotations"]).filter_map(|(_, node, text)| {
        let (at, why) = syntax_error(text)?;
        let predicate = format!("cannot be loaded: {why}");
        Some(rule.finding(&CHECK, Severity::Error, rule.place(node, at), &predicate))
    });
    findings.collect()
}
