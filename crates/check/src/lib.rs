//! `tenantry check`: reads files, a cluster or a Prometheus, and has the analyses turn them into findings.
//!
//! ```text
//! files, a Revision ───────────┐
//! API server ──list──▶ Listing ┼──▶ rules, paths, backups, buckets ──▶ Report
//! Prometheus ──ask───▶ Server ─┘
//! ```
//!
//! It only reads. The crate that owns each subject decides what is wrong with it. What cannot be
//! read takes out the checks that need it and no other, and the report names them as not checked.
//! [`alerts`] is the part of the operator that keeps checking rules.

pub mod alerts;

mod backups;
mod buckets;
mod comparison;
mod files;
mod list;
mod listing;
mod namespaces;
mod paths;
mod repository;
mod revision;
mod rules;
mod server;
mod settings;
mod strategies;

use jiff::Timestamp;
use tenantry_findings::{Check, Report};

pub use comparison::{Comparison, InOverlay};
pub use files::check_files;
pub use listing::Listing;
pub use namespaces::{NamespaceRules, RuleFault, RuleListing};
pub use repository::{Files, describe_unlisted};
pub use revision::{Revision, RevisionError};
pub use rules::check_loaded;
pub use server::{Server, ServerOptions, SnapshotError};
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
pub fn check(
    listing: Listing,
    settings: &Settings,
    server: Option<&mut Server>,
    now: Timestamp,
    report: &mut Report,
) {
    rules::check(&listing.prometheus_rules, &listing.vm_rules, &settings.rules, server, report);
    listing.paths.check(settings, report);
    listing.backups.check(now, report);
    buckets::check(&listing.buckets, now, report);
    // The rules were given a text to point into, but there is no file.
    report.coverage.files.clear();
}
