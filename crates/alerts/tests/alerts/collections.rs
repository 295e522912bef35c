//! Published rule collections, and the project's own example.

use std::collections::BTreeSet;
use std::fs;

use tenantry_findings::{Report, Severity};
use tenantry_testbed::workspace_root;

use crate::promtool::Promtool;
use crate::{check_input, deserves_proof};

fn check_folder(folder: &std::path::Path) -> Report {
    let input = tenantry_manifests::read(&[folder], tenantry_alerts::may_hold_rules);
    check_input(&input.expect("a folder"), true)
}

#[test]
fn every_known_fault_is_found_and_every_error_is_proved() {
    let Some(folder) = tenantry_testbed::reference().map(|root| root.join("rules")) else { return };
    let Some(promtool) = Promtool::or_skip() else { return };
    let report = check_folder(&folder);
    assert!(report.coverage.checked["rules"] > 1000);

    let errors: Vec<_> =
        report.findings.iter().filter(|finding| finding.severity == Severity::Error).collect();
    let rows = errors.iter().map(|error| {
        let file = std::path::Path::new(error.place.file()).strip_prefix(&folder).unwrap();
        format!("{}\t{}\t{}", file.display(), error.subject, error.check.class)
    });
    let rows: BTreeSet<_> = rows.collect();
    let known = fs::read_to_string(folder.join("faults.tsv")).unwrap();
    let known: Vec<_> = known.lines().filter(|line| !line.starts_with('#')).collect();
    let missed: Vec<_> = known.iter().filter(|row| !rows.contains(**row)).collect();
    assert!(!known.is_empty() && missed.is_empty(), "missed: {missed:#?}");

    let proofs = errors
        .iter()
        .map(|error| error.proof.clone().unwrap_or_else(|| panic!("unproved: {}", error.message)));
    promtool.confirm(&proofs.collect::<Vec<_>>());
}

#[test]
fn a_proof_fails_if_its_rules_are_gone_or_swapped() {
    let Some(promtool) = Promtool::or_skip() else { return };
    let report = check_folder(&workspace_root().join("examples/alerts/rules"));
    let errors: Vec<_> = report.findings.into_iter().filter(deserves_proof).collect();
    assert_eq!(errors.len(), 3);
    for files in errors.into_iter().map(|error| error.proof.unwrap().files) {
        promtool.test(&files).unwrap();
        let rules = &files[0].1;
        let swapped =
            rules.replace("faulty", "@").replace("control", "faulty").replace('@', "control");
        for rules in ["groups: []".to_owned(), swapped] {
            let output =
                promtool.test(&[(files[0].0.clone(), rules), files[1].clone()]).unwrap_err();
            assert!(output.contains("exp:"), "{output}");
        }
    }
}

#[test]
fn the_old_backup_rule_raises_a_false_alarm_and_the_new_one_does_not() {
    let Some(promtool) = Promtool::or_skip() else { return };
    let folder = workspace_root().join("examples/alerts");
    let files = ["rules/backups.yaml", "corrected/backups.yaml", "backups.test.yaml"];
    promtool
        .test(&files.map(|name| (name.to_owned(), fs::read_to_string(folder.join(name)).unwrap())))
        .unwrap();
    assert_eq!(crate::found(&check_folder(&folder.join("corrected"))), [""; 0]);
}
