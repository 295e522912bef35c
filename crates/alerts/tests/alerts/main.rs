//! The checks as a whole: rules in, findings out, and promtool to confirm them.

mod collections;
mod each_check;
mod input;
mod promtool;
mod property;
mod random;
mod rules_together;
mod spellings;

use serde_json::{Value, json};
use tenantry_alerts::Settings;
use tenantry_findings::{Class, Finding, Report, Severity};
use tenantry_manifests::Input;

fn run(input: &Input, settings: &Settings) -> Report {
    let mut report = Report::default();
    tenantry_alerts::check(input, settings, None, &mut report);
    report.sort();
    report
}

fn check_input(input: &Input, wants_proofs: bool) -> Report {
    run(input, &Settings { wants_proofs, ..Settings::default() })
}

fn check(text: &str) -> Report {
    check_with(text, &Settings::default())
}

fn check_with(text: &str, settings: &Settings) -> Report {
    run(&Input::from_text("rules.yaml", text), settings)
}

fn rule_file(rules: &Value) -> String {
    format!("{:#}", json!({"groups": [{"name": "g", "rules": rules}]}))
}

fn alert(expr: &str) -> String {
    rule_file(&json!([{"alert": "A", "expr": expr, "for": "5m"}]))
}

/// Such as `error lost-le`, for each finding.
fn found(report: &Report) -> Vec<String> {
    report
        .findings
        .iter()
        .map(|finding| format!("{} {}", finding.severity, finding.check.name))
        .collect()
}

fn underlined(finding: &Finding) -> &str {
    finding.place.span().map_or("", |span| span.text())
}

fn deserves_proof(finding: &Finding) -> bool {
    finding.severity == Severity::Error
        && matches!(finding.check.class, Class::AlwaysFires | Class::NeverFires)
}
