//! How `check` and `run` reach the Prometheus that alert rules are checked against.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use secrecy::SecretString;
use tenantry_check::ServerOptions;
use tenantry_controller::duration;
use tenantry_net::prometheus::{Client, Options};

// Flags that may hold a secret are checked after parsing, because clap quotes a value that it refuses.
#[derive(clap::Args)]
pub(crate) struct PrometheusArgs {
    /// Check rules against this Prometheus, VictoriaMetrics or Grafana data source proxy; userinfo becomes basic auth
    #[arg(long, env = "TENANTRY_PROMETHEUS", value_name = "URL", hide_env_values = true)]
    prometheus: Option<SecretString>,

    /// The vmalert or other ruler that lists the loaded rules, if that server does not. It gets the same token, CAs and headers
    #[arg(
        long,
        env = "TENANTRY_RULER",
        value_name = "URL",
        hide_env_values = true,
        requires = "prometheus"
    )]
    ruler: Option<SecretString>,

    /// How far back series are looked for and alerts are replayed
    #[arg(long, env = "TENANTRY_HISTORY", value_name = "DURATION", default_value = "7d")]
    #[arg(value_parser = duration::parse_positive, requires = "prometheus")]
    history: Duration,

    /// A file with a bearer token, read anew for each request
    #[arg(
        long,
        env = "TENANTRY_PROMETHEUS_TOKEN_FILE",
        value_name = "FILE",
        requires = "prometheus"
    )]
    prometheus_token_file: Option<PathBuf>,

    /// A PEM file with the only CAs to trust
    #[arg(long, env = "TENANTRY_PROMETHEUS_CA_FILE", value_name = "FILE", requires = "prometheus")]
    prometheus_ca_file: Option<PathBuf>,

    /// A header, such as 'X-Scope-OrgID: platform'. Repeat it, or give one a line
    #[arg(
        long,
        env = "TENANTRY_PROMETHEUS_HEADER",
        value_name = "HEADER",
        hide_env_values = true,
        requires = "prometheus"
    )]
    prometheus_header: Vec<SecretString>,

    /// How long one request may take
    #[arg(long, env = "TENANTRY_PROMETHEUS_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "30s", value_parser = duration::parse_positive)]
    prometheus_timeout: Duration,

    /// How many requests are under way at once
    #[arg(long, env = "TENANTRY_PROMETHEUS_CONCURRENCY", value_name = "N")]
    #[arg(default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=64))]
    prometheus_concurrency: u8,
}

impl PrometheusArgs {
    /// `None` without `--prometheus`. Sends nothing.
    pub(crate) fn options(&self) -> anyhow::Result<Option<ServerOptions>> {
        let Some(url) = &self.prometheus else { return Ok(None) };
        Ok(Some(ServerOptions {
            client: self.client("--prometheus", url)?,
            ruler: self.ruler.as_ref().map(|url| self.client("--ruler", url)).transpose()?,
            history: self.history,
            concurrency: self.prometheus_concurrency.into(),
            is_for_snapshot: false,
            progress: Arc::new(|_, _| ()),
        }))
    }

    fn client(&self, flag: &str, url: &SecretString) -> anyhow::Result<Client> {
        let options = Options {
            url: url.clone(),
            token_file: self.prometheus_token_file.clone(),
            ca_file: self.prometheus_ca_file.clone(),
            headers: self.prometheus_header.clone(),
            timeout: self.prometheus_timeout,
        };
        Client::new(&options).map_err(|error| match error.setting {
            "endpoint" => anyhow!("{flag}: {}", error.cause),
            _ => anyhow!("--prometheus-{error}"),
        })
    }
}
