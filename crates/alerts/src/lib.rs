//! Finds alerts that always fire, never fire or go blind, from the text of their rules alone.
//!
//! `rules` finds the rules in the input and `promql` parses them. `analysis` works out what each
//! expression can return, `checks` turn that into findings and corrections, and `proof` writes
//! tests with which Prometheus' own engine shows a fault. Nothing here does I/O.

mod analysis;
mod catalogue;
mod checks;
mod promql;
mod proof;
mod rules;

use tenantry_findings::{Engine, Report};
use tenantry_manifests::Input;

pub use catalogue::CHECKS;
pub use promql::duration::seconds as duration_seconds;
pub use rules::may_hold_rules;

/// The limits on an expression and on chains of recording rules keep recursion well within this.
const STACK_BYTES: usize = 256 << 20;
const MOST_THREADS: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// What evaluates rules other than a VMRule's. Without it, each file's content decides.
    pub engine: Option<Engine>,
    /// The engine's look-back in seconds, if it is not five minutes.
    pub lookback: Option<f64>,
    pub wants_proofs: bool,
}

/// Adds the findings in the input's rules to a report, with what was and was not checked.
pub fn check(input: &Input, settings: Settings, report: &mut Report) {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
    pool.expect("a few threads can be started")
        .install(|| checks::run(&rules::read(input, settings.engine, report), settings, report));
}
