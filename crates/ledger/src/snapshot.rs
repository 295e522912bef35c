//! Reading a ledger. The queries over intervals read only the months that a period touches.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::days::{ByDay, Totals};
use crate::interval::{Provenance, Sum, month_of};
use crate::store::{Access, Database, Location, Row, schema};
use crate::{Error, GapReason, Source, daily_sums};

const COLUMNS: &str = "series, started, ended, units, nanos";
/// The open intervals, with the columns of closed ones.
const OPEN: &str = "(SELECT object, series, started, watched_until AS ended, units, nanos
    FROM open_intervals JOIN series s ON s.id = series JOIN sources ON name = source) AS still_open";

/// The ledger as it was at one moment. It writes nothing, and does not hold up the operator.
pub struct Snapshot {
    pub(crate) database: Box<dyn Database>,
    pub(crate) version: usize,
    /// The UTC months that have closed intervals.
    months: RangeInclusive<i64>,
    pub(crate) has_daily_sums: bool,
}

/// The intervals of one namespace that have the same resource and provenance.
pub struct Series {
    pub id: i64,
    pub namespace: String,
    pub resource: String,
    pub provenance: Provenance,
}

/// A namespace from `since` until its next record. The first of a name also covers the time before.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamespaceRecord {
    pub name: String,
    pub since: i64,
    /// `None` where schema 1 recorded none.
    pub uid: Option<String>,
    /// Those that its own labels named.
    pub ancestors: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Workload {
    pub namespace: String,
    #[serde(rename = "workload")]
    pub name: String,
    pub uid: String,
    /// These are absent for one that no monitor has selected.
    pub monitor: Option<String>,
    pub kind: Option<String>,
    pub r#type: Option<String>,
    pub labels: BTreeMap<String, String>,
}

impl Snapshot {
    pub fn open(location: &Location) -> Result<Self, Error> {
        let database = location.connect(Access::Read)?;
        database.begin(Access::Read)?;
        let version = schema::version(&*database, schema::MIGRATIONS)?;
        if version == 0 {
            return Err(Error::Missing);
        }
        let bound = |which| {
            database.integer(&format!("SELECT COALESCE({which}(month), 0) FROM intervals"), &[])
        };
        let months = bound("MIN")?.unwrap_or(0)..=bound("MAX")?.unwrap_or(0);
        let has_daily_sums = database.has_table("daily_sums")?;
        Ok(Self { database, version, months, has_daily_sums })
    }

    /// From when to when each source has been watched, gaps included.
    pub fn watched(&self) -> Result<Vec<(Source, Range<i64>)>, Error> {
        let query = "SELECT name, watched_from, watched_until FROM sources";
        self.database.all(query, &[], |row| Ok((row.variant(0)?, row.range(1)?)))
    }

    /// The gaps that touch a period.
    pub fn gaps(&self, period: &Range<i64>) -> Result<Vec<(Source, GapReason, Range<i64>)>, Error> {
        let query =
            "SELECT source, reason, started, ended FROM gaps WHERE ended > $1 AND started < $2";
        self.database.all(query, &[period.start.into(), period.end.into()], |row| {
            Ok((row.variant(0)?, row.variant(1)?, row.range(2)?))
        })
    }

