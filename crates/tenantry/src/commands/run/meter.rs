use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::builder::BoolishValueParser;
use secrecy::{ExposeSecret, SecretString};
use tenantry_controller::{Quantity, duration};
use tenantry_ledger::Location;
use tenantry_meter::{Config, EndpointOptions, Endpoints, LedgerConfig, Selector, Timeouts};
use tenantry_net::prometheus::{self, Matchers};

// Flags that may hold a secret are checked after parsing, because clap quotes a value that it
// refuses, and hide their variables' values, which it would print in --help.
#[derive(clap::Args)]
pub(super) struct MeterArgs {
    /// Set to false while Cozystack's own controller runs: no Workload, status or Event is written
    #[arg(long, env = "TENANTRY_WRITE_WORKLOADS", value_name = "BOOL", default_value = "true")]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    write_workloads: bool,

    /// Record usage over time: in a SQLite file, or at postgres://USER:PASSWORD@HOST/DATABASE.
    /// Give a URL with a password in the variable, or the password alone in PGPASSWORD
    #[arg(long, env = "TENANTRY_LEDGER", value_name = "LEDGER", hide_env_values = true)]
    ledger: Option<SecretString>,

    /// Record only the namespaces that this label selector matches
    #[arg(long, env = "TENANTRY_LEDGER_NAMESPACE_SELECTOR", value_name = "SELECTOR")]
    #[arg(requires = "ledger")]
    ledger_namespace_selector: Option<Selector>,

    /// The Prometheus-compatible API that has all bucket sizes; userinfo becomes basic auth.
    /// Without it, the endpoint is discovered from namespace labels
    #[arg(
        long,
        env = "TENANTRY_SEAWEEDFS_METRICS_ENDPOINT",
        value_name = "URL",
        hide_env_values = true
    )]
    seaweedfs_metrics_endpoint: Option<SecretString>,

    /// A file with a bearer token for that endpoint, read anew for each query
    #[arg(long, env = "TENANTRY_SEAWEEDFS_METRICS_TOKEN_FILE", value_name = "FILE")]
    seaweedfs_metrics_token_file: Option<PathBuf>,

    /// A PEM file with the only CAs to trust for that endpoint
    #[arg(long, env = "TENANTRY_SEAWEEDFS_METRICS_CA_FILE", value_name = "FILE")]
    seaweedfs_metrics_ca_file: Option<PathBuf>,

    /// A header for that endpoint, such as 'X-Scope-OrgID: platform'. Repeat it, or give one a line
    #[arg(
        long,
        env = "TENANTRY_SEAWEEDFS_METRICS_HEADER",
        value_name = "HEADER",
        hide_env_values = true
    )]
    seaweedfs_metrics_header: Vec<SecretString>,

    /// The URL of a discovered endpoint; {namespace} is the one that hosts the monitoring stack
    #[arg(
        long,
        env = "TENANTRY_SEAWEEDFS_METRICS_URL_PATTERN",
        value_name = "URL",
        hide_env_values = true
    )]
    #[arg(default_value = "http://vmselect-shortterm.{namespace}.svc:8481/select/0/prometheus")]
    seaweedfs_metrics_url_pattern: String,

    /// Label matchers to add to the query, such as 'job="s3",cluster="eu"'. May be repeated
    #[arg(long, env = "TENANTRY_SEAWEEDFS_METRICS_MATCHER", value_name = "MATCHERS")]
    seaweedfs_metrics_matcher: Vec<Matchers>,

    /// How long one query may take
    #[arg(long, env = "TENANTRY_SEAWEEDFS_METRICS_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "10s", value_parser = duration::parse_positive)]
    seaweedfs_metrics_timeout: Duration,

    /// How often bucket sizes are asked for; up to 4 times as long while an endpoint fails
    #[arg(long, env = "TENANTRY_BUCKET_POLL_INTERVAL", value_name = "DURATION")]
    #[arg(default_value = "60s", value_parser = duration::parse_positive)]
    bucket_poll_interval: Duration,

    /// How long a size is held while good answers lack it, before it becomes unknown
    #[arg(long, env = "TENANTRY_BUCKET_MISSING_HOLD", value_name = "DURATION")]
    #[arg(default_value = "24h", value_parser = duration::parse)]
    bucket_missing_hold: Duration,

    /// How long a fall straight to 0 must last to be believed
    #[arg(long, env = "TENANTRY_BUCKET_ZERO_WAIT", value_name = "DURATION")]
    #[arg(default_value = "10m", value_parser = duration::parse)]
    bucket_zero_wait: Duration,

    /// A reported size above this is a fault in the gauge
    #[arg(long, env = "TENANTRY_BUCKET_MAX_SIZE", value_name = "QUANTITY")]
    #[arg(default_value = "8Pi", value_parser = parse_bytes)]
    bucket_max_size: u64,
}

impl MeterArgs {
    pub(super) fn config(&self, is_dry_run: bool) -> anyhow::Result<Config> {
        let endpoints = Endpoints::new(EndpointOptions {
            endpoint: prometheus::Options {
                url: self.seaweedfs_metrics_endpoint.clone().unwrap_or_default(),
                token_file: self.seaweedfs_metrics_token_file.clone(),
                ca_file: self.seaweedfs_metrics_ca_file.clone(),
                headers: self.seaweedfs_metrics_header.clone(),
                timeout: self.seaweedfs_metrics_timeout,
            },
            url_pattern: self.seaweedfs_metrics_url_pattern.clone(),
            matchers: self.seaweedfs_metrics_matcher.iter().cloned().collect(),
            max_size: self.bucket_max_size,
        })
        .map_err(|error| anyhow!("--seaweedfs-metrics-{error}"))?;
        let timeouts = Timeouts {
            poll_interval: self.bucket_poll_interval,
            missing_hold: self.bucket_missing_hold,
            zero_wait: self.bucket_zero_wait,
        };
        let mut ledger = self.ledger()?;
        if ledger.take_if(|_| is_dry_run).is_some() {
            tracing::info!("a dry run writes nothing to the ledger");
        }
        Ok(Config { write_workloads: self.write_workloads, endpoints, timeouts, ledger })
    }

    pub(super) fn has_ledger(&self) -> bool {
        self.ledger.is_some()
    }

    /// An empty value is an error: it is what a Secret that was not filled in gives.
    fn ledger(&self) -> anyhow::Result<Option<LedgerConfig>> {
        let Some(text) = &self.ledger else { return Ok(None) };
        let location = Location::parse(text.expose_secret()).context("--ledger")?;
        location.check().with_context(|| format!("--ledger {location}"))?;
        Ok(Some(LedgerConfig { location, namespaces: self.ledger_namespace_selector.clone() }))
    }
}

fn parse_bytes(text: &str) -> Result<u64, &'static str> {
    let bytes = text.parse().ok().and_then(Quantity::to_u64);
    bytes
        .filter(|bytes| (1..1 << 63).contains(bytes))
        .ok_or("expected a size such as 500Ti, below 8Ei")
}
