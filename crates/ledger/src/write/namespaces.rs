//! Which namespace had a name, and whose descendant it was, over time.

use crate::interval::month_of;
use crate::store::Database;
use crate::{Error, Namespace};

/// If the namespace has been made again: the UIDs of the earlier one's objects that outlast it.
pub(super) fn record(
    database: &dyn Database,
    namespace: &Namespace,
    at: i64,
) -> Result<Vec<String>, Error> {
    let Namespace { name, uid, created, ancestors } = namespace;
    let (name, uid, created, ancestors) = (&**name, &**uid, *created, ancestors.join(" "));
    let put = |since: i64, ancestors: &str| {
        database.execute(
            "INSERT INTO namespaces VALUES ($1, $2, $3, $4)
             ON CONFLICT (name, since) DO UPDATE SET uid = $3, ancestors = $4",
            &[name.into(), since.into(), uid.into(), ancestors.into()],
        )
    };
    let latest =
        "SELECT since, uid, ancestors FROM namespaces WHERE name = $1 ORDER BY since DESC LIMIT 1";
    let mut latest = database.all(latest, &[name.into()], |row| {
        Ok((row.integer(0)?, row.text(1)?.to_owned(), row.text(2)?.to_owned()))
    })?;
    let Some((mut since, known_uid, known_ancestors)) = latest.pop() else {
        return put(created, &ancestors).map(|()| Vec::new());
    };
    if known_uid.is_empty() {
        // Schema 1 recorded no UID. Only a namespace younger than the ledger can have had a forerunner.
        let began = database.integer("SELECT COALESCE(MIN(watched_from), 0) FROM sources", &[])?;
        since = if Some(created) > began { created } else { since };
        put(since, &known_ancestors)?;
    } else if known_uid != uid {
        put(created.max(since + 1), &ancestors)?;
        return outlasting(database, name, created);
    }
    if known_ancestors != ancestors {
        put(at.max(since), &ancestors)?;
    }
    Ok(Vec::new())
}

fn outlasting(database: &dyn Database, namespace: &str, end: i64) -> Result<Vec<String>, Error> {
    let query = "SELECT uid FROM objects WHERE began < $2 AND id IN (
        SELECT object FROM intervals WHERE month = $3 AND ended > $2
            AND series IN (SELECT id FROM series WHERE tenant = $1)
        UNION SELECT object FROM open_intervals WHERE series IN (SELECT id FROM series WHERE tenant = $1))";
    database.all(query, &[namespace.into(), end.into(), month_of(end).into()], |row| {
        Ok(row.text(0)?.to_owned())
    })
}
