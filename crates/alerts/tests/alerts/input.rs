//! Where rules are found, and what is said of input that is broken or too large.

use serde_json::{Value, json};

use crate::{alert, check, found, rule_file, underlined};

#[test]
fn rules_are_found_in_every_wrapper() {
    let file: Value = serde_json::from_str(&alert("count(m) == 0")).unwrap();
    let object =
        json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule", "spec": file});
    for text in [
        object.to_string(),
        json!({"kind": "List", "items": [{"kind": "Service"}, object]}).to_string(),
        json!({"kind": "PrometheusRuleList", "items": [{"spec": file}]}).to_string(),
        json!({"kind": "ConfigMap", "data": {"rules.json": file.to_string()}}).to_string(),
        json!({"serverFiles": {"rules": "- alert: A\n  expr: count(m) == 0\n"}}).to_string(),
        format!("kind: Service\n---\n{object}\n---\n"),
        json!({"namespace": "mimir", "groups": file["groups"]}).to_string(),
        json!({"kind": "HelmRelease", "spec": {"values": {"rules": {"ours": file}}}}).to_string(),
        json!({"monitoring": {"rules": [{"alert": "A", "expr": "count(m) == 0", "enabled": true}]}}).to_string(),
        "groups:\n- name: g\n  rules:\n  - &base {alert: A, expr: m > 1, for: 5m}\n  - <<: *base\n    expr: count(m) == 0\n".to_owned(),
    ] {
        assert_eq!(found(&check(&text)), ["error impossible-threshold"], "{text}");
    }
}

#[test]
fn what_cannot_be_checked_is_said() {
    for (text, reason) in [
        (
            json!({"kind": "ConfigMap", "data": {"r.sh": "cat <<E\n- alert: A\n  expr: [m\nE"}}),
            "not as YAML",
        ),
        (
            json!([{"op": "replace", "path": "/spec/groups/0/rules/0/expr", "value": "m"}]),
            "a patch",
        ),
        (json!({"rules": [{"alert": "A", "expr": {"{ .expr }": null}}]}), "not text"),
        (
            json!({"groups": [{"name": "g", "type": "vlogs", "rules": [{"alert": "A", "expr": "*"}]}]}),
            "vlogs",
        ),
        (json!({"apiVersion": 1, "groups": [{"rules": [{"title": "A", "data": []}]}]}), "Grafana"),
    ] {
        let report = check(&text.to_string());
        assert!(report.findings.is_empty() && report.coverage.is_empty(), "{text}");
        assert!(report.coverage.skipped[0].reason.contains(reason), "{text}");
    }
}

#[test]
fn the_fault_is_underlined_in_every_style_of_scalar() {
    for (expr, expected) in [
        ("é{a='é'} > 1", "é{a='é'} > 1"),
        ("m{a=\"é\"} > 1 or vector(0)", "vector(0)"),
        ("'m{a=''b''} > 1 or vector(0)'", "vector(0)"),
        ("\"m{a=\\\"\\u00e9\\\"} > 1\\n or vector(0)\"", "vector(0)"),
        ("|\n      # vector(0)\n      m > 1\n        or\n      vector(0)", "vector(0)"),
        (">-\n      m > 1 and on ()\n\n      count(n)\n      == 0", "count(n)\n      == 0"),
    ] {
        let report =
            check(&format!("groups:\n- name: g\n  rules:\n  - alert: A\n    expr: {expr}\n"));
        assert_eq!(underlined(&report.findings[0]), expected);
    }
}

#[test]
fn a_fault_inside_a_string_is_placed_in_the_file_that_holds_it() {
    let rules =
        "groups:\n- name: g\n  rules:\n  - alert: A\n    expr: m{a=\"é\"} > 1 or vector(0)\n";
    let block = format!("|\n    {}", rules.replace('\n', "\n    "));
    for (value, line) in [(block, 8), (json!(rules).to_string(), 3)] {
        let report = check(&format!("kind: ConfigMap\ndata:\n  rules.yaml: {value}\n"));
        let finding = &report.findings[0];
        assert_eq!((underlined(finding), finding.place.start().unwrap().line), ("vector(0)", line));
    }
}

