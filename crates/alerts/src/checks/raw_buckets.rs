//! `histogram_quantile` of buckets that were not passed through `rate`.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::analysis::Note;
use crate::edit::windowed;
use crate::subject::Subject;

pub(super) static CHECK: Check = check!("raw-buckets", AlwaysFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    subject.for_each_note(|note, _| {
        let Note::RawBuckets(buckets) = note else { return None };
        let predicate = "takes a quantile of all that was ever observed, so one slow spell keeps it firing and a new one hardly shows";
        let fix = subject.edited(buckets, windowed(subject.expr, [*buckets], "rate", "5m"));
        subject.rule.is_alert.then(|| subject.finding(&CHECK, Severity::Warning, buckets, predicate).with_fix(fix))
    })
}
