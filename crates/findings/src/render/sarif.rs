//! SARIF 2.1.0, for code-scanning services.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::{Value, json};

use super::{full_message, summary};
use crate::{Check, Finding, Place, Report, Severity};

pub(super) fn render(report: &Report) -> String {
    let checks: BTreeMap<_, _> =
        report.findings.iter().map(|finding| (finding.check.name, finding.check)).collect();
    let skipped = report.coverage.skipped.iter().map(|skipped| {
        json!({
            "level": "warning",
            "message": message(&format!("not checked: {}", skipped.reason)),
            "locations": [location(&skipped.place)],
        })
    });
    let notes = report.coverage.notes.iter().cloned().chain([summary(report)]);
    let notes = notes.map(|note| json!({"level": "note", "message": message(&note)}));
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "tenantry",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": checks.into_values().map(rule).collect::<Value>(),
            }},
            "columnKind": "unicodeCodePoints",
            "results": report.findings.iter().map(result).collect::<Value>(),
            "invocations": [{
                "executionSuccessful": !report.coverage.is_empty(),
                "toolExecutionNotifications": skipped.chain(notes).collect::<Value>(),
            }],
        }],
    });
    format!("{log:#}\n")
}

fn rule(check: &Check) -> Value {
    json!({
        "id": check.name,
        "shortDescription": {"text": check.summary()},
        "help": {"text": check.page, "markdown": check.page},
        "properties": {"tags": [check.class.to_string()]},
    })
}

fn result(finding: &Finding) -> Value {
    let related = finding.related.iter().map(|(span, label)| {
        let mut related = location(&Place::Text(span.clone()));
        related["message"] = message(label);
        related
    });
    json!({
        "ruleId": finding.check.name,
        "level": match finding.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Advice => "note",
        },
        "message": message(&full_message(finding)),
        "locations": [location(&finding.place)],
        "relatedLocations": related.collect::<Value>(),
    })
}

/// A viewer would make a link of `[text](target)`.
fn message(text: &str) -> Value {
    json!({"text": text.replace("](", "] (")})
}

fn location(place: &Place) -> Value {
    let mut physical = json!({"artifactLocation": {"uri": uri(place.file())}});
    if let Some(span) = place.span() {
        let (start, end) = (span.start(), span.end());
        physical["region"] = json!({
            "startLine": start.line,
            "startColumn": start.column,
            "endLine": end.line,
            "endColumn": end.column,
        });
    }
    json!({"physicalLocation": physical})
}

fn uri(path: &str) -> String {
    let path = path.replace(std::path::MAIN_SEPARATOR, "/");
    let mut uri = if path.starts_with('/') { "file://".to_owned() } else { String::new() };
    for byte in path.bytes() {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            uri.push(byte.into());
        } else {
            let _ = write!(uri, "%{byte:02X}");
        }
    }
    uri
}
