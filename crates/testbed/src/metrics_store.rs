//! Prometheus or VictoriaMetrics, and an exporter whose bucket sizes a test chooses.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::mutex::lock;
use crate::{Process, Reply, StandIn, http, programs, sandbox};

pub struct MetricsStore {
    pub process: Process,
    pub url: String,
}

impl MetricsStore {
    /// The first samples arrive some seconds after it is ready.
    pub fn prometheus(targets: &[SocketAddr]) -> anyhow::Result<Self> {
        Self::start(&programs::newest("prometheus")?, targets, "/-/ready", |address| {
            // Debian's build would store its data below /var/lib.
            vec![
                "--config.file=scrape.yml".into(),
                "--storage.tsdb.path=data".into(),
                format!("--web.listen-address={address}"),
            ]
        })
    }

    pub fn victoria_metrics(program: &Path, targets: &[SocketAddr]) -> anyhow::Result<Self> {
        Self::start(program, targets, "/health", |address| {
            let fixed = [
                "-promscrape.config=scrape.yml",
                "-storageDataPath=data",
                "-memory.allowedBytes=200MB",
                // By default it hides the newest 30 seconds.
                "-search.latencyOffset=1s",
            ];
            [format!("-httpListenAddr={address}")]
                .into_iter()
                .chain(fixed.map(Into::into))
                .collect()
        })
    }

    fn start(
        program: &Path,
        targets: &[SocketAddr],
        probe: &str,
        arguments: impl FnOnce(&str) -> Vec<String>,
    ) -> anyhow::Result<Self> {
        let folder = sandbox::folder("metrics")?;
        let config = json!({
            "global": {"scrape_interval": "1s", "scrape_timeout": "1s"},
            "scrape_configs": [{"job_name": "s3", "static_configs": [{"targets": targets}]}],
        });
        std::fs::write(folder.join("scrape.yml"), config.to_string())?;
        let address = format!("127.0.0.1:{}", sandbox::port()?);
        let mut command = Process::command(program, &folder);
        command.args(arguments(&address));
        let mut process = Process::start("metrics-store", command)?;
        let url = format!("http://{address}");
        process.until_ready(|| http::get(&format!("{url}{probe}"))?.ok())?;
        Ok(Self { process, url })
    }
}

/// Stands in for one SeaweedFS gateway's gauges, which the real one refreshes only once a minute.
pub struct BucketGauges {
    sizes: Arc<Mutex<BTreeMap<String, String>>>,
    server: StandIn,
}

impl BucketGauges {
    pub fn start() -> anyhow::Result<Self> {
        let sizes = Arc::<Mutex<BTreeMap<String, String>>>::default();
        let exported = sizes.clone();
        let server = StandIn::start(None, move |_| {
            let mut text = String::new();
            for gauge in ["size_bytes", "physical_size_bytes"] {
                for (bucket, size) in &*lock(&exported) {
                    let _ =
                        writeln!(text, "SeaweedFS_s3_bucket_{gauge}{{bucket={bucket:?}}} {size}");
                }
            }
            // Prometheus 3 rejects a scrape that has no content type.
            Reply::new(200, text).with_header("content-type", "text/plain; version=0.0.4")
        })?;
        Ok(Self { sizes, server })
    }

    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// Sets both of a bucket's gauges to this text.
    pub fn set(&self, bucket: &str, size: impl std::fmt::Display) {
        lock(&self.sizes).insert(bucket.to_owned(), size.to_string());
    }

    pub fn remove(&self, bucket: &str) {
        lock(&self.sizes).remove(bucket);
    }
}
