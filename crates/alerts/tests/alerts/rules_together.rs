//! What one rule means for another, for its templates, and for the engine that runs it.

use serde_json::{Value, json};
use tenantry_alerts::Settings;
use tenantry_findings::PrometheusVersion;
use tenantry_manifests::Input;

use crate::promtool::Promtool;
use crate::{alert, check, check_input, check_with, found, rule_file, underlined};

fn with_recordings(recordings: &[(&str, &str)], expr: &str) -> String {
    let recordings = recordings.iter().map(|(name, expr)| json!({"record": name, "expr": expr}));
    rule_file(&recordings.chain([json!({"alert": "A", "expr": expr})]).collect())
}

#[test]
fn recording_rules_are_followed() {
    let mut proofs = Vec::new();
    for (recordings, expr, expected) in [
        (&[("r", "count(m)")][..], "r == 0", &["error impossible-threshold"][..]),
        (&[("r", "s * 2"), ("s", "rate(m[5m])")], "r < 0", &["error impossible-threshold"]),
        (&[("r", "m or vector(0)")], "time() - r > 600", &["error phantom-series"]),
        (&[("r", "sum(m)")], "n > r", &["error impossible-join"]),
        (&[("r", "sum by (a) (m)")], "r{b=\"x\"} > 1", &["error contradiction"]),
        (&[("r", "sum(m)")], "r{cluster=\"x\"} > 1", &["warning contradiction"]),
        (&[("r", "sum(rate(m_bucket[5m]))")], "histogram_quantile(0.9, r) > 1", &["error lost-le"]),
        (&[("r", "m > bool 1")], "r", &["error bool-comparison"]),
        (
            &[("r", "m{a=\"1\"} / m{a=\"2\"}")],
            "r > 1",
            &["warning impossible-join", "error impossible-join"],
        ),
        (&[("r", "m > 1")], "r", &[]),
        (&[("r", "m > bool 1")], "r == 1", &[]),
        (&[("r", "count(m)"), ("r", "sum(m)")], "r > 0 < 0.5", &[]),
        (&[("r", "count(m)"), ("r", "m default 0")], "r == 0", &[]),
        (&[("r", "r + 1 or vector(0)")], "r > 5", &[]),
        (&[("r", "rate(m[5m])")], "r < 1 and r offset 1h > 5", &[]),
    ] {
        let report =
            check_input(&Input::from_text("r.yaml", with_recordings(recordings, expr)), true);
        assert_eq!(found(&report), expected, "{recordings:?} {expr}");
        let error = report.findings.into_iter().find(crate::deserves_proof);
        proofs
            .extend(error.map(|error| error.proof.unwrap_or_else(|| panic!("no proof of {expr}"))));
    }
    if let Some(promtool) = Promtool::or_skip() {
        promtool.confirm(&proofs);
    }
}

#[test]
fn a_fault_in_a_recording_rule_is_shown_in_both_places() {
    let report = check(&with_recordings(&[("s", "m or vector(0)")], "1 + s < 2"));
    let finding = &report.findings[0];
    assert_eq!(
        (underlined(finding), finding.related.as_ref().unwrap().0.text()),
        ("s", "vector(0)")
    );
    assert!(finding.assumptions.iter().any(|text| text.contains("recorded")));
}

#[test]
fn a_recording_rules_labels_count() {
    let rules = |wanted| {
        let record = json!({"record": "r", "expr": "sum(m)", "labels": {"a": "x"}});
        rule_file(&json!([record, {"alert": "A", "expr": format!("r{{a=\"{wanted}\"}} > 1")}]))
    };
    assert_eq!(found(&check(&rules("x"))), [""; 0]);
    assert_eq!(found(&check(&rules("y"))), ["error contradiction"]);
}

#[test]
fn only_the_assumptions_that_are_needed_are_stated() {
    let assumed = |expr| check(&alert(expr)).findings[0].assumptions.clone();
    assert_eq!(assumed("m / sum(n) > 1"), ["scraped series carry `job` and `instance`"]);
    assert_eq!(assumed("m{a=\"b\"} / sum(n) > 1"), [""; 0]);
    assert_eq!(assumed("up == 0 and up == 1"), [""; 0]);
}

#[test]
fn a_sibling_that_notices_the_absence_covers_a_rule() {
    for (rule, sibling, is_covered) in [
        ("up{job='a'} == 0", "absent(up{job='a'})", true),
        ("up{job='a'} == 0", "absent(up{job=~'a.*'} == 1)", true),
        ("up{job='a'} == 0", "up{job='a'} offset 1h unless up{job='a'}", true),
        ("up{job='a'} == 0", "max_over_time(up{job='a'}[1d]) unless up{job='a'}", true),
        ("up{job='a'} == 0", "(sum(up{job='a'}) or vector(0)) < 1", true),
        ("time() - last_ok{job='a'} > 60", "absent_over_time(last_ok[1h])", true),
        ("time() - last_ok{job='a'} > 60", "absent(up{job='a'})", true),
        ("up{job='a'} == 0", "absent(up{job='b'})", false),
        ("up{job='a'} == 0", "(sum(up{job='a'}) or vector(0)) > 5", false),
        ("time() - last_ok{task='a'} > 60", "absent(last_ok{task='b'})", false),
    ] {
        let rules = json!([{"alert": "A", "expr": rule}, {"alert": "B", "expr": sibling}]);
        assert_eq!(check(&rule_file(&rules)).findings.is_empty(), is_covered, "{rule}; {sibling}");
    }
}

