//! An error is never wrong: random expressions on random series, run on real engines.

use std::fmt::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;
use serde_json::{Value, json};
use tenantry_findings::{Class, Severity};
use tenantry_testbed::{MetricsStore, http, programs, wait};

use crate::promtool::Promtool;
use crate::random::{Series, data_sets, draw, expressions, full_data_sets, one_of};
use crate::{alert, check, rule_file};

/// The expressions that got an error, by what it says of them.
#[derive(Default)]
struct Claims {
    never: Vec<String>,
    always: Vec<String>,
    /// They fire whenever their series exist.
    unconditional: Vec<String>,
}

fn claims(kind: &str, count: usize) -> Claims {
    let exprs = draw(&expressions(), count);
    let rules = exprs.iter().enumerate();
    let rules = rules.map(|(index, expr)| json!({"alert": index.to_string(), "expr": expr}));
    let spec = json!({"groups": [{"name": "g", "rules": rules.collect::<Value>()}]});
    let report = check(&json!({"kind": kind, "spec": spec}).to_string());
    assert_eq!(report.coverage.checked["rules"], count);

    let mut claims = Claims::default();
    for finding in report.findings.iter().filter(|finding| finding.severity == Severity::Error) {
        let expr = exprs[finding.subject.parse::<usize>().expect("an index")].clone();
        let needs_series = finding.assumptions.iter().any(|text| text.contains("also exist"));
        match finding.check.class {
            Class::NeverFires => claims.never.push(expr),
            Class::AlwaysFires if needs_series => claims.unconditional.push(expr),
            Class::AlwaysFires => claims.always.push(expr),
            _ => panic!("{expr}: {}", finding.message),
        }
    }
    let counts = [&claims.never, &claims.always, &claims.unconditional].map(Vec::len);
    assert!(counts.iter().all(|&some| some * 50 > count), "{counts:?}");
    claims
}

/// promtool's clock starts in 1970, and errors count on one that is set.
fn with_clock_set(expr: &str) -> String {
    const LATER: &str = " + 1728000000)";
    let mut text = expr.to_owned();
    let calls = ["time()", "timestamp("].into_iter().flat_map(|call| expr.match_indices(call));
    let mut starts: Vec<_> = calls.map(|(start, _)| start).collect();
    starts.sort_unstable();
    for start in starts.into_iter().rev() {
        let mut depth = 0;
        let length = text[start..].find(|character| {
            depth += i32::from(character == '(') - i32::from(character == ')');
            character == ')' && depth == 0
        });
        text.insert_str(start + length.expect("the call's end") + 1, LATER);
        text.insert(start, '(');
    }
    text
}

