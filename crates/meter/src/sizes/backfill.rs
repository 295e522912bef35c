//! What raw samples say of a range in which a size was held. Where they say nothing, disagree or
//! show a 0 that does not last, it stays held.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use tenantry_ledger::{Backfill, SizeSpan};

use super::Measure;
use super::query::{Failure, Samples, Store};
use super::size::Cause;

/// In seconds. No sample covers longer, as in Prometheus.
const LOOK_BACK: i64 = 300;
const SECONDS_PER_QUERY: i64 = 86_400;
/// Of a longer range, only the end is asked for.
const MAX_RANGE: i64 = 35 * SECONDS_PER_QUERY;

/// A range, and `None` if the store could not be asked.
pub(crate) type Filled = (Backfill, Option<Vec<SizeSpan>>);

pub(super) async fn fill(
    store: Option<Store>,
    ranges: Vec<Backfill>,
    zero_wait: Duration,
) -> Vec<Filled> {
    let (mut store, mut filled) = (store, Vec::new());
    for range in ranges {
        let answer = match &store {
            Some(store) => Some(ask(store, &range).await),
            None => None,
        };
        if let Some(Err(Failure { cause, detail })) = &answer {
            tracing::warn!(
                bucket = range.bucket,
                cause = cause.name(),
                detail,
                "cannot back-fill a size"
            );
            // Each further query would wait out its time-out.
            store.take_if(|_| matches!(cause, Cause::Timeout | Cause::Unreachable));
        }
        let spans = answer
            .and_then(Result::ok)
            .map(|gateways| believed(agreed(&gateways), range.held_data, zero_wait));
        filled.push((range, spans));
    }
    filled
}

async fn ask(store: &Store, range: &Backfill) -> Result<Vec<Samples>, Failure> {
    let mut gateways = BTreeMap::<String, Samples>::new();
    let Range { start, end } = range.during;
    let (mut from, end) = (start.max(end - MAX_RANGE) - LOOK_BACK, end + LOOK_BACK);
    let Some(measure) =
        Measure::ALL.into_iter().find(|measure| measure.resource_key() == range.resource)
    else {
        return Ok(Vec::new());
    };
    while from < end {
        let to = end.min(from + SECONDS_PER_QUERY);
        for (gateway, mut samples) in store.samples(measure, &range.bucket, from..to).await? {
            gateways.entry(gateway).or_default().append(&mut samples);
        }
        from = to;
    }
    Ok(gateways.into_values().collect())
}

/// A sample holds until the next, or for one scrape interval if scrapes are missing after it.
fn covered(samples: &Samples) -> Vec<SizeSpan> {
    let times: Vec<_> = samples.keys().copied().collect();
    let mut steps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    steps.sort_unstable();
    let interval =
        steps.get(steps.len().saturating_sub(1) / 2).map_or(1, |&step| step.min(LOOK_BACK));
    let span = |(index, (&at, bytes)): (usize, (&i64, &Option<u64>))| {
        let next = times
            .get(index + 1)
            .copied()
            .filter(|next| next - at <= (2 * interval + 1).min(LOOK_BACK));
        Some(SizeSpan { during: at..next.unwrap_or(at + interval), bytes: (*bytes)? })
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
            _ => spans.push(SizeSpan { during: start..end, bytes }),
        }
    }
    spans
}

/// As for a poll, a fall to 0 must last.
fn believed(mut spans: Vec<SizeSpan>, mut has_data: bool, zero_wait: Duration) -> Vec<SizeSpan> {
    spans.retain(|SizeSpan { during, bytes }| {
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
