//! `tenantry check --cluster`: what is failing silently in a running cluster.
//!
//! ```text
//! API server ──list──▶ Listing ──▶ rules, paths, buckets ──▶ Report
//! ```
//!
//! Only [`Listing::take`] does I/O, and it only lists. The judging is that of the crates that own
//! each subject. A kind that cannot be listed takes out the checks that need it and no other, and
//! the report names them as not checked.

mod buckets;
mod listing;
mod paths;
mod rules;

use jiff::Timestamp;
use tenantry_findings::Report;

pub use listing::Listing;

tenantry_findings::checks! {
    UNMEASURED_BUCKET "unmeasured-bucket" Unmeasured,
}

pub struct Settings {
    pub rules: tenantry_alerts::Settings,
    pub network: tenantry_reach::Settings,
}

/// Adds what is found in a cluster to a report, with what was and was not checked.
pub fn check(listing: Listing, settings: Settings, now: Timestamp, report: &mut Report) {
    rules::check(&listing.prometheus_rules, &listing.vm_rules, settings.rules, report);
    paths::check(listing.services, listing.network, settings.network, report);
    buckets::check(&listing.buckets, now, report);
    // The rules were given a text to point into, but there is no file.
    report.coverage.files.clear();
}
