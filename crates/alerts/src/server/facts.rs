//! Questions to a server, and its answers. This is also the format of a snapshot.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tenantry_findings::{Engine, PrometheusVersion, about};

use super::names::unit_in_help;
use super::replay::{AlertQuery, Replayed};
use super::series::SeriesSet;

/// With less history than this, a series that was not seen may simply not have been due.
const MIN_HISTORY_SECONDS: i64 = 86_400;
/// A restart, or a failed scrape, explains this long without series.
const GRACE_SECONDS: i64 = 600;

/// Times are Unix times, and durations are in seconds.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Facts {
    pub engine: Option<Engine>,
    pub prometheus_version: Option<PrometheusVersion>,
    pub prometheus_minor_version: Option<u32>,
    pub lookback: Option<f64>,
    /// How much history was asked for.
    pub history: i64,
    /// The part of it for which the server has data.
    pub start: i64,
    pub end: i64,
    /// How long before the check that was, if the server has received nothing since.
    pub lag: i64,
    /// Why the server's series cannot be read at all. Starts with "the server".
    pub outage: Option<String>,
    /// By name.
    pub loaded_rules: BTreeMap<String, Vec<LoadedRule>>,
    pub loaded_groups: BTreeSet<String>,
    /// Why the loaded rules are not known, if the server should have listed them.
    pub rules_error: Option<String>,
    /// An error starts with "the server".
    #[serde(with = "as_pairs")]
    pub answers: BTreeMap<Question, Result<Answer, String>>,
}

impl Facts {
    pub fn covered(&self) -> i64 {
        self.end.saturating_sub(self.start)
    }

    /// The metrics with so many series that only some were fetched.
    pub fn large_metrics(&self) -> impl Iterator<Item = &str> {
        self.answers.iter().filter_map(|pair| match pair {
            (Question::CurrentSeries(metric), Ok(Answer::Series(series)))
                if !series.is_complete =>
            {
                Some(metric.as_str())
            }
            _ => None,
        })
    }

    /// A time, as a message gives it.
    pub(crate) fn when(&self, time: i64) -> String {
        let date = jiff::Timestamp::from_second(time).unwrap_or_default();
        format!(
            "{} ago, at {}",
            about(self.end + self.lag - time),
            date.strftime("%Y-%m-%d %H:%M UTC")
        )
    }

    pub fn is_too_young(&self) -> bool {
        self.covered() < self.history.min(MIN_HISTORY_SECONDS) / 10 * 9
    }
}

/// Its fields are not named as a rule file's are, so that a snapshot is not taken for one.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LoadedRule {
    pub file: String,
    pub group: String,
    /// Among all the server's rules.
    pub position: usize,
    /// vmalert's `type` of the group.
    pub language: Option<String>,
    pub interval: f64,
    pub is_alert: bool,
    pub query: String,
    pub pending: f64,
    pub keep_firing: f64,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub is_evaluated: bool,
    /// Why its last evaluation failed.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    MetricNames,
    Metadata,
    /// Of a metric.
    CurrentSeries(String),
    /// Of a metric, at any time in the history.
    PastSeries(String),
    /// For a metric with too many series to fetch.
    LabelValues {
        metric: String,
        label: String,
    },
    /// Whether a selector of such a metric, or of no one metric, has series now.
    Exists(String),
    /// The metrics that a selector has now, and did not have at a Unix time.
    NewMetrics {
        selector: String,
        since: i64,
    },
    /// When a selector had series.
    Presence(String),
    /// The time between the samples of one series.
    Spacing(String),
    /// How a selector's series moved.
    Trend(String),
    /// The least and the greatest value of an expression.
    Extremes(String),
    /// When an expression returned anything.
    Returns(String),
    /// Whether an expression can be evaluated now.
    Evaluation(String),
    Replay(AlertQuery),
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Names(BTreeSet<String>),
    Metadata(BTreeMap<String, Vec<Metadata>>),
    Series(SeriesSet),
    Exists(bool),
    Presence(Option<Presence>),
    Spacing(Option<f64>),
    Trend(Trend),
    Extremes(Option<(f64, f64)>),
    Replay(Replayed),
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Metadata {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unit: String,
}

impl Metadata {
    /// Few exporters declare a unit, and many name it in the help text.
    pub fn new(kind: String, unit: String, help: &str) -> Self {
        let unit =
            if unit.is_empty() { unit_in_help(help).unwrap_or_default().to_owned() } else { unit };
        Self { kind, unit }
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Presence {
    pub first_seen: i64,
    pub last_seen: i64,
    /// Of the times in between at which there was no series: all together, and the longest.
    pub gaps: i64,
    pub longest_gap: i64,
}

impl Presence {
    /// Whether series were there steadily, and have now been gone for longer than ever before.
    pub(crate) fn has_ended(&self, facts: &Facts) -> bool {
        let (start, covered) = (facts.start, facts.covered());
        let (lasted, gone) = (self.last_seen - self.first_seen, facts.end - self.last_seen);
        let is_from_start = self.first_seen <= start + covered / 10 && lasted >= covered / 30;
        (is_from_start || lasted >= 86_400)
            && self.gaps <= lasted / 10
            && gone > GRACE_SECONDS.min(covered / 10).max(2 * self.longest_gap)
    }

    /// Whether series were there for nearly all of the history, and still are.
    pub(crate) fn is_steady(&self, facts: &Facts) -> bool {
        self.last_seen == facts.end
            && self.first_seen - facts.start + self.gaps <= facts.covered() / 10
    }

    /// Whether these series began about when the old ones ended.
    pub(crate) fn succeeds(&self, old: &Self, facts: &Facts) -> bool {
        self.first_seen > old.first_seen
            && (self.first_seen - old.last_seen).abs() <= facts.covered() / 10
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Trend {
    pub changes: f64,
    pub falls: f64,
}

impl Trend {
    /// A counter falls only when its process restarts.
    pub(crate) fn falls_often(self) -> bool {
        self.falls > 0.0 && self.falls >= 0.25 * self.changes
    }
}

/// JSON has no map whose keys are objects.
mod as_pairs {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<K: Serialize, V: Serialize, S: Serializer>(
        map: &BTreeMap<K, V>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub(super) fn deserialize<'de, K, V, D>(deserializer: D) -> Result<BTreeMap<K, V>, D::Error>
    where
        K: Deserialize<'de> + Ord,
        V: Deserialize<'de>,
        D: Deserializer<'de>,
    {
        Ok(Vec::deserialize(deserializer)?.into_iter().collect())
    }
}
