//! The requests that answer each kind of question.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::Deserialize;
use tenantry_alerts::{Answer, Metadata, Presence, Question, SeriesSet, Trend, metric_selector};
use tenantry_net::prometheus::{Error, ErrorKind};

use super::replay;
use super::requests::{Requests, points, value};

/// Of one metric. The second is for series whose labels are too long for the first.
const SERIES_LIMITS: [usize; 2] = [5000, 250];
/// A series with a sample within so many seconds is current.
const CURRENT_SECONDS: u32 = 300;
/// In a shorter history, a series that ended within those seconds must not count.
const MIN_HISTORY_FOR_WINDOW: i64 = 3600;
/// The second is for a series that has too few samples in the first.
const SPACING_WINDOWS: [&str; 2] = ["45m", "1d"];
const PRESENCE_STEPS: i64 = 1000;
const EXTREMES_STEPS: i64 = 2000;
const RETURNS_STEPS: i64 = 200;

type History = RangeInclusive<i64>;
type LabelSets = Vec<BTreeMap<String, String>>;

#[derive(Deserialize)]
struct Declared {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    unit: String,
    #[serde(default)]
    help: String,
}

pub(super) async fn answer(
    server: &Requests,
    history: &History,
    question: &Question,
) -> Result<Answer, Error> {
    let (start, end) = (history.start().to_string(), history.end().to_string());
    let times = [("start", start.as_str()), ("end", end.as_str())];
    Ok(match question {
        Question::MetricNames => {
            Answer::Names(server.get("/api/v1/label/__name__/values", &times).await?)
        }
        Question::Metadata => Answer::Metadata(metadata(server).await?),
        Question::CurrentSeries(metric) => {
            Answer::Series(current_series(server, history, metric).await?)
        }
        Question::PastSeries(metric) => Answer::Series(
            bounded(async |limit| {
                let (selector, limit) = (metric_selector(metric), limit.to_string());
                server
                    .get(
                        "/api/v1/series",
                        &[times[0], times[1], ("match[]", &selector), ("limit", &limit)],
                    )
                    .await
            })
            .await?,
        ),
        Question::LabelValues { metric, label } => {
            let path = format!("/api/v1/label/{}/values", path_segment(label));
            Answer::Names(
                server
                    .get(&path, &[times[0], times[1], ("match[]", &metric_selector(metric))])
                    .await?,
            )
        }
        Question::Exists(selector) => Answer::Exists(
            !server.vector(&format!("count({selector})"), Some(*history.end())).await?.is_empty(),
        ),
        Question::NewMetrics { selector, since } => {
            let [now, then] =
                [*history.end(), *since].map(|time| metrics_at(server, selector, time));
            Answer::Names(&now.await? - &then.await?)
        }
        Question::Presence(selector) => {
            let query = |step: i64| format!("count(count_over_time({selector}[{}s]))", step + 1);
            Answer::Presence(presence(server, history, PRESENCE_STEPS, query).await?)
        }
        Question::Spacing(selector) => {
            Answer::Spacing(spacing(server, *history.end(), selector).await?)
        }
        Question::Trend(selector) => Answer::Trend(trend(server, history, selector).await?),
        Question::Extremes(query) => Answer::Extremes(extremes(server, history, query).await?),
        Question::Returns(query) => {
            // The query may end in a comment.
            Answer::Presence(
                presence(server, history, RETURNS_STEPS, |_| format!("count({query}\n)")).await?,
            )
        }
        Question::Evaluation(query) => {
            Answer::Replay(replay::evaluate_once(server, *history.end(), query).await?)
        }
        Question::Replay(alert) => Answer::Replay(replay::replay(server, history, alert).await?),
    })
}

fn step(history: &History, steps: i64) -> i64 {
    ((history.end() - history.start()) / steps).max(1)
}

async fn metrics_at(
    server: &Requests,
    selector: &str,
    time: i64,
) -> Result<BTreeSet<String>, Error> {
    let found = server.vector(&format!("count by (__name__) ({selector})"), Some(time)).await?;
    Ok(found.into_iter().flat_map(|series| series.labels.into_values()).collect())
}

async fn metadata(server: &Requests) -> Result<BTreeMap<String, Vec<Metadata>>, Error> {
    let all: Option<BTreeMap<String, Vec<Declared>>> =
        server.get_if_served("/api/v1/metadata", &[]).await?;
    let reduce = |Declared { kind, unit, help }| Metadata::new(kind, unit, &help);
    let families = all.into_iter().flatten();
    Ok(families
        .map(|(name, declared)| (name, declared.into_iter().map(reduce).collect()))
        .collect())
}

