//! For scripts. Fields may be added; none is renamed or removed.

use std::collections::BTreeMap;

use serde::Serialize;
use tenantry_manifests::Span;

use crate::{Finding, Report, Severity};

#[derive(Serialize)]
struct JsonReport<'a> {
    findings: Vec<JsonFinding<'a>>,
    coverage: JsonCoverage<'a>,
}

#[derive(Serialize)]
struct JsonFinding<'a> {
    check: &'a str,
    class: &'a str,
    severity: Severity,
    file: &'a str,
    line: Option<usize>,
    column: Option<usize>,
    end_line: Option<usize>,
    end_column: Option<usize>,
    subject: &'a str,
    message: &'a str,
    assumptions: &'a [String],
    fix: Option<&'a str>,
    proof: Option<String>,
}

#[derive(Serialize)]
struct JsonCoverage<'a> {
    files: usize,
    #[serde(flatten)]
    checked: &'a BTreeMap<&'static str, usize>,
    skipped: Vec<JsonSkipped<'a>>,
    notes: &'a [String],
    excluded: usize,
    silenced: usize,
    baselined: usize,
}

#[derive(Serialize)]
struct JsonSkipped<'a> {
    file: &'a str,
    line: Option<usize>,
    reason: &'a str,
}

pub(super) fn render(report: &Report) -> String {
    let coverage = &report.coverage;
    let skipped = coverage.skipped.iter().map(|skipped| JsonSkipped {
        file: skipped.place.file(),
        line: skipped.place.start().map(|start| start.line),
        reason: &skipped.reason,
    });
    let report = JsonReport {
        findings: report.findings.iter().map(finding).collect(),
        coverage: JsonCoverage {
            files: coverage.files.len(),
            checked: &coverage.checked,
            skipped: skipped.collect(),
            notes: &coverage.notes,
            excluded: coverage.excluded,
            silenced: coverage.silenced,
            baselined: coverage.baselined,
        },
    };
    serde_json::to_string_pretty(&report).expect("every key is a string") + "\n"
}

fn finding(finding: &Finding) -> JsonFinding<'_> {
    let (line, column) = finding.place.start().map(|at| (at.line, at.column)).unzip();
    let end = finding.place.span().map(Span::end);
    let (end_line, end_column) = end.map(|at| (at.line, at.column)).unzip();
    JsonFinding {
        check: finding.check.name,
        class: finding.check.class.into(),
        severity: finding.severity,
        file: finding.place.file(),
        line,
        column,
        end_line,
        end_column,
        subject: &finding.subject,
        message: &finding.message,
        assumptions: &finding.assumptions,
        fix: finding.fix.as_deref(),
        proof: finding.proof_path(),
    }
}
