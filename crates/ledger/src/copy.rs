//! Carries a ledger's history to another database, from one snapshot and in one transaction.

use crate::store::{Access, Database, Value, schema};
use crate::{Error, Location, Snapshot};

/// Within both databases' limits on parameters.
const ROWS_PER_INSERT: usize = 500;
const BYTES_PER_INSERT: usize = 1 << 20;

/// The tables of schema 1 that are copied as they are, with a letter for each column: an integer or a text.
const TABLES: [(&str, &str); 6] = [
    ("sources", "tii"),
    ("gaps", "tiit"),
    ("series", "itttt"),
    ("objects", "itttttttttiii"),
    ("open_intervals", "iiiii"),
    ("intervals", "iiiiiii"),
];
const TABLES_OF_SCHEMA_2: [(&str, &str); 3] =
    [("backfills", "itiiiiii"), ("traffic", "iiiii"), ("counters", "itii")];
const TABLES_OF_CLOSED_MONTHS: [(&str, &str); 2] =
    [("closed_months", "tiittit"), ("closed_workloads", "tiit")];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Copied {
    pub objects: u64,
    pub intervals: u64,
    pub closed_months: u64,
}

/// The target must be new, or a ledger that has recorded nothing. It gets the newest schema.
pub fn copy(from: &Snapshot, to: &Location) -> Result<Copied, Error> {
    let target = to.connect(Access::Write)?;
    let ensure_empty = || {
        let has_rows = schema::version(&*target, schema::MIGRATIONS)? > 0
            && target.integer("SELECT COUNT(*) FROM sources", &[])? != Some(0);
        if has_rows { Err(Error::NotEmpty) } else { Ok(()) }
    };
    // By itself, so that a copy which is cut short leaves an empty ledger and can be run again.
    target.transaction(|| {
        ensure_empty().and_then(|()| schema::migrate(&*target, schema::MIGRATIONS))
    })?;
    target.prepare_to_write()?;
    target.transaction(|| {
        ensure_empty()?;
        let rows = |table, columns, query: &str| {
            copy_rows(&*from.database, query, &*target, table, columns)
        };
        let mut tables = TABLES.to_vec();
        target.batch("DELETE FROM namespaces")?;
        rows("namespaces", "titt", from.namespaces_query())?;
        if from.version == 1 {
            rows("backfills", "itiiiiii", "SELECT *, CAST(0 AS BIGINT) FROM backfills")?;
        } else {
            tables.extend(TABLES_OF_SCHEMA_2);
        }
        if from.database.has_table("closed_months")? {
            target.batch(schema::CLOSED_MONTHS)?;
            tables.extend(TABLES_OF_CLOSED_MONTHS);
        }
        let mut copied = Copied::default();
        for (table, columns) in tables {
            let count = rows(table, columns, &format!("SELECT * FROM {table}"))?;
            match table {
                "objects" => copied.objects = count,
                "intervals" | "open_intervals" => copied.intervals += count,
                "closed_months" => copied.closed_months = count,
                _ => {}
            }
        }
        ["series", "objects"].into_iter().try_for_each(|table| target.skip_used_ids(table))?;
        Ok(copied)
    })
}

enum Cell {
    Integer(i64),
    Text(String),
}

fn copy_rows(
    source: &dyn Database,
    query: &str,
    target: &dyn Database,
    table: &str,
    columns: &str,
) -> Result<u64, Error> {
    let (mut cells, mut bytes, mut count) = (Vec::new(), 0, 0);
    source.query(query, &[], &mut |row| {
        for (column, letter) in columns.chars().enumerate() {
            cells.push(if letter == 'i' {
                Cell::Integer(row.integer(column)?)
            } else {
                bytes += row.text(column)?.len();
                Cell::Text(row.text(column)?.to_owned())
            });
        }
        count += 1;
        if cells.len() == ROWS_PER_INSERT * columns.len() || bytes >= BYTES_PER_INSERT {
            insert(target, table, columns.len(), &std::mem::take(&mut cells))?;
            bytes = 0;
        }
        Ok(())
    })?;
    if !cells.is_empty() {
        insert(target, table, columns.len(), &cells)?;
    }
    Ok(count)
}

fn insert(target: &dyn Database, table: &str, width: usize, cells: &[Cell]) -> Result<(), Error> {
    let parameters: Vec<_> = (1..=cells.len()).map(|number| format!("${number}")).collect();
    let rows: Vec<_> = parameters.chunks(width).map(|row| row.join(",")).collect();
    let values = cells.iter().map(|cell| match cell {
        Cell::Integer(integer) => Value::Integer(*integer),
        Cell::Text(text) => Value::Text(text),
    });
    target.execute(
        &format!("INSERT INTO {table} VALUES ({})", rows.join("),(")),
        &values.collect::<Vec<_>>(),
    )
}
