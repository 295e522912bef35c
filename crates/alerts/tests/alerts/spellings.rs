//! Each kind of fault in many spellings, and sound rules that look like faults.

use std::fs;

use tenantry_findings::{Class, Severity};
use tenantry_manifests::Input;
use tenantry_testbed::workspace_root;

use crate::promtool::Promtool;
use crate::{alert, check, check_input, deserves_proof, found};

/// The heading, the expression, and its correction if one is stated.
fn spellings() -> Vec<(&'static str, &'static str, Option<&'static str>)> {
    let mut heading = "";
    let lines =
        include_str!("spellings.txt").lines().filter(|it| !it.is_empty() && !it.starts_with('#'));
    let rows = lines.filter_map(|line| {
        if line.starts_with('[') {
            heading = line.trim_matches(['[', ']']);
            return None;
        }
        let mut parts = line.split(" ==> ");
        Some((heading, parts.next()?, parts.next()))
    });
    rows.collect()
}

#[test]
fn each_spelling_is_reported_as_its_kind_and_nothing_else() {
    let mut wrong = Vec::new();
    for (expected, expr, fix) in spellings() {
        let report = check(&alert(expr));
        let actual = match (found(&report).join(", "), report.coverage.is_empty()) {
            (none, true) if none.is_empty() => "not checked".to_owned(),
            (none, false) if none.is_empty() => "sound".to_owned(),
            (some, _) => some,
        };
        let offered = report.findings.first().and_then(|finding| finding.fix.as_deref());
        if actual != expected || fix.is_some_and(|fix| Some(fix) != offered) {
            wrong.push(format!("{expr}\n  is {actual}, not {expected}; fix {offered:?}"));
        }
        if offered.is_some_and(|fix| check(&alert(fix)).has(Severity::Error)) {
            wrong.push(format!("{expr}\n  has a faulty fix {offered:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn promtool_confirms_the_errors() {
    let Some(promtool) = Promtool::or_skip() else { return };
    let (mut proofs, mut unproved) = (Vec::new(), Vec::new());
    for (_, expr, _) in spellings() {
        let report = check_input(&Input::from_text("rules.yaml", alert(expr)), true);
        for finding in report.findings.into_iter().filter(deserves_proof) {
            match finding.proof {
                Some(proof) => proofs.push(proof),
                None => unproved.push(expr),
            }
        }
    }
    assert!(unproved.len() * 50 <= proofs.len(), "no proof of {unproved:#?}");
    promtool.confirm(&proofs);
}

#[test]
fn no_proof_has_series_that_collide_or_change_a_label() {
    let Some(promtool) = Promtool::or_skip() else { return };
    let mut proofs = Vec::new();
    for expr in [
        "(timestamp(m{b='1'}) == ignoring (b) m offset 2m) < time() - 400",
        "absent(m{a='1'} offset 2m) != on () (m == 1)",
        "label_replace(m, 'b', '', '', '') != ignoring (a) (vector(0) and m{b='1'})",
        "count_values('a', m) > bool time()",
    ] {
        let report = check_input(&Input::from_text("rules.yaml", alert(expr)), true);
        assert!(report.findings.iter().any(deserves_proof), "{expr}");
        proofs.extend(report.findings.into_iter().filter_map(|finding| finding.proof));
    }
    assert!(!proofs.is_empty());
    promtool.confirm(&proofs);
}

#[test]
fn each_broken_case_is_found_and_its_twin_is_not() {
    let cases = workspace_root().join("crates/alerts/tests/alerts/cases");
    let read = |name: &str| check(&fs::read_to_string(cases.join(name)).unwrap());
    for (case, expected) in [
        ("annotation-dropped-label", "warning missing-label"),
        ("bool", "error bool-comparison"),
        ("contradiction", "error contradiction"),
        ("count-zero", "error impossible-threshold"),
        ("join-absent", "error impossible-join"),
        ("join-conflicting-values", "error impossible-join"),
        ("join-dropped-label", "error impossible-join"),
        ("negative-rate", "error impossible-threshold"),
        ("no-comparison", "error no-condition"),
        ("quantile-no-le", "error lost-le"),
        ("raw-buckets", "warning raw-buckets"),
        ("raw-counter", "warning raw-counter"),
        ("sum-of-zeros", "error impossible-threshold"),
        ("timestamp-lookback", "error timestamp-lookback"),
        ("value-in-label", "warning value-in-label"),
        ("vanished-target", "warning vanishing-metric"),
        ("vector-fallback-unmatched", "warning unmatched-fallback"),
        ("vector-phantom", "error phantom-series"),
    ] {
        assert_eq!(found(&read(&format!("{case}/broken.yaml"))), [expected], "{case}");
        let fixed = read(&format!("{case}/fixed.yaml"));
        assert!(!fixed.has(Severity::Warning), "{case}: {:?}", found(&fixed));
    }
    let sound = read("sound.yaml");
    assert_eq!((found(&sound), sound.coverage.checked["rules"]), (vec![], 20));
}

#[test]
fn each_page_shows_its_fault_and_the_cure() {
    for page in tenantry_alerts::CHECKS {
        let examples =
            page.page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        let reports: Vec<_> = examples
            .map(|rule| {
                check(&format!("groups:\n- name: g\n  rules:\n  {}", rule.replace('\n', "\n  ")))
            })
            .collect();
        let [faulty, corrected] = &reports[..] else { panic!("{} needs two examples", page.name) };
        let names: Vec<_> = faulty.findings.iter().map(|finding| finding.check.name).collect();
        assert_eq!(names, [page.name]);
        assert!(!corrected.has(Severity::Warning), "{}: {:?}", page.name, found(corrected));
    }
    let index = fs::read_to_string(workspace_root().join("docs/checks/README.md")).unwrap();
    for page in tenantry_alerts::CHECKS {
        let row =
            format!("| [{0}]({0}.md) | {1} | {2} |", page.name, page.class.name(), page.summary());
        assert!(index.contains(&row), "docs/checks/README.md lacks {row}");
    }
}

#[test]
fn a_dead_mans_switch_is_known_by_its_name() {
    let classes = |name: &str, expr: &str| {
        let report = check(&alert(expr).replace("\"A\"", &format!("{name:?}")));
        report.findings.iter().map(|finding| finding.check.class).collect::<Vec<_>>()
    };
    for name in ["Watchdog", "DeadMansSwitch", "dead_mans_snitch", "AlwaysFiring", "Heartbeat"] {
        assert_eq!(classes(name, "vector(0) == 0"), []);
    }
    for name in ["WatchdogMissing", "HeartbeatOld"] {
        assert_eq!(classes(name, "time() - (m or vector(0)) > 60"), [Class::AlwaysFires]);
    }
    assert_eq!(classes("Watchdog", "vector(1) > 2"), [Class::NeverFires]);
}