#[test]
fn a_pattern_that_repeats_is_checked_up_to_a_limit() {
    let outcome = |pattern: &str| {
        let report = check(&alert(&format!("m{{a=~`{pattern}`}} > 1").replace('`', "\"")));
        (found(&report).concat(), report.coverage.skipped.len())
    };
    assert_eq!(outcome(r"\\w{1000}"), (String::new(), 0));
    assert_eq!(outcome(r"\\pL{900}"), (String::new(), 1));
    assert_eq!(outcome(r"(\\w{100}){100}"), ("error invalid-expression".to_owned(), 0));

    let rules = vec![json!({"alert": "A", "expr": r#"m{a=~"x{1000}"} > 1"#}); 101];
    let coverage = check(&json!({"rules": rules}).to_string()).coverage;
    assert_eq!((coverage.checked["rules"], coverage.skipped.len()), (100, 1));
}

#[test]
fn a_bad_field_is_named() {
    for (rule, expected, text) in [
        ("{alert: A, exp: m > 1}", "error invalid-field", "exp"),
        ("{alrt: A, expr: m > 1}", "error invalid-field", "alrt"),
        ("{alert: A, expr: m > 1, For: 5m}", "error invalid-field", "For"),
        ("{alert: A, expr: m > 1, severity: page}", "error invalid-field", "severity"),
        ("{alert: A, record: r, expr: m > 1}", "error invalid-field", "record"),
        ("{record: r, expr: m, for: 5m}", "error invalid-field", "for"),
        ("{alert: A}", "error invalid-field", "{alert: A}"),
        ("{alert: A, expr: m > 1, expr: m > 2}", "error invalid-field", "expr"),
        ("{alert: A, expr: m > 1, labels: [a]}", "error invalid-field", "[a]"),
        ("{alert: A, expr: m > 1, for: 5}", "error invalid-duration", "5"),
        ("{alert: A, expr: m > 1, keep_firing_for: 5 min}", "error invalid-duration", "5 min"),
        ("{alert: A, expr: ''}", "error invalid-expression", "''"),
    ] {
        let report = check(&format!("groups:\n- name: g\n  rules:\n  - {rule}\n"));
        assert_eq!(
            (found(&report), underlined(&report.findings[0])),
            (vec![expected.to_owned()], text)
        );
    }
    for (text, underline) in [
        ("group:\n- {name: g, rules: [{alert: A, expr: m > 1}]}", "group"),
        ("groups:\n- {name: g, rule: [{alert: A, expr: m > 1}]}", "rule"),
        ("groups:\n- {name: g, interval: 1 m, rules: [{alert: A, expr: m > 1}]}", "1 m"),
        ("groups:\n- {name: g, rules: [{alert: A, expr: m > 1}]}\n- {name: g}", "g"),
        ("kind: PrometheusRule\nspec: {rules: [{alert: A, expr: m > 1}]}", "rules"),
    ] {
        let report = check(text);
        assert_eq!(report.findings.iter().map(underlined).collect::<Vec<_>>(), [underline]);
        assert_eq!(report.coverage.checked["rules"], 1);
    }
}

#[test]
fn a_template_that_fails_only_when_it_is_expanded_is_a_warning() {
    for (template, expected) in [
        ("{{ .labels.instance }}", &["warning invalid-template"][..]),
        ("{{ printf \"%v\" (.value) }}", &["warning invalid-template"]),
        ("{{ $a, $b := 1 }}", &["error invalid-template"]),
        ("{{ if $a, $b := 1 }}{{ end }}", &["error invalid-template"]),
        ("{{ range $a, $b := $labels }}{{ $a }}{{ end }}", &[]),
        ("{{ .Labels.value }} {{ $labels.labels }} {{ with $labels }}{{ .value }}{{ end }}", &[]),
    ] {
        let rule = json!({"alert": "A", "expr": "m > 1", "annotations": {"summary": template}});
        assert_eq!(found(&check(&rule_file(&json!([rule])))), expected, "{template}");
    }
}

#[test]
fn other_rulers_fields_and_variables_are_no_fault() {
    let report = check(
        "groups:\n- name: g\n  partial_response_strategy: warn\n  concurrency: 2\n  interval: 30\n  rules:\n  - {alert: A, expr: m > 1, for: '${FOR}', debug: true}\n",
    );
    assert_eq!(found(&report), [""; 0]);
}

#[test]
fn a_huge_expression_is_refused_and_one_at_the_limit_is_checked() {
    let chain = |operator: &str, length| {
        (0..length).map(|n| format!("m{{a='{n}'}}")).collect::<Vec<_>>().join(operator)
    };
    for expr in [
        format!("{}m{} > 1", "(".repeat(30_000), ")".repeat(30_000)),
        format!("{}m > 1", "-".repeat(30_000)),
        format!("m{}", "[1m:]".repeat(10_000)),
        chain(" + ", 50_000),
    ] {
        assert!(check(&alert(&expr)).coverage.skipped[0].reason.contains("beyond the limit"));
    }
    let products = vec![format!("({})", chain(" or ", 20)); 20].join(" * ignoring (a) ");
    for expr in [
        chain(" or ", 499),
        chain(" ^ ignoring (a) ", 499),
        products,
        vec!["m > 1"; 250].join(" and "),
    ] {
        assert_eq!(check(&alert(&format!("({expr}) > 1"))).coverage.checked["rules"], 1);
    }
}

#[test]
fn a_web_of_recording_rules_is_followed_in_bounded_time() {
    let record = |n: usize| json!({"record": format!("r{n}"), "expr": format!("r{0} + r{0} + r{1}", (n + 1) % 500, (n + 2) % 500)});
    let rules = (0..500).map(record).chain([json!({"alert": "A", "expr": "count(r0) < 3"})]);
    assert_eq!(found(&check(&rule_file(&rules.collect()))), ["warning vanishing-metric"]);
}
