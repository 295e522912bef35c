use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use secrecy::SecretString;
use strum::VariantNames;
use tenantry_controller::{Quantity, duration};
use tenantry_meter::{
    BucketMetrics, Config, EndpointOptions, Endpoints, LedgerConfig, Preset, Selector, Timeouts,
};
use tenantry_net::prometheus::{self, Matchers};
use tenantry_server::status::Ledger;

use crate::ledger_args::{PricesArgs, location};

// Flags that may hold a secret are checked after parsing, because clap quotes a value that it
// refuses, and hide their variables' values, which it would print in --help.
#[derive(clap::Args)]
pub(super) struct MeterArgs {
    /// Set to false while Cozystack's own controller runs: no Workload or status is written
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

    #[command(flatten)]
    pub(super) prices: PricesArgs,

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

    /// Whose metrics have the buckets' sizes and traffic. The flags below replace single names
    #[arg(
        long,
        env = "TENANTRY_BUCKET_METRICS",
        value_name = "STORE",
        default_value = "seaweedfs"
    )]
    #[arg(value_parser = PossibleValuesParser::new(Preset::VARIANTS).try_map(|name| name.parse::<Preset>()))]
    bucket_metrics: Preset,

    /// The label that holds a bucket's name
    #[arg(long, env = "TENANTRY_BUCKET_NAME_LABEL", value_name = "LABEL", value_parser = parse_name)]
    bucket_name_label: Option<String>,

    /// The gauge of a bucket's size
    #[arg(long, env = "TENANTRY_BUCKET_SIZE_METRIC", value_name = "NAME", value_parser = parse_name)]
    bucket_size_metric: Option<String>,

    /// The gauge of its size with every replica; '' if there is none
    #[arg(long, env = "TENANTRY_BUCKET_PHYSICAL_SIZE_METRIC", value_name = "NAME", value_parser = parse_name_or_none)]
    bucket_physical_size_metric: Option<String>,

    /// The counter of bytes uploaded to it; '' if there is none
    #[arg(long, env = "TENANTRY_BUCKET_RECEIVED_METRIC", value_name = "NAME", value_parser = parse_name_or_none)]
    bucket_received_metric: Option<String>,

    /// The counter of bytes downloaded from it; '' if there is none
    #[arg(long, env = "TENANTRY_BUCKET_SENT_METRIC", value_name = "NAME", value_parser = parse_name_or_none)]
    bucket_sent_metric: Option<String>,

    /// The counter of its requests; '' if there is none
    #[arg(long, env = "TENANTRY_BUCKET_REQUESTS_METRIC", value_name = "NAME", value_parser = parse_name_or_none)]
    bucket_requests_metric: Option<String>,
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
            metrics: self.metrics(),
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

    fn metrics(&self) -> BucketMetrics {
        let preset = BucketMetrics::of(self.bucket_metrics);
        BucketMetrics {
            preset: preset.preset,
            label: self.bucket_name_label.clone().unwrap_or(preset.label),
            size: self.bucket_size_metric.clone().unwrap_or(preset.size),
            physical_size: self.bucket_physical_size_metric.clone().unwrap_or(preset.physical_size),
            received: self.bucket_received_metric.clone().unwrap_or(preset.received),
            sent: self.bucket_sent_metric.clone().unwrap_or(preset.sent),
            requests: self.bucket_requests_metric.clone().unwrap_or(preset.requests),
        }
    }

    pub(super) fn poll_interval(&self) -> Duration {
        self.bucket_poll_interval
    }

    pub(super) fn ledger_to_read(&self) -> anyhow::Result<Option<Ledger>> {
        let location = self.ledger.as_ref().map(|text| location("--ledger", text)).transpose()?;
        Ok(location.map(|location| Ledger { location, prices: self.prices.prices.clone() }))
    }

    /// An empty value is an error: it is what a Secret that was not filled in gives.
    fn ledger(&self) -> anyhow::Result<Option<LedgerConfig>> {
        let Some(text) = &self.ledger else { return Ok(None) };
        let location = location("--ledger", text)?;
        location.check().with_context(|| format!("--ledger {location}"))?;
        // A mistake in the prices must not stop the recording.
        if let Err(error) = self.prices.read() {
            tracing::error!("--prices: {error}");
        }
        let (namespaces, prices) =
            (self.ledger_namespace_selector.clone(), self.prices.prices.clone());
        Ok(Some(LedgerConfig { location, namespaces, prices, agent_image: None, backups: None }))
    }
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_name = text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c));
    is_name.then(|| text.to_owned()).ok_or("expected a name of letters, digits and underscores")
}

fn parse_name_or_none(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Ok(String::new()) } else { parse_name(text) }
}

fn parse_bytes(text: &str) -> Result<u64, &'static str> {
    let bytes = text.parse().ok().and_then(Quantity::to_u64);
    bytes
        .filter(|bytes| (1..1 << 63).contains(bytes))
        .ok_or("expected a size such as 500Ti, below 8Ei")
}
