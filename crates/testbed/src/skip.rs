//! Skipped is never clean. Rust's test harness has no run-time skip, so a test that cannot run
//! says so here and `cargo xtask test` takes it out of the passes.

use std::fs::OpenOptions;
use std::io::Write;

/// Names the file that collects skips, one `test<TAB>reason` a line.
pub const LOG_VARIABLE: &str = "TENANTRY_SKIP_LOG";

/// Reports the calling test as skipped and returns `None`. Under `CI=true` it fails the test.
pub fn because<T>(reason: &str) -> Option<T> {
    let in_ci = std::env::var("CI").is_ok_and(|value| value == "true");
    assert!(!in_ci, "a skip is a failure under CI=true: {reason}");
    allowed_in_ci(reason)
}

/// Like [`because`], for what no checkout can install by itself. It never fails the test.
pub(crate) fn allowed_in_ci<T>(reason: &str) -> Option<T> {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("an unnamed test");
    let written = match std::env::var_os(LOG_VARIABLE) {
        Some(log) => OpenOptions::new()
            .append(true)
            .create(true)
            .open(log)
            .and_then(|mut log| log.write_all(format!("{test}\t{reason}\n").as_bytes())),
        // Not `eprintln!`: the harness would swallow it.
        None => writeln!(std::io::stderr(), "SKIPPED {test}: {reason}"),
    };
    written.expect("a skip must be reported");
    None
}
