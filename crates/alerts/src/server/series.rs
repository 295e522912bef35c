//! The label sets of one metric's series, without their samples.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use promql_parser::label::METRIC_NAME;
use serde::{Deserialize, Serialize};

use crate::promql::{Matcher, label_name, string_literal};

/// Stored by label, so that each value is kept once.
#[derive(Debug, Deserialize, Serialize)]
pub struct SeriesSet {
    count: u16,
    /// If not, the metric has too many series, and these are only some.
    pub(crate) is_complete: bool,
    /// No series' samples are more seconds apart than this.
    pub max_spacing: Option<f64>,
    labels: BTreeMap<String, Column>,
}

#[derive(Debug, Deserialize, Serialize)]
struct Column {
    /// Sorted. The empty one stands for a series that lacks the label.
    values: Arc<[String]>,
    /// For each series, the position of its value.
    of_series: Vec<u16>,
}

impl Column {
    fn value(&self, series: usize) -> &str {
        let value =
            self.of_series.get(series).and_then(|position| self.values.get(usize::from(*position)));
        value.map_or("", String::as_str)
    }

    /// Tests each value once, however many series have it.
    fn keep_passing(&self, matcher: &Matcher, series: &mut Vec<usize>) {
        if series.len() < self.values.len() {
            return series.retain(|&one| matcher.is_match(self.value(one)));
        }
        let passes: Vec<_> = self.values.iter().map(|value| matcher.is_match(value)).collect();
        series.retain(|&one| {
            self.of_series.get(one).and_then(|position| passes.get(usize::from(*position)))
                == Some(&true)
        });
    }
}

impl SeriesSet {
    pub(crate) const NONE: Self =
        Self { count: 0, is_complete: true, max_spacing: None, labels: BTreeMap::new() };

    pub fn new(series: &[BTreeMap<String, String>], is_complete: bool) -> Self {
        let count = u16::try_from(series.len()).unwrap_or(u16::MAX);
        let kept = &series[..usize::from(count)];
        let names: BTreeSet<_> =
            kept.iter().flat_map(BTreeMap::keys).filter(|name| *name != METRIC_NAME).collect();
        let column = |name: &String| {
            let all = || kept.iter().map(|labels| labels.get(name).map_or("", String::as_str));
            let distinct: BTreeSet<_> = all().collect();
            let positions: BTreeMap<_, _> = distinct.iter().copied().zip(0..u16::MAX).collect();
            Column {
                values: distinct.into_iter().map(str::to_owned).collect(),
                of_series: all().map(|value| positions[value]).collect(),
            }
        };
        let labels = names.into_iter().map(|name| (name.clone(), column(name))).collect();
        Self {
            count,
            is_complete: is_complete && kept.len() == series.len(),
            max_spacing: None,
            labels,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The positions of the series that pass all these matchers.
    pub(crate) fn matching<'m>(
        &self,
        matchers: impl IntoIterator<Item = &'m Matcher>,
    ) -> Vec<usize> {
        let mut passing: Vec<_> = (0..usize::from(self.count)).collect();
        for matcher in matchers.into_iter().filter(|matcher| matcher.name != METRIC_NAME) {
            match self.labels.get(&matcher.name) {
                Some(column) => column.keep_passing(matcher, &mut passing),
                None if matcher.is_match("") => {}
                None => passing.clear(),
            }
        }
        passing
    }

    pub(crate) fn value(&self, series: usize, label: &str) -> &str {
        self.labels.get(label).map_or("", |column| column.value(series))
    }

    /// The labels of one series, sorted by name.
    pub(crate) fn labels_of(&self, series: usize) -> Vec<(&str, &str)> {
        let labels = self.labels.iter().map(|(name, column)| (name.as_str(), column.value(series)));
        labels.filter(|(_, value)| !value.is_empty()).collect()
    }

    /// Each label with its sorted values, of which the first may be empty.
    pub(crate) fn labels(&self) -> impl Iterator<Item = (&str, &Arc<[String]>)> {
        self.labels.iter().map(|(name, column)| (name.as_str(), &column.values))
    }

    pub(crate) fn values_of(&self, label: &str) -> Vec<&str> {
        let values = self.labels.get(label).into_iter().flat_map(|column| &*column.values);
        values.map(String::as_str).filter(|value| !value.is_empty()).collect()
    }

    /// Whether all series have a label, or none. `None` if only some have it.
    pub(crate) fn all_have(&self, label: &str) -> Option<bool> {
        let Some(column) = self.labels.get(label) else { return Some(false) };
        column.values.first().is_some_and(|value| !value.is_empty()).then_some(true)
    }

    /// A selector for one series of `metric`.
    pub(crate) fn selector(&self, metric: &str, series: usize) -> String {
        let labels = self.labels.iter().map(|(name, column)| (name.as_str(), column.value(series)));
        let matchers = [(METRIC_NAME, metric)].into_iter().chain(labels);
        let matchers =
            matchers.map(|(name, value)| format!("{}={}", label_name(name), string_literal(value)));
        format!("{{{}}}", matchers.collect::<Vec<_>>().join(","))
    }
}
