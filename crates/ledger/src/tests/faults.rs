//! Competing writers, full disks, and databases that go away or back in time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::Duration;

use tenantry_testbed::{Authority, wait};

use super::*;
use crate::store::Access;
use crate::{Error, Recorder};

on_both!(
    a_writer_that_may_not_lead_commits_nothing,
    a_successor_shuts_out_its_predecessor,
    no_text_of_a_tenant_stops_the_ledger
);

fn a_writer_that_may_not_lead_commits_nothing(store: Store) -> Result<()> {
    let mut ledger = Ledger::at(&store.ledger()?.place);
    let yeses = Arc::new(AtomicI32::new(9));
    let left = yeses.clone();
    ledger.writer = Writer::new(ledger.location(), move || left.fetch_sub(1, Ordering::SeqCst) > 0);
    ledger.watch_until(10)?;
    // With one yes, the lease runs out within the transaction.
    for count in [1, 0] {
        yeses.store(count, Ordering::SeqCst);
        assert!(matches!(ledger.see(1, pod("late", 0, 1)), Err(Error::NotLeading)));
    }
    assert_eq!(ledger.total(0..10)?, 0);
    yeses.store(9, Ordering::SeqCst);
    ledger.see(1, pod("renewed", 0, 1))?;
    assert_eq!(ledger.total(0..10)?, 10);
    Ok(())
}

fn a_successor_shuts_out_its_predecessor(store: Store) -> Result<()> {
    let mut old = store.ledger()?;
    let mut never_connected = Ledger::at(&old.place);
    let mut new = Ledger::at(&old.place);
    new.list(5, &[pod("p", 0, 1)])?;
    for _ in 0..2 {
        for stale in [&mut old, &mut never_connected] {
            assert!(matches!(stale.tell(6, Event::Deleted("p".into())), Err(Error::Fenced)));
        }
    }
    new.watch_until(10)?;
    assert_eq!(new.total(0..10)?, 10);

    // The successor was only somebody's trial run.
    old.writer.takeover_delay = Duration::ZERO;
    old.list(20, &[pod("p", 0, 1)])?;
    assert!(matches!(new.watch_until(99), Err(Error::Fenced)));
    assert_eq!(old.total(0..99)?, 20);
    Ok(())
}

fn no_text_of_a_tenant_stops_the_ledger(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    let noise: String =
        (0..9000u32).filter_map(|n| char::from_u32(0x2_0000 + n * 7919 % 40_000)).collect();
    let text = format!("\0'); --$1{noise}");
    let description = crate::Description { kind: text.clone(), ..Default::default() };
    ledger.see(
        0,
        ObjectState { description: Some(description.into()), ..volume("v", 0, &text, 1) },
    )?;
    ledger.watch_until(1)?;
    assert_eq!(ledger.total(0..1)?, 1 << 30);
    Ok(())
}

/// SQLite's page limit stands in for the disk: it fails with the same error, part-way through.
#[test]
fn a_full_disk_loses_a_whole_transaction_and_counts_nothing_twice() -> Result<()> {
    let mut ledger = Store::Sqlite.ledger()?;
    let pods = (0..300).map(|n| Event::Applied(finished(pod(&n.to_string(), 0, 1), 1).into()));
    let entries: Vec<_> = pods.map(|event| ledger.entry(1, event)).collect();
    ledger.writer.database.as_deref().unwrap().execute("PRAGMA max_page_count = 1", &[])?;
    assert_eq!(ledger.writer.write(&entries).unwrap_err().to_string(), "database or disk is full");
    assert_eq!(ledger.total(0..1)?, 0);
    ledger.writer.write(&entries)?;
    assert_eq!(ledger.total(0..1)?, 300);
    Ok(())
}

#[test]
fn a_file_that_was_deleted_is_not_written_in_vain() -> Result<()> {
    let path = Store::Sqlite.empty()?;
    let mut ledger = Ledger::at(&path);
    ledger.list(0, &[])?;
    std::fs::remove_file(&path)?;
    assert!(matches!(ledger.watch_until(5), Err(Error::Behind)));
    ledger.list(10, &[pod("p", 0, 1)])?;
    assert_eq!(ledger.total(0..10)?, 10);
    Ok(())
}

#[test]
fn a_database_that_has_lost_commits_is_noticed() -> Result<()> {
    let mut ledger = Store::Postgres.ledger()?;
    // As after a fail-over to a replica that lagged.
    ledger
        .writer
        .location
        .connect(Access::Write)?
        .batch("UPDATE tenantry_ledger SET applied = 1")?;
    assert!(matches!(ledger.watch_until(5), Err(Error::Behind)));
    Ok(ledger.list(10, &[])?)
}

#[test]
fn what_does_not_fit_the_queue_becomes_a_gap() -> Result<()> {
    let reader = Store::Sqlite.ledger()?;
    let is_open = Arc::new(AtomicBool::new(false));
    let fence = is_open.clone();
    let writer = Writer::new(reader.writer.location.clone(), move || fence.load(Ordering::SeqCst));
    let mut recorder = Recorder::start(writer, 3);
    for second in 1..=5 {
        recorder.record(MARCH + second, Event::Watching(Source::ALL.into()));
        recorder.record(
            MARCH + second,
            Event::Applied(finished(pod(&second.to_string(), 0, 1), 1).into()),
        );
    }
    let status = recorder.status();
    assert_eq!(
        (status.is_up, status.waiting, status.dropped, recorder.needs_relist()),
        (false, 3, 2, false)
    );

    is_open.store(true, Ordering::SeqCst);
    wait::until("a full list is asked for", || Ok(recorder.needs_relist()))?;
    for source in Source::REQUIRED {
        recorder.record(
            MARCH + 60,
            Event::Listed { source, after: GapReason::DatabaseAway, objects: Vec::new() },
        );
    }
    wait::for_value([0, 0, 0, 4, 0], || Ok(recorder.status().gaps))?;
    assert_eq!(reader.total(0..60)?, 3);
    let gaps = Snapshot::open(&reader.location())?.gaps(&(MARCH..MARCH + 60))?;
    assert!(gaps.contains(&(Source::Pods, GapReason::DatabaseAway, MARCH + 2..MARCH + 60)));
    Ok(())
}

#[test]
fn sslmode_means_what_it_does_to_psql() -> Result<()> {
    let (own, other) = (Authority::new(&[])?, Authority::new(&[])?);
    let server = Postgres::start_with(Some(&own))?;
    let is_encrypted = |server: &Postgres, mode: &str, ca: Option<&Authority>| {
        let ca = ca
            .map(|authority| format!("&sslrootcert={}", authority.ca.display()))
            .unwrap_or_default();
        let location =
            Location::parse(&format!("{}?sslmode={mode}{ca}", server.url("postgres"))).unwrap();
        let query = "SELECT ssl::int::bigint FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        location
            .connect(Access::Read)
            .ok()
            .map(|database| database.integer(query, &[]).unwrap() == Some(1))
    };
    assert_eq!(is_encrypted(&server, "disable", None), Some(false));
    assert_eq!(is_encrypted(&server, "prefer", None), Some(true));
    assert_eq!(is_encrypted(&server, "verify-full", Some(&own)), Some(true));
    assert_eq!(is_encrypted(&server, "verify-full", None), None);
    assert_eq!(is_encrypted(&server, "verify-ca", Some(&other)), None);
    assert_eq!(is_encrypted(&POSTGRES, "require", None), None);
    Ok(())
}
