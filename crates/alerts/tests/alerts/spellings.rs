//! Each kind of fault in many spellings, and sound rules that look like faults.

use tenantry_findings::{Class, Severity};
use tenantry_manifests::Input;

use crate::promtool::Promtool;
use crate::{alert, check, check_input, deserves_proof, found};

/// The heading, the expression, and its correction if one is stated.
fn spellings() -> Vec<(&'static str, &'static str, Option<&'static str>)> {
    let mut heading = "";
    let lines = include_str!("spellings.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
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