/// Where promtool finds that an expression does not do as `fires` says.
fn disagreements(
    promtool: &Promtool,
    exprs: &[String],
    fires: bool,
    data: &[Vec<Series>],
) -> String {
    let expected = if fires { json!([{"labels": "{}", "value": 1}]) } else { json!([]) };
    let times: &[&str] = if fires { &["8m"] } else { &["1m", "4m", "8m"] };
    let checks = exprs.iter().flat_map(|expr| times.iter().map(move |time| (expr, time)));
    let checks = checks.map(|(expr, time)| {
        let expr = format!("group({})", with_clock_set(expr));
        json!({"expr": expr, "eval_time": time, "exp_samples": expected})
    });
    let checks: Value = checks.collect();
    let tests = data.iter().map(|all| {
        let series = all.iter().map(|(series, values)| json!({"series": series, "values": values}));
        json!({"interval": "1m", "input_series": series.collect::<Value>(), "promql_expr_test": checks})
    });
    let file = json!({"tests": tests.collect::<Value>()}).to_string();
    let output = promtool.test(&[("random.test.yaml".to_owned(), file)]).err().unwrap_or_default();
    // A rule whose evaluation fails is broken in its own way, and loudly.
    let ignored =
        ["duplicate series", "multiple matches", "same labelset", "Unit Testing", "FAILED:"];
    let lines = output.lines().map(str::trim).filter(|line| !line.is_empty());
    lines
        .filter(|line| !ignored.iter().any(|text| line.contains(text)))
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn prometheus_confirms_every_error() {
    let Some(promtool) = Promtool::or_skip() else { return };
    let claims = claims("PrometheusRule", 2500);
    let (data, full) = (draw(&data_sets(), 6), draw(&full_data_sets(), 3));
    let wrong = [
        disagreements(&promtool, &claims.never, false, &data),
        disagreements(&promtool, &claims.always, true, &data),
        disagreements(&promtool, &claims.unconditional, true, &full),
    ];
    assert!(wrong.concat().is_empty(), "{}", wrong.join("\n\n"));
    // The comparison can fail.
    assert!(disagreements(&promtool, &["g > 0".to_owned()], false, &data).contains("g > 0"));
}

#[test]
fn victoriametrics_confirms_every_error_in_a_vmrule() {
    const HOUR: u64 = 3600;
    let Some(program) = programs::from_debian_or_skip("victoria-metrics") else { return };
    let store = MetricsStore::victoria_metrics(&program, &[]).unwrap();
    let (client, url) = (http::Client::plain(), &store.url);
    let post = |path: &str, body: &str| {
        client.send("POST", &format!("{url}/{path}"), &[], body.as_bytes()).unwrap()
    };
    // `None` if the evaluation fails.
    let fires = |expr: &str, time: u64| {
        let query = utf8_percent_encode(expr, NON_ALPHANUMERIC);
        let answer = post(&format!("api/v1/query?nocache=1&step=1m&time={time}&query={query}"), "");
        let answer: Value = serde_json::from_str(&answer.ok().ok()?).unwrap();
        Some(answer["data"]["result"] != json!([]))
    };

    // Each data set has an hour of yesterday to itself.
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let starts = (1..).map(|hours| (now / (24 * HOUR) - 1) * 24 * HOUR + hours * HOUR);
    let data: Vec<_> = starts.zip(draw(&data_sets(), 4)).collect();
    let mut samples = String::new();
    for (start, all) in &data {
        for (series, values) in all {
            let values =
                (0..).zip(values.split(' ')).filter(|(_, value)| value.parse::<f64>().is_ok());
            for (minute, value) in values {
                writeln!(samples, "{series} {value} {}", (start + minute * 60) * 1000).unwrap();
            }
        }
    }
    post("api/v1/import/prometheus", &samples).ok().unwrap();
    let times: Vec<_> = data.iter().map(|(start, _)| start + 8 * 60).collect();
    wait::for_ok(|| {
        post("internal/force_flush", "").ok()?;
        anyhow::ensure!(
            times.iter().all(|&time| fires("{job='j'}", time) == Some(true)),
            "no samples"
        );
        Ok(())
    })
    .unwrap();

    let claims = claims("VMRule", 2500);
    let (mut wrong, mut answered) = (Vec::new(), 0);
    for (exprs, expected) in [(&claims.never, false), (&claims.always, true)] {
        for expr in exprs {
            let answers: Vec<_> = times.iter().filter_map(|&time| fires(expr, time)).collect();
            answered += usize::from(!answers.is_empty());
            wrong.extend(answers.contains(&!expected).then(|| format!("{expected}: {expr}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(answered > claims.never.len(), "{answered} expressions were evaluated");
}

#[test]
fn promtool_passes_the_proofs_of_random_faults() {
    let Some(promtool) = Promtool::or_skip() else { return };
    let rules = draw(&expressions(), 120)
        .into_iter()
        .map(|expr| json!({"alert": "A", "expr": expr, "for": "3m"}));
    let input = tenantry_manifests::Input::from_text("rules.yaml", rule_file(&rules.collect()));
    let proofs: Vec<_> = crate::check_input(&input, true)
        .findings
        .into_iter()
        .filter_map(|finding| finding.proof)
        .collect();
    assert!(proofs.len() > 30, "{}", proofs.len());
    promtool.confirm(&proofs);
}

#[test]
fn no_mangled_expression_causes_a_panic() {
    let pieces = "(;);[;];{;};\";`;\\;é;#;@;:;$;,;!; offset ; by ; bool ;1e999;0x;5x;5m;-;+;.;\n";
    let cuts = (expressions(), any::<prop::sample::Index>(), 0..4_usize, one_of(pieces));
    for (mut expr, at, length, piece) in draw(&cuts, 1500) {
        let at = at.index(expr.len());
        expr.replace_range(at..(at + length).min(expr.len()), piece);
        let coverage = check(&alert(&expr)).coverage;
        assert_eq!(coverage.checked.values().sum::<usize>() + coverage.skipped.len(), 1, "{expr}");
    }
}
