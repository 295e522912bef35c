//! Asking a Prometheus-compatible store for the size gauges.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use reqwest::StatusCode;
use serde::Deserialize;
use tenantry_net::with_causes;
use tenantry_net::{BaseUrl, MAX_BODY_BYTES, read_body};

use super::backfill::Samples;
use super::endpoints::Credentials;
use super::gateways::{COARSE_STEP, History, Reading, Sample};
use super::matchers::{any_of, quote};
use super::size::Cause;
use super::{Matchers, Measure};

/// VictoriaMetrics refuses a query over 16 KiB; the rest is for the metric names and matchers.
const NAME_BYTES_PER_QUERY: usize = 12_000;
/// Longer than a coarse step, so that the two overlap.
const FINE_WINDOW: &str = "20m";
const COARSE_WINDOW: &str = "24h";

#[derive(Clone)]
pub(super) struct Store {
    pub url: BaseUrl,
    pub http: reqwest::Client,
    pub credentials: Credentials,
    pub matchers: Matchers,
    pub largest_size: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Failure {
    pub cause: Cause,
    /// For the operator's log only.
    pub detail: String,
}

/// Splits names into batches of at most `most`, each short enough for one query.
pub(super) fn batches(names: &[Arc<str>], most: usize) -> Vec<&[Arc<str>]> {
    let mut batches = Vec::new();
    let (mut start, mut bytes) = (0, 0);
    for (index, name) in names.iter().enumerate() {
        let length = quote(&any_of([&**name])).len();
        if index > start && (index - start == most || bytes + length > NAME_BYTES_PER_QUERY) {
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
        for series in self.ask(&self.selector(&Measure::ALL, buckets), None, "vector").await? {
            let name = series.metric.get("__name__").map(String::as_str);
            let measure = Measure::ALL.into_iter().find(|measure| Some(measure.metric()) == name);
            let (Some(measure), Some((bucket, gateway)), Some((_, value))) =
                (measure, series.identity(), &series.value)
            else {
                return Err(failure(Cause::BadAnswer, "a series is not one that was asked for"));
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
        let fine = self.ask(&format!("{selector}[{FINE_WINDOW}]"), None, "matrix").await?;
        let coarse = self
            .ask(&format!("{selector}[{COARSE_WINDOW}:{COARSE_STEP}s]"), None, "matrix")
            .await?;

        let mut histories: HashMap<_, BTreeMap<_, History>> = HashMap::new();
        for (is_fine, series) in
            (fine.iter().map(|it| (true, it))).chain(coarse.iter().map(|it| (false, it)))
        {
            let Some((bucket, gateway)) = series.identity() else { continue };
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
            Some((series.identity()?.1, asked_for.collect()))
        };
        Ok(self
            .ask(&query, Some(during.end), "matrix")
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
        is_whole.then(|| value.round() as u64).filter(|&bytes| bytes <= self.largest_size)
    }

    async fn ask(
        &self,
        query: &str,
        time: Option<i64>,
        result_type: &str,
    ) -> Result<Vec<Series>, Failure> {
        let time = time.map(|second| second.to_string());
        let headers = self.credentials.headers().map_err(|it| failure(Cause::Unauthorized, it))?;
        let mut form = vec![
            ("query", query),
            // VictoriaMetrics: no cached answer, and none that lacks a storage node's part.
            ("nocache", "1"),
            ("deny_partial_response", "1"),
            // The same for Thanos.
            ("partial_response", "false"),
        ];
        form.extend(time.as_deref().map(|time| ("time", time)));
        let request =
            self.http.post(self.url.join("/api/v1/query")).headers(headers.clone()).form(&form);
        let response = request.send().await.map_err(transport_failure)?;
        let status = response.status();
        let body = read_body(response).await.map_err(transport_failure)?.ok_or_else(|| {
            failure(
                Cause::BadAnswer,
                format!("the answer is longer than {} MiB", MAX_BODY_BYTES >> 20),
            )
        })?;
        read_answer(status, &body, result_type)
            .map_err(|it| failure(it.cause, self.credentials.excerpt(&it.detail, &headers)))
    }
}

fn failure(cause: Cause, detail: impl Into<String>) -> Failure {
    Failure { cause, detail: detail.into() }
}

fn transport_failure(error: reqwest::Error) -> Failure {
    let cause = if error.is_timeout() { Cause::Timeout } else { Cause::Unreachable };
    failure(cause, with_causes(&error.without_url()))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    status: String,
    data: Option<Data>,
    #[serde(default)]
    is_partial: bool,
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    result_type: String,
    result: Vec<Series>,
}

#[derive(Debug, Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    value: Option<(f64, String)>,
    #[serde(default)]
    values: Vec<(f64, String)>,
}

impl Series {
    /// The bucket, and the scrape labels, which are all that tells one gateway from another.
    fn identity(&self) -> Option<(String, String)> {
        let scrape_labels =
            self.metric.iter().filter(|(key, _)| *key != "__name__" && *key != "bucket");
        let gateway: Vec<_> =
            scrape_labels.map(|(key, value)| format!("{key}={value:?}")).collect();
        Some((self.metric.get("bucket")?.clone(), gateway.join(",")))
    }
}

fn read_answer(status: StatusCode, body: &[u8], result_type: &str) -> Result<Vec<Series>, Failure> {
    let fail = |cause, what: &str| {
        Err(failure(cause, format!("{what}: {}", String::from_utf8_lossy(body))))
    };
    match status {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            return fail(Cause::Unauthorized, status.as_str());
        }
        _ => return fail(Cause::QueryFailed, status.as_str()),
    }
    let Ok(envelope) = serde_json::from_slice::<Envelope>(body) else {
        return fail(Cause::BadAnswer, "not a query's result");
    };
    if envelope.status != "success" {
        return fail(Cause::QueryFailed, "not a success");
    }
    // Thanos and Mimir tell of a missing part only in a warning.
    let warnings = envelope.warnings.unwrap_or_default();
    if envelope.is_partial || !warnings.is_empty() {
        return Err(failure(Cause::PartialAnswer, format!("partial: {}", warnings.join("; "))));
    }
    match envelope.data {
        Some(data) if data.result_type == result_type => Ok(data.result),
        _ => fail(Cause::BadAnswer, &format!("not a {result_type}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_success_of_the_right_type_is_an_answer() {
        let data = r#""data": {"resultType": "vector", "result": []}"#;
        let success = format!(r#"{{"status": "success", {data}}}"#);
        assert!(read_answer(StatusCode::OK, success.as_bytes(), "vector").unwrap().is_empty());
        for (status, body, cause) in [
            (500, success.clone(), Cause::QueryFailed),
            (302, success.clone(), Cause::QueryFailed),
            (204, String::new(), Cause::QueryFailed),
            (401, String::new(), Cause::Unauthorized),
            (200, "<html>log in</html>".to_owned(), Cause::BadAnswer),
            (200, success[..success.len() - 2].to_owned(), Cause::BadAnswer),
            (200, r#"{"status": "success"}"#.to_owned(), Cause::BadAnswer),
            (200, success.replace("vector", "matrix"), Cause::BadAnswer),
            (200, success.replace("[]", "null"), Cause::BadAnswer),
            (200, r#"{"status": "error", "error": "x"}"#.to_owned(), Cause::QueryFailed),
            (
                200,
                format!(r#"{{"status": "success", "isPartial": true, {data}}}"#),
                Cause::PartialAnswer,
            ),
            (
                200,
                format!(r#"{{"status": "success", "warnings": ["x"], {data}}}"#),
                Cause::PartialAnswer,
            ),
        ] {
            let status = StatusCode::from_u16(status).unwrap();
            assert_eq!(
                read_answer(status, body.as_bytes(), "vector").unwrap_err().cause,
                cause,
                "{body}"
            );
        }
    }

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
