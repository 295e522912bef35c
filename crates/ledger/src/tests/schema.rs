//! Ledgers of other versions, and databases of other programs.

use std::path::Path;

use super::*;
use crate::Error;
use crate::store::{Access, schema};

on_both!(
    a_migration_happens_whole_and_makes_the_ledger_too_new,
    a_foreign_database_is_refused_untouched,
);

/// A file's folder, or a database's tables.
fn contents(store: Store, place: &str) -> Result<Vec<(String, Vec<u8>)>> {
    let mut contents = Vec::new();
    if store == Store::Sqlite {
        for file in Path::new(place).parent().unwrap().read_dir()? {
            let path = file?.path();
            contents.push((path.display().to_string(), std::fs::read(path)?));
        }
    } else {
        let name = place.rsplit('/').next().unwrap();
        for table in Location::parse(place)?.connect(Access::Read)?.tables()? {
            let rows = POSTGRES.sql(name, &format!("TABLE {table}"))?;
            contents.push((table, rows.into_bytes()));
        }
    }
    contents.sort();
    Ok(contents)
}

fn assert_refused(store: Store, place: &str, is_right: fn(&Error) -> bool) -> Result<()> {
    let (before, location) = (contents(store, place)?, Location::parse(place)?);
    let errors =
        [location.check(), Ledger::at(place).list(0, &[]), Snapshot::open(&location).map(drop)];
    assert!(errors.iter().all(|result| result.as_ref().is_err_and(is_right)), "{errors:?}");
    assert!(!before.is_empty() && contents(store, place)? == before);
    Ok(())
}

fn a_migration_happens_whole_and_makes_the_ledger_too_new(store: Store) -> Result<()> {
    let place = store.empty()?;
    let location = Location::parse(&place)?;
    assert!(matches!(Snapshot::open(&location), Err(Error::Missing)));
    Ledger::at(&place).list(0, &[])?;

    let database = location.connect(Access::Write)?;
    let migrate = |more: &[&str]| {
        database.transaction(|| schema::migrate(&*database, &[schema::MIGRATIONS, more].concat()))
    };
    let step = "CREATE TABLE notes (note TEXT)";
    assert!(migrate(&[step, "no SQL"]).is_err());
    assert_eq!(schema::version(&*database, schema::MIGRATIONS)?, schema::MIGRATIONS.len());
    migrate(&[step])?;
    migrate(&[step])?;
    drop(database);
    assert_refused(
        store,
        &place,
        |error| matches!(error, Error::Newer { found, known } if *found == known + 1),
    )
}

fn a_foreign_database_is_refused_untouched(store: Store) -> Result<()> {
    let (place, is_foreign) = (store.empty()?, |error: &Error| matches!(error, Error::Foreign));
    Location::parse(&place)?
        .connect(Access::Write)?
        .batch("CREATE TABLE orders AS SELECT 7 AS id")?;
    assert_refused(store, &place, is_foreign)?;
    if store == Store::Sqlite {
        std::fs::write(&place, "currency: EUR\n")?;
        assert_refused(store, &place, is_foreign)?;
    }
    Ok(())
}
