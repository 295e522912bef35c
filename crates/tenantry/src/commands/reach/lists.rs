//! `--all`, `--isolation` and `--diff`. They are printed as they are worked out.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde::{Serialize, Serializer};
use tenantry_check::{Comparison, Files, InOverlay};
use tenantry_paths::IsolationRules;
use tenantry_reach::{Connections, Isolation, Peers, Settings, Verdict};

use super::input::{InputArgs, Overlay, only};
use crate::outcome::{Outcome, stream, tell};

/// GitHub takes a comment of 65,536 characters.
const MAX_MARKDOWN_ROWS: usize = 80;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
    /// With --all: netpol-analyzer's connection list
    Lines,
    /// With --all or --isolation: a diagram
    Mermaid,
    /// With --diff: for a pull request's comment
    Markdown,
}

/// A JSON list that is never held in memory.
struct Streamed<F>(F);

impl<I: Iterator<Item: Serialize>, F: Fn() -> I> Serialize for Streamed<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// For a list that should be empty.
fn outcome(worst: Verdict) -> Outcome {
    match worst {
        Verdict::Allow => Outcome::Failed,
        Verdict::Depends => Outcome::Depends,
        Verdict::Deny => Outcome::Fine,
    }
}

fn heading(out: &mut dyn Write, overlay: &Overlay) -> io::Result<()> {
    if overlay.name.is_empty() { Ok(()) } else { writeln!(out, "== {}", overlay.name) }
}

pub(super) fn all(input: &InputArgs, format: Format) -> anyhow::Result<Outcome> {
    let settings =
        Settings { like_netpol_analyzer: format == Format::Lines, ..input.network.settings() };
    let overlays = input.load(&input.config()?, &settings, false)?;
    let remarks = input.remarks(overlays.iter().map(|overlay| &overlay.cluster));
    ensure!(
        !overlays.iter().all(|overlay| overlay.cluster.has_no_pods()),
        "the input has no pod or workload, so there is nothing to list"
    );
    let peers: Vec<_> = overlays.iter().map(|overlay| Peers::of(&[&overlay.cluster])).collect();
    let lists: Vec<_> = overlays
        .iter()
        .zip(&peers)
        .map(|(overlay, peers)| (overlay, Connections::new(&overlay.cluster, peers)))
        .collect();
    match format {
        Format::Json => {
            let listed = || {
                lists.iter().flat_map(|(overlay, list)| {
                    list.listed().map(|item| InOverlay { item, overlay: &overlay.name })
                })
            };
            remarks.print_json(BTreeMap::from([("connections", Streamed(listed))]))?;
        }
        Format::Mermaid => {
            only(&overlays, "--format mermaid")?;
            stream(|out| writeln!(out, "{}  %% {}", lists[0].1.mermaid(), remarks.reading))?;
        }
        Format::Lines => {
            only(&overlays, "--format lines")?;
            if remarks.cni_assumed {
                tell(&remarks.reading);
            }
            stream(|out| write!(out, "{}", lists[0].1.lines()))?;
            if let unsure @ 1.. = lists[0].1.unsure_lines() {
                tell(format_args!(
                    "warning: this format cannot say `depends`; pairs that may have more open than it shows: {unsure} (see --format text)"
                ));
            }
        }
        Format::Text | Format::Markdown => stream(|out| {
            for (overlay, list) in &lists {
                heading(out, overlay)?;
                write!(out, "{}", list.text())?;
            }
            writeln!(out, "{}", remarks.reading)
        })?,
    }
    Ok(Outcome::Fine)
}

