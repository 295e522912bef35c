//! Prometheus or VictoriaMetrics, and an exporter whose bucket sizes a test chooses.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::mutex::lock;
use crate::{Process, Reply, StandIn, http, programs, sandbox, wait};

pub struct MetricsStore {
    pub process: Process,
    pub url: String,
}

impl MetricsStore {
    /// The first samples arrive some seconds after it is ready.
    pub fn prometheus(targets: &[SocketAddr]) -> anyhow::Result<Self> {
        Self::prometheus_at("/metrics", targets)
    }

    /// For targets that have their metrics at another path.
    pub fn prometheus_at(path: &str, targets: &[SocketAddr]) -> anyhow::Result<Self> {
        let mut config = Self::scraping("s3", targets);
        config["scrape_configs"][0]["metrics_path"] = path.into();
        Self::prometheus_in(
            &programs::newest("prometheus")?,
            &sandbox::folder("metrics")?,
            &config,
            &[],
        )
    }

    pub fn victoria_metrics(program: &Path, targets: &[SocketAddr]) -> anyhow::Result<Self> {
        Self::victoria_metrics_with(program, &Self::scraping("s3", targets))
    }

    /// The configuration of one job that is scraped every second.
    pub fn scraping(job: &str, targets: &[SocketAddr]) -> Value {
        json!({
            "global": {"scrape_interval": "1s", "scrape_timeout": "1s"},
            "scrape_configs": [{"job_name": job, "static_configs": [{"targets": targets}]}],
        })
    }

    /// Turns a file of OpenMetrics text in `folder` into blocks for [`Self::prometheus_in`].
    pub fn import(promtool: &Path, folder: &Path, file: &str) -> anyhow::Result<()> {
        let arguments = "tsdb create-blocks-from openmetrics --quiet --max-block-duration=1000h";
        Process::output(
            Process::command(promtool, folder).args(arguments.split(' ')).args([file, "data"]),
        )?;
        Ok(std::fs::remove_file(folder.join(file))?)
    }

    /// Runs in `folder`, which may hold rule files, and blocks under `data`.
    pub fn prometheus_in(
        program: &Path,
        folder: &Path,
        config: &Value,
        flags: &[&str],
    ) -> anyhow::Result<Self> {
        // Debian's build would store its data below /var/lib.
        let fixed = ["--config.file=scrape.yml", "--storage.tsdb.path=data"];
        std::fs::write(folder.join("scrape.yml"), config.to_string())?;
        Self::start(program, folder, "--web.listen-address", &[&fixed, flags].concat(), "/-/ready")
    }

    pub fn victoria_metrics_with(program: &Path, config: &Value) -> anyhow::Result<Self> {
        let flags = [
            "-promscrape.config=scrape.yml",
            "-storageDataPath=data",
            "-memory.allowedBytes=200MB",
            // By default it hides the newest 30 seconds.
            "-search.latencyOffset=1s",
        ];
        let folder = sandbox::folder("metrics")?;
        std::fs::write(folder.join("scrape.yml"), config.to_string())?;
        Self::start(program, &folder, "-httpListenAddr", &flags, "/health")
    }

    /// A vmalert that evaluates a rule file on this store, and writes the results back.
    pub fn vmalert(&self, program: &Path, rules: &str) -> anyhow::Result<Self> {
        let folder = sandbox::folder("vmalert")?;
        std::fs::write(folder.join("rules.yml"), rules)?;
        let [read, write] =
            ["datasource", "remoteWrite"].map(|flag| format!("-{flag}.url={}", self.url));
        let flags = [
            "-rule=rules.yml",
            "-notifier.blackhole",
            "-evaluationInterval=1s",
            "-rule.evalDelay=1s",
            &read,
            &write,
        ];
        Self::start(program, &folder, "-httpListenAddr", &flags, "/health")
    }

    /// The series that an expression returns now.
    pub fn query(&self, query: &str) -> anyhow::Result<Vec<Value>> {
        let url =
            url::Url::parse_with_params(&format!("{}/api/v1/query", self.url), [("query", query)])?;
        let answer: Value = serde_json::from_str(&http::get(url.as_str())?.ok()?)?;
        Ok(crate::json::items(&answer["data"]["result"]).cloned().collect())
    }

    /// Waits until an expression returns a series.
    #[track_caller]
    pub fn until_returns(&self, query: &str) -> anyhow::Result<()> {
        wait::until(query, || Ok(!self.query(query)?.is_empty()))
    }

    fn start(
        program: &Path,
        folder: &Path,
        address_flag: &str,
        flags: &[&str],
        probe: &str,
    ) -> anyhow::Result<Self> {
        let address = format!("127.0.0.1:{}", sandbox::port()?);
        let mut command = Process::command(program, folder);
        command.arg(format!("{address_flag}={address}")).args(flags);
        let mut process = Process::start("metrics-store", command)?;
        let url = format!("http://{address}");
        process.until_ready(|| http::get(&format!("{url}{probe}"))?.ok())?;
        Ok(Self { process, url })
    }
}

/// Stands in for one SeaweedFS gateway's gauges, which the real one refreshes only once a minute.
pub struct BucketGauges {
    series: Arc<Mutex<BTreeMap<String, String>>>,
    server: StandIn,
}

impl BucketGauges {
    pub fn start() -> anyhow::Result<Self> {
        let series = Arc::<Mutex<BTreeMap<String, String>>>::default();
        let exported = series.clone();
        let server = StandIn::start(None, move |_| {
            let mut text = String::new();
            for (series, value) in &*lock(&exported) {
                let _ = writeln!(text, "{series} {value}");
            }
            // Prometheus 3 rejects a scrape that has no content type.
            Reply::new(200, text).with_header("content-type", "text/plain; version=0.0.4")
        })?;
        Ok(Self { series, server })
    }

    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// Sets both of a bucket's gauges to this text.
    pub fn set(&self, bucket: &str, size: impl Display) {
        lock(&self.series).extend(gauges(bucket).map(|series| (series, size.to_string())));
    }

    pub fn remove(&self, bucket: &str) {
        lock(&self.series).retain(|series, _| !gauges(bucket).contains(series));
    }

    /// Sets any series, written as `name{label="value"}`.
    pub fn set_series(&self, series: &str, value: impl Display) {
        lock(&self.series).insert(series.to_owned(), value.to_string());
    }

    /// Exports nothing, as if it were down.
    pub fn clear(&self) {
        lock(&self.series).clear();
    }
}

fn gauges(bucket: &str) -> [String; 2] {
    ["size_bytes", "physical_size_bytes"]
        .map(|gauge| format!("SeaweedFS_s3_bucket_{gauge}{{bucket={bucket:?}}}"))
}
