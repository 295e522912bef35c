//! `tenantry run`: the operator. Each part's flags are in a module of its own.

mod alerts;
mod api;
pub(super) mod backup;
mod election;
mod gateway;
mod meter;

use std::convert::Infallible;

use anyhow::Context as _;
use futures::future::{LocalBoxFuture, OptionFuture, join};
use futures::{FutureExt, StreamExt};
use tenantry_backup::SizeReports;
use tenantry_controller::{Context, Election, serve};
use tenantry_gateway::Gateway;
use tenantry_net::server::BindAddress;
use tenantry_paths::Surveys;
use tenantry_server::api::Api;
use tokio::signal::unix::{SignalKind, signal};

use crate::cluster_args::{self, ClusterArgs};
use crate::logging::LogArgs;
use crate::network_args::NetworkArgs;
use crate::outcome::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Part {
    /// Turn what WorkloadMonitors select into Workloads
    Meter,
    /// Report which tenants can reach each SharedService, and open the path if it asks
    Paths,
    /// Serve BackupJobs, RestoreJobs and Plans
    Backup,
    /// Keep checking alert rules against the Prometheus that runs them
    Alerts,
    /// Keep a working token in the Secret that each GrafanaToken names
    Grafana,
    /// Serve the backup bucket over S3, each tenant confined to its prefix. It needs no Lease
    Gateway,
    /// Serve each tenant's status and statements over HTTP, with a page. It needs no Lease
    Api,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The parts to run, separated by commas
    #[arg(
        long,
        env = "TENANTRY_ENABLE",
        value_name = "PARTS",
        required = true,
        value_delimiter = ','
    )]
    enable: Vec<Part>,

    /// Log each write in place of making it
    #[arg(long, env = "TENANTRY_DRY_RUN", value_parser = clap::builder::BoolishValueParser::new())]
    dry_run: bool,

    /// Where /metrics is served; 0 turns it off
    #[arg(
        long,
        env = "TENANTRY_METRICS_BIND_ADDRESS",
        value_name = "ADDRESS",
        default_value = ":8080"
    )]
    metrics_bind_address: BindAddress,

    /// Where /healthz and /readyz are served; 0 turns them off
    #[arg(
        long,
        env = "TENANTRY_HEALTH_PROBE_BIND_ADDRESS",
        value_name = "ADDRESS",
        default_value = ":8081"
    )]
    health_probe_bind_address: BindAddress,

    /// tenantry's own image, for the Jobs that it starts in tenants' namespaces
    #[arg(long, env = "TENANTRY_AGENT_IMAGE", value_name = "IMAGE")]
    agent_image: Option<String>,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    log: LogArgs,

    #[command(flatten, next_help_heading = "Replicas")]
    election: election::ElectionArgs,

    #[command(flatten, next_help_heading = "Meter")]
    meter: meter::MeterArgs,

    #[command(flatten, next_help_heading = "Paths")]
    network: NetworkArgs,

    #[command(flatten, next_help_heading = "Alerts")]
    alerts: alerts::AlertsArgs,

    #[command(flatten, next_help_heading = "Backup")]
    backup: backup::BackupArgs,

    #[command(flatten, next_help_heading = "Gateway")]
    gateway: gateway::GatewayArgs,

    #[command(flatten, next_help_heading = "API")]
    api: api::ApiArgs,

    /// Let a listener without a certificate take an address other than loopback
    #[arg(long, env = "TENANTRY_PLAIN_HTTP", value_parser = clap::builder::BoolishValueParser::new())]
    plain_http: bool,
}

/// A part whose flags have been checked, and which only needs a cluster. It runs until dropped.
type Prepared = Box<dyn FnOnce(Context) -> LocalBoxFuture<'static, Infallible>>;

/// What one part leaves for a later one. They are prepared in the order of [`Part`].
#[derive(Default)]
struct Links {
    surveys: Option<Surveys>,
    backup_sizes: Option<SizeReports>,
}

