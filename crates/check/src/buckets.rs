//! Bucket sizes that feed a bill without being measured.

use jiff::{SignedDuration, Timestamp};
use tenantry_controller::Key;
use tenantry_findings::{Check, Finding, Place, Report, Severity, check};
use tenantry_meter::BucketSize;

use crate::list::{Listed, or_skip, skip};

pub(crate) static UNMEASURED_BUCKET: Check = check!("unmeasured-bucket", Unmeasured);

const WHAT: &str = "bucket sizes";
/// A new bucket, or a restart of the metrics store, explains this long.
const GRACE: SignedDuration = SignedDuration::from_mins(15);

pub(crate) fn check(buckets: &Listed<Vec<(Key, BucketSize)>>, now: Timestamp, report: &mut Report) {
    let Some(buckets) = or_skip(buckets.as_ref(), WHAT, report) else { return };
    if buckets.is_empty() {
        report.coverage.notes.push("There is no Workload of a bucket.".to_owned());
    }
    let unstated = buckets.iter().filter(|(_, size)| *size == BucketSize::Unstated).count();
    report.count_checked("buckets", buckets.len() - unstated);
    if unstated > 0 {
        let reason = format!(
            "{unstated} of {} are from Cozystack's meter, which keeps the last size when a query fails and does not say so",
            buckets.len()
        );
        skip(WHAT, reason, report);
    }
    report.findings.extend(buckets.iter().filter_map(|(key, size)| finding(key, size, now)));
}

fn finding(key: &Key, size: &BucketSize, now: Timestamp) -> Option<Finding> {
    let BucketSize::InDoubt { resource, held, why } = size else { return None };
    let state = held.map_or("unknown".to_owned(), |bytes| format!("held at {bytes}"));
    let account = why.map_or(String::new(), |(reason, since)| format!(" since {since} ({reason})"));
    let is_new = why.is_some_and(|(_, since)| now.duration_since(since) < GRACE);
    Some(Finding::new(
        &UNMEASURED_BUCKET,
        if is_new { Severity::Advice } else { Severity::Warning },
        Place::Named(format!("Workload {key}")),
        &key.to_string(),
        format!("{resource} of {key} is {state}{account}"),
    ))
}
