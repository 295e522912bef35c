//! The two files of a proof: a plain rule file, and promtool's test of it.

use std::fmt::Write;

use tenantry_findings::{Finding, Proof};

use super::{Recorded, TestCase};
use crate::analysis::Series;
use crate::promql::{Expr, duration::display, string_literal};
use crate::rules::Rule;

pub(super) fn proof(
    stem: &str,
    rule: &Rule,
    finding: &Finding,
    recordings: &[Recorded<'_>],
    test_case: &TestCase,
    faulty_fires: bool,
) -> Proof {
    let mut alerts =
        vec![("faulty".to_owned(), rule.expr.as_ref().map_or("", Expr::text), faulty_fires)];
    for (index, control) in test_case.controls.iter().enumerate() {
        let part = if index == 0 { "control".to_owned() } else { format!("control{}", index + 1) };
        alerts.push((part, control, !faulty_fires));
    }

    let mut rules = format!(
        "# From {}.\ngroups:\n- name: proof\n  rules:\n",
        one_line(&finding.place.to_string())
    );
    for (name, recording) in recordings {
        let expr = recording.expr.map_or("", Expr::text);
        let labels: serde_json::Map<_, _> = recording
            .labels
            .iter()
            .map(|(name, value)| (name.clone(), value.as_str().into()))
            .collect();
        let _ = writeln!(
            rules,
            "  - record: {}\n    expr: {}\n    labels: {}",
            yaml(name),
            yaml(expr),
            serde_json::Value::Object(labels)
        );
    }
    for (part, expr, _) in &alerts {
        let (name, expr, pending) = (yaml(&rule.name), yaml(expr), display(rule.pending));
        let _ = writeln!(
            rules,
            "  - alert: {name}\n    expr: {expr}\n    for: {pending}\n    labels:\n      proof: {part}"
        );
    }

    let timing = &test_case.timing;
    let rules_name = format!("{stem}.rules.yaml");
    let claim = if faulty_fires {
        "fires while the control stays quiet"
    } else {
        "fires at no time, while the control does"
    };
    let mut test = format!(
        "# {}.\n# This test passes if, on the same series, the faulty rule {claim}.\nrule_files:\n- {rules_name}\nevaluation_interval: {}\ntests:\n- interval: {}\n  input_series:{}\n",
        one_line(&finding.message),
        display(timing.evaluation_interval),
        display(timing.sample_interval),
        if test_case.series.is_empty() { " []" } else { "" },
    );
    let steps =
        if test_case.falls_silent { 1.0 } else { (timing.end / timing.sample_interval).ceil() };
    for series in &test_case.series {
        let (level, rise) = (series.level + 0.0, series.slope * timing.sample_interval + 0.0);
        let _ = writeln!(
            test,
            "  - series: {}\n    values: '{level}{rise:+}x{steps}'",
            yaml(&notation(series))
        );
    }
    test += "  promql_expr_test:\n";
    for (part, _, fires) in &alerts {
        let firing = format!("ALERTS{{alertstate=\"firing\", proof=\"{part}\"}}");
        let is_ever = part == "faulty" && !fires;
        let query = if is_ever {
            format!("max_over_time({firing}[{}])", display(timing.end + 1.0))
        } else {
            firing
        };
        let _ = writeln!(
            test,
            "  - expr: group({query}) or vector(0)\n    eval_time: {}\n    exp_samples:\n    - {{labels: '{{}}', value: {}}}",
            display(timing.end),
            u8::from(*fires),
        );
    }
    let files = vec![(rules_name, rules), (format!("{stem}.test.yaml"), test)];
    Proof { files, command: "promtool test rules", written_to: None }
}

fn notation(series: &Series) -> String {
    let labels =
        series.labels.iter().map(|(name, value)| format!("{name}={}", string_literal(value)));
    format!("{}{{{}}}", series.name, labels.collect::<Vec<_>>().join(", "))
}

fn yaml(text: &str) -> String {
    if text == one_line(text) {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        string_literal(text)
    }
}

fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || c.is_whitespace(), " ")
}
