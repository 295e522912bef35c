use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use tenantry_check::alerts::Config;
use tenantry_controller::duration;

use crate::commands::check::{catalogue, rule_settings};
use crate::prometheus_args::PrometheusArgs;

#[derive(clap::Args)]
pub(super) struct AlertsArgs {
    #[command(flatten)]
    server: PrometheusArgs,

    /// How often the rules are checked against new data. An edited rule is checked at once
    #[arg(long, env = "TENANTRY_ALERTS_INTERVAL", value_name = "DURATION")]
    #[arg(default_value = "15m", value_parser = duration::parse_positive)]
    alerts_interval: Duration,

    /// The label selector of the PrometheusRules and VMRules that this server should load [default: all]
    #[arg(long, env = "TENANTRY_ALERTS_RULE_SELECTOR", value_name = "SELECTOR", value_parser = parse_selector)]
    alerts_rule_selector: Option<String>,

    /// A .tenantry.yaml, for its severities and required labels
    #[arg(long, env = "TENANTRY_ALERTS_CONFIG", value_name = "FILE")]
    alerts_config: Option<PathBuf>,
}

impl AlertsArgs {
    pub(super) fn config(&self) -> anyhow::Result<Config> {
        let load = |path| tenantry_findings::Config::load(Some(path), &catalogue());
        let checks = self.alerts_config.as_deref().map(load).transpose()?.unwrap_or_default();
        Ok(Config {
            server: self.server.options()?.context("--enable alerts needs --prometheus")?,
            interval: self.alerts_interval,
            selector: self.alerts_rule_selector.clone(),
            settings: rule_settings(&checks)?,
            checks,
        })
    }
}

fn parse_selector(text: &str) -> Result<String, String> {
    text.parse::<tenantry_meter::Selector>().map(|_| text.to_owned())
}
