//! S3 traffic, from the samples of counters.

use tenantry_ledger::{Counter, Traffic, resources};

use super::*;

on_both!(
    counters_are_followed_through_resets_and_gaps,
    a_bucket_that_is_older_than_the_ledger_begins_at_its_count
);

/// Each gateway's samples. The bucket's size has one at 0.
fn answer(ledger: &mut Ledger, until: i64, gateways: &[&[(i64, i64)]]) -> Result<()> {
    let counter = |(gateway, samples): (usize, &&[(i64, i64)])| Counter {
        resource: resources::SENT_BYTES,
        key: gateway.to_string(),
        samples: samples.iter().map(|(at, value)| (MARCH + at, *value)).collect(),
    };
    let counters = gateways.iter().enumerate().map(counter).collect();
    let answer = Some(Traffic {
        until: MARCH + until,
        first_sample: Some(MARCH),
        counters,
        provenance: Provenance::Measured,
    });
    let query = ledger.writer.traffic_queries(MARCH + until)?.pop().unwrap().into();
    Ok(ledger.tell(until, Event::Traffic { query, answer, due: MARCH + until })?)
}

fn sent(ledger: &Ledger, period: Range<i64>) -> Result<String> {
    let rows = ledger.rows(period, &["resource", "exact"])?;
    Ok(rows.iter().find_map(|row| row.strip_prefix("s3-sent-bytes ")).unwrap_or("none").to_owned())
}

/// github.com/seaweedfs/seaweedfs/issues/8521: an idle bucket's counters were dropped.
fn counters_are_followed_through_resets_and_gaps(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    ledger.see(0, bucket(Reading::Measured(GIB)))?;
    answer(&mut ledger, 100, &[&[(30, 100), (60, 150)]])?;
    assert_eq!(sent(&ledger, 0..DAY)?, "150", "a new bucket's first bytes count");

    ledger.restart(2 * DAY, &[bucket(Reading::Measured(GIB))])?;
    let uncounted = |ledger: &Ledger| {
        anyhow::Ok(
            ledger.json(request(0..DAY))?["caveats"].to_string().contains("S3 traffic of shop"),
        )
    };
    assert!(uncounted(&ledger)?);
    for _ in 0..2 {
        answer(&mut ledger, 2 * DAY, &[&[(60, 150), (DAY, 20), (DAY + 30, 25)], &[(DAY, 1000)]])?;
        assert_eq!([sent(&ledger, 0..DAY)?, sent(&ledger, DAY..2 * DAY)?], ["150", "1025"]);
    }
    assert!(!uncounted(&ledger)?);
    Ok(())
}

fn a_bucket_that_is_older_than_the_ledger_begins_at_its_count(store: Store) -> Result<()> {
    let mut ledger = Ledger::at(&store.empty()?);
    ledger.list(0, &[ObjectState { created: MARCH - DAY, ..bucket(Reading::Measured(GIB)) }])?;
    answer(&mut ledger, 100, &[&[(0, 9000), (30, 9007)], &[(60, 30)]])?;
    assert_eq!(sent(&ledger, 0..DAY)?, "37");
    Ok(())
}

#[test]
fn what_began_to_be_counted_within_a_month_makes_that_one_incomplete() -> Result<()> {
    let mut ledger = Store::Sqlite.ledger()?;
    ledger.see(0, bucket(Reading::Measured(GIB)))?;
    ledger.watch_until(24 * DAY)?;
    // As schema 1 leaves it.
    ledger.count("DELETE FROM traffic RETURNING 1")?;
    ledger.see(24 * DAY, bucket(Reading::Measured(GIB)))?;
    ledger.tell(24 * DAY, Event::Expected(Source::Backups))?;
    ledger.watch_until(150 * DAY)?;
    answer(&mut ledger, 150 * DAY, &[])?;
    assert_eq!(
        ledger.json(month("2026-03", None))?["caveats"],
        serde_json::json!([
            "The ledger has watched backups only since 2026-03-25 00:00:00: earlier ones may be missing.",
            "The S3 traffic of shop is counted only from 2026-03-25 00:00:00.",
        ])
    );
    assert_eq!(ledger.json(month("2026-04", None))?["complete"], true);

    let caveats = |name| {
        let statement = Statement::read(&ledger.location(), month(name, None))?;
        anyhow::Ok(statement.summaries().map(|summary| summary.caveats.len()).sum::<usize>())
    };
    assert_eq!((caveats("2026-03")?, caveats("2026-04")?), (2, 0));
    Ok(())
}
