use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures::future::OptionFuture;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use strum::VariantNames;
use tenantry_alerts::Deployment;
use tenantry_check::{
    Comparison, Files, Listing, Revision, Server, ServerOptions, Settings, check_files,
    check_loaded,
};
use tenantry_findings::{
    Baseline, Catalogue, Config, Engine, Format, PrometheusVersion, Report, Severity,
};
use tenantry_paths::{IsolationRules, check as paths};

use crate::cluster_args::{ClusterArgs, block_on};
use crate::network_args::NetworkArgs;
use crate::outcome::{Outcome, print, tell};
use crate::prometheus_args::PrometheusArgs;

/// In a log, where a bar cannot be redrawn.
const PROGRESS_PERIOD: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files, folders, or `-` for stdin. Without any, --prometheus checks the rules that it has loaded [default: .]
    #[arg(value_name = "PATH")]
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
    /// Which Prometheus evaluates the rules [default: the server's, or else 3]
    #[arg(long, value_name = "VERSION", value_parser = one_of::<PrometheusVersion>())]
    prometheus_version: Option<PrometheusVersion>,

    /// Report only what has changed since this git revision
    #[arg(long, value_name = "REVISION", conflicts_with_all = ["cluster", "write_baseline"])]
    base: Option<String>,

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
    /// The one overlay or cluster to check, where the files have several [default: each]
    #[arg(long, value_name = "NAME", conflicts_with = "cluster")]
    overlay: Option<String>,
    /// Fail if a tenant can reach another [default: if the config has `isolation`]
    #[arg(long)]
    isolation: bool,
    /// With --isolation: the namespaces that are tenants, by their labels [default: all but kube-*]
    #[arg(long, value_name = "SELECTOR", requires = "isolation")]
    tenants: Option<String>,
    #[command(flatten)]
    network: NetworkArgs,
    #[command(flatten)]
    connection: ClusterArgs,

    #[command(flatten, next_help_heading = "Against a server")]
    server: PrometheusArgs,

    /// Write what the server said, without samples, to this file
    #[arg(long, value_name = "FILE", requires = "prometheus")]
    save_snapshot: Option<PathBuf>,

    /// Check against such a file in place of the server
    #[arg(long, value_name = "FILE", conflicts_with = "prometheus")]
    snapshot: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Sarif,
    Github,
    Markdown,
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
    let rules = rule_settings(&config)?;
    let settings = Settings {
        rules: tenantry_alerts::Settings {
            engine: args.engine.or(rules.engine),
            prometheus_version: args.prometheus_version.or(rules.prometheus_version),
            deployment: if args.base.is_some() {
                Deployment::Proposed
            } else {
                Deployment::Unknown
            },
            wants_proofs: args.proofs.is_some(),
            ..rules
        },
        network: args.network.settings(),
        isolation: (args.isolation || config.isolation.is_some())
            .then(|| IsolationRules::new(config.isolation.as_ref(), args.tenants.as_deref()))
            .transpose()?,
        backup_service: args.backup_service.clone(),
    };
    let mut report = report(args, &config, &settings)?;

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
            "nothing was checked: the cluster has no alert rule, network policy, SharedService, backup or bucket"
        } else if args.cluster
            || (report.coverage.has_server && !report.coverage.skipped.is_empty())
        {
            "nothing was checked, for the reasons above"
        } else if args.paths.is_empty() && report.coverage.has_server {
            "nothing was checked: the server lists no rules; name the files, or its vmalert with --ruler"
        } else {
            "nothing was checked: the input holds no rule that could be read, no network policy and no tenant's path"
        });
    }
    let has_gaps = args.fail_on_skipped && !report.coverage.skipped.is_empty();
    Ok(if has_gaps { Outcome::Failed } else { Outcome::Fine })
}

