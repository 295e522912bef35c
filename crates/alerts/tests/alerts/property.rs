//! An error is never wrong: random expressions on random series, with promtool as the judge.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use tenantry_findings::{Class, Severity};

use crate::promtool::Promtool;
use crate::{alert, check, rule_file};

const EXPRESSIONS: usize = 2500;
const DATA_SETS: usize = 6;

/// `TENANTRY_SEED` tries another.
fn runner() -> TestRunner {
    let seed = std::env::var("TENANTRY_SEED").ok().and_then(|seed| seed.parse().ok()).unwrap_or(1);
    TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() })
}

fn draw<T>(strategy: &impl Strategy<Value = T>, count: usize) -> Vec<T> {
    let mut runner = runner();
    (0..count).map(|_| strategy.new_tree(&mut runner).expect("a value").current()).collect()
}

/// Words apart by `;`.
fn one_of(choices: &'static str) -> impl Strategy<Value = &'static str> + Clone {
    select(choices.split(';').collect::<Vec<_>>())
}

fn expressions() -> impl Strategy<Value = String> {
    let matchers =
        r#";;;;{a="x"};{a="y"};{a!="x"};{a=""};{a=~"x|y"};{a=~"x.*"};{a!~"x.*"};{b="x"};{b=~".+"}"#;
    let number = || one_of("0;0;0;1;1;2;-1;0.5;400;Inf;time();(time() - 400)");
    let test = || one_of("==;!=;<;<=;>;>=;>;<;> bool;== bool");
    let leaf = prop_oneof![
        6 => (one_of("g;g;h;c_total"), one_of(matchers), one_of(";;;; offset 2m")).prop_map(|(name, matchers, offset)| format!("{name}{matchers}{offset}")),
        2 => (one_of("rate;increase;irate"), one_of(matchers)).prop_map(|(function, matchers)| format!("{function}(c_total{matchers}[3m])")),
        1 => (one_of("delta;changes;resets;count_over_time;sum_over_time;max_over_time;absent_over_time"), one_of(matchers)).prop_map(|(function, matchers)| format!("{function}(g{matchers}[3m])")),
        2 => one_of("vector(0);vector(0);vector(1);hour();time() - timestamp(g);histogram_quantile(0.5, sum by (a) (d_bucket));histogram_quantile(0.5, sum by (a, le) (d_bucket))").prop_map(str::to_owned),
    ];
    let tree = leaf.prop_recursive(3, 10, 2, move |inner| {
        let matching = || one_of(";;;on ();on (a);ignoring (a);ignoring (b);on (a, b)");
        let grouping = one_of(";;by (a);by (a, b);by (job);without (a);without (instance, job)");
        let wrappers = r#"abs(@);-(@);ceil(@);sgn(@);sqrt(@);round(@);clamp_min(@, 1);clamp(@, 0, 1);absent(@);timestamp(@);topk(1, @);quantile(0.5, @);count_values("a", @);vector(scalar(@));max_over_time((@)[3m:1m]);sum_over_time((@)[3m:1m]);label_replace(@, "c", "x", "", "");label_replace(@, "b", "$1", "a", "(.*)")"#;
        let pair = (inner.clone(), inner.clone());
        prop_oneof![
            4 => (inner.clone(), test(), number()).prop_map(|(x, op, n)| format!("({x}) {op} {n}")),
            1 => (inner.clone(), test(), number()).prop_map(|(x, op, n)| format!("{n} {op} ({x})")),
            2 => (inner.clone(), one_of("+;-;*;/;%;^"), number(), any::<bool>()).prop_map(|(x, op, n, flip)| if flip { format!("({n}) {op} ({x})") } else { format!("({x}) {op} {n}") }),
            3 => (one_of("sum;sum;count;count;min;max;avg;group;stddev"), grouping, inner.clone()).prop_map(|(op, by, x)| format!("{op} {by} ({x})")),
            3 => (one_of(wrappers), inner.clone()).prop_map(|(wrapper, x)| wrapper.replace('@', &x)),
            4 => (pair.clone(), one_of("and;or;or;unless"), matching()).prop_map(|((x, y), op, on)| format!("({x}) {op} {on} ({y})")),
            2 => (pair.clone(), one_of("+;-;/;*;>;==;!="), matching()).prop_map(|((x, y), op, on)| format!("({x}) {op} {on} ({y})")),
            1 => (pair, one_of("*;>"), one_of("on (a) group_left (b);on () group_right ();ignoring (a) group_left ()")).prop_map(|((x, y), op, on)| format!("({x}) {op} {on} ({y})")),
            2 => (inner, (test(), number(), test(), number()), one_of("and;and;unless"), matching()).prop_map(|(x, (a, m, b, n), op, on)| format!("({x}) {a} {m} {op} {on} ({x}) {b} {n}")),
        ]
    });
    (tree, test(), number(), any::<bool>())
        .prop_map(|(x, op, n, is_bare)| if is_bare { x } else { format!("({x}) {op} {n}") })
}

/// Series with `job` and `instance`, and counters that are never negative: what errors may assume.
fn data_sets() -> impl Strategy<Value = Vec<Value>> {
    let gauge = one_of(
        "0x12;1x12;2x12;-1x12;0.5x12;500x12;0+60x12;3-1x12;0 1 0 1 0 1 0 1 0 1 0 1;1 2 _x10;NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN;Inf Inf Inf Inf Inf Inf Inf Inf Inf",
    );
    let counter = one_of("0x12;0+1x12;0+60x12;5 9 0 3 3 0 8 9 9 1 2 3;7 8 stale");
    let series =
        (one_of("g;g;h;c_total;d_bucket"), one_of(";x;y;xy"), one_of(";;x"), gauge, counter);
    prop::collection::vec(series, 4..14).prop_map(|mut all| {
        all.sort_by_key(|&(name, a, b, ..)| (name, a, b));
        all.dedup_by_key(|&mut (name, a, b, ..)| (name, a, b));
        let written = all.into_iter().flat_map(|(name, a, b, gauge, counter)| {
            let labels = [("a", a), ("b", b)].into_iter().filter(|(_, value)| !value.is_empty());
            let labels = labels.fold(String::new(), |all, (name, value)| all + &format!(",{name}='{value}'"));
            let bounds: &[&str] = if name == "d_bucket" { &[",le='1'", ",le='+Inf'"] } else { &[""] };
            let values = if name.len() == 1 { gauge } else { counter };
            bounds.iter().map(move |le| json!({"series": format!("{name}{{job='j',instance='i'{labels}{le}}}"), "values": values}))
        });
        written.collect()
    })
}

/// Asks promtool what each expression returns, and gives the complaints other than refused joins.
fn disagreements(promtool: &Promtool, claims: &[(String, bool)]) -> String {
    let checks = claims.iter().flat_map(|(expr, fires)| {
        // Clocks are never near zero outside a test, and an always-fires error counts on that.
        let times: &[&str] = if *fires { &["30m"] } else { &["1m", "4m", "8m"] };
        let expected = if *fires { json!([{"labels": "{}", "value": 1}]) } else { json!([]) };
        times.iter().map(move |time| json!({"expr": format!("group({expr})"), "eval_time": time, "exp_samples": expected}))
    });
    let checks: Vec<_> = checks.collect();
    let tests = draw(&data_sets(), DATA_SETS).into_iter().map(
        |series| json!({"interval": "1m", "input_series": series, "promql_expr_test": checks}),
    );
    let file = json!({"tests": tests.collect::<Value>()}).to_string();
    let output = promtool.test(&[("random.test.yaml".to_owned(), file)]).err().unwrap_or_default();
    // A rule whose evaluation fails does not fire either.
    let is_refused_join = |line: &str| {
        ["duplicate series", "multiple matches", "same labelset"].iter().any(|it| line.contains(it))
    };
    let lines =
        output.lines().map(str::trim).filter(|line| !line.is_empty() && !is_refused_join(line));
    lines.filter(|line| !line.starts_with("Unit Testing") && *line != "FAILED:").fold(
        String::new(),
        |mut all, line| {
            let _ = writeln!(all, "{line}");
            all
        },
    )
}

#[test]
fn nothing_with_a_never_fires_error_fires_and_nothing_with_a_phantom_is_quiet() {
    let Some(promtool) = Promtool::or_skip() else { return };
    let exprs = draw(&expressions(), EXPRESSIONS);
    let rules = exprs
        .iter()
        .enumerate()
        .map(|(index, expr)| json!({"alert": index.to_string(), "expr": expr}));
    let report = check(&rule_file(&rules.collect()));
    assert_eq!(report.coverage.checked["rules"], EXPRESSIONS);

    let mut claims = Vec::new();
    for finding in report.findings.iter().filter(|finding| finding.severity == Severity::Error) {
        let expr = exprs[finding.subject.parse::<usize>().unwrap()].clone();
        match (finding.check.class, finding.check.name) {
            (Class::NeverFires, _) => claims.push((expr, false)),
            (_, "phantom-series" | "constant") if !expr.contains("time()") => {
                claims.push((expr, true));
            }
            (Class::Syntax, _) => panic!("{expr}: {}", finding.message),
            _ => {}
        }
    }
    let always = claims.iter().filter(|(_, fires)| *fires).count();
    assert!(always > 50 && claims.len() - always > 400, "{always} of {}", claims.len());
    let wrong = disagreements(&promtool, &claims);
    assert!(wrong.is_empty(), "{wrong}");
    // The judge can say no.
    assert!(disagreements(&promtool, &[("g > 0".to_owned(), false)]).contains("g > 0"));
}

#[test]
fn promtool_passes_the_proofs_of_random_faults() {
    let Some(promtool) = Promtool::or_skip() else { return };
    let rules = draw(&expressions(), 120)
        .into_iter()
        .map(|expr| json!({"alert": "A", "expr": expr, "for": "3m"}));
    let input = tenantry_manifests::Input::from_text("rules.yaml", rule_file(&rules.collect()));
    let proofs: Vec<_> =
        crate::check_input(&input, true).findings.into_iter().filter_map(|it| it.proof).collect();
    assert!(proofs.len() > 30, "{}", proofs.len());
    promtool.confirm(&proofs);
}

#[test]
fn no_mangled_expression_causes_a_panic() {
    let pieces = "(;);[;];{;};\";`;\\;é;#;@;:;$;,;!; offset ; by ; bool ;1e999;0x;5m;-;+;.;\n";
    let cuts = (expressions(), any::<prop::sample::Index>(), 0..4_usize, one_of(pieces));
    for (mut expr, at, length, piece) in draw(&cuts, 1500) {
        let at = at.index(expr.len());
        expr.replace_range(at..(at + length).min(expr.len()), piece);
        let coverage = check(&alert(&expr)).coverage;
        assert_eq!(coverage.checked.values().sum::<usize>() + coverage.skipped.len(), 1, "{expr}");
    }
}
