//! Every claimed bucket's sizes. This, not the Workload, is what counts while the meter runs, so a
//! Workload that is edited or deleted during an outage gets its held size back.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use strum::IntoEnumIterator;
use tenantry_controller::{Gauges, Key, Quantity};
use tenantry_ledger::Reading;

use super::restart::SinceRestart;
use super::routing::Route;
use super::size::{Cause, Size, Timeouts, Unconfirmed};
use super::{Measure, Poll, Recorded, Wanted, record};
use crate::reason::Reason;

/// SeaweedFS takes a minute or two to report a new bucket, which is no cause for an Event.
const POLLS_BEFORE_A_NEW_BUCKET_IS_MISSED: u32 = 3;

pub(crate) struct Claim<'a> {
    /// Its Workload's key.
    pub key: &'a Key,
    pub uid: &'a Arc<str>,
    pub created: Timestamp,
    pub bucket: Option<&'a Arc<str>>,
    pub route: Route,
    pub recorded: Option<&'a Recorded>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Bucket {
    claim_uid: Arc<str>,
    created: Timestamp,
    /// The sizes that the store reports.
    measures: &'static [Measure],
    name: Option<Arc<str>>,
    route: Route,
    sizes: [Size; 2],
    since_restart: [SinceRestart; 2],
    gateways_disagree: bool,
    /// Whether `sizes` is more than what the last run recorded, whose trouble may be long over.
    answered: bool,
}

impl Bucket {
    pub(crate) fn record(
        &self,
        annotations: &mut BTreeMap<String, String>,
        resources: &mut BTreeMap<String, Quantity>,
    ) {
        record::write(self.name.as_deref(), self.shown(), annotations, resources);
    }

    fn is_self_reported(&self) -> bool {
        matches!(&self.route, Route::To(endpoint) if endpoint.is_tenants)
    }

    /// Its sizes as readers get them: one that its tenant could have set is not called measured.
    fn shown(&self) -> impl Iterator<Item = (Measure, Size)> {
        self.measures.iter().map(|&measure| match self.sizes[measure as usize] {
            Size::Measured(bytes) if self.is_self_reported() => {
                (measure, Size::Held(bytes, Unconfirmed::new(Cause::TenantRunsStack, self.created)))
            }
            size => (measure, size),
        })
    }

    fn reading(&self, measure: Measure) -> Reading {
        match self.since_restart[measure as usize].reading(self.sizes[measure as usize]) {
            Reading::Measured(amount) if self.is_self_reported() => Reading::SelfReported(amount),
            Reading::EarlyZero if self.is_self_reported() => Reading::NoAnswer,
            reading => reading,
        }
    }

    fn new(claim: &Claim<'_>, measures: &'static [Measure], now: Timestamp) -> Self {
        let cause =
            if claim.bucket.is_some() { Cause::NotYetMeasured } else { Cause::NotProvisioned };
        let fresh = Unconfirmed::new(cause, now);
        let resumed = claim
            .recorded
            .and_then(|recorded| recorded.resume(claim.bucket.map(|name| &**name), fresh));
        let mut sizes = resumed.unwrap_or([Size::Unknown(fresh); 2]);
        for size in &mut sizes {
            if size
                .unconfirmed()
                .is_some_and(|unconfirmed| unconfirmed.cause == Cause::NotProvisioned)
                && claim.bucket.is_some()
            {
                *size = Size::Unknown(fresh);
            }
        }
        Self {
            claim_uid: claim.uid.clone(),
            created: claim.created,
            measures,
            name: claim.bucket.cloned(),
            route: Route::Undecided,
            sizes,
            since_restart: [SinceRestart::NoAnswer; 2],
            gateways_disagree: false,
            answered: false,
        }
    }
}

pub(crate) struct Buckets {
    by_workload: BTreeMap<Key, Bucket>,
    measures: &'static [Measure],
    timeouts: Timeouts,
}

impl Buckets {
    pub(crate) fn new(measures: &'static [Measure], timeouts: Timeouts) -> Self {
        Self { by_workload: BTreeMap::new(), measures, timeouts }
    }

    pub(crate) fn get(&self, workload: &Key) -> Option<&Bucket> {
        self.by_workload.get(workload)
    }

    /// What the ledger is told of a claim's bucket, which may not be tracked yet.
    pub(crate) fn readings(
        &self,
        workload: &Key,
        claim_uid: &str,
        name: &str,
    ) -> Vec<(String, Reading)> {
        let bucket = self.get(workload).filter(|bucket| {
            &*bucket.claim_uid == claim_uid && bucket.name.as_deref() == Some(name)
        });
        let reading = |measure| bucket.map_or(Reading::NoAnswer, |bucket| bucket.reading(measure));
        self.measures
            .iter()
            .map(|&measure| (measure.resource_key().to_owned(), reading(measure)))
            .collect()
    }

