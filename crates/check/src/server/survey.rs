//! What is asked of a server before any rule is: its engine, its clock, its history and its rules.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;
use tenantry_alerts::{Facts, duration_seconds, metric_selector};
use tenantry_findings::{Engine, PrometheusVersion, about};
use tenantry_net::prometheus::{Error, ErrorKind};

use super::loaded;
use super::requests::{Requests, describe, points, unix_time, value};

/// What VictoriaMetrics claims to be, for Grafana's sake.
const VICTORIAMETRICS_VERSION: &str = "2.24.0";
const STEPS: i64 = 200;
/// Without `up`, as where all data is pushed, the history is that of so many other metrics.
const MAX_OTHER_METRICS: usize = 10;
/// If the newest sample is older, the history ends there, or every metric would seem to have vanished.
const MAX_USUAL_LAG: i64 = 180;
/// If it is older than this, the server no longer shows what is there.
const MAX_LAG: i64 = 3600;

#[derive(Deserialize)]
struct BuildInfo {
    version: String,
    /// Mimir's, whose versions are its own.
    application: Option<String>,
}

pub(super) async fn survey(
    server: &Requests,
    ruler: Option<&Requests>,
    history: Duration,
) -> Facts {
    let mut facts =
        Facts { history: history.as_secs().try_into().unwrap_or(i64::MAX), ..Facts::default() };
    let surveyed = survey_series(server, &mut facts).await;
    // vmalert itself answers no query, and still lists its rules.
    let is_down =
        surveyed.as_ref().is_err_and(|error| !matches!(error.kind, ErrorKind::Failed(400 | 404)));
    facts.outage = surveyed.err().map(|error| describe(&error));
    if is_down && ruler.is_none() {
        facts.rules_error.clone_from(&facts.outage);
    } else if let Err(error) =
        loaded::fetch(ruler.unwrap_or(server), ruler.is_some(), &mut facts).await
    {
        facts.rules_error = Some(format!("{} when asked for its rules", describe(&error)));
    }
    if facts.lag > MAX_LAG {
        facts.outage = Some(format!("the server has received no samples for {}", about(facts.lag)));
    } else if !is_down && facts.outage.is_some() && !facts.loaded_groups.is_empty() {
        facts.outage = Some("the server lists rules but answers no query; name it with `--ruler`, and its data source with `--prometheus`".to_owned());
    }
    facts
}

async fn survey_series(server: &Requests, facts: &mut Facts) -> Result<(), Error> {
    // Its own clock, which on VictoriaMetrics also leaves out the seconds that are still arriving.
    let clock = server.vector("vector(time())", None).await?;
    let end = clock.iter().find_map(value).map(|now| unix_time(now.floor()));
    let end = end.ok_or_else(|| Error::new(ErrorKind::BadAnswer, "it does not tell the time"))?;
    (facts.start, facts.end) = (end, end);

    // Neither of these says anything about a rule, so a proxy may refuse them.
    let build = server.get::<BuildInfo>("/api/v1/status/buildinfo", &[]).await.ok();
    let version = build.filter(|build| build.application.is_none()).map(|build| build.version);
    let may_be_victoriametrics =
        version.as_ref().is_none_or(|version| version == VICTORIAMETRICS_VERSION);
    if may_be_victoriametrics && reads_metricsql(server).await? {
        facts.engine = Some(Engine::VictoriaMetrics);
    } else {
        facts.engine = Some(Engine::Prometheus);
        let mut numbers = version.iter().flat_map(|version| version.split('.'));
        facts.prometheus_version =
            numbers.next().and_then(|major| major.parse::<PrometheusVersion>().ok());
        facts.prometheus_minor_version = numbers.next().and_then(|minor| minor.parse().ok());
        let flags = server.get::<BTreeMap<String, String>>("/api/v1/status/flags", &[]).await.ok();
        facts.lookback = flags
            .and_then(|flags| duration_seconds(flags.get("query.lookback-delta")?))
            .filter(|seconds| *seconds > 0.0);
    }

    let earliest = end.saturating_sub(facts.history).max(0);
    let mut spans = Vec::from_iter(sampled(server, "up", earliest..=end).await?);
    if spans.is_empty() {
        let names: Vec<String> = server
            .get("/api/v1/label/__name__/values", &[("start", &earliest.to_string())])
            .await?;
        for name in names.iter().step_by(names.len().div_ceil(MAX_OTHER_METRICS).max(1)) {
            spans.extend(sampled(server, &metric_selector(name), earliest..=end).await?);
        }
    }
    let newest = spans.iter().map(|span| *span.end()).max();
    facts.end = newest.filter(|newest| end - newest > MAX_USUAL_LAG).unwrap_or(end);
    facts.start = spans.iter().map(|span| *span.start()).min().unwrap_or(end).min(facts.end);
    facts.lag = end - facts.end;
    Ok(())
}

async fn reads_metricsql(server: &Requests) -> Result<bool, Error> {
    match server.vector("vector(1) default 1", None).await {
        Err(error) if matches!(error.kind, ErrorKind::Failed(400 | 422)) => Ok(false),
        result => result.map(|_| true),
    }
}

/// From when to when a metric has been there. Retention does not tell, as the server may be new.
async fn sampled(
    server: &Requests,
    selector: &str,
    within: RangeInclusive<i64>,
) -> Result<Option<RangeInclusive<i64>>, Error> {
    let (query, (earliest, end)) = (format!("max(timestamp({selector}))"), within.into_inner());
    let step = |from: i64, to: i64| ((to - from) / STEPS).max(1);
    let look = async |from: i64, to: i64| {
        let found = server.range(&query, &(from..=to), step(from, to)).await?;
        let times = found
            .iter()
            .flat_map(points)
            .map(|(time, newest)| (time.clamp(from, to), unix_time(newest)));
        Ok::<Vec<_>, Error>(times.collect())
    };
    let (coarse, step) = (look(earliest, end).await?, step(earliest, end));
    let Some((&first, &last)) = coarse.first().zip(coarse.last()) else { return Ok(None) };
    let (start, _) =
        look(earliest.max(first.0 - step), first.0).await?.first().copied().unwrap_or(first);
    let after = if last.0 < end { look(last.0, end.min(last.0 + step)).await? } else { Vec::new() };
    Ok(Some(start..=after.last().unwrap_or(&last).1))
}
