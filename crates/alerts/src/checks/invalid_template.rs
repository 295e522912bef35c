//! A label or annotation that Prometheus cannot parse as a template.

use tenantry_findings::{Check, Finding, PrometheusVersion, Severity, check};

use crate::promql::ParseError;
use crate::rules::Rule;
use crate::template::{misspelt_field, syntax_error};

pub(super) static CHECK: Check = check!("invalid-template", Syntax);

pub(super) fn run(rule: &Rule) -> Vec<Finding> {
    // A log query's ruler has functions of its own.
    if matches!(&rule.parse_error, Some(ParseError::NotChecked(why)) if why.contains("log")) {
        return Vec::new();
    }
    let minor_version = match rule.prometheus_minor_version {
        _ if rule.is_on(PrometheusVersion::Two) => 0,
        Some(known) if rule.is_on(PrometheusVersion::Three) => known,
        _ => u32::MAX,
    };
    let findings = rule.templates(&["labels", "annotations"]).filter_map(|(_, node, text)| {
        let Some((at, why)) = syntax_error(text, rule.engine, minor_version) else {
            let (at, meant) = misspelt_field(text)?;
            let predicate = format!(
                "shows an error in place of this text: there is no field `{}`; did you mean `{meant}`?",
                &text[at.clone()]
            );
            return Some(rule.finding(&CHECK, Severity::Warning, rule.place(node, at), &predicate));
        };
        // Flux or Terraform replaces `${NAME}` first.
        if text[at.start..].starts_with("${") {
            return None;
        }
        let predicate = format!("cannot be loaded: {why}");
        Some(rule.finding(&CHECK, Severity::Error, rule.place(node, at), &predicate))
    });
    findings.collect()
}
