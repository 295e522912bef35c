//! Falls in a bucket's past sizes that were not real. Their time gets the size from before, as held.

use std::ops::Range;

use tenantry_ledger::{Provenance, SizeSpan};

use super::Measure;
use super::falls::GAUGE_LAG;
use super::query::Samples;
use super::volume_servers::Past;

/// A rise of under one part in this many needs no explaining.
const LEAST_RISE: u64 = 100;

/// The usual time between two of these, in seconds.
pub(super) fn interval(times: impl Iterator<Item = i64> + Clone) -> Option<i64> {
    let mut steps: Vec<_> = times.clone().zip(times.skip(1)).map(|(at, next)| next - at).collect();
    steps.sort_unstable();
    steps.get(steps.len().checked_sub(1)? / 2).copied()
}

/// From each scrape at which a server had the bucket and after which it was missed, to its return.
fn outages(past: &Past) -> impl Iterator<Item = Range<i64>> {
    let usual = interval(past.scraped.iter().copied()).unwrap_or(0);
    let next = past.scraped.iter().copied().skip(1).chain([i64::MAX]);
    let between = past.scraped.iter().zip(next).map(|(&at, next)| at..next);
    between.filter(move |gap| {
        gap.end - gap.start > usual + usual / 2 + 1 && past.had_bucket.contains(&gap.start)
    })
}

/// Holds the size through each fall that began as a volume server went down, until `settle`
/// seconds after its return.
pub(super) fn hold_through_outages(spans: &mut Vec<SizeSpan>, servers: &[Past], settle: i64) {
    // The server's last scrape may be an interval before it went.
    let lag = 2 * GAUGE_LAG.as_secs().cast_signed();
    let outages: Vec<_> = servers.iter().flat_map(outages).collect();
    let (mut believed, mut held_until) = (0, i64::MIN);
    for mut span in std::mem::take(spans) {
        let start = span.during.start;
        let causes =
            outages.iter().filter(|outage| (outage.start..outage.start + lag).contains(&start));
        held_until =
            causes.map(|outage| outage.end.saturating_add(settle)).fold(held_until, i64::max);
        if span.bytes < believed && start < held_until {
            let end = held_until.min(span.during.end);
            spans.push(SizeSpan {
                during: start..end,
                bytes: believed,
                provenance: Provenance::Held,
            });
            span.during.start = end;
        }
        if !span.during.is_empty() {
            (believed, held_until) = (span.bytes, i64::MIN);
            spans.push(span);
        }
    }
}

/// What the gateways' counters say was written to a bucket.
pub(super) struct Writes {
    pub received: Vec<Samples>,
    /// Requests that copy within the store, whose bytes no counter has.
    pub copies: Vec<Samples>,
    /// The gauge's first sample. A counter that begins later began at 0.
    pub first_scrape: i64,
    pub scrape_interval: i64,
    pub measure: Measure,
}

impl Writes {
    /// The most that a size can have grown by within a range.
    pub(super) fn explain(&self, during: &Range<i64>) -> u64 {
        let during = during.start - self.scrape_interval..during.end + 2 * self.scrape_interval;
        if self.increase(&self.copies, &during) > 0 {
            return u64::MAX;
        }
        let received = self.increase(&self.received, &during);
        match self.measure {
            // Each object takes a little more than its bytes.
            Measure::Logical => received.saturating_add(received / 4),
            Measure::Physical => received.saturating_mul(8),
        }
    }

    fn increase(&self, counters: &[Samples], during: &Range<i64>) -> u64 {
        let mut sum = 0_u64;
        for samples in counters {
            let mut last = None;
            for (at, value) in samples.iter().filter_map(|(at, value)| Some((*at, (*value)?))) {
                let increase = match last.replace(value) {
                    None if at <= self.first_scrape + self.scrape_interval => 0,
                    Some(before) if before <= value => value - before,
                    _ => value,
                };
                sum = sum.saturating_add(if during.start < at && at <= during.end {
                    increase
                } else {
                    0
                });
            }
        }
        sum
    }
}

