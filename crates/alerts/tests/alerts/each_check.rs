//! Every check has a fixture, a snapshot of what the user sees, and a page.

use std::fs;

use serde_json::json;
use tenantry_alerts::Settings;
use tenantry_findings::{Check, Format, Report, Severity};
use tenantry_testbed::workspace_root;

use crate::{check, check_with, found};

/// The others are tested on real servers, with the command line.
fn text_checks() -> impl Iterator<Item = &'static Check> {
    tenantry_alerts::checks().filter(|check| !check.page.contains("Needs [a server]"))
}

/// With the config, if any, that the named check needs.
fn check_for(name: &str, text: &str) -> Report {
    let required = json!({"labels": {"severity": {"values": ["critical", "warning"]}}});
    let conventions =
        serde_json::from_value(if name == "broken-convention" { required } else { json!({}) });
    check_with(
        text,
        &Settings { conventions: conventions.expect("conventions"), ..Settings::default() },
    )
}

/// A fixture is two documents: rules that the check reports, then similar ones that it must not.
#[test]
fn each_check_reports_its_firing_cases_and_not_its_silent_ones() {
    let fixtures = workspace_root().join("crates/alerts/tests/alerts/fixtures");
    for name in text_checks().map(|check| check.name) {
        let fixture = fs::read_to_string(fixtures.join(format!("{name}.yaml"))).unwrap();
        let (firing, silent) = fixture.split_once("\n---\n").expect("two documents");
        let report = check_for(name, firing);
        assert!(
            report.findings.iter().all(|finding| finding.check.name == name),
            "{name}: {:?}",
            found(&report)
        );
        assert_eq!(report.findings.len(), firing.matches("- alert:").count(), "{name}");
        insta::assert_snapshot!(name, Format::Text { colour: false }.render(&report));

        let report = check_for(name, silent);
        let is_quiet = report.findings.iter().all(|finding| finding.check.name != name);
        assert!(is_quiet && !report.has(Severity::Warning), "{name}: {:?}", found(&report));
        assert!(report.coverage.skipped.is_empty(), "{name}");
    }
}

#[test]
fn sound_rules_that_look_like_faults_get_no_finding() {
    let sound = check(include_str!("sound.yaml"));
    assert_eq!((found(&sound), sound.coverage.checked["rules"]), (vec![], 20));
}

#[test]
fn each_page_shows_its_fault_and_the_fix() {
    for page in text_checks() {
        let examples =
            page.page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        let reports: Vec<_> = examples
            .map(|rule| {
                check_for(
                    page.name,
                    &format!("groups:\n- name: g\n  rules:\n  {}", rule.replace('\n', "\n  ")),
                )
            })
            .collect();
        let [faulty, corrected] = &reports[..] else { panic!("{} needs two examples", page.name) };
        let names: Vec<_> = faulty.findings.iter().map(|finding| finding.check.name).collect();
        assert_eq!(names, [page.name]);
        assert!(!corrected.has(Severity::Warning), "{}: {:?}", page.name, found(corrected));
    }
    let index = fs::read_to_string(workspace_root().join("docs/checks/README.md")).unwrap();
    for page in tenantry_alerts::checks() {
        let row = format!("| [{0}]({0}.md) | {1} | {2} |", page.name, page.class, page.summary());
        assert!(index.contains(&row), "docs/checks/README.md lacks {row}");
    }
}
