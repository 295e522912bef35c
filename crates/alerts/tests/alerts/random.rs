//! Seeded expressions and series, over few enough names that they often meet.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

pub(crate) fn draw<T>(strategy: &impl Strategy<Value = T>, count: usize) -> Vec<T> {
    let mut runner = TestRunner::new(tenantry_testbed::seeded());
    (0..count).map(|_| strategy.new_tree(&mut runner).expect("a value").current()).collect()
}

/// Words apart by `;`.
pub(crate) fn one_of(choices: &'static str) -> impl Strategy<Value = &'static str> + Clone {
    select(choices.split(';').collect::<Vec<_>>())
}

pub(crate) fn expressions() -> impl Strategy<Value = String> {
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

/// A series' name and labels, and a value for each of nine minutes. `_` is none.
pub(crate) type Series = (String, &'static str);

fn written(
    name: &str,
    a: &str,
    b: &str,
    values: &'static str,
) -> impl Iterator<Item = Series> + use<> {
    let labels = [("a", a), ("b", b)].into_iter().filter(|(_, value)| !value.is_empty());
    let labels: Vec<_> = labels.map(|(name, value)| format!(r#",{name}="{value}""#)).collect();
    let start = format!(r#"{name}{{job="j",instance="i"{}"#, labels.concat());
    let bounds: &[&str] = if name == "d_bucket" { &[r#",le="1""#, r#",le="+Inf""#] } else { &[""] };
    bounds.iter().map(move |le| (format!("{start}{le}}}"), values))
}

const GAUGES: &str = "0 0 0 0 0 0 0 0 0;1 1 1 1 1 1 1 1 1;2 2 2 2 2 2 2 2 2;\
    -1 -1 -1 -1 -1 -1 -1 -1 -1;0.5 0.5 0.5 0.5 0.5 0.5 0.5 0.5 0.5;500 500 500 500 500 500 500 500 500;\
    0 60 120 180 240 300 360 420 480;3 2 1 0 -1 -2 -3 -4 -5;0 1 0 1 0 1 0 1 0;1 2 _ _ _ _ _ _ _;\
    NaN NaN NaN NaN NaN NaN NaN NaN NaN;Inf Inf Inf Inf Inf Inf Inf Inf Inf";
const COUNTERS: &str = "0 0 0 0 0 0 0 0 0;0 1 2 3 4 5 6 7 8;0 60 120 180 240 300 360 420 480;\
    5 9 0 3 3 0 8 9 9;7 8 stale";

/// Series with `job` and `instance`, and counters that are never negative: what errors may assume.
pub(crate) fn data_sets() -> impl Strategy<Value = Vec<Series>> {
    let names = one_of("g;g;h;c_total;d_bucket");
    let series = (names, one_of(";x;y;xy"), one_of(";;x"), one_of(GAUGES), one_of(COUNTERS));
    prop::collection::vec(series, 4..14).prop_map(|mut all| {
        all.sort_by_key(|&(name, a, b, ..)| (name, a, b));
        all.dedup_by_key(|&mut (name, a, b, ..)| (name, a, b));
        let written = all.into_iter().flat_map(|(name, a, b, gauge, counter)| {
            written(name, a, b, if name.len() == 1 { gauge } else { counter })
        });
        written.collect()
    })
}

/// Every series that a selector can ask for, at all times, as an alert without a condition assumes.
pub(crate) fn full_data_sets() -> impl Strategy<Value = Vec<Series>> {
    let steady = |all: &'static str| {
        select(
            all.split(';')
                .filter(|values| !values.contains(['_', 's', 'N', 'I']))
                .collect::<Vec<_>>(),
        )
    };
    (steady(GAUGES), steady(GAUGES), steady(COUNTERS)).prop_map(|(g, h, counter)| {
        let mut all = Vec::new();
        for (name, values) in [("g", g), ("h", h), ("c_total", counter), ("d_bucket", counter)] {
            for (a, b) in ["", "x", "y", "xy"].into_iter().flat_map(|a| [(a, ""), (a, "x")]) {
                all.extend(written(name, a, b, values));
            }
        }
        all
    })
}