pub(super) fn isolation(
    input: &InputArgs,
    tenants: Option<&str>,
    format: Format,
) -> anyhow::Result<Outcome> {
    #[derive(Serialize)]
    struct Json<L, U> {
        open: L,
        unprotected: U,
        tenants: usize,
        not_checked: Vec<String>,
    }
    let config = input.config()?;
    let rules = IsolationRules::new(config.isolation.as_ref(), tenants)?;
    let overlays = input.load(&config, &input.network.settings(), true)?;
    let remarks = input.remarks(overlays.iter().map(|overlay| &overlay.cluster));
    let tenancies: Vec<_> = overlays
        .iter()
        .map(|overlay| rules.tenancy(&overlay.cluster, &overlay.shared_services))
        .collect();
    let all: Vec<_> = overlays
        .iter()
        .zip(&tenancies)
        .map(|(overlay, tenancy)| (overlay, Isolation::new(&overlay.cluster, tenancy)))
        .collect();
    let tenants = all.iter().map(|(_, isolation)| isolation.tenant_count()).max().unwrap_or(0);
    ensure!(tenants > 0, "no namespace in the input is a tenant");
    let not_checked: Vec<_> = all.iter().flat_map(|(_, isolation)| isolation.gaps()).collect();
    let worst = Cell::new(if not_checked.is_empty() { Verdict::Deny } else { Verdict::Depends });

    if format == Format::Json {
        let open = || {
            all.iter().flat_map(|(overlay, isolation)| {
                isolation.leaks().map(|item| InOverlay { item, overlay: &overlay.name })
            })
        };
        let unprotected = || {
            all.iter().flat_map(|(overlay, isolation)| {
                isolation
                    .unprotected()
                    .into_iter()
                    .map(|item| InOverlay { item, overlay: &overlay.name })
            })
        };
        let is_whole = Cell::new(false);
        let watched = || {
            let end = std::iter::from_fn(|| is_whole.replace(true).then_some(None).flatten());
            open().inspect(|leak| worst.set(worst.get().min(leak.item.verdict))).chain(end)
        };
        remarks.print_json(Json {
            open: Streamed(watched),
            unprotected: Streamed(unprotected),
            tenants,
            not_checked,
        })?;
        // A reader that leaves early changes no exit code.
        if !is_whole.get() && open().any(|leak| leak.item.verdict == Verdict::Allow) {
            worst.set(Verdict::Allow);
        }
        return Ok(outcome(worst.get()));
    }
    let summaries: Vec<_> =
        all.iter().map(|(overlay, isolation)| (overlay, isolation.summary())).collect();
    if format == Format::Mermaid {
        only(&overlays, "--format mermaid")?;
        stream(|out| writeln!(out, "{}  %% {}", summaries[0].1.mermaid(), remarks.reading))?;
    } else {
        stream(|out| {
            for (overlay, summary) in &summaries {
                heading(out, overlay)?;
                write!(out, "{summary}")?;
            }
            writeln!(out, "{}", remarks.reading)
        })?;
    }
    Ok(outcome(
        summaries.iter().map(|(_, summary)| summary.verdict()).fold(worst.get(), Verdict::min),
    ))
}

pub(super) fn diff(input: &InputArgs, old: &Path, format: Format) -> anyhow::Result<Outcome> {
    let stdin = Path::new("-");
    ensure!(
        old != stdin || input.paths.iter().all(|path| path != stdin),
        "only one side can be stdin"
    );
    let config = input.config()?;
    let new = input.render(&config)?;
    let original = input.paths.first().map(PathBuf::as_path);
    let old_config = original.map_or_else(|| config.clone(), |new| config.for_older(new, old));
    let old =
        Files { paths: &[old.to_owned()], original, ..input.files(&old_config) }.render_older()?;
    let comparison =
        Comparison::new(&old, &new, &input.running(false)?.0, &input.network.settings());
    let remarks = input.remarks(comparison.clusters());
    ensure!(
        comparison.has_workloads(),
        "neither input has a pod or workload, so there is nothing to compare"
    );
    match format {
        Format::Json => remarks.print_json(&comparison)?,
        Format::Markdown => stream(|out| {
            writeln!(out, "{}\n{}", comparison.markdown(MAX_MARKDOWN_ROWS), remarks.reading)
        })?,
        _ => stream(|out| writeln!(out, "{}{}", comparison.text(), remarks.reading))?,
    }
    Ok(outcome(comparison.verdict()))
}
