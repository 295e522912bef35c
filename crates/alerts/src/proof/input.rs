//! Series that a rule's selectors find, with one set of values after another.

use std::collections::{BTreeMap, BTreeSet};

use regex_syntax::hir::{Class, Hir, HirKind};

use crate::analysis::{Recordings, Series};
use crate::promql::{Expr, Grouping, Kind, MatchOp, Matcher, Selector};

const ROUND_VALUES: [f64; 9] = [1.0, 0.0, 2.0, 10.0, 100.0, 0.01, 1e4, 1e6, 1e12];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Gauge,
    /// A gauge that rises or falls.
    Drifting,
    Counter,
    Histogram,
}

pub(super) struct Inputs {
    /// With only the labels that each selector asks for, then with those of the others too.
    layouts: [Vec<(Series, Role)>; 2],
    values: Vec<f64>,
    reads_clock: bool,
    attempt: usize,
    random: u64,
}

impl Inputs {
    /// `None` if a selector cannot be served.
    pub(super) fn new(exprs: &[&Expr], recordings: &Recordings<'_>) -> Option<Self> {
        let nodes = || exprs.iter().flat_map(|expr| expr.nodes());
        if !nodes().all(has_test_input) {
            return None;
        }
        let selectors = || nodes().filter_map(Expr::selector);
        let mut usual =
            BTreeMap::from([("job", "app".to_owned()), ("instance", "host:9100".to_owned())]);
        let mut named = BTreeSet::from(["job", "instance"]);
        for name in
            nodes().flat_map(named_labels).filter(|name| !matches!(*name, "le" | "__name__"))
        {
            named.insert(name);
            usual.entry(name).or_insert_with(|| "a".to_owned());
        }
        for matcher in selectors()
            .flat_map(|selector| &selector.matchers)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            if let Some(value) = examples(matcher).find(|value| matcher.is_match(value)) {
                usual.insert(&matcher.name, value);
            }
        }

        let mut layouts = [Vec::new(), Vec::new()];
        for selector in selectors().filter(|selector| !recordings.contains_key(selector.name())) {
            let role = role_of(selector, exprs);
            for (layout, has_all) in layouts.iter_mut().zip([false, true]) {
                let is_wanted = |name: &str| {
                    named.contains(name)
                        || selector.has_matcher_on(name)
                        || (has_all && name != "le")
                };
                let labels = usual.iter().filter(|(name, _)| is_wanted(name));
                let labels = labels
                    .map(|(&name, usual)| (name.to_owned(), value_for(selector, name, usual)));
                let labels = labels.filter(|(_, value)| !value.is_empty()).collect();
                let series =
                    Series { name: selector.name().to_owned(), labels, level: 0.0, slope: 0.0 };
                let is_same = |(old, _): &(Series, Role)| {
                    (&old.name, &old.labels) == (&series.name, &series.labels)
                };
                if !layout.iter().any(is_same) {
                    layout.push((series, role));
                }
            }
        }

        let numbers = nodes().filter_map(|node| {
            if let Kind::Number(number) = node.kind { Some(number) } else { None }
        });
        let near = numbers
            .filter(|number| number.abs() < 1e15)
            .flat_map(|number| [number, number / 2.0, number * 2.0 + 1.0, number - 1.0]);
        Some(Self {
            layouts,
            values: ROUND_VALUES.into_iter().chain(near).collect(),
            reads_clock: nodes().any(|node| matches!(node.kind, Kind::Call("time", _))),
            attempt: 0,
            random: 0,
        })
    }

    pub(super) fn restart(&mut self) {
        self.attempt = 0;
    }

    /// The first attempts give every series the same value, which reads best.
    fn pick(&mut self, choices: usize) -> usize {
        if self.attempt < choices {
            return self.attempt;
        }
        self.random = self
            .random
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.random >> 40) as usize % choices
    }
}

impl Iterator for Inputs {
    type Item = Vec<Series>;

    fn next(&mut self) -> Option<Vec<Series>> {
        let layout = usize::from(self.attempt > 100 && self.attempt % 2 == 1);
        let mut all = Vec::new();
        for (mut series, role) in self.layouts[layout].clone() {
            // With a clock to compare with, the first choice is a timestamp that keeps up with it.
            let clock = usize::from(self.reads_clock);
            let value = self
                .pick(self.values.len() + clock)
                .checked_sub(clock)
                .map(|index| self.values[index]);
            match (role, value) {
                (Role::Gauge, Some(value)) => series.level = value,
                (Role::Drifting, _) => series.slope = value.unwrap_or(1.0),
                (Role::Gauge | Role::Counter, _) => series.slope = value.map_or(1.0, f64::abs),
                (Role::Histogram, _) => {
                    let mut finite = series.clone();
                    let bound = value.filter(|&value| value > 0.0).unwrap_or(1.0);
                    finite.labels.insert("le".to_owned(), bound.to_string());
                    series.labels.insert("le".to_owned(), "+Inf".to_owned());
                    series.slope = 1.0;
                    all.push(finite);
                }
            }
            all.push(series);
        }
        self.attempt += 1;
        Some(all)
    }
}

