//! A metrics store with seven days of history, from a short description of each series.
//!
//! `crates/tenantry/tests/cases/live/README.md` has the format. The past is imported, and an exporter
//! continues it, so that the store also has current samples and the targets' metadata.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use serde_json::{Value, json};

use crate::json::text;
use crate::{MetricsStore, Reply, StandIn, http, objects, sandbox};

const DAY: usize = 1440;
const PAST: usize = 7 * DAY;

pub struct History {
    stories: Arc<Stories>,
    exporter: StandIn,
}

#[derive(Default)]
struct Stories {
    /// The Unix time of minute `PAST`.
    now: usize,
    /// Each family's type and help.
    families: BTreeMap<String, String>,
    /// A value for each minute, from seven days ago to one day ahead.
    scraped: BTreeMap<String, Vec<Option<f64>>>,
    recorded: BTreeMap<String, Vec<Option<f64>>>,
    rules: Vec<Value>,
}

impl History {
    /// Of several descriptions together.
    pub fn new(descriptions: &[String]) -> anyhow::Result<Self> {
        let mut stories =
            Stories { now: jiff::Timestamp::now().as_second().try_into()?, ..Stories::default() };
        for description in descriptions {
            stories.add(&objects::from_yaml(description)?.pop().context("no description")?)?;
        }
        let stories = Arc::new(stories);
        let served = Arc::clone(&stories);
        let exporter = StandIn::start(None, move |_| {
            Reply::new(200, served.exposition())
                .with_header("content-type", "text/plain; version=0.0.4")
        })?;
        Ok(Self { stories, exporter })
    }

    /// The Prometheus that lies beside `promtool`, which loads the recording rules and `more_rules`.
    pub fn prometheus(&self, promtool: &Path, more_rules: &str) -> anyhow::Result<MetricsStore> {
        let folder = sandbox::folder("history")?;
        std::fs::write(folder.join("past"), self.stories.past() + "# EOF\n")?;
        MetricsStore::import(promtool, &folder, "past")?;
        std::fs::write(folder.join("recorded.yml"), self.recording_rules())?;
        std::fs::write(folder.join("rules.yml"), more_rules)?;
        let more = json!({"global": {"evaluation_interval": "1s"}, "rule_files": ["recorded.yml", "rules.yml"]});
        let store = MetricsStore::prometheus_in(
            &promtool.with_file_name("prometheus"),
            &folder,
            &objects::merged(self.config(), &more),
            &[],
        )?;
        store.until_returns("up{job='exporter'} == 1")?;
        Ok(store)
    }

    /// Its recording rules are for a vmalert to load.
    pub fn victoria_metrics(&self, program: &Path) -> anyhow::Result<MetricsStore> {
        let store = MetricsStore::victoria_metrics_with(program, &self.config())?;
        let post = |path: &str, body: &str| {
            http::Client::plain()
                .send("POST", &format!("{}/{path}", store.url), &[], body.as_bytes())?
                .ok()
        };
        post("api/v1/import/prometheus", &self.stories.past())?;
        crate::wait::until("the history can be read", || {
            post("internal/force_flush", "")?;
            let counts = store.query(
                "count(count_over_time({__name__!='', job!='exporter'}[8d]) keep_metric_names)",
            )?;
            let is_whole = counts.first().is_some_and(|count| {
                text(&count["value"][1]) == self.stories.with_past().count().to_string()
            });
            Ok(is_whole && !store.query("up{job='exporter'} == 1")?.is_empty())
        })?;
        Ok(store)
    }

    pub fn recording_rules(&self) -> String {
        json!({"groups": [{"name": "recorded", "rules": self.stories.rules}]}).to_string()
    }

    fn config(&self) -> Value {
        let mut config = MetricsStore::scraping("exporter", &[self.exporter.address()]);
        config["scrape_configs"][0]["honor_labels"] = true.into();
        config["scrape_configs"][0]["honor_timestamps"] = true.into();
        config
    }
}

impl Stories {
    fn add(&mut self, description: &Value) -> anyhow::Result<()> {
        let entries = |mapping: &Value| mapping.as_object().cloned().unwrap_or_default();
        self.families.extend(
            entries(&description["metrics"])
                .into_iter()
                .map(|(name, about)| (name, text(&about).to_owned())),
        );
        self.rules.extend(
            entries(&description["rules"])
                .into_iter()
                .map(|(name, expr)| json!({"record": name, "expr": expr})),
        );
        for (series, story) in entries(&description["recorded"]) {
            self.recorded.insert(series, values(&story)?);
        }
        for (target, own) in entries(&description["targets"]) {
            let (job, instance) = target.split_once(' ').context("a target is `JOB INSTANCE`")?;
            for (series, story) in entries(&own).into_iter().chain([("up".to_owned(), json!(1))]) {
                let start = series
                    .strip_suffix('}')
                    .map_or_else(|| format!("{series}{{"), |start| format!("{start},"));
                self.scraped
                    .insert(format!("{start}job={job:?},instance={instance:?}}}"), values(&story)?);
            }
        }
        Ok(())
    }