/// Raises each dip by as much of the rise at its end as no upload explains.
pub(super) fn correct_unexplained(spans: &mut [SizeSpan], writes: &Writes) {
    for end in 2..spans.len() {
        let (low, high) = (spans[end - 1].bytes, spans[end].bytes);
        let tolerance = high / LEAST_RISE;
        if high.saturating_sub(low) <= tolerance {
            continue;
        }
        let Some(before) = spans[..end].iter().rposition(|span| span.bytes > low.midpoint(high))
        else {
            continue;
        };
        let explained = writes.explain(&(spans[before + 1].during.start..spans[end].during.start));
        let (earlier, dip) = (spans[before].bytes, &mut spans[before + 1..end]);
        let lowest = dip.iter().map(|span| span.bytes).min().unwrap_or(low);
        let unexplained = (high - lowest).saturating_sub(explained);
        // A size that passes its earlier self without uploads shows that the counters miss some.
        let is_return = high.saturating_sub(earlier) <= explained.saturating_add(tolerance);
        for span in dip.iter_mut().filter(|_| is_return && unexplained > tolerance) {
            (span.bytes, span.provenance) =
                (span.bytes.saturating_add(unexplained).min(earlier).min(high), Provenance::Held);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A character for every 30 seconds.
    fn scrapes(text: &str) -> impl Iterator<Item = (i64, Option<u64>)> {
        let marks = (0..).step_by(30).zip(text.chars()).filter(|(_, mark)| *mark != ' ');
        marks.map(|(at, mark)| (at, mark.to_digit(10).map(|digit| 1000 * u64::from(digit))))
    }

    fn spans(sizes: &str) -> Vec<SizeSpan> {
        let span = |(at, bytes): (i64, Option<u64>)| SizeSpan {
            during: at..at + 30,
            bytes: bytes.unwrap(),
            provenance: Provenance::Measured,
        };
        scrapes(sizes).map(span).collect()
    }

    /// Each size as a digit, followed by `h` if it is held.
    fn shown(spans: &[SizeSpan]) -> String {
        let held = |span: &SizeSpan| if span.provenance == Provenance::Held { "h" } else { "" };
        spans
            .iter()
            .map(|span| format!("{}{}", span.bytes / 1000, held(span)))
            .collect::<Vec<_>>()
            .concat()
    }

    #[test]
    fn a_fall_is_held_only_while_a_server_that_had_the_bucket_is_away() {
        let held = |sizes, server: &str| {
            let times = |least| {
                scrapes(server).filter(|(_, size)| *size >= Some(least)).map(|(at, _)| at).collect()
            };
            let mut spans = spans(sizes);
            hold_through_outages(
                &mut spans,
                &[Past { scraped: times(0), had_bucket: times(1) }],
                30,
            );
            shown(&spans)
        };
        assert_eq!(held("99933399", "666  666"), "9999h9h9h99");
        assert_eq!(held("99900000", "666"), "9999h9h9h9h9h");
        assert_eq!(held("99933355", "666  222"), "9999h9h9h55");
        assert_eq!(held("99944444", "66622222"), "99944444", "a real deletion");
        assert_eq!(held("99944444", "600"), "99944444", "its volumes were moved first");
        assert_eq!(held("999999999994", "66"), "999999999994", "it was retired long before");
    }

    #[test]
    fn a_dip_is_corrected_unless_uploads_explain_its_end() {
        let corrected = |sizes, received: &str, copies: &str| {
            let [received, copies] =
                [received, copies].map(|counter| vec![scrapes(counter).collect()]);
            let mut spans = spans(sizes);
            let writes = Writes {
                received,
                copies,
                first_scrape: 0,
                scrape_interval: 30,
                measure: Measure::Logical,
            };
            correct_unexplained(&mut spans, &writes);
            shown(&spans)
        };
        assert_eq!(corrected("993399", "999999", ""), "999h9h99");
        assert_eq!(corrected("990099", "", ""), "999h9h99");
        assert_eq!(corrected("993377", "", ""), "997h7h77", "some was deleted meanwhile");
        assert_eq!(corrected("993399", "111177", ""), "993399");
        assert_eq!(corrected("993399", "    66", ""), "993399", "a new counter began at 0");
        assert_eq!(corrected("993399", "888866", ""), "993399", "so did one that was reset");
        assert_eq!(corrected("993399", "", "111222"), "993399", "a copy has no bytes");
        assert_eq!(corrected("553399", "", ""), "553399", "the counters are missing");
        assert_eq!(corrected("993333", "", ""), "993333");
    }
}