#[test]
fn templates_are_read_as_go_reads_them() {
    for (field, template, expected) in [
        ("annotations", "{{$labels.b}}", Some(("missing-label", "$labels.b"))),
        ("annotations", "{{- .Labels.b | title }}", Some(("missing-label", ".Labels.b"))),
        ("labels", "{{ index $labels \"b\" }}", Some(("missing-label", "$labels \"b\""))),
        ("annotations", "{{ $labels.a }} $labels.b {{ \"$labels.b }}\" }}", None),
        ("annotations", "{{ if $labels.b }}{{ $labels.b }}{{ end }}", None),
        ("annotations", "{{/* it's $labels.b */}}{{ $externalLabels.b }}", None),
        ("annotations", "{{ range query \"m\" }}{{ .Labels.b }}{{ end }}", None),
        ("annotations", "{{`{{ $labels.b }}`}}", None),
        ("labels", "{{ printf \"%.1f\" .Value }}", Some(("value-in-label", ".Value"))),
        ("labels", "{{ if gt $value 9.0 }}high{{ else }}low{{ end }}", None),
        ("annotations", "{{ $value }", Some(("invalid-template", "{{"))),
        ("annotations", "{{ if $value }}x", Some(("invalid-template", "{{ if $value }}"))),
        ("annotations", "{{ $lables.a }}", Some(("invalid-template", "$lables"))),
        ("annotations", "{{ range $label := $labels }}{{ $label }}{{ end }}", None),
    ] {
        let rule = json!({"alert": "A", "expr": "sum by (a) (m) > 1", field: {"x": template}});
        let report = check(&rule_file(&json!([rule])));
        let first = report
            .findings
            .first()
            .map(|finding| (finding.check.name, underlined(finding).replace('\\', "")));
        assert_eq!(first, expected.map(|(name, text)| (name, text.to_owned())), "{template}");
    }
}

#[test]
fn a_vmrule_gets_an_error_only_where_the_engines_agree() {
    for (expr, expected) in [
        ("count(m) == 0", &["error impossible-threshold"][..]),
        ("time() - (m or vector(0)) > 60", &["error phantom-series"]),
        ("m{a='1'} / m{a='2'} > 1", &["error impossible-join"]),
        ("sum(m > 1", &["error invalid-expression"]),
        ("m / sum(n) > 1", &["warning impossible-join"]),
        ("m / sum by (cluster) (n) > 1", &["warning impossible-join"]),
        ("m / sum by (instance) (n) > 1", &["error impossible-join"]),
        ("absent(m{a='1'}) * n > 1", &["error impossible-join"]),
        ("absent(m{a='1'} offset 2m) * n > 1", &["warning impossible-join"]),
        ("absent(m{a=''}) unless vector(0)", &["warning contradiction"]),
        ("group(m) != on () (n == 1)", &["warning impossible-threshold"]),
        ("sgn(m < 0) > -1", &["warning impossible-threshold"]),
        ("time() - 60 > (m or vector(0))", &["error phantom-series"]),
        ("(time() > (m < 1)) > 1", &["warning impossible-threshold"]),
        ("m != (count(n) == 0)", &["warning impossible-threshold"]),
        ("time() - timestamp(m) > 900", &["warning timestamp-lookback"]),
        ("histogram_quantile(0.9, sum(rate(m_bucket[5m]))) > 1", &["warning lost-le"]),
        ("rate(m) > 1", &[]),
        ("(m or 0) > 1", &[]),
        ("sum(a, b) > 1", &[]),
    ] {
        let spec: Value = serde_json::from_str(&alert(expr)).unwrap();
        let report = check(&json!({"kind": "VMRule", "spec": spec}).to_string());
        assert_eq!(found(&report), expected, "{expr}");
        assert_eq!(report.coverage.skipped.len(), usize::from(expected.is_empty()));
    }
}

#[test]
fn a_longer_lookback_lets_a_timestamp_grow_older() {
    let rules = alert("time() - timestamp(m) > 900 or absent(m)");
    let longer = Settings { lookback: Some(3600.0), ..Settings::default() };
    assert_eq!(found(&check_with(&rules, &longer)), [""; 0]);
    assert_eq!(found(&check(&rules)), ["warning timestamp-lookback"]);
}

#[test]
fn a_template_function_of_prometheus_3_is_refused_by_2() {
    let rule = json!({"alert": "A", "expr": "m > 1", "annotations": {"at": "{{ now }}"}});
    let rules = rule_file(&json!([rule]));
    let older =
        Settings { prometheus_version: Some(PrometheusVersion::Two), ..Settings::default() };
    assert_eq!(found(&check_with(&rules, &older)), ["error invalid-template"]);
    assert_eq!(found(&check(&rules)), [""; 0]);
}
