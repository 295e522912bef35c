//! Reads the raw samples of buckets' counters. `increase()` would lose a new series' first value
//! and extrapolate the rest.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use tenantry_ledger::{Counter, Event, Provenance, Traffic, TrafficQuery};

use super::query::{Failure, Store, describe};

const BUCKETS_PER_QUERY: usize = 25;
/// In seconds. Samples that arrive later than this are made up for by the counter's next one.
const OVERLAP: i64 = 300;
const MAX_STEP: i64 = 3600;

/// `wait` is from now until the buckets are asked for again.
pub(super) async fn count(
    mut store: Option<Store>,
    provenance: Provenance,
    mut buckets: Vec<TrafficQuery>,
    wait: Range<i64>,
) -> Vec<Event> {
    buckets.sort_by_key(|bucket| bucket.counted_until);
    let mut events = Vec::new();
    for batch in buckets.chunks(BUCKETS_PER_QUERY) {
        let from = batch[0].counted_until.min(wait.start);
        let until = wait.start.min(from + MAX_STEP);
        let answer = match &store {
            Some(store) => Some(read(store, provenance, batch, from - OVERLAP..until).await),
            None => None,
        };
        if let Some(Err(failure)) = &answer {
            tracing::warn!(
                cause = failure.cause.name(),
                detail = failure.detail,
                "cannot count S3 traffic"
            );
            store.take_if(|_| failure.is_outage());
        }
        let answer = answer.and_then(Result::ok);
        let due = if answer.is_some() && until < wait.start { wait.start } else { wait.end };
        for query in batch {
            let silent = || Traffic { until, first_sample: None, counters: Vec::new(), provenance };
            let answer = answer
                .as_ref()
                .map(|by_bucket| by_bucket.get(&query.bucket).cloned().unwrap_or_else(silent));
            events.push(Event::Traffic { query: query.clone().into(), answer, due });
        }
    }
    events
}

async fn read(
    store: &Store,
    provenance: Provenance,
    batch: &[TrafficQuery],
    during: Range<i64>,
) -> Result<HashMap<String, Traffic>, Failure> {
    let (metrics, until) = (&store.metrics, during.end);
    let mut by_bucket = HashMap::<String, Traffic>::new();
    if metrics.counters().next().is_none() {
        return Ok(by_bucket);
    }
    let names: Vec<Arc<str>> = batch.iter().map(|query| query.bucket.as_str().into()).collect();
    let selector =
        store.selector(metrics.counters().map(|(name, _)| name).chain([&*metrics.size]), &names);
    // A counter that two jobs scrape is one counter.
    let mut counters = BTreeMap::<_, BTreeMap<i64, i64>>::new();
    for (labels, samples) in store.samples(&selector, during).await? {
        let Some(bucket) = labels.get(&metrics.label) else { continue };
        let samples =
            samples.into_iter().filter_map(|(at, value)| Some((at, i64::try_from(value?).ok()?)));
        let traffic = by_bucket.entry(bucket.clone()).or_insert(Traffic {
            until,
            first_sample: None,
            counters: Vec::new(),
            provenance,
        });
        let samples: Vec<_> = samples.collect();
        traffic.first_sample =
            samples.first().map(|(at, _)| *at).into_iter().chain(traffic.first_sample).min();
        let name = labels.get("__name__").map(String::as_str);
        let Some((_, resource)) = metrics.counters().find(|(own, _)| Some(*own) == name) else {
            continue;
        };
        let merged = counters
            .entry((
                bucket.clone(),
                resource,
                describe(&labels, |label| metrics.identifies_counter(label)),
            ))
            .or_default();
        for (at, value) in samples {
            merged.entry(at).and_modify(|kept| *kept = value.max(*kept)).or_insert(value);
        }
    }
    for ((bucket, resource, key), samples) in counters {
        let counter = Counter { resource, key, samples: samples.into_iter().collect() };
        by_bucket.entry(bucket).and_modify(|traffic| traffic.counters.push(counter));
    }
    Ok(by_bucket)
}
