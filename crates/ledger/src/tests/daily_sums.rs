//! PostgreSQL's stored sums, against the intervals that they are made of.

use super::*;
use crate::store::Access;

/// Over seeded periods, with no chart and with the days of three time zones.
fn assert_sums_agree(location: &Location, random: &mut fastrand::Rng) -> Result<()> {
    let (stored, mut plain) = (Snapshot::open(location)?, Snapshot::open(location)?);
    assert!(std::mem::take(&mut plain.has_daily_sums));
    let mut periods = vec![MARCH..MARCH + 31 * DAY, -DAY..MARCH + 90 * DAY];
    periods.extend((0..6).map(|_| {
        let start = MARCH + random.i64(-5 * DAY..20 * DAY);
        start..start + random.i64(1..40 * DAY)
    }));
    for period in periods {
        for offset in [None, Some(0), Some(-HOUR), Some(5 * HOUR + 1800)] {
            let midnights = offset
                .into_iter()
                .flat_map(|offset| (-2..33).map(move |day| MARCH + offset + day * DAY));
            let days: Vec<_> = midnights.map(|start| start..start + DAY).collect();
            let only = random.bool().then_some(&[1, 3][..]);
            let [got, expected] = [&stored, &plain].map(|snapshot| {
                let mut totals = snapshot.totals(&period, only, &days).unwrap();
                totals.retain(|_, total| total.sum.seconds > 0);
                totals
            });
            assert_eq!(got.len(), expected.len(), "{period:?}");
            for (series, expected) in expected {
                let got = &got[&series];
                assert_eq!((got.sum, got.daily.len()), (expected.sum, days.len()), "{period:?}");
                for (got, expected) in got.daily.iter().zip(expected.daily) {
                    let is_close = (got - expected).abs() <= expected * 1e-9 + 1e-290;
                    assert!(is_close && (*got > 0.0) == (expected > 0.0), "{got} {expected}");
                }
            }
        }
    }
    Ok(())
}

#[test]
fn the_sums_follow_the_migration_and_every_kind_of_write() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(14);
    let mut ledger = Store::Postgres.version_1()?;
    let location = ledger.location();
    let database = location.connect(Access::Write)?;
    database.batch("INSERT INTO intervals VALUES (23640, 1, 1, -1000000, 2678400, 5, 0)")?;
    let before = ledger.total(0..31 * DAY)?;
    ledger.list(40 * DAY, &[])?;
    assert!(before > 0 && ledger.total(0..31 * DAY)? == before);
    assert_sums_agree(&location, &mut random)?;

    let rows: Vec<_> = (1000..1300)
        .map(|object| {
            let started = MARCH + random.i64(0..31 * 24) * HOUR + random.i64(0..2);
            let ended = (started + random.i64(1..100) * HOUR).min(MARCH + 31 * DAY);
            let units = [0, 3, i64::MAX][random.usize(..3)];
            let (series, nanos) = (random.i64(1..5), random.i64(0..2) * 999_999_999);
            format!("(24314, {series}, {object}, {started}, {ended}, {units}, {nanos})")
        })
        .collect();
    for statement in [
        &format!("INSERT INTO intervals VALUES {}", rows.join(",")),
        "UPDATE intervals SET units = units / 2, series = 1 WHERE object > 1200",
        "DELETE FROM intervals WHERE object % 3 = 0 OR series = 3",
        "TRUNCATE intervals",
    ] {
        database.batch(statement)?;
        assert_sums_agree(&location, &mut random)?;
    }
    Ok(())
}

#[test]
fn pods_that_end_together_share_their_updates_of_a_day() -> Result<()> {
    let mut ledger = Store::Postgres.ledger()?;
    let pods: Vec<_> = (0..1200).map(|number| pod(&format!("job-{number}"), 0, 1)).collect();
    ledger.list(0, &pods)?;
    ledger.watch_until(HOUR)?;
    let database = ledger.location().connect(Access::Write)?;
    database.batch(
        "CREATE SEQUENCE updates;
        CREATE FUNCTION count_update() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM nextval('updates'); RETURN NEW; END $$;
        CREATE TRIGGER counted BEFORE INSERT ON daily_sums FOR EACH ROW EXECUTE FUNCTION count_update()",
    )?;
    ledger.restart(2 * HOUR, &[])?;
    assert_eq!(ledger.total(0..DAY)?, 1200 * 3600);
    assert_eq!(database.integer("SELECT last_value FROM updates", &[])?, Some(3));
    Ok(())
}
