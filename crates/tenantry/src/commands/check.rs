use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;
use tenantry_check::{Listing, Settings, check_files};
use tenantry_findings::{Baseline, Catalogue, Config, Engine, Format, Report, Severity};
use tenantry_paths::check as paths;

use crate::cluster_args::{ClusterArgs, block_on};
use crate::network_args::NetworkArgs;
use crate::outcome::{Outcome, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files, folders, or `-` for stdin
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Check a running cluster in place of files, writing nothing to it
    #[arg(long, conflicts_with = "paths")]
    cluster: bool,
    #[arg(long, value_enum, default_value_t = Output::Text)]
    format: Output,
    /// Write a promtool test here for each alert that always or never fires
    #[arg(long, value_name = "DIR")]
    proofs: Option<PathBuf>,
    /// The least severity that fails the run [default: error]
    #[arg(long, value_name = "SEVERITY", value_parser = one_of::<Severity>())]
    fail_on: Option<Severity>,
    /// Also fail if anything was not checked
    #[arg(long)]
    fail_on_skipped: bool,
    /// What evaluates the rules [default: told from each file]
    #[arg(long, value_parser = one_of::<Engine>())]
    engine: Option<Engine>,
    /// [default: the nearest .tenantry.yaml in the repository]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Leave out the findings that this file holds
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Accept today's findings by writing them to this file
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
    /// With --cluster: the SharedService that `tenantry run` uses in place of the strategies' endpoints
    #[arg(long, value_name = "NAME", requires = "cluster")]
    backup_service: Option<String>,
    #[command(flatten)]
    network: NetworkArgs,
    #[command(flatten)]
    connection: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Sarif,
    Github,
}

/// Parses an enum by its variants' names, which `--help` then lists.
fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

pub(super) fn catalogue() -> Catalogue {
    Catalogue::new(
        tenantry_alerts::checks().chain([paths::CHECKS, tenantry_check::CHECKS].concat()),
    )
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    let config = Config::load(args.config.as_deref(), &catalogue())?;
    let settings = Settings {
        rules: tenantry_alerts::Settings {
            engine: args.engine.or(config.engine),
            lookback: lookback(&config)?,
            wants_proofs: args.proofs.is_some(),
        },
        network: args.network.settings(),
        backup_service: args.backup_service.clone(),
    };
    let mut report = if args.cluster {
        of_cluster(args, &settings)?
    } else {
        check_files(&args.paths, &config, &settings)?
    };
    config.apply_to(&mut report);
    report.sort();
    let has_result = !report.coverage.is_empty() || !report.findings.is_empty();
    match (&args.write_baseline, args.baseline.as_ref().or(config.baseline.as_ref())) {
        // A run that saw nothing must not empty a baseline.
        (Some(path), _) if has_result => Baseline::write(path, &report)?.apply_to(&mut report),
        (None, Some(path)) => Baseline::read(path)?.apply_to(&mut report),
        _ => {}
    }
    if let Some(folder) = &args.proofs {
        report.write_proofs(folder)?;
    }
    print(args.format.format().render(&report))?;

    if report.has(args.fail_on.or(config.fail_on).unwrap_or(Severity::Error)) {
        return Ok(Outcome::Failed);
    }
    if report.coverage.is_empty() {
        bail!(if args.cluster && report.coverage.skipped.is_empty() {
            "nothing was checked: the cluster has no alert rule, SharedService, backup or bucket"
        } else if args.cluster {
            "nothing was checked, for the reasons above"
        } else {
            "nothing was checked: the input holds no rule that could be read, and no tenant's path"
        });
    }
    let has_gaps = args.fail_on_skipped && !report.coverage.skipped.is_empty();
    Ok(if has_gaps { Outcome::Failed } else { Outcome::Fine })
}

fn of_cluster(args: &Args, settings: &Settings) -> anyhow::Result<Report> {
    let listing = block_on(async { Ok(Listing::take(&args.connection.client().await?).await?) })?;
    let mut report = Report::default();
    tenantry_check::check(listing, settings, jiff::Timestamp::now(), &mut report);
    Ok(report)
}

fn lookback(config: &Config) -> anyhow::Result<Option<f64>> {
    let seconds = config.lookback.as_ref().map(|text| {
        tenantry_alerts::duration_seconds(&text.value).with_context(|| {
            let place = text.location.as_ref().map(ToString::to_string).unwrap_or_default();
            format!("{place}: expected a duration such as 15m")
        })
    });
    seconds.transpose()
}

impl Output {
    fn format(self) -> Format {
        match self {
            Self::Text => {
                let is_refused =
                    std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
                Format::Text { colour: io::stdout().is_terminal() && !is_refused }
            }
            Self::Json => Format::Json,
            Self::Sarif => Format::Sarif,
            Self::Github => Format::Github,
        }
    }
}