    /// The rows of the table `namespaces`, or what the migration would put there.
    pub(crate) fn namespaces_query(&self) -> &'static str {
        if self.version > 1 {
            return "SELECT name, since, uid, ancestors FROM namespaces";
        }
        "SELECT name, CAST(0 AS BIGINT), '', ancestors FROM tenants
         UNION SELECT tenant, 0, '', '' FROM series WHERE tenant NOT IN (SELECT name FROM tenants)"
    }

    pub fn namespaces(&self) -> Result<Vec<NamespaceRecord>, Error> {
        self.database.all(self.namespaces_query(), &[], |row| {
            Ok(NamespaceRecord {
                name: row.text(0)?.to_owned(),
                since: row.integer(1)?,
                uid: Some(row.text(2)?.to_owned()).filter(|uid| !uid.is_empty()),
                ancestors: row.text(3)?.split_whitespace().map(str::to_owned).collect(),
            })
        })
    }

    /// The namespaces with a bucket whose traffic is not counted to the period's end, and how far it is.
    pub fn uncounted_traffic(&self, period: &Range<i64>) -> Result<Vec<(String, i64)>, Error> {
        if self.version == 1 {
            return Ok(Vec::new());
        }
        let query = "SELECT tenant, MIN(counted_until) FROM traffic JOIN objects ON id = object
            WHERE counted_until < $2 AND (id IN (SELECT object FROM open_intervals)
                OR closed_until > $1 AND closed_until > counted_until) GROUP BY tenant ORDER BY tenant";
        self.database.all(query, &[period.start.into(), period.end.into()], |row| {
            Ok((row.text(0)?.to_owned(), row.integer(1)?))
        })
    }

    /// The namespaces with a bucket that is older than the counting of its traffic, where that began
    /// within a period, as at the upgrade to schema 2; and when it did.
    pub fn late_traffic(&self, period: &Range<i64>) -> Result<Vec<(String, i64)>, Error> {
        if self.version == 1 {
            return Ok(Vec::new());
        }
        let query = "SELECT tenant, MAX(since) FROM traffic JOIN objects ON id = object
            WHERE since > began AND since > $1 AND since < $2 GROUP BY tenant ORDER BY tenant";
        self.database.all(query, &[period.start.into(), period.end.into()], |row| {
            Ok((row.text(0)?.to_owned(), row.integer(1)?))
        })
    }

    pub fn series(&self) -> Result<Vec<Series>, Error> {
        self.series_where("TRUE")
    }

    /// Those that have an open interval which is not measured.
    pub fn unmeasured_now(&self) -> Result<Vec<Series>, Error> {
        self.series_where("provenance <> 'measured' AND id IN (SELECT series FROM open_intervals)")
    }

    fn series_where(&self, filter: &str) -> Result<Vec<Series>, Error> {
        let query = format!("SELECT id, tenant, resource, provenance FROM series WHERE {filter}");
        self.database.all(&query, &[], |row| {
            Ok(Series {
                id: row.integer(0)?,
                namespace: row.text(1)?.to_owned(),
                resource: row.text(2)?.to_owned(),
                provenance: row.variant(3)?,
            })
        })
    }

    /// When the oldest object began. This reads every object.
    pub fn first_second(&self) -> Result<i64, Error> {
        Ok(self.database.integer("SELECT COALESCE(MIN(began), 0) FROM objects", &[])?.unwrap_or(0))
    }

    fn months(&self, period: &Range<i64>) -> RangeInclusive<i64> {
        let (first, last) = (*self.months.start(), *self.months.end());
        month_of(period.start).max(first)..=month_of(period.end - 1).min(last)
    }

    /// Of all series, or only of some.
    pub fn totals(
        &self,
        period: &Range<i64>,
        only: Option<&[i64]>,
        days: &[Range<i64>],
    ) -> Result<Totals, Error> {
        let filter = only.map_or("TRUE".to_owned(), |ids| among("series", ids.iter().copied()));
        let mut totals = Totals::default();
        let mut rest = vec![period.clone()];
        if let Some(whole) = daily_sums::usable_for(period, days).filter(|_| self.has_daily_sums) {
            daily_sums::add(&*self.database, &whole, &filter, days, &mut totals)?;
            rest = vec![period.start..whole.start, whole.end..period.end];
        }
        for part in rest.iter().filter(|part| !part.is_empty()) {
            for month in self.months(part) {
                self.add_intervals(Some(month), part, &filter, days, &mut totals)?;
            }
        }
        self.add_intervals(None, period, &filter, days, &mut totals)?;
        Ok(totals)
    }

    /// Adds a month's closed intervals or, with no month, the open ones.
    fn add_intervals(
        &self,
        month: Option<i64>,
        period: &Range<i64>,
        filter: &str,
        days: &[Range<i64>],
        totals: &mut Totals,
    ) -> Result<(), Error> {
        let Range { start, end } = *period;
        let is_whole =
            month.is_some_and(|month| month_of(start - 1) < month && month < month_of(end));
        let mut rows = month.map_or_else(
            || format!("{OPEN} WHERE {filter}"),
            |month| format!("intervals WHERE month = {month} AND {filter}"),
        );
        if !is_whole {
            rows = format!("{rows} AND started < {end} AND ended > {start}");
        }
        let by_day = ByDay { database: &*self.database, period, days };
        if days.is_empty() {
            let sums = self.database.sum_columns(Some(period).filter(|_| !is_whole));
            let query = format!("SELECT series, {sums} FROM {rows} GROUP BY series");
            self.database.query(&query, &[], &mut |row| {
                totals.entry(row.integer(0)?).or_default().sum.merge(row.sum(1)?);
                Ok(())
            })
        } else if !self.database.is_postgres() {
            by_day.add_by_function(&rows, totals)
        } else if month.is_some() {
            by_day.add_groups(&rows, is_whole, totals)
        } else {
            by_day.add_rows(&rows, totals)
        }
    }

    /// Each object that has time in these series, by name. Its sums are by series and by the index
    /// of the range, which must be in order.
    pub fn by_workload<E: From<Error>>(
        &self,
        ranges: &[Range<i64>],
        series: &[i64],
        mut each: impl FnMut(Workload, BTreeMap<(i64, usize), Sum>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (Some(Range { start, .. }), Some(Range { end, .. })) = (ranges.first(), ranges.last())
        else {
            return Ok(());
        };
        let series = among("series", series.iter().copied());
        let months = among("month", self.months(&(*start..*end)));
        let query = format!(
            "SELECT tenant, name, uid, monitor, kind, type, labels, {COLUMNS}
            FROM (SELECT object, {COLUMNS} FROM intervals WHERE {months} AND {series}
                UNION ALL SELECT object, {COLUMNS} FROM {OPEN} WHERE {series}) AS used
            JOIN objects ON id = object WHERE started < {end} AND ended > {start} AND started < ended
            ORDER BY name, id"
        );
        let mut current: Option<(Workload, BTreeMap<_, Sum>)> = None;
        let mut failure = None;
        let result = self.database.query(&query, &[], &mut |row| {
            let uid = row.text(2)?;
            if let Some((workload, sums)) = current.take_if(|(workload, _)| workload.uid != uid) {
                // The error only ends the query. The caller gets its own back.
                each(workload, sums).map_err(|error| {
                    failure = Some(error);
                    Error::Missing
                })?;
            }
            let (_, sums) = match &mut current {
                Some(current) => current,
                none => none.insert((Workload::read(row)?, BTreeMap::new())),
            };
            let (series, during, amount) = (row.integer(7)?, row.range(8)?, row.amount(10)?);
            for (index, range) in ranges.iter().enumerate() {
                if range.start < during.end && during.start < range.end {
                    sums.entry((series, index)).or_default().add(amount, &during, range);
                }
            }
            Ok(())
        });
        failure.map_or(result.map_err(E::from), Err)?;
        current.map_or(Ok(()), |(workload, sums)| each(workload, sums))
    }
}

fn among(column: &str, numbers: impl Iterator<Item = i64>) -> String {
    let numbers: Vec<_> = numbers.map(|number| number.to_string()).collect();
    if numbers.is_empty() {
        "FALSE".to_owned()
    } else {
        format!("{column} IN ({})", numbers.join(", "))
    }
}

impl Workload {
    fn read(row: &dyn Row) -> Result<Self, Error> {
        let text = |column| row.text(column).map(str::to_owned);
        let note = |column| text(column).map(|text| Some(text).filter(|text| !text.is_empty()));
        let labels = serde_json::from_str(row.text(6)?);
        Ok(Self {
            namespace: text(0)?,
            name: text(1)?,
            uid: text(2)?,
            monitor: note(3)?,
            kind: note(4)?,
            r#type: note(5)?,
            labels: labels
                .map_err(|error| Error::Damaged(format!("an object's labels: {error}")))?,
        })
    }
}
