//! The schema, and how it gets from one version to the next.

use super::Database;
use crate::Error;

/// Step `n` leads from version `n` to `n + 1`. A step that has been released is never edited, and
/// a statement must stay able to read every earlier version, as it opens a ledger read-only.
pub(crate) const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];

/// Makes the tables of closed months, where they are missing.
pub(crate) const CLOSED_MONTHS: &str = include_str!("closed.sql");

const MARKER: &str = "tenantry_ledger";

/// 0 for a database with nothing in it.
pub(crate) fn version(database: &dyn Database, migrations: &[&str]) -> Result<usize, Error> {
    let tables = database.tables()?;
    if tables.is_empty() {
        return Ok(0);
    }
    if !tables.iter().any(|table| table == MARKER) {
        return Err(Error::Foreign);
    }
    let found = database.integer("SELECT version FROM tenantry_ledger", &[])?;
    check(found.ok_or(Error::Foreign)?, migrations)
}

pub(crate) fn check(found: i64, migrations: &[&str]) -> Result<usize, Error> {
    match usize::try_from(found) {
        Ok(0) | Err(_) => Err(Error::Foreign),
        Ok(version) if version <= migrations.len() => Ok(version),
        Ok(_) => {
            Err(Error::Newer { found, known: migrations.len().try_into().unwrap_or(i64::MAX) })
        }
    }
}

/// To be called in a transaction, so that a migration happens whole or not at all.
pub(crate) fn migrate(database: &dyn Database, migrations: &[&str]) -> Result<(), Error> {
    for (step, next) in migrations.iter().zip(1..).skip(version(database, migrations)?) {
        database.define(step, next)?;
        database.execute("UPDATE tenantry_ledger SET version = $1", &[next.into()])?;
    }
    Ok(())
}
