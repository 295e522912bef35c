//! What one rule's checks need to know of all the other rules.

use std::collections::{HashMap, HashSet};

use crate::analysis::{Recording, Recordings};
use crate::promql::{Expr, Selector};
use crate::rules::Rule;

/// How many entries of one list are looked at, which keeps the cost of a rule constant.
const MAX_CANDIDATES: usize = 64;

/// An alert's expression, and a selector in it or in a recording rule that it reads.
type Guard<'a> = (&'a Expr, &'a Selector);

/// Which of a metric's guards a list holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Selecting<'a> {
    Label(&'a str, &'a str),
    WholeMetric,
    Anything,
}

#[derive(Default)]
pub(crate) struct Index<'a> {
    pub recordings: Recordings<'a>,
    /// The metrics that some rule passes to `rate` or `increase`.
    pub rated_metrics: HashSet<&'a str>,
    /// The alerts that may fire because a metric is missing.
    guards: HashMap<(&'a str, Selecting<'a>), Vec<Guard<'a>>>,
    read_metrics: HashSet<&'a str>,
    by_expr: HashMap<usize, &'a Rule>,
}

impl<'a> Index<'a> {
    pub(crate) fn new(rules: impl Iterator<Item = &'a Rule> + Clone) -> Self {
        let mut index = Self::default();
        for rule in rules.clone().filter(|rule| !rule.is_alert) {
            let recording = Recording { expr: rule.expr.as_ref(), labels: &rule.labels };
            index.recordings.entry(&rule.name).or_default().push(recording);
        }
        for (rule, root) in rules.filter_map(|rule| Some((rule, rule.expr.as_ref()?))) {
            for node in root.nodes() {
                let range = node.argument_of("rate").or_else(|| node.argument_of("increase"));
                index
                    .rated_metrics
                    .extend(range.and_then(|range| range.selector()?.name.as_deref()));
                index.read_metrics.extend(node.selector().map(Selector::name));
            }
            if rule.is_alert {
                index.add_guard(root);
            } else {
                index.by_expr.insert(root.rule_id(), rule);
            }
        }
        index
    }

    fn add_guard(&mut self, root: &'a Expr) {
        let recorded = root.selectors().filter_map(|selector| self.recordings.get(selector.name()));
        let recorded =
            recorded.flatten().take(MAX_CANDIDATES).filter_map(|recording| recording.expr);
        let read: Vec<_> = recorded.chain([root]).collect();
        if read.iter().flat_map(|expr| expr.nodes()).any(Expr::reacts_to_absence) {
            for selector in read.into_iter().flat_map(Expr::selectors) {
                let whole = selector.matchers.is_empty().then_some(Selecting::WholeMetric);
                for key in labels_of(selector).chain(whole).chain([Selecting::Anything]) {
                    self.guards.entry((selector.name(), key)).or_default().push((root, selector));
                }
            }
        }
    }

    /// Alerts that may notice the absence of a selector's series, the closest matches first.
    pub(crate) fn absence_guards<'s>(&'s self, gone: &'s Selector) -> Vec<Guard<'a>> {
        let guards: &HashMap<(&str, Selecting<'_>), _> = &self.guards;
        let keys = labels_of(gone).chain([Selecting::WholeMetric, Selecting::Anything]);
        let keys = keys.flat_map(|key| [(gone.name(), key), ("up", key)]);
        let mut lists: Vec<_> = keys.filter_map(|key| guards.get(&key)).collect();
        lists.sort_by_key(|list| list.len());
        lists.into_iter().flat_map(|list| list.iter().take(MAX_CANDIDATES).copied()).collect()
    }

    /// The metrics that some rule reads and none records.
    pub(crate) fn unrecorded(&self) -> impl Iterator<Item = &'a str> {
        self.read_metrics.iter().copied().filter(|name| !self.recordings.contains_key(name))
    }

    /// The recorded metrics that an expression reads, directly or through others.
    pub(crate) fn recordings_read_by(&self, root: &'a Expr) -> Vec<&'a str> {
        let (mut names, mut pending) = (Vec::new(), vec![root]);
        while let Some(expr) = pending.pop() {
            for (name, rules) in expr
                .selectors()
                .filter_map(|selector| self.recordings.get_key_value(selector.name()))
            {
                if !names.contains(name) && names.len() < MAX_CANDIDATES {
                    names.push(*name);
                    pending.extend(rules.iter().take(MAX_CANDIDATES).filter_map(|rule| rule.expr));
                }
            }
        }
        names
    }

    /// The selectors, in an expression and in the recording rules that it reads, of metrics that no
    /// rule in the input records.
    pub(crate) fn scraped_selectors(&self, root: &'a Expr) -> Vec<&'a Expr> {
        let recorded =
            self.recordings_read_by(root).into_iter().flat_map(|name| &self.recordings[name]);
        let exprs =
            std::iter::once(root).chain(recorded.take(MAX_CANDIDATES).filter_map(|rule| rule.expr));
        let is_scraped = |node: &&Expr| {
            node.selector().is_some_and(|selector| !self.recordings.contains_key(selector.name()))
        };
        exprs.flat_map(Expr::nodes).filter(is_scraped).collect()
    }

    /// The recording rule whose expression holds a node.
    pub(crate) fn recording_with(&self, node: &Expr) -> Option<&'a Rule> {
        self.by_expr.get(&node.rule_id()).copied()
    }
}

fn labels_of(selector: &Selector) -> impl Iterator<Item = Selecting<'_>> {
    selector.matchers.iter().map(|matcher| Selecting::Label(&matcher.name, &matcher.value))
}