/// The index cannot tell what is there now, so this is a query. It counts each series' samples,
/// which settles for most windows that they are long enough.
async fn current_series(
    server: &Requests,
    history: &History,
    metric: &str,
) -> Result<SeriesSet, Error> {
    let selector = metric_selector(metric);
    let mut counts = format!("count_over_time({selector}[{CURRENT_SECONDS}s])");
    if history.end() - history.start() < MIN_HISTORY_FOR_WINDOW {
        counts = format!("{counts} and {selector}");
    }
    let mut fewest = None;
    let mut series = bounded(async |limit| {
        let found =
            server.vector(&format!("bottomk({limit}, {counts})"), Some(*history.end())).await?;
        fewest = found.iter().filter_map(value).reduce(f64::min);
        Ok(found.into_iter().map(|series| series.labels).collect())
    })
    .await?;
    series.max_spacing = fewest
        .filter(|count| *count >= 2.0)
        .map(|count| f64::from(CURRENT_SECONDS) / (count - 1.0));
    Ok(series)
}

/// Asks for one series more than is kept, to learn whether there are more.
async fn bounded(
    mut fetch: impl AsyncFnMut(usize) -> Result<LabelSets, Error>,
) -> Result<SeriesSet, Error> {
    let [usual, small] = SERIES_LIMITS;
    let (mut series, limit) = match fetch(usual + 1).await {
        Err(error) if error.kind == ErrorKind::TooLarge => (fetch(small + 1).await?, small),
        result => (result?, usual),
    };
    let is_complete = series.len() <= limit;
    // A part only serves as an example.
    series.truncate(if is_complete { limit } else { small });
    series.sort();
    Ok(SeriesSet::new(&series, is_complete))
}

/// Prometheus' escaping of a name that is not plain, which also keeps it within one segment.
fn path_segment(label: &str) -> String {
    if label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return label.to_owned();
    }
    let escaped = label.chars().map(|c| match c {
        '_' => "__".to_owned(),
        _ if c.is_ascii_alphanumeric() => c.to_string(),
        _ => format!("_{:x}_", u32::from(c)),
    });
    std::iter::once("U__".to_owned()).chain(escaped).collect()
}

/// When a query returned something. `query` is told the seconds between its evaluations.
async fn presence(
    server: &Requests,
    history: &History,
    steps: i64,
    query: impl Fn(i64) -> String,
) -> Result<Option<Presence>, Error> {
    let times_seen = async |times: &History, step: i64| {
        let found = server.range(&query(step), times, step).await?;
        Ok::<Vec<_>, Error>(found.iter().flat_map(points).map(|(time, _)| time).collect())
    };
    let step = step(history, steps);
    let seen = times_seen(history, step).await?;
    let Some((&first_seen, &last)) = seen.first().zip(seen.last()) else { return Ok(None) };
    let closer =
        times_seen(&(last - step..=(last + step).min(*history.end())), (step / 60).max(1)).await?;
    // Steps may be shorter than the time between samples, which is no gap.
    let mut between: Vec<_> = seen.windows(2).map(|pair| pair[1] - pair[0]).collect();
    between.sort_unstable();
    let usual = between.get(between.len() / 2).copied().unwrap_or(step);
    let gaps = || between.iter().map(|time| time - usual).filter(|gap| *gap > step.min(usual / 2));
    Ok(Some(Presence {
        first_seen,
        last_seen: closer.last().copied().unwrap_or(last),
        gaps: gaps().sum(),
        longest_gap: gaps().max().unwrap_or(0),
    }))
}

/// The median, which a failed scrape or a restart does not move. `None` unless the samples are regular.
async fn spacing(server: &Requests, end: i64, selector: &str) -> Result<Option<f64>, Error> {
    for window in SPACING_WINDOWS {
        let found = server.matrix(&format!("{selector}[{window}]"), end).await?;
        let samples = found.first().map_or(&[][..], |series| &series.values);
        let mut between: Vec<_> = samples.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
        between.sort_by(f64::total_cmp);
        if between.len() >= 2 {
            let median = between[between.len() / 2];
            let regular = between.iter().filter(|time| (*time - median).abs() <= median / 10.0);
            return Ok((2 * regular.count() > between.len()).then_some(median));
        }
    }
    Ok(None)
}

async fn trend(server: &Requests, history: &History, selector: &str) -> Result<Trend, Error> {
    let total = async |function: &str| {
        let query = format!("sum({function}({selector}[{}s]))", step(history, 1));
        let found = server.vector(&query, Some(*history.end())).await?;
        Ok::<f64, Error>(found.iter().find_map(value).unwrap_or(0.0))
    };
    let falls = total("resets").await?;
    Ok(Trend { changes: total("changes").await?, falls })
}

async fn extremes(
    server: &Requests,
    history: &History,
    query: &str,
) -> Result<Option<(f64, f64)>, Error> {
    let extreme = async |aggregation: &str, pick: fn(f64, f64) -> f64| {
        let found = server
            .range(&format!("{aggregation}({query})"), history, step(history, EXTREMES_STEPS))
            .await?;
        Ok::<_, Error>(
            found
                .iter()
                .flat_map(points)
                .map(|(_, value)| value)
                .filter(|value| value.is_finite())
                .reduce(pick),
        )
    };
    Ok(extreme("min", f64::min).await?.zip(extreme("max", f64::max).await?))
}
