//! For scripts. Fields may be added; none is renamed or removed.

use std::collections::BTreeMap;

use serde::Serialize;
use tenantry_manifests::Span;

use crate::{BaseComparison, Change, Finding, Firing, Replay, Report, Severity};

#[derive(Serialize)]
struct JsonReport<'a> {
    findings: Vec<JsonFinding<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    replays: Vec<JsonReplay<'a>>,
    #[serde(flatten)]
    connections: Option<&'a serde_json::Value>,
    coverage: JsonCoverage<'a>,
}

#[derive(Serialize)]
struct JsonReplay<'a> {
    subject: &'a str,
    file: &'a str,
    line: Option<usize>,
    #[serde(flatten)]
    firing: &'a Firing,
    change: Option<&'static str>,
    before: Option<&'a Firing>,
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
    query: Option<&'a str>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    base: Option<&'a BaseComparison>,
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
        replays: report.replays.iter().map(replay).collect(),
        connections: report.connections.as_ref().filter(|fields| fields.is_object()),
        coverage: JsonCoverage {
            files: coverage.files.len(),
            checked: &coverage.checked,
            skipped: skipped.collect(),
            notes: &coverage.notes,
            excluded: coverage.excluded,
            silenced: coverage.silenced,
            baselined: coverage.baselined,
            base: coverage.base.as_ref(),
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
        query: finding.query.as_deref(),
    }
}

fn replay(replay: &Replay) -> JsonReplay<'_> {
    JsonReplay {
        subject: &replay.subject,
        file: replay.place.file(),
        line: replay.place.start().map(|start| start.line),
        firing: &replay.firing,
        change: replay.change.as_ref().map(Into::into),
        before: if let Some(Change::From(before)) = &replay.change { Some(before) } else { None },
    }
}
