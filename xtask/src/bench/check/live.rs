//! `check --prometheus` on 1,000 alerts and 100,000 series, against a plain client that sends one
//! range query for each alert.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{anyhow, ensure};
use serde_json::{Value, json};
use tenantry_testbed::json::items;
use tenantry_testbed::{MetricsStore, Reply, StandIn, http, sandbox};

use super::measured::Measured;
use crate::measure::{Targets, median};
use crate::progress::step;

/// Each has four alerts, and four metrics that no other service's alerts read.
const SERVICES: u32 = 250;
const METRICS: [(&str, &str); 4] = [
    ("queue_length", "gauge"),
    ("shard_info", "gauge"),
    ("requests_total", "counter"),
    ("errors_total", "counter"),
];
const SERIES_OF_METRIC: u32 = 100;
/// The samples go on for so long into the future, so that the series are current in every run.
const MINUTES_AHEAD: u32 = 20;
/// `--prometheus-concurrency`, and the plain client's.
const CONNECTIONS: usize = 4;
const MAX_TIME_RATIO: f64 = 1.5;
const MAX_MEBIBYTES: f64 = 128.0;

pub(super) fn run(
    tenantry: &Path,
    promtool: &Path,
    hours: u32,
    runs: u16,
    targets: &mut Targets,
) -> anyhow::Result<()> {
    let folder = sandbox::folder("live")?;
    let declarations: Vec<_> =
        metrics().map(|(name, kind)| format!("# TYPE {name} {kind}\n")).collect();
    let exporter = StandIn::start(None, move |_| {
        Reply::new(200, declarations.concat())
            .with_header("content-type", "text/plain; version=0.0.4")
    })?;
    let store = step(format!("import {hours}h of 100,000 series into Prometheus"), || {
        write_history(&folder.join("past"), hours * 60)?;
        MetricsStore::import(promtool, &folder, "past")?;
        let config = MetricsStore::scraping("types", &[exporter.address()]);
        MetricsStore::prometheus_in(&promtool.with_file_name("prometheus"), &folder, &config, &[])
    })?;
    let metadata = format!("{}/api/v1/metadata?limit=1", store.url);
    tenantry_testbed::wait::until("the types are known", || {
        Ok(http::get(&metadata)?.ok()?.contains("type"))
    })?;

    let exprs: Vec<_> = (0..SERVICES).flat_map(expressions).collect();
    let rules = exprs.iter().enumerate().map(|(number, expr)| {
        json!({"alert": format!("Alert{number}"), "expr": expr, "for": "5m", "annotations": {"summary": "{{ $labels.instance }} is in trouble"}})
    });
    let file = folder.join("rules.json");
    fs::write(
        &file,
        json!({"groups": [{"name": "all", "rules": rules.collect::<Value>()}]}).to_string(),
    )?;

    let (history, connections) = (format!("{hours}h"), CONNECTIONS.to_string());
    let flags = [
        "--prometheus",
        &store.url,
        "--history",
        &history,
        "--prometheus-concurrency",
        &connections,
    ];
    let (mut plain, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..runs {
        plain.push(range_queries(&store.url, &exprs, hours)?);
        let (measured, report) = Measured::check(tenantry, &file, &flags)?;
        let fired = items(&report["replays"]).filter(|replay| replay["times"] != 0).count();
        ensure!(
            measured.rules == exprs.len() as u64 && report["findings"] == json!([]) && fired > 0,
            "the rules are sound and some fire, but: {:#} {:#}",
            report["findings"][0],
            report["coverage"]["skipped"][0]
        );
        ours.push(measured);
    }
    let (plain, ours) = (median(plain), Measured::median(&ours));
    println!("{:<22}{plain:>8.2} s", "a range query each");
    println!("{:<22}{:>8.2} s", "check --prometheus", ours.seconds);
    targets.at_most("times as long as the range queries", ours.seconds / plain, MAX_TIME_RATIO);
    targets.at_most("MiB at the peak", ours.mebibytes, MAX_MEBIBYTES);
    Ok(())
}

fn metrics() -> impl Iterator<Item = (String, &'static str)> {
    (0..SERVICES)
        .flat_map(|service| METRICS.map(|(name, kind)| (format!("app{service}_{name}"), kind)))
}

fn expressions(service: u32) -> [String; 4] {
    let [queue, info, requests, errors] = METRICS.map(|(name, _)| format!("app{service}_{name}"));
    [
        format!("{queue}{{job=\"apps\"}} > 200"),
        format!("rate({requests}[5m]) > 1000"),
        format!(
            "sum by (instance) (rate({errors}[5m])) / sum by (instance) (rate({requests}[5m])) > 0.5"
        ),
        format!("{queue} * on (instance, shard) group_left () {info} > 1000"),
    ]
}

/// One sample a minute. One queue of each service is long for a quarter of an hour.
fn write_history(path: &Path, minutes: u32) -> anyhow::Result<()> {
    let start = jiff::Timestamp::now().as_second() - i64::from(minutes) * 60;
    let mut out = BufWriter::new(File::create(path)?);
    let mut write = |series: &str, value: &dyn Fn(u32) -> u32| {
        (0..minutes + MINUTES_AHEAD).try_for_each(|minute| {
            writeln!(out, "{series} {} {}", value(minute), start + i64::from(minute) * 60)
        })
    };
    write("up{job=\"apps\",instance=\"host-0\"}", &|_| 1)?;
    for (name, kind) in metrics() {
        for number in 0..SERIES_OF_METRIC {
            let series = format!(
                "{name}{{job=\"apps\",instance=\"host-{}\",shard=\"{}\"}}",
                number / 5,
                number % 5
            );
            write(&series, &|minute| match kind {
                "counter" if name.contains("errors") => minute,
                "counter" => minute * (600 + number),
                _ if name.contains("info") => 1,
                _ if number == 0 && (30..45).contains(&minute) => 300,
                _ => (minute * 7 + number) % 60,
            })?;
        }
    }
    writeln!(out, "# EOF")?;
    Ok(out.flush()?)
}

/// The seconds that it takes to read the answers, without parsing them.
fn range_queries(url: &str, exprs: &[String], hours: u32) -> anyhow::Result<f64> {
    let (client, queue) = (http::Client::plain(), Mutex::new(exprs.iter()));
    let end = jiff::Timestamp::now().as_second();
    let [start, end] = [end - i64::from(hours) * 3600, end].map(|time| time.to_string());
    let next = || queue.lock().ok()?.next();
    let work = || {
        while let Some(expr) = next() {
            let parameters = [("query", &**expr), ("start", &start), ("end", &end), ("step", "60")];
            client.download(
                url::Url::parse_with_params(&format!("{url}/api/v1/query_range"), parameters)?
                    .as_str(),
            )?;
        }
        anyhow::Ok(())
    };
    let started = Instant::now();
    std::thread::scope(|scope| {
        let workers = [(); CONNECTIONS].map(|()| scope.spawn(work));
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().map_err(|_| anyhow!("a client panicked"))?)
    })?;
    Ok(started.elapsed().as_secs_f64())
}
