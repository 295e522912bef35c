//! What raw samples say of a range in which a size was held, or had a dip. Where they say nothing,
//! disagree or show a 0 that does not last, it stays as it is.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use tenantry_ledger::{Backfill, Event, Provenance, SizeSpan};

use super::Measure;
use super::dips::{self, Writes};
use super::falls::GAUGE_LAG;
use super::query::{Failure, Samples, Store};

/// In seconds. No sample covers longer, as in Prometheus.
const LOOK_BACK: i64 = 300;
/// A range begins some polls after the fall that caused it.
const LEAD: i64 = 900;
/// Of a longer range, only the end is asked for.
const MAX_RANGE: i64 = 35 * 86_400;

pub(super) async fn fill(
    mut store: Option<Store>,
    provenance: Provenance,
    ranges: Vec<Backfill>,
    zero_wait: Duration,
) -> Vec<Event> {
    let mut events = Vec::new();
    for range in ranges {
        let answer = match &store {
            Some(store) => ask(store, &range, zero_wait).await,
            None => Ok(None),
        };
        if let Err(failure) = &answer {
            tracing::warn!(
                bucket = range.bucket,
                cause = failure.cause.name(),
                detail = failure.detail,
                "cannot back-fill a size"
            );
            store.take_if(|_| failure.is_outage());
        }
        let mut spans = answer.ok().flatten();
        spans
            .iter_mut()
            .flatten()
            .for_each(|span| span.provenance = span.provenance.max(provenance));
        events.push(Event::Samples(range.into(), spans));
    }
    events
}

/// `None` if it is too early to tell.
async fn ask(
    store: &Store,
    range: &Backfill,
    zero_wait: Duration,
) -> Result<Option<Vec<SizeSpan>>, Failure> {
    let mut measures = store.metrics.measures().iter();
    let Some(&measure) = measures.find(|measure| measure.resource_key() == range.resource) else {
        return Ok(Some(Vec::new()));
    };
    let Range { start, end } = range.during;
    let read = async |start: i64| {
        Sizes::read(store, measure, &range.bucket, start - LEAD..end + LOOK_BACK).await
    };
    if range.is_dip && end - start > 4 * LEAD {
        // A bucket that grows again asks this at each step, and nearly always the last minutes tell.
        let lately = read(end - LOOK_BACK).await?;
        let Some(writes) = lately.writes(store, end).await? else { return Ok(None) };
        let sizes = lately.spans.iter().map(|span| span.bytes);
        let rise = sizes.clone().max().zip(sizes.min()).map_or(0, |(high, low)| high - low);
        if rise <= writes.explain(&lately.during) {
            return Ok(Some(Vec::new()));
        }
    }

    let sizes = read(start.max(end - MAX_RANGE)).await?;
    let mut spans = sizes.spans.clone();
    if spans.windows(2).any(|pair| pair[1].bytes < pair[0].bytes) {
        let servers = if store.has_volume_servers() {
            store.pasts(&range.bucket, sizes.during.clone()).await?
        } else {
            Vec::new()
        };
        dips::hold_through_outages(
            &mut spans,
            &servers,
            zero_wait.min(GAUGE_LAG).as_secs().cast_signed(),
        );
        let has_risen = spans.windows(2).any(|pair| pair[1].bytes > pair[0].bytes);
        if servers.is_empty() && has_risen && !store.metrics.received.is_empty() {
            let Some(writes) = sizes.writes(store, end).await? else { return Ok(None) };
            dips::correct_unexplained(&mut spans, &writes);
        }
    }
    if range.is_dip {
        // The ledger saw the rise a poll late, so what follows a correction is written too.
        let corrected = spans
            .iter()
            .position(|span| span.provenance == Provenance::Held && span.during.end > start);
        spans.drain(..corrected.unwrap_or(spans.len()));
    }
    Ok(Some(believed(spans, range.held_data, zero_wait)))
}

/// One of a bucket's sizes, as the store has it.
struct Sizes<'a> {
    bucket: &'a str,
    measure: Measure,
    during: Range<i64>,
    spans: Vec<SizeSpan>,
    scrape_interval: i64,
}

impl<'a> Sizes<'a> {
    async fn read(
        store: &Store,
        measure: Measure,
        bucket: &'a str,
        during: Range<i64>,
    ) -> Result<Self, Failure> {
        let selector = store.selector([store.metrics.gauge(measure)], &[bucket.into()]);
        let gateways: Vec<_> =
            store.samples(&selector, during.clone()).await?.into_values().collect();
        let scrape_interval = gateways.iter().map(interval).max().unwrap_or(1);
        Ok(Self { bucket, measure, during, spans: agreed(&gateways), scrape_interval })
    }

