//! Reading a ledger. The queries over intervals read only the months that a period touches.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeInclusive};

use crate::interval::{Amount, BILLION, Provenance, Sum, month_of};
use crate::store::{Access, Database, Location, Row, schema};
use crate::{Error, GapReason, Source};

const COLUMNS: &str = "series, started, ended, units, nanos";
/// The open intervals, with the columns of closed ones.
const OPEN: &str = "(SELECT object, series, started, watched_until AS ended, units, nanos
    FROM open_intervals JOIN series s ON s.id = series JOIN sources ON name = source) AS still_open";

/// The ledger as it was at one moment. It writes nothing, and does not hold up the operator.
pub struct Snapshot {
    database: Box<dyn Database>,
    /// The UTC months that have closed intervals.
    months: RangeInclusive<i64>,
}

/// The intervals of one namespace that have the same resource and provenance.
pub struct Series {
    pub id: i64,
    pub namespace: String,
    pub resource: String,
    pub provenance: Provenance,
}

/// By series. It is looked up for every row, so its hash is a cheap one.
type Totals = HashMap<i64, Total, foldhash::fast::FixedState>;

#[derive(Default)]
pub struct Total {
    pub sum: Sum,
    /// For charts: unit-seconds on each day, above 0 wherever there was any time.
    pub daily: Vec<f64>,
}

#[derive(serde::Serialize)]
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
        if schema::version(&*database, schema::MIGRATIONS)? == 0 {
            return Err(Error::Missing);
        }
        let bound = |which| {
            database.integer(&format!("SELECT COALESCE({which}(month), 0) FROM intervals"), &[])
        };
        let months = bound("MIN")?.unwrap_or(0)..=bound("MAX")?.unwrap_or(0);
        Ok(Self { database, months })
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

    /// Each namespace with its ancestors.
    pub fn ancestors(&self) -> Result<Vec<(String, Vec<String>)>, Error> {
        self.database.all("SELECT name, ancestors FROM tenants", &[], |row| {
            let ancestors = row.text(1)?.split_whitespace().map(str::to_owned).collect();
            Ok((row.text(0)?.to_owned(), ancestors))
        })
    }

    pub fn series(&self) -> Result<Vec<Series>, Error> {
        self.database.all("SELECT id, tenant, resource, provenance FROM series", &[], |row| {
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

    /// Of all series, or only of some. The database adds up, unless days are wanted as well.
    pub fn totals(
        &self,
        period: &Range<i64>,
        only: Option<&[i64]>,
        days: &[Range<i64>],
    ) -> Result<Totals, Error> {
        let filter = only.map_or("TRUE".to_owned(), |ids| among("series", ids.iter().copied()));
        let closed = self.months(period).map(|month| {
            let is_whole = month_of(period.start - 1) < month && month < month_of(period.end);
            (format!("intervals WHERE month = {month} AND {filter}"), is_whole)
        });
        let mut totals = Totals::default();
        for (rows, is_whole) in closed.chain([(format!("{OPEN} WHERE {filter}"), false)]) {
            if days.is_empty() {
                let sums = self.database.sum_columns(Some(period).filter(|_| !is_whole));
                self.database.query(
                    &format!("SELECT series, {sums} FROM {rows} GROUP BY series"),
                    &[],
                    &mut |row| {
                        totals.entry(row.integer(0)?).or_default().sum.merge(row.sum(1)?);
                        Ok(())
                    },
                )?;
            } else {
                self.add_by_day(&rows, period, days, &mut totals)?;
            }
        }
        Ok(totals)
    }

    fn add_by_day(
        &self,
        rows: &str,
        period: &Range<i64>,
        days: &[Range<i64>],
        totals: &mut Totals,
    ) -> Result<(), Error> {
        // A row is mostly of the day of the one before.
        let mut first = 0;
        self.database.query(&format!("SELECT {COLUMNS} FROM {rows}"), &[], &mut |row| {
            let (amount, during) = (row.amount(3)?, row.range(1)?);
            if !days.get(first).is_some_and(|day| day.contains(&during.start)) {
                first = days.partition_point(|day| day.end <= during.start);
            }
            let total = totals.entry(row.integer(0)?).or_default();
            total.sum.add(amount, &during, period);
            total.daily.resize(days.len(), 0.0);
            spread(amount, &during, &days[first..], &mut total.daily[first..]);
            Ok(())
        })
    }

    /// Each object that has time in these series, with its sum in each, by namespace and name.
    pub fn by_workload<E: From<Error>>(
        &self,
        period: &Range<i64>,
        series: &[i64],
        mut each: impl FnMut(&Workload, &[(i64, Sum)]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (series, months) =
            (among("series", series.iter().copied()), among("month", self.months(period)));
        let (sums, Range { start, end }) = (self.database.sum_columns(Some(period)), period);
        let query = format!(
            "SELECT tenant, name, uid, monitor, kind, type, labels, series, {sums}
            FROM (SELECT object, {COLUMNS} FROM intervals WHERE {months} AND {series}
                UNION ALL SELECT object, {COLUMNS} FROM {OPEN} WHERE {series}) AS used
            JOIN objects ON id = object WHERE started < {end} AND ended > {start} AND started < ended
            GROUP BY tenant, name, id, series ORDER BY tenant, name, id, series"
        );
        let mut current: Option<(Workload, Vec<_>)> = None;
        let mut failure = None;
        let result = self.database.query(&query, &[], &mut |row| {
            let uid = row.text(2)?;
            if let Some((workload, sums)) = current.take_if(|(workload, _)| workload.uid != uid) {
                // The error only ends the query. The caller gets its own back.
                each(&workload, &sums).map_err(|error| {
                    failure = Some(error);
                    Error::Missing
                })?;
            }
            let (_, sums) = match &mut current {
                Some(current) => current,
                none => none.insert((Workload::read(row)?, Vec::new())),
            };
            sums.push((row.integer(7)?, row.sum(8)?));
            Ok(())
        });
        failure.map_or(result.map_err(E::from), Err)?;
        current.map_or(Ok(()), |(workload, sums)| each(&workload, &sums))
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

#[expect(clippy::cast_precision_loss, reason = "only to be drawn")]
fn spread(amount: Amount, during: &Range<i64>, days: &[Range<i64>], sums: &mut [f64]) {
    // Time at an amount of 0, or at none, still shows as more than no time.
    let level =
        (amount.units as f64 + amount.nanos as f64 / f64::from(BILLION)).max(f64::MIN_POSITIVE);
    for (day, sum) in days.iter().zip(sums) {
        let seconds = day.end.min(during.end) - day.start.max(during.start);
        if seconds <= 0 {
            break;
        }
        *sum += level * seconds as f64;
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
