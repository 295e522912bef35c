//! Copying a ledger to another database.

use tenantry_ledger::{Error, Snapshot, copy};

use super::closing::{corrected, printed};
use super::*;

on_both!(a_copy_has_the_same_statements_and_goes_on, a_ledger_of_version_1_is_copied_as_it_is);

fn to_the_other(store: Store, from: &Ledger) -> Result<Ledger> {
    let other = if store == Store::Sqlite { Store::Postgres } else { Store::Sqlite };
    let to = Ledger::at(&other.empty()?);
    copy(&Snapshot::open(&from.location())?, &to.location())?;
    Ok(to)
}

fn a_copy_has_the_same_statements_and_goes_on(store: Store) -> Result<()> {
    let (mut from, sent) = corrected(store, 4)?;
    let mut to = to_the_other(store, &from)?;
    assert_eq!(printed(&to, "2026-03")?, sent);
    let april = Request { grouping: Grouping::Workload, ..month("2026-04", None) };
    assert_eq!(to.json(april.clone())?, from.json(april)?);
    assert!(matches!(
        copy(&Snapshot::open(&from.location())?, &to.location()),
        Err(Error::NotEmpty)
    ));
    from.watch_until(101 * DAY)?;

    to.list(
        101 * DAY,
        &[pod("web", 0, 1), pod("new", 101 * DAY, 1), volume("v", 101 * DAY, "new", 1)],
    )?;
    to.watch_until(102 * DAY)?;
    assert_eq!(to.rows(0..102 * DAY, &["exact", "held"])?[0], format!("{} 0.00", 103 * DAY));
    Ok(())
}

fn a_ledger_of_version_1_is_copied_as_it_is(store: Store) -> Result<()> {
    let from = store.version_1()?;
    let to = to_the_other(store, &from)?;
    for (format, zone) in
        [(Format::Json, None), (Format::Html, None), (Format::Html, Some("Europe/Berlin"))]
    {
        let request = Request {
            format,
            grouping: Grouping::Workload,
            roll_up: vec!["tenant-acme".into()],
            ..month("2026-03", zone)
        };
        assert_eq!(render(&to.location(), request.clone())?, render(&from.location(), request)?);
    }
    assert_eq!(from.count("SELECT version FROM tenantry_ledger")?, 1);
    Ok(())
}
