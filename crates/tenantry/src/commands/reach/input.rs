//! What `reach` reads, and what it says of that beside each result.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use serde::Serialize;
use tenantry_check::{Files, describe_unlisted};
use tenantry_findings::Config;
use tenantry_manifests::{Object, Rendered, SkipReason};
use tenantry_paths::Snapshot;
use tenantry_paths::check::services_in;
use tenantry_reach::{Cluster, Cni, Resource, Settings};

use crate::cluster_args::{ClusterArgs, block_on};
use crate::commands::check::catalogue;
use crate::network_args::NetworkArgs;
use crate::outcome::{stream, tell};

/// How many warnings go to stderr. The JSON has all.
const MAX_WARNINGS: usize = 10;

#[derive(Clone, clap::Args)]
pub(super) struct InputArgs {
    /// Manifests: files, folders, or - for stdin. Kustomizations and charts among them are rendered
    #[arg(
        short = 'f',
        long = "filename",
        value_name = "PATH",
        required_unless_present = "cluster"
    )]
    pub paths: Vec<PathBuf>,
    /// Read the objects from the cluster, writing nothing; files are judged as if applied to it
    #[arg(long)]
    cluster: bool,
    /// The overlay or cluster that is meant, where the files have several
    #[arg(long, value_name = "NAME", requires = "paths")]
    overlay: Option<String>,
    /// For its `exclude` and `isolation` [default: the nearest .tenantry.yaml in the repository]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    pub network: NetworkArgs,
    #[command(flatten)]
    connection: ClusterArgs,
}

/// One overlay, on top of the running cluster if that is read.
pub(super) struct Overlay {
    pub name: String,
    pub cluster: Cluster,
    pub shared_services: Vec<Object>,
}

impl InputArgs {
    pub(super) fn config(&self) -> anyhow::Result<Config> {
        Ok(Config::load(self.config.as_deref(), &catalogue())?)
    }

    pub(super) fn files<'a>(&'a self, config: &'a Config) -> Files<'a> {
        Files { paths: &self.paths, config, overlay: self.overlay.as_deref(), original: None }
    }

    pub(super) fn render(&self, config: &Config) -> anyhow::Result<Rendered> {
        let rendered = self.files(config).render()?;
        // A failed render leaves an empty file, and without its policies everything is open.
        rendered.empty.iter().for_each(|file| tell(format_args!("warning: {file} is empty")));
        if let Some(note) = describe_unlisted(&rendered) {
            tell(format_args!("note: {note}"));
        }
        Ok(rendered)
    }

    /// Empty without `--cluster`.
    pub(super) fn running(
        &self,
        with_services: bool,
    ) -> anyhow::Result<(Vec<Resource>, Vec<Object>)> {
        if !self.cluster {
            return Ok(Default::default());
        }
        block_on(async {
            let client = self.connection.client().await?;
            let snapshot = Snapshot::take(&client).await?;
            snapshot
                .unreadable
                .iter()
                .for_each(|problem| tell(format_args!("warning: left out: {problem}")));
            let services = if with_services {
                tenantry_paths::shared_services(&client).await?
            } else {
                Vec::new()
            };
            Ok((snapshot.resources, services))
        })
    }

    pub(super) fn load(
        &self,
        config: &Config,
        settings: &Settings,
        with_services: bool,
    ) -> anyhow::Result<Vec<Overlay>> {
        let rendered = self.render(config)?;
        let (running, services) = self.running(with_services)?;
        let (mut overlays, mut has_objects) = (Vec::new(), false);
        for tenantry_manifests::Overlay { name, input } in &rendered.overlays {
            let resources = [&running[..], &Resource::read_all(input)].concat();
            has_objects |= !resources.iter().all(Resource::is_unread)
                || input
                    .skipped
                    .iter()
                    .any(|skipped| matches!(skipped.reason, SkipReason::Unrendered { .. }));
            let shared_services = if with_services {
                [&services[..], &services_in(input)].concat()
            } else {
                Vec::new()
            };
            overlays.push(Overlay {
                name: name.clone(),
                cluster: Cluster::new(resources, settings.clone()),
                shared_services,
            });
        }
        if let Some(problem) = overlays
            .iter()
            .flat_map(|overlay| overlay.cluster.unread())
            .next()
            .filter(|_| !has_objects)
        {
            bail!("{problem}");
        }
        ensure!(has_objects, "the input has no pod, workload, Service, namespace or policy");
        // The process ends soon, and to free a large input node by node takes a tenth of the run.
        std::mem::forget(rendered);
        Ok(overlays)
    }

    /// Prints the warnings, and returns what every JSON result has.
    pub(super) fn remarks<'a>(&self, clusters: impl IntoIterator<Item = &'a Cluster>) -> Remarks {
        let mut remarks = Remarks {
            cni: Cni::Kubernetes,
            cni_assumed: self.network.settings().cni.is_none(),
            warnings: Vec::new(),
            reading: String::new(),
        };
        let mut seen = std::collections::HashSet::new();
        for cluster in clusters {
            if remarks.cni != Cni::Cilium {
                (remarks.cni, remarks.reading) = (cluster.cni(), cluster.describe_cni());
            }
            let warnings = cluster.warnings().into_iter().map(ToString::to_string);
            remarks.warnings.extend(warnings.filter(|warning| seen.insert(warning.clone())));
        }
        remarks
            .warnings
            .iter()
            .take(MAX_WARNINGS)
            .for_each(|warning| tell(format_args!("warning: {warning}")));
        if let more @ 1.. = remarks.warnings.len().saturating_sub(MAX_WARNINGS) {
            tell(format_args!("warning: and {more} more, which --format json lists"));
        }
        remarks
    }
}

#[derive(Serialize)]
pub(super) struct Remarks {
    cni: Cni,
    pub cni_assumed: bool,
    warnings: Vec<String>,
    /// Whose reading of the policies was used, as a sentence.
    #[serde(skip)]
    pub reading: String,
}

impl Remarks {
    /// The fields of a result, and then these.
    pub(super) fn print_json(&self, result: impl Serialize) -> anyhow::Result<()> {
        #[derive(Serialize)]
        struct Whole<'a, T> {
            #[serde(flatten)]
            result: T,
            #[serde(flatten)]
            remarks: &'a Remarks,
        }
        stream(|out| {
            serde_json::to_writer_pretty(&mut *out, &Whole { result, remarks: self })?;
            writeln!(out)
        })
    }
}

/// For what can be printed of one overlay only.
pub(super) fn only<'a>(overlays: &'a [Overlay], what: &str) -> anyhow::Result<&'a Overlay> {
    let [only] = overlays else {
        let names: Vec<_> = overlays.iter().map(|overlay| overlay.name.as_str()).collect();
        bail!(
            "{what} is for one overlay or cluster; name one of {} with --overlay",
            names.join(", ")
        );
    };
    Ok(only)
}
