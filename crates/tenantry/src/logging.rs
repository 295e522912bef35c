//! Structured logs on stderr.

use std::io::{IsTerminal, stderr};

use clap::ValueEnum;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
pub(crate) struct LogArgs {
    /// How logs look; auto is text on a terminal and JSON elsewhere
    #[arg(long, env = "TENANTRY_LOG_FORMAT", value_name = "FORMAT", default_value = "auto")]
    log_format: Format,

    /// The least that is logged; debug adds each write
    #[arg(long, env = "TENANTRY_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Verbosity,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Auto,
    Json,
    Text,
}

#[derive(Clone, Copy, ValueEnum)]
enum Verbosity {
    Error,
    Warn,
    Info,
    Debug,
}

impl LogArgs {
    pub(crate) fn install(&self) {
        let level = match self.log_level {
            Verbosity::Error => Level::ERROR,
            Verbosity::Warn => Level::WARN,
            Verbosity::Info => Level::INFO,
            Verbosity::Debug => Level::DEBUG,
        };
        // Libraries stay silent at every level: they log whole requests and objects, secrets too.
        let own_crates =
            tracing_subscriber::registry().with(Targets::new().with_target("tenantry", level));
        let lines = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
        let on_terminal = stderr().is_terminal();
        if self.log_format == Format::Json || (self.log_format == Format::Auto && !on_terminal) {
            own_crates.with(lines.json().flatten_event(true)).init();
        } else {
            let no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
            own_crates.with(lines.with_ansi(on_terminal && !no_color)).init();
        }
    }
}