/// Connects to what the arguments name, and checks.
fn report(args: &Args, config: &Config, settings: &Settings) -> anyhow::Result<Report> {
    let Some(options) = args.server.options()? else {
        let mut server = args.snapshot.as_deref().map(Server::from_snapshot).transpose()?;
        let listing = args.cluster.then(|| block_on(list_cluster(args, settings))).transpose()?;
        return check(args, config, settings, listing, server.as_mut());
    };
    block_on(async {
        let listing = OptionFuture::from(args.cluster.then(|| list_cluster(args, settings)))
            .await
            .transpose()?;
        let options = ServerOptions {
            is_for_snapshot: args.save_snapshot.is_some(),
            progress: progress(),
            ..options
        };
        let mut server = Server::connect(options).await;
        server.checks_loaded_rules = args.paths.is_empty() && !args.cluster && args.base.is_none();
        let report = check(args, config, settings, listing, Some(&mut server))?;
        args.save_snapshot.as_ref().map(|path| server.save_snapshot(path)).transpose()?;
        Ok(report)
    })
}

async fn list_cluster(args: &Args, settings: &Settings) -> anyhow::Result<Listing> {
    Ok(Listing::take(&args.connection.client().await?, settings).await?)
}

fn check(
    args: &Args,
    config: &Config,
    settings: &Settings,
    cluster: Option<Listing>,
    mut server: Option<&mut Server>,
) -> anyhow::Result<Report> {
    let paths = if args.paths.is_empty() { &[".".into()] } else { &args.paths[..] };
    let base = args.base.as_ref().map(|name| {
        ensure!(paths.iter().all(|path| path != Path::new("-")), "stdin has no revisions");
        Ok((name, Revision::check_out(name, paths)?))
    });
    let base = base.transpose().context("--base")?;
    let files = Files { paths, config, overlay: args.overlay.as_deref(), original: None };
    let mut rendered = None;
    let mut report = match (cluster, server.as_deref_mut()) {
        (Some(listing), server) => {
            let mut report = Report::default();
            tenantry_check::check(listing, settings, server, jiff::Timestamp::now(), &mut report);
            report
        }
        (None, Some(server))
            if server.checks_loaded_rules && args.paths.is_empty() && base.is_none() =>
        {
            check_loaded(server, &settings.rules)
        }
        (None, server) => check_files(rendered.insert(files.render()?), paths, settings, server),
    };
    config.apply_to(&mut report);
    if let Some(((name, revision), rendered)) = base.zip(rendered.as_ref()) {
        let (config, original) = (&revision.config(config), paths.first().map(PathBuf::as_path));
        let older = Files { paths: &revision.paths, config, original, ..files }.render_older()?;
        let mut before = check_files(&older, &revision.paths, settings, server.as_deref_mut());
        config.apply_to(&mut before);
        report.compare_with(&before, name);
        Comparison::add_to(
            &mut report,
            [&older, rendered],
            &settings.network,
            args.format.format(),
        );
    }
    if let Some(server) = server {
        server.describe_in(&mut report);
    }
    report.sort();
    // The process ends soon, and freeing the trees would take longer than printing the report.
    std::mem::forget(rendered);
    Ok(report)
}

/// A bar on a terminal, and elsewhere a line now and then.
fn progress() -> Arc<dyn Fn(usize, usize) + Send + Sync> {
    let style = ProgressStyle::with_template("Asking the server {wide_bar} {pos}/{len}")
        .expect("a valid template");
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let told_at = Mutex::new(Instant::now());
    Arc::new(move |answered, asked| {
        bar.set_length(asked as u64);
        bar.set_position(answered as u64);
        if let Ok(mut told_at) = told_at.lock()
            && bar.is_hidden()
            && told_at.elapsed() >= PROGRESS_PERIOD
        {
            *told_at = Instant::now();
            tell(format_args!("the server has answered {answered} of {asked} questions"));
        }
    })
}

/// What a config says of the rules.
pub(super) fn rule_settings(config: &Config) -> anyhow::Result<tenantry_alerts::Settings> {
    Ok(tenantry_alerts::Settings {
        engine: config.engine,
        prometheus_version: config.prometheus_version,
        lookback: lookback(config)?,
        conventions: config.require.clone(),
        ..Default::default()
    })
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
            Self::Markdown => Format::Markdown,
        }
    }
}