/// Whether promtool 2, with no feature flags, can be given input for it and will read it.
fn has_test_input(node: &Expr) -> bool {
    const NEWER: &[&str] = &[
        "double_exponential_smoothing",
        "first_over_time",
        "holt_winters",
        "mad_over_time",
        "sort_by_label",
        "sort_by_label_desc",
    ];
    let is_plain = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c))
    };
    match &node.kind {
        Kind::Selector(selector) => {
            is_plain(selector.name())
                && !selector.name().starts_with("ALERTS")
                && selector.matchers.iter().all(|matcher| is_plain(&matcher.name))
                && selector.at.is_none()
                && selector.offset >= 0.0
        }
        Kind::Subquery(subquery) => subquery.at.is_none() && subquery.offset >= 0.0,
        Kind::Call(name, _) => !NEWER.contains(name),
        Kind::Aggregate(aggregate) => !aggregate.op.starts_with("limit"),
        // A duration in place of a number.
        Kind::Number(_) => {
            !node.text().ends_with(['s', 'm', 'h', 'w', 'y', 'd']) || node.text().contains('x')
        }
        _ => true,
    }
}

fn named_labels(node: &Expr) -> Vec<&str> {
    let (grouping, copied) = match &node.kind {
        Kind::Aggregate(aggregate) => (&aggregate.grouping, None),
        Kind::Binary(binary) => (&binary.matching, binary.group.as_ref().map(|(_, copied)| copied)),
        _ => return Vec::new(),
    };
    let kept = if let Grouping::Only(names) = grouping { Some(names) } else { None };
    kept.into_iter().chain(copied).flatten().map(String::as_str).collect()
}

fn role_of(selector: &Selector, exprs: &[&Expr]) -> Role {
    const OF_CHANGE: &[&str] = &["rate", "irate", "increase", "changes"];
    let nodes = || exprs.iter().flat_map(|expr| expr.nodes());
    let is_under = |function: &str| {
        let mut calls = nodes().filter(|node| node.argument_of(function).is_some());
        calls.any(|call| call.selectors().any(|other| other.name == selector.name))
    };
    if selector.is_of_buckets() && !selector.has_matcher_on("le") {
        Role::Histogram
    } else if OF_CHANGE.iter().any(|function| is_under(function)) {
        Role::Counter
    } else if is_under("delta") || is_under("deriv") {
        Role::Drifting
    } else {
        Role::Gauge
    }
}

/// The usual value of a label if the selector takes it, so that series pair wherever they can.
fn value_for(selector: &Selector, label: &str, usual: &str) -> String {
    let matchers = || selector.matchers.iter().filter(|matcher| matcher.name == label);
    let mut candidates = std::iter::once(usual.to_owned()).chain(matchers().flat_map(examples));
    let passing = candidates.find(|value| matchers().all(|matcher| matcher.is_match(value)));
    passing.unwrap_or_else(|| usual.to_owned())
}

fn examples(matcher: &Matcher) -> impl Iterator<Item = String> {
    let own = match matcher.op {
        MatchOp::Equal => Some(matcher.value.clone()),
        MatchOp::Re(_) => regex_syntax::parse(&matcher.value).ok().map(|pattern| example(&pattern)),
        MatchOp::NotEqual | MatchOp::NotRe(_) => None,
    };
    own.into_iter().chain(["a", "b", "200", ""].map(str::to_owned))
}

fn example(pattern: &Hir) -> String {
    match pattern.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into_owned(),
        HirKind::Class(Class::Unicode(class)) => {
            let holds =
                |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
            let first = class.iter().next().map(regex_syntax::hir::ClassUnicodeRange::start);
            ['0', 'a'].into_iter().find(holds).or(first).into_iter().collect()
        }
        HirKind::Repetition(repetition) => example(&repetition.sub).repeat(repetition.min as usize),
        HirKind::Capture(capture) => example(&capture.sub),
        HirKind::Concat(parts) => parts.iter().map(example).collect(),
        HirKind::Alternation(choices) => choices.first().map(example).unwrap_or_default(),
        HirKind::Class(Class::Bytes(_)) | HirKind::Empty | HirKind::Look(_) => String::new(),
    }
}
