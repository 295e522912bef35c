//! Asking a Prometheus-compatible store for the size gauges.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use tenantry_net::prometheus::{self, Client, ErrorKind, Matchers, Series, any_of, quote};

use super::Measure;
use super::gateways::{COARSE_STEP, History, Reading, Sample};
use super::size::Cause;

/// VictoriaMetrics refuses a query over 16 KiB; the rest is for the metric names and matchers.
const NAME_BYTES_PER_QUERY: usize = 12_000;
/// Longer than a coarse step, so that the two overlap.
const FINE_WINDOW: &str = "20m";
const COARSE_WINDOW: &str = "24h";

/// One gateway's sizes by their second. `None` is a stale marker, or an impossible value.
pub(super) type Samples = BTreeMap<i64, Option<u64>>;

#[derive(Clone)]
pub(super) struct Store {
    pub client: Client,
    pub matchers: Matchers,
    pub max_size: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Failure {
    pub cause: Cause,
    /// For the operator's log only.
    pub detail: String,
}

/// Splits names into batches of at most `max`, each short enough for one query.
pub(super) fn batches(names: &[Arc<str>], max: usize) -> Vec<&[Arc<str>]> {
    let mut batches = Vec::new();
    let (mut start, mut bytes) = (0, 0);
    for (index, name) in names.iter().enumerate() {
        let length = quote(&any_of([&**name])).len();
        if index > start && (index - start == max || bytes + length > NAME_BYTES_PER_QUERY) {
            batches.push(&names[start..index]);
            (start, bytes) = (index, 0);
        }
        bytes += length;
    }
    batches.extend(Some(&names[start..]).filter(|rest| !rest.is_empty()));
    batches
}

impl Store {
    /// What each gateway says now. An instant query, because only that honours stale markers: a
    /// range would keep a deleted bucket alive.
    pub(super) async fn readings(
        &self,
        buckets: &[Arc<str>],
    ) -> Result<HashMap<(String, Measure), Vec<Reading>>, Failure> {
        let mut readings: HashMap<_, Vec<_>> = HashMap::new();
        for series in self.client.vector(&self.selector(&Measure::ALL, buckets), None).await? {
            let name = series.labels.get("__name__").map(String::as_str);
            let measure = Measure::ALL.into_iter().find(|measure| Some(measure.metric()) == name);
            let (Some(measure), Some((bucket, gateway)), Some((_, value))) =
                (measure, identity(&series), &series.value)
            else {
                let detail = "a series is not one that was asked for".to_owned();
                return Err(Failure { cause: Cause::BadAnswer, detail });
            };
            let reading = Reading { gateway, bytes: self.size(value) };
            readings.entry((bucket, measure)).or_default().push(reading);
        }
        Ok(readings)
    }

    /// How each gateway's gauge has moved, by bucket and gateway.
    pub(super) async fn histories(
        &self,
        measure: Measure,
        buckets: &[Arc<str>],
    ) -> Result<HashMap<String, BTreeMap<String, History>>, Failure> {
        let selector = self.selector(&[measure], buckets);
        let fine = self.client.matrix(&format!("{selector}[{FINE_WINDOW}]"), None).await?;
        let coarse = self
            .client
            .matrix(&format!("{selector}[{COARSE_WINDOW}:{COARSE_STEP}s]"), None)
            .await?;

        let mut histories: HashMap<_, BTreeMap<_, History>> = HashMap::new();
        for (is_fine, series) in (fine.iter().map(|series| (true, series)))
            .chain(coarse.iter().map(|series| (false, series)))
        {
            let Some((bucket, gateway)) = identity(series) else { continue };
            let history = histories.entry(bucket).or_default().entry(gateway).or_default();
            // VictoriaMetrics shows a stale marker as NaN, which is a gap and no change.
            let samples = (series.values.iter())
                .filter_map(|(at, value)| Some(Sample { at: *at, bytes: self.size(value)? }));
            (if is_fine { &mut history.fine } else { &mut history.coarse }).extend(samples);
        }
        Ok(histories)
    }

    /// Each gateway's raw samples of one size.
    #[expect(clippy::cast_possible_truncation, reason = "a time in whole seconds is wanted")]
    pub(super) async fn samples(
        &self,
        measure: Measure,
        bucket: &str,
        during: Range<i64>,
    ) -> Result<Vec<(String, Samples)>, Failure> {
        // A second more, as stores differ on whether a range includes its start.
        let query = format!(
            "{}[{}s]",
            self.selector(&[measure], &[bucket.into()]),
            during.end - during.start + 1
        );
        let of_gateway = |series: &Series| {
            let samples = series.values.iter().map(|(at, value)| (*at as i64, self.size(value)));
            let asked_for = samples.filter(|(at, _)| (during.start - 1..=during.end).contains(at));
            Some((identity(series)?.1, asked_for.collect()))
        };
        Ok(self
            .client
            .matrix(&query, Some(during.end))
            .await?
            .iter()
            .filter_map(of_gateway)
            .collect())
    }

    fn selector(&self, measures: &[Measure], buckets: &[Arc<str>]) -> String {
        let metrics = quote(&any_of(measures.iter().map(|measure| measure.metric())));
        let buckets = quote(&any_of(buckets.iter().map(|name| &**name)));
        format!("{{__name__=~{metrics},bucket=~{buckets}{}}}", self.matchers)
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "checked first")]
    fn size(&self, text: &str) -> Option<u64> {
        let value: f64 = text.parse().ok()?;
        // NaN fails this too. Stores that keep decimals may be off by a rounding error, not more.
        let is_whole = value >= 0.0 && (value - value.round()).abs() < 0.001;
        is_whole.then(|| value.round() as u64).filter(|&bytes| bytes <= self.max_size)
    }
}

impl From<prometheus::Error> for Failure {
    fn from(error: prometheus::Error) -> Self {
        let cause = match error.kind {
            ErrorKind::Timeout => Cause::Timeout,
            ErrorKind::Unreachable => Cause::Unreachable,
            ErrorKind::Unauthorized => Cause::Unauthorized,
            ErrorKind::Throttled(_) | ErrorKind::Failed(_) => Cause::QueryFailed,
            ErrorKind::BadAnswer | ErrorKind::TooLarge => Cause::BadAnswer,
            ErrorKind::Partial => Cause::PartialAnswer,
        };
        Self { cause, detail: error.detail }
    }
}

/// The bucket, and the scrape labels, which are all that tells one gateway from another.
fn identity(series: &Series) -> Option<(String, String)> {
    let scrape_labels =
        series.labels.iter().filter(|(key, _)| *key != "__name__" && *key != "bucket");
    let gateway: Vec<_> = scrape_labels.map(|(key, value)| format!("{key}={value:?}")).collect();
    Some((series.labels.get("bucket")?.clone(), gateway.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_are_bounded_by_count_and_by_length_and_lose_nothing() {
        for (name, expected) in [("b".to_owned(), 4), (".".repeat(250), 67)] {
            let names: Vec<Arc<str>> = (0..1000).map(|n| format!("{name}{n}").into()).collect();
            let batches = batches(&names, 250);
            assert_eq!(batches.len(), expected);
            assert_eq!(batches.concat(), names);
        }
        assert!(batches(&[], 250).is_empty());
    }
}
