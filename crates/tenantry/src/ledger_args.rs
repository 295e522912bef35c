//! The flags that name a ledger and its prices.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use secrecy::{ExposeSecret, SecretString};
use tenantry_billing::Prices;
use tenantry_ledger::Location;

#[derive(clap::Args)]
pub(crate) struct PricesArgs {
    /// A YAML price list, which adds costs. A closed month has its own
    #[arg(long, env = "TENANTRY_PRICES", value_name = "FILE")]
    pub prices: Option<PathBuf>,
}

impl PricesArgs {
    pub(crate) fn read(&self) -> anyhow::Result<Option<Prices>> {
        self.prices.as_deref().map(Prices::read).transpose().map_err(|error| anyhow!(error))
    }
}

/// Parsed here and not by clap, which would quote a value that it refuses, with its password.
pub(crate) fn location(flag: &'static str, text: &SecretString) -> anyhow::Result<Location> {
    Location::parse(text.expose_secret()).context(flag)
}
