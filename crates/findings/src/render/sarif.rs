//! SARIF 2.1.0, for code-scanning services.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{full_message, summary};
use crate::files::path_in_repository;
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
            "results": results(&report.findings),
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

fn results(findings: &[Finding]) -> Value {
    let mut copies = BTreeMap::new();
    let results = findings.iter().map(|finding| {
        // It holds no line, so that a service knows the finding again after the file is edited.
        let identity = json!([
            path_in_repository(finding.place.file()),
            finding.subject,
            finding.check.name,
            finding.underlined()
        ]);
        let hash = hex::encode(&Sha256::digest(identity.to_string())[..16]);
        let copy = *copies.entry(hash.clone()).and_modify(|copy| *copy += 1).or_insert(1);
        result(finding, &format!("{hash}:{copy}"))
    });
    results.collect()
}

fn result(finding: &Finding, fingerprint: &str) -> Value {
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
        "partialFingerprints": {"tenantry/v1": fingerprint, "primaryLocationLineHash": fingerprint},
        "relatedLocations": related.collect::<Value>(),
    })
}

/// A viewer would make a link of `[text](target)`.
fn message(text: &str) -> Value {
    json!({"text": text.replace("](", "] (")})
}

fn location(place: &Place) -> Value {
    let mut physical = json!({"artifactLocation": {"uri": uri(&path_in_repository(place.file()))}});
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
