//! Finds alerts that always fire, never fire or go blind: from the text of their rules, and from
//! what a `server` knows of their series.
//!
//! `rules` finds the rules in the input and `promql` parses them. `analysis` works out what each
//! expression can return, and `subject` hands that to the `checks`, one to a file. `runner` runs them
//! all, and `proof` writes tests with which Prometheus' own engine shows a fault.
//! Nothing here does I/O.

mod analysis;
mod checks;
mod edit;
mod evaluated;
mod fixes;
mod index;
mod promql;
mod proof;
mod quote;
mod rules;
mod runner;
mod server;
mod settings;
mod subject;
mod template;
mod verdict;

use tenantry_findings::{Check, Report};
use tenantry_manifests::Input;

pub use promql::duration::{display as duration_text, seconds as duration_seconds};
pub use promql::metric_selector;
pub use rules::may_hold_rules;
pub use runner::Source;
pub use server::{
    AlertQuery, Answer, Facts, Failure, LoadedRule, Metadata, Presence, Question, Replayed, Runs,
    SeriesSet, Trend,
};
pub use settings::{Deployment, Settings};

/// The limits on an expression and on chains of recording rules keep recursion well within this.
const STACK_BYTES: usize = 256 << 20;
const MAX_THREADS: usize = 4;

/// Every check of alert rules.
pub fn checks() -> impl Iterator<Item = &'static Check> {
    checks::ALL.iter().map(|(check, _)| *check)
}

/// Adds the findings in the input's rules to a report, with what was and was not checked.
pub fn check(
    input: &Input,
    settings: &Settings,
    server: Option<&mut dyn Source>,
    report: &mut Report,
) {
    let mut settings = settings.clone();
    if let Some(facts) = server.as_ref().map(|server| server.facts()) {
        settings.engine = settings.engine.or(facts.engine);
        settings.prometheus_version = settings.prometheus_version.or(facts.prometheus_version);
        if settings.prometheus_version == facts.prometheus_version {
            settings.prometheus_minor_version = facts.prometheus_minor_version;
        }
        settings.lookback = settings.lookback.or(facts.lookback);
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
    let pool = pool.expect("a few threads can be started");
    let files = pool.install(|| rules::read(input, &settings, report));
    pool.install(|| runner::run(&files, &settings, server, report));
    // Nobody need wait for the trees to be freed.
    pool.spawn(move || drop(files));
}
