//! Asking a Prometheus-compatible store for the size gauges.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use tenantry_net::prometheus::{self, Client, ErrorKind, Matchers, Series, any_of, quote};

use super::gateways::{COARSE_STEP, History, Reading, Sample};
use super::size::Cause;
use super::{BucketMetrics, Measure};

/// VictoriaMetrics refuses a query over 16 KiB; the rest is for the metric names and matchers.
const NAME_BYTES_PER_QUERY: usize = 12_000;
/// Longer than a coarse step, so that the two overlap.
const FINE_WINDOW: &str = "20m";
const COARSE_WINDOW: &str = "24h";
const SECONDS_PER_QUERY: i64 = 86_400;

pub(super) type Labels = BTreeMap<String, String>;
/// One series' values by their second. `None` is a stale marker, or an impossible value.
pub(super) type Samples = BTreeMap<i64, Option<u64>>;

#[derive(Clone)]
pub(super) struct Store {
    pub client: Client,
    pub metrics: Arc<BucketMetrics>,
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
        let measures = self.metrics.measures().iter().copied();
        let gauges = measures.clone().map(|measure| self.metrics.gauge(measure));
        for series in self.client.vector(&self.selector(gauges, buckets), None).await? {
            let name = series.labels.get("__name__").map(String::as_str);
            let measure =
                measures.clone().find(|&measure| Some(self.metrics.gauge(measure)) == name);
            let (Some(measure), Some((bucket, gateway)), Some((_, value))) =
                (measure, self.identity(&series), &series.value)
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
        let selector = self.selector([self.metrics.gauge(measure)], buckets);
        let fine = self.client.matrix(&format!("{selector}[{FINE_WINDOW}]"), None).await?;
        let coarse = self
            .client
            .matrix(&format!("{selector}[{COARSE_WINDOW}:{COARSE_STEP}s]"), None)
            .await?;

        let mut histories: HashMap<_, BTreeMap<_, History>> = HashMap::new();
        for (is_fine, series) in (fine.iter().map(|series| (true, series)))
            .chain(coarse.iter().map(|series| (false, series)))
        {
            let Some((bucket, gateway)) = self.identity(series) else { continue };
            let history = histories.entry(bucket).or_default().entry(gateway).or_default();
            // VictoriaMetrics shows a stale marker as NaN, which is a gap and no change.
            let samples = (series.values.iter())
                .filter_map(|(at, value)| Some(Sample { at: *at, bytes: self.size(value)? }));
            (if is_fine { &mut history.fine } else { &mut history.coarse }).extend(samples);
        }
        Ok(histories)
    }

    /// The greatest size that any gateway has reported for each bucket lately.
    pub(super) async fn peaks(
        &self,
        measure: Measure,
        buckets: &[Arc<str>],
        seconds: u64,
    ) -> Result<HashMap<String, u64>, Failure> {
        let selector = self.selector([self.metrics.gauge(measure)], buckets);
        let query =
            format!("max by ({}) (max_over_time({selector}[{seconds}s]))", self.metrics.label);
        let peak = |series: &Series| {
            Some((self.identity(series)?.0, self.size(&series.value.as_ref()?.1)?))
        };
        Ok(self.client.vector(&query, None).await?.iter().filter_map(peak).collect())
    }

    /// The raw samples of each series that a selector matches, by its labels.
    #[expect(clippy::cast_possible_truncation, reason = "a time in whole seconds is wanted")]
    pub(super) async fn samples(
        &self,
        selector: &str,
        during: Range<i64>,
    ) -> Result<BTreeMap<Labels, Samples>, Failure> {
        let mut all = BTreeMap::<_, Samples>::new();
        let mut from = during.start;
        while from < during.end {
            let to = during.end.min(from + SECONDS_PER_QUERY);
            // A second more, as stores differ on whether a range includes its start.
            for series in
                self.client.matrix(&format!("{selector}[{}s]", to - from + 1), Some(to)).await?
            {
                let samples =
                    series.values.iter().map(|(at, value)| (*at as i64, self.size(value)));
                all.entry(series.labels)
                    .or_default()
                    .extend(samples.filter(|(at, _)| (from - 1..=to).contains(at)));
            }
            from = to;
        }
        Ok(all)
    }

    pub(super) fn selector<'a>(
        &self,
        metrics: impl IntoIterator<Item = &'a str>,
        buckets: &[Arc<str>],
    ) -> String {
        let (metrics, label) = (quote(&any_of(metrics)), &self.metrics.label);
        format!("{{__name__=~{metrics},{label}=~{}{}}}", one_of(buckets), self.matchers)
    }

    /// The bucket, and the scrape labels, which are all that tells one gateway from another.
    fn identity(&self, series: &Series) -> Option<(String, String)> {
        let gateway =
            describe(&series.labels, |key| key != "__name__" && key != self.metrics.label);
        Some((series.labels.get(&self.metrics.label)?.clone(), gateway))
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "checked first")]
    fn size(&self, text: &str) -> Option<u64> {
        let value: f64 = text.parse().ok()?;
        // NaN fails this too. Stores that keep decimals may be off by a rounding error, not more.
        let is_whole = value >= 0.0 && (value - value.round()).abs() < 0.001;
        is_whole.then(|| value.round() as u64).filter(|&bytes| bytes <= self.max_size)
    }
}

impl Failure {
    /// Whether each further query would wait out its time-out.
    pub(super) fn is_outage(&self) -> bool {
        matches!(self.cause, Cause::Timeout | Cause::Unreachable)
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

/// What follows `=~` to match exactly these names.
pub(super) fn one_of(names: &[Arc<str>]) -> String {
    quote(&any_of(names.iter().map(|name| &**name)))
}

/// Some of a series' labels, as text.
pub(super) fn describe(labels: &Labels, is_kept: impl Fn(&str) -> bool) -> String {
    let kept = labels.iter().filter(|(key, _)| is_kept(key));
    kept.map(|(key, value)| format!("{key}={value:?}")).collect::<Vec<_>>().join(",")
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
