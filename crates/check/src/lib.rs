//! `tenantry check --cluster`: what is failing silently in a running cluster.
//!
//! ```text
//! API server ──list──▶ Listing ──▶ rules, paths, backups, buckets ──▶ Report
//! ```
//!
//! Only [`Listing::take`] does I/O, and it only lists. The crate that owns each subject decides
//! what is wrong with it. A kind that cannot be listed takes out the checks that need it and no other, and
//! the report names them as not checked.

mod backups;
mod buckets;
mod files;
mod list;
mod listing;
mod paths;
mod rules;
mod settings;
mod strategies;

use jiff::Timestamp;
use tenantry_findings::{Check, Report};

pub use files::check_files;
pub use listing::Listing;
pub use settings::Settings;

pub static CHECKS: &[&Check] = &[
    &backups::NO_RECENT_BACKUP,
    &backups::MISSED_RUNS,
    &backups::INVALID_SCHEDULE,
    &backups::FAILED_BACKUP,
    &backups::BROKEN_PLAN,
    &backups::UNPROTECTED_APPLICATION,
    &backups::LOST_AT_HAND_OVER,
    &buckets::UNMEASURED_BUCKET,
];

/// Adds what is found in a cluster to a report, with what was and was not checked.
pub fn check(listing: Listing, settings: &Settings, now: Timestamp, report: &mut Report) {
    rules::check(&listing.prometheus_rules, &listing.vm_rules, settings.rules, report);
    listing.paths.check(&settings.network, settings.backup_service.as_deref(), report);
    listing.backups.check(now, report);
    buckets::check(&listing.buckets, now, report);
    // The rules were given a text to point into, but there is no file.
    report.coverage.files.clear();
}