    /// `None` until every gateway has had time to be scraped after `end`.
    async fn writes(&self, store: &Store, end: i64) -> Result<Option<Writes>, Failure> {
        let Some((first, last)) = self.spans.first().zip(self.spans.last()) else {
            return Ok(None);
        };
        let Self { measure, scrape_interval, .. } = *self;
        if last.during.end < end + 2 * scrape_interval {
            return Ok(None);
        }
        let mut writes = Writes {
            received: Vec::new(),
            copies: Vec::new(),
            first_scrape: first.during.start,
            scrape_interval,
            measure,
        };
        let selector = store
            .selector([&*store.metrics.received, &*store.metrics.requests], &[self.bucket.into()]);
        for (labels, samples) in store.samples(&selector, self.during.clone()).await? {
            // SeaweedFS's label is `type`, MinIO's `api` and Ceph's `category`.
            let kinds = ["type", "api", "category"]
                .map(|key| labels.get(key).map(|kind| kind.to_lowercase()));
            if labels.get("__name__") == Some(&store.metrics.received) {
                writes.received.push(samples);
            } else if kinds.iter().flatten().any(|kind| kind.contains("copy")) {
                writes.copies.push(samples);
            }
        }
        Ok(Some(writes))
    }
}

fn interval(samples: &Samples) -> i64 {
    dips::interval(samples.keys().copied()).map_or(1, |step| step.min(LOOK_BACK))
}

/// A sample holds until the next, or for one scrape interval if scrapes are missing after it.
fn covered(samples: &Samples) -> Vec<SizeSpan> {
    let times: Vec<_> = samples.keys().copied().collect();
    let interval = interval(samples);
    let span = |(index, (&at, bytes)): (usize, (&i64, &Option<u64>))| {
        let next = times
            .get(index + 1)
            .copied()
            .filter(|next| next - at <= (2 * interval + 1).min(LOOK_BACK));
        Some(SizeSpan {
            during: at..next.unwrap_or(at + interval),
            bytes: (*bytes)?,
            provenance: Provenance::Measured,
        })
    };
    samples.iter().enumerate().filter_map(span).collect()
}

/// Where every gateway that says anything says the same.
fn agreed(gateways: &[Samples]) -> Vec<SizeSpan> {
    let gateways: Vec<_> = gateways.iter().map(covered).collect();
    let edges: BTreeSet<_> =
        gateways.iter().flatten().flat_map(|span| [span.during.start, span.during.end]).collect();
    let mut spans = Vec::<SizeSpan>::new();
    for (&start, &end) in edges.iter().zip(edges.iter().skip(1)) {
        let mut sizes = gateways.iter().filter_map(|own| {
            let span = own.get(own.partition_point(|span| span.during.end <= start))?;
            span.during.contains(&start).then_some(span.bytes)
        });
        let Some(bytes) = sizes.next().filter(|&first| sizes.all(|other| other == first)) else {
            continue;
        };
        match spans.last_mut() {
            Some(last) if (last.during.end, last.bytes) == (start, bytes) => last.during.end = end,
            _ => {
                spans.push(SizeSpan {
                    during: start..end,
                    bytes,
                    provenance: Provenance::Measured,
                });
            }
        }
    }
    spans
}

/// As for a poll, a fall to 0 must last.
fn believed(mut spans: Vec<SizeSpan>, mut has_data: bool, zero_wait: Duration) -> Vec<SizeSpan> {
    spans.retain(|SizeSpan { during, bytes, .. }| {
        let is_believed =
            *bytes > 0 || !has_data || during.end.abs_diff(during.start) >= zero_wait.as_secs();
        has_data = if is_believed { *bytes > 0 } else { has_data };
        is_believed
    });
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each gateway has a character for every 30 seconds: a size, `!` for NaN, or a space.
    fn filled(gateways: &[&str]) -> Vec<(Range<i64>, u64)> {
        let samples = |text: &&str| {
            let scrapes = (0..).step_by(30).zip(text.chars()).filter(|(_, mark)| *mark != ' ');
            scrapes.map(|(at, mark)| (at, mark.to_digit(10).map(u64::from))).collect()
        };
        let gateways: Vec<_> = gateways.iter().map(samples).collect();
        let spans = believed(agreed(&gateways), true, Duration::from_mins(2));
        spans.into_iter().map(|span| (span.during, span.bytes)).collect()
    }

    #[test]
    fn samples_cover_only_their_own_time() {
        assert_eq!(filled(&["55 577"]), [(0..120, 5), (120..180, 7)]);
        assert_eq!(filled(&["555     55!5"]), [(0..90, 5), (240..300, 5), (330..360, 5)]);
        assert_eq!(filled(&[""]), []);
    }

    /// github.com/kubecost/kubecost/issues/358: two exporters' figures were added.
    #[test]
    fn gateways_are_never_added_and_a_dispute_stays_held() {
        assert_eq!(filled(&["5555", "  557777"]), [(0..120, 5), (120..240, 7)]);
        assert_eq!(filled(&["555555", "557755"]), [(0..60, 5), (120..180, 5)]);
    }

    /// github.com/seaweedfs/seaweedfs/issues/9086: a 3 GB bucket read 0 with nothing deleted.
    #[test]
    fn a_zero_must_last() {
        assert_eq!(filled(&["00033000"]), [(90..150, 3)]);
        assert_eq!(filled(&["30000"]), [(0..30, 3), (30..150, 0)]);
    }
}
