//! Finds alerts that always fire, never fire or go blind, from the text of their rules alone.
//!
//! `rules` finds the rules in the input and `promql` parses them. `analysis` works out what each
//! expression can return, and `subject` hands that to the `checks`, one to a file. `runner` runs them
//! all, and `proof` writes tests with which Prometheus' own engine shows a fault.
//! Nothing here does I/O.

mod analysis;
mod checks;
mod edit;
mod index;
mod promql;
mod proof;
mod quote;
mod rules;
mod runner;
mod settings;
mod subject;
mod template;
mod verdict;

use tenantry_findings::{Check, Report};
use tenantry_manifests::Input;

pub use promql::duration::seconds as duration_seconds;
pub use rules::may_hold_rules;
pub use settings::Settings;

/// The limits on an expression and on chains of recording rules keep recursion well within this.
const STACK_BYTES: usize = 256 << 20;
const MAX_THREADS: usize = 4;

/// Every check of alert rules.
pub fn checks() -> impl Iterator<Item = &'static Check> {
    checks::ALL.iter().map(|(check, _)| *check)
}

/// Adds the findings in the input's rules to a report, with what was and was not checked.
pub fn check(input: &Input, settings: Settings, report: &mut Report) {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
    pool.expect("a few threads can be started")
        .install(|| runner::run(&rules::read(input, settings.engine, report), settings, report));
}