    /// Takes all claims that exist. Returns the Workloads whose buckets changed.
    pub(crate) fn track<'a>(
        &mut self,
        claims: impl Iterator<Item = Claim<'a>>,
        now: Timestamp,
    ) -> Vec<Key> {
        let mut before = std::mem::take(&mut self.by_workload);
        let mut changed = Vec::new();
        for claim in claims {
            let known = (before.remove(claim.key)).filter(|bucket| {
                bucket.claim_uid == *claim.uid && bucket.name.as_ref() == claim.bucket
            });
            let mut bucket =
                known.clone().unwrap_or_else(|| Bucket::new(&claim, self.measures, now));
            if let (Route::Nowhere(cause), Some(_)) = (&claim.route, &bucket.name) {
                bucket.sizes = bucket.sizes.map(|size| size.after(Err(*cause), now, self.timeouts));
                bucket.since_restart = [0, 1].map(|index| {
                    bucket.since_restart[index].after(bucket.sizes[index], now, self.timeouts)
                });
                bucket.gateways_disagree = false;
                bucket.answered = true;
            }
            bucket.route = claim.route;
            if known.as_ref() != Some(&bucket) {
                changed.push(claim.key.clone());
            }
            self.by_workload.insert(claim.key.clone(), bucket);
        }
        changed
    }

    pub(crate) fn wanted(&self) -> Wanted {
        let mut wanted = Wanted::new();
        for bucket in self.by_workload.values() {
            if let (Route::To(endpoint), Some(name)) = (&bucket.route, &bucket.name) {
                wanted.entry(endpoint.url.clone()).or_default().insert(name.clone());
            }
        }
        wanted
    }

    /// Returns the Workloads that the poll was about.
    pub(crate) fn answer(&mut self, poll: &Poll, now: Timestamp) -> Vec<Key> {
        let mut answered = Vec::new();
        for (key, bucket) in &mut self.by_workload {
            let asked_here =
                matches!(&bucket.route, Route::To(endpoint) if endpoint.url == poll.endpoint);
            let name = bucket.name.as_ref().filter(|_| asked_here);
            let Some(verdicts) = name.and_then(|name| poll.verdicts.get(name)) else { continue };
            for ((size, restart), verdict) in
                bucket.sizes.iter_mut().zip(&mut bucket.since_restart).zip(verdicts)
            {
                *size = size.after(verdict.answer, now, self.timeouts);
                *restart = restart.after(*size, now, self.timeouts);
            }
            bucket.gateways_disagree = verdicts.iter().any(|verdict| verdict.disputed);
            bucket.answered = true;
            answered.push(key.clone());
        }
        answered
    }

    /// What to tell the bucket's monitor. No message names the bucket, so that a monitor with a
    /// thousand gets one Event.
    pub(crate) fn warnings(&self, bucket: &Bucket, now: Timestamp) -> Vec<(Reason, String)> {
        let grace = self.timeouts.poll_interval * POLLS_BEFORE_A_NEW_BUCKET_IS_MISSED;
        let warning = |(_, size): (Measure, Size)| {
            let unconfirmed = size.unconfirmed().filter(|_| bucket.answered)?;
            let is_new = size.bytes().is_none()
                && now.duration_since(unconfirmed.since).unsigned_abs() < grace;
            Some(match unconfirmed.cause {
                Cause::NotProvisioned | Cause::NotYetMeasured | Cause::GatewaysDisagree | Cause::FallUnconfirmed | Cause::TenantRunsStack => return None,
                Cause::VolumeServerMissing => (
                    Reason::BucketVolumeServerMissing,
                    "A bucket's size fell while a server that holds part of it does not answer. Its last size is held.".to_owned(),
                ),
                Cause::SeriesMissing if is_new => return None,
                Cause::SeriesMissing => (
                    Reason::BucketSeriesMissing,
                    "The metrics have no size for a bucket. Its last size is held for a time, then unknown.".to_owned(),
                ),
                Cause::FellToZero => (
                    Reason::BucketSizeFellToZero,
                    "A bucket's size fell straight to 0. Its last size is held until the 0 has lasted.".to_owned(),
                ),
                cause => (
                    Reason::BucketMetricsUnavailable,
                    format!("Bucket sizes cannot be measured: {}. Known sizes are held.", cause.name()),
                ),
            })
        };
        let mut warnings: Vec<_> = bucket.shown().filter_map(warning).collect();
        warnings.dedup();
        if bucket.gateways_disagree {
            let message = "Gateways report different sizes for a bucket. The one that is being \
                           refreshed is followed; if that cannot be told, the last size is held.";
            warnings.push((Reason::BucketGatewaysDisagree, message.to_owned()));
        }
        warnings
    }

    /// Counts each bucket once, by the worse of its two sizes.
    pub(crate) fn report(&self, gauges: &Gauges<2>) {
        let mut counts = BTreeMap::from([(("measured", ""), 0)]);
        for reason in Cause::iter().map(Cause::name) {
            counts.extend([(("held", reason), 0), (("unknown", reason), 0)]);
        }
        for bucket in self.by_workload.values() {
            let badness = |size: &Size| (size.bytes().is_none(), size.unconfirmed().is_some());
            let Some(worse) = bucket.shown().map(|(_, size)| size).max_by_key(badness) else {
                continue;
            };
            let reason = worse.unconfirmed().map_or("", |unconfirmed| unconfirmed.cause.name());
            *counts.entry((worse.state(), reason)).or_default() += 1;
        }
        for ((state, reason), count) in counts {
            gauges.of([state, reason]).set(count);
        }
    }
}