impl Args {
    /// `None` for a part that every replica runs, whether it leads or not.
    fn prepare(
        &self,
        part: Part,
        Links { surveys, backup_sizes }: &mut Links,
    ) -> anyhow::Result<Option<Prepared>> {
        Ok(Some(match part {
            Part::Meter => {
                let mut config = self.meter.config(self.dry_run)?;
                if let Some(ledger) = &mut config.ledger {
                    ledger.agent_image.clone_from(&self.agent_image);
                    if self.enable.contains(&Part::Backup)
                        && self.backup.backup_credentials.is_some()
                    {
                        let (reports, sizes) = SizeReports::new(self.meter.poll_interval());
                        (*backup_sizes, ledger.backups) = (Some(reports), Some(sizes.boxed()));
                    }
                }
                Box::new(|context| tenantry_meter::run(context, config).boxed_local())
            }
            Part::Paths => {
                let config =
                    tenantry_paths::Config::new(self.network.settings(), self.agent_image.clone());
                *surveys = Some(config.surveys());
                Box::new(|context| tenantry_paths::run(context, config).boxed_local())
            }
            Part::Backup => {
                let (surveys, sizes) = (surveys.clone(), backup_sizes.take());
                let mut settings =
                    self.backup.settings(self.agent_image.as_deref(), surveys.is_some())?;
                if let Some(store) = self.gateway.store(&self.backup)? {
                    (settings.store_url, settings.store_ca) = (store.url, store.ca_secret);
                }
                Box::new(|context| {
                    tenantry_backup::run(context, settings, surveys, sizes).boxed_local()
                })
            }
            Part::Alerts => {
                let config = self.alerts.config()?;
                Box::new(|context| tenantry_check::alerts::run(context, config).boxed_local())
            }
            Part::Grafana => Box::new(|context| tenantry_grafana::run(context).boxed_local()),
            Part::Gateway | Part::Api => return Ok(None),
        }))
    }
}

pub(crate) fn run(args: &Args) -> anyhow::Result<Outcome> {
    args.log.install();
    end_on_any_panic();
    let enabled: std::collections::BTreeSet<_> = args.enable.iter().copied().collect();
    let ledger = args.meter.ledger_to_read()?;
    anyhow::ensure!(
        enabled.contains(&Part::Meter) || enabled.contains(&Part::Api) || ledger.is_none(),
        "--ledger needs --enable meter or api"
    );
    let mut links = Links::default();
    let parts = enabled
        .iter()
        .filter_map(|&part| args.prepare(part, &mut links).transpose())
        .collect::<Result<Vec<_>, _>>()?;
    let gateway = (enabled.contains(&Part::Gateway))
        .then(|| args.gateway.config(&args.backup, args.plain_http))
        .transpose()?;
    let api = (enabled.contains(&Part::Api))
        .then(|| args.api.config(ledger, args.network.settings(), args.plain_http))
        .transpose()?;

    cluster_args::block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut stop_signal = async || {
            tokio::select! {
                _ = terminate.recv() => "SIGTERM",
                _ = interrupt.recv() => "SIGINT",
            }
        };
        let version = env!("CARGO_PKG_VERSION");
        tracing::info!(version, parts = ?enabled, dry_run = args.dry_run, "starting");

        let client = args.cluster.client().await?;
        let context = Context::new(client.clone(), args.dry_run);
        let mut election = (!parts.is_empty())
            .then(|| args.election.enter(&context, client.default_namespace()))
            .flatten();
        (serve::metrics(&args.metrics_bind_address, context.metrics.clone()).await)
            .context("cannot listen on --metrics-bind-address (0 turns it off)")?;
        (serve::probes(&args.health_probe_bind_address, context.health.clone()).await)
            .context("cannot listen on --health-probe-bind-address (0 turns it off)")?;

        let gateway = gateway.map(|config| Gateway::start(&context, config));
        let gateway = OptionFuture::from(gateway).await.transpose()?;
        let api = OptionFuture::from(api.map(|config| Api::start(&context, config))).await;
        let api = api.transpose().context("cannot listen on --api-bind-address")?;

        let running =
            context.run_parts(parts.into_iter().map(|start| start(context.clone())).collect());
        let campaign = OptionFuture::from(election.as_mut().map(Election::run));
        let outcome = tokio::select! {
            never = running => match never {},
            Some(lost) = campaign => {
                // Everything in memory may be outdated by now. A fresh start stands by.
                tracing::error!("{lost}: stopping");
                Outcome::Failed
            }
            signal = stop_signal() => {
                tracing::info!(signal, "stopping");
                OptionFuture::from(election.map(Election::resign)).await;
                Outcome::Fine
            }
        };
        let servers = join(
            OptionFuture::from(gateway.map(Gateway::stop)),
            OptionFuture::from(api.map(Api::stop)),
        );
        tokio::select! {
            _ = servers => {}
            signal = stop_signal() => tracing::warn!(signal, "stopping without waiting for requests"),
        }
        Ok(outcome)
    })
}

/// A task or thread that died alone would leave the rest running, and looking well, without it.
fn end_on_any_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_flag_has_the_variable_that_its_name_suggests() {
        let command = crate::Cli::command();
        let flags: Vec<_> = command.find_subcommand("run").unwrap().get_arguments().collect();
        assert!(flags.len() > 10);
        for flag in flags {
            let expected =
                format!("TENANTRY_{}", flag.get_long().unwrap().to_uppercase().replace('-', "_"));
            assert_eq!(flag.get_env(), Some(expected.as_ref()));
        }
    }
}
