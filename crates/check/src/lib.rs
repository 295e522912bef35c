//! `tenantry check --cluster`: what is failing silently in a running cluster.
//!
//! ```text
//! API server ──list──▶ Listing ──▶ rules, paths, backups, buckets ──▶ Report
//! ```
//!
//! Only [`Listing::take`] does I/O, and it only lists. The judging is that of the crates that own
//! each subject. A kind that cannot be listed takes out the checks that need it and no other, and
//! the report names them as not checked.

mod backups;
mod buckets;
mod listing;
mod paths;
mod rules;
mod strategies;

use jiff::Timestamp;
use tenantry_findings::Report;

pub use listing::Listing;

tenantry_findings::checks! {
    NO_RECENT_BACKUP "no-recent-backup" Unprotected,
    MISSED_RUNS "missed-runs" Unprotected,
    INVALID_SCHEDULE "invalid-schedule" Unprotected,
    FAILED_BACKUP "failed-backup" Unprotected,
    UNMEASURED_BUCKET "unmeasured-bucket" Unmeasured,
}

#[derive(Default)]
pub struct Settings {
    pub rules: tenantry_alerts::Settings,
    pub network: tenantry_reach::Settings,
    /// The SharedService whose endpoints the operator uses in place of the backup strategies' own.
    pub backup_service: Option<String>,
}

/// Adds what is found in a cluster to a report, with what was and was not checked.
pub fn check(listing: Listing, settings: &Settings, now: Timestamp, report: &mut Report) {
    rules::check(&listing.prometheus_rules, &listing.vm_rules, settings.rules, report);
    listing.paths.check(settings, report);
    listing.backups.check(now, report);
    buckets::check(&listing.buckets, now, report);
    // The rules were given a text to point into, but there is no file.
    report.coverage.files.clear();
}