    fn with_past(&self) -> impl Iterator<Item = (&String, &[Option<f64>])> {
        let all = self
            .scraped
            .iter()
            .chain(&self.recorded)
            .map(|(series, values)| (series, &values[..PAST]));
        all.filter(|(_, values)| values.iter().any(Option::is_some))
    }

    fn past(&self) -> String {
        let mut out = String::new();
        for (series, values) in self.with_past() {
            // The type makes promtool normalise `le`, as a scrape does.
            let _ = writeln!(
                out,
                "# TYPE any {}",
                if series.contains("_bucket{") { "histogram" } else { "unknown" }
            );
            for (minute, value) in
                values.iter().enumerate().filter_map(|(minute, value)| Some((minute, (*value)?)))
            {
                let _ = writeln!(out, "{series} {value} {}", self.time_of(minute));
            }
        }
        out
    }

    fn time_of(&self, minute: usize) -> usize {
        self.now + 60 * minute - 60 * PAST
    }

    fn exposition(&self) -> String {
        let now = usize::try_from(jiff::Timestamp::now().as_second()).unwrap_or(self.now);
        let minute = PAST + (now.saturating_sub(self.now) / 60).min(DAY - 1);
        let mut out = String::new();
        for (family, about) in self
            .families
            .iter()
            .map(|(name, about)| (name.as_str(), about.as_str()))
            .chain([("up", "untyped Up.")])
        {
            let is_own = |series: &str| {
                series.strip_prefix(family).is_some_and(|rest| {
                    ["{", "_bucket{", "_sum{", "_count{"].iter().any(|end| rest.starts_with(end))
                })
            };
            let own = || self.scraped.iter().filter(|(series, _)| is_own(series));
            if own()
                .any(|(_, values)| values[minute].is_some() || values.iter().all(Option::is_none))
            {
                let (kind, help) = about.split_once(' ').unwrap_or((about, ""));
                let _ = writeln!(out, "# HELP {family} {help}\n# TYPE {family} {kind}");
            }
            for (series, value) in
                own().filter_map(|(series, values)| Some((series, values[minute]?)))
            {
                let _ = writeln!(out, "{series} {value} {}000", self.time_of(minute));
            }
        }
        out
    }
}

fn values(story: &Value) -> anyhow::Result<Vec<Option<f64>>> {
    let story = story.as_str().map_or_else(|| story.to_string(), str::to_owned);
    let mut parts = story.split("; -");
    let (mut shape, mut values, mut total) = (parts.next().unwrap_or_default(), Vec::new(), 0.0);
    for change in parts.map(Some).chain([None]) {
        let (end, next) = match change.and_then(|change| change.split_once(' ')) {
            Some((ago, next)) => {
                let (count, unit) = ago.split_at(ago.len() - 1);
                let minutes = match unit {
                    "d" => DAY,
                    "h" => 60,
                    _ => 1,
                };
                (PAST - count.parse::<usize>()? * minutes, next)
            }
            None => (PAST + DAY, ""),
        };
        if let Some(rate) = shape.strip_prefix('+') {
            let gain = 60.0 * rate.parse::<f64>()?;
            values.resize_with(end, || {
                total += gain;
                Some(total)
            });
        } else {
            values.extend(cycle(shape)?.into_iter().cycle().take(end - values.len()));
        }
        shape = next;
    }
    Ok(values)
}

fn cycle(shape: &str) -> anyhow::Result<Vec<Option<f64>>> {
    if let Some((low, high)) = shape.split_once('~') {
        let (low, high): (f64, f64) = (low.parse()?, high.parse()?);
        return Ok((0..180)
            .map(|degrees| Some(low + (high - low) * f64::from(degrees).to_radians().sin().powi(2)))
            .collect());
    }
    let mut values = Vec::new();
    for run in shape.split(',') {
        let (value, count) = run.split_once('*').unwrap_or((run, "1"));
        values.extend(std::iter::repeat_n(
            (value != "_").then(|| value.parse::<f64>()).transpose()?,
            count.parse()?,
        ));
    }
    Ok(values)
}
