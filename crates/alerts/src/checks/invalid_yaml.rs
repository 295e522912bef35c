//! A document that seems to hold rules and is not valid YAML.

use tenantry_findings::{Check, Finding, Place, Severity, check};
use tenantry_manifests::SkipReason;

use crate::rules::{RuleFiles, may_hold_rules};

pub(super) static CHECK: Check = check!("invalid-yaml", Syntax);

pub(super) fn run(files: &RuleFiles) -> Vec<Finding> {
    // A file may have many broken documents, and is searched once.
    let by_file = files.unread.chunk_by(|one, next| one.file == next.file).filter(|documents| {
        documents[0].span.as_ref().is_some_and(|span| may_hold_rules(span.source.text()))
    });
    let findings = by_file.flatten().filter_map(|document| {
        let SkipReason::Invalid(why) = &document.reason else { return None };
        let place = Place::Text(document.span.clone()?);
        let message = format!("the rules in this document cannot be loaded: {why}");
        Some(Finding::new(&CHECK, Severity::Error, place, &document.file, message))
    });
    findings.collect()
}
