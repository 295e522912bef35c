//! The queries that go through a period's intervals. They read only the months that it touches.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeInclusive};

use jiff::civil::Date;

use crate::interval::{Amount, BILLION, Sum, month_of};
use crate::store::{Database, Row};
use crate::{Error, Period};

const DAY: i64 = 86_400;
/// A period that is longer is charted only from the ledger's first object to the present.
const LONGEST_CHARTED_WHOLE: i64 = 62 * DAY;
const LONGEST_CHARTED: i64 = 366 * DAY;

const COLUMNS: &str = "series, started, ended, units, nanos";
/// The open intervals, with the columns of closed ones.
const OPEN: &str = "(SELECT object, series, started, watched_until AS ended, units, nanos
    FROM open_intervals JOIN series s ON s.id = series JOIN sources ON name = source) AS still_open";

pub(super) struct Scan {
    database: Box<dyn Database>,
    period: Range<i64>,
    /// Those of the period that can have rows.
    months: RangeInclusive<i64>,
}

/// By series. It is looked up for every row, so its hash is a cheap one.
type Tallies = HashMap<i64, Tally, foldhash::fast::FixedState>;

#[derive(Default)]
pub(super) struct Tally {
    pub sum: Sum,
    pub daily: Vec<f64>,
}

#[derive(serde::Serialize)]
pub(crate) struct Workload {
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

impl Scan {
    pub(super) fn new(database: Box<dyn Database>, period: Range<i64>) -> Result<Self, Error> {
        let bound = |which| {
            database.integer(&format!("SELECT COALESCE({which}(month), 0) FROM intervals"), &[])
        };
        let first = month_of(period.start).max(bound("MIN")?.unwrap_or(0));
        let last = month_of(period.end - 1).min(bound("MAX")?.unwrap_or(0));
        Ok(Self { database, period, months: first..=last })
    }

    pub(super) fn days_to_chart(
        &self,
        period: &Period,
        now: i64,
    ) -> Result<Vec<(Date, Range<i64>)>, Error> {
        let Range { mut start, mut end } = self.period;
        if end - start > LONGEST_CHARTED_WHOLE {
            let first =
                self.database.integer("SELECT COALESCE(MIN(began), 0) FROM objects", &[])?;
            end = end.min(now);
            start = start.max(first.unwrap_or(0)).max(end - LONGEST_CHARTED);
        }
        Ok(period.days(&(start..end)))
    }

    /// Of all series, or only of some. The database adds up, unless days are wanted as well.
    pub(super) fn by_series(
        &self,
        only: Option<&[i64]>,
        days: &[(Date, Range<i64>)],
    ) -> Result<Tallies, Error> {
        let filter = only.map_or("TRUE".to_owned(), |ids| among("series", ids.iter().copied()));
        let closed = self.months.clone().map(|month| {
            let is_whole =
                month_of(self.period.start - 1) < month && month < month_of(self.period.end);
            (format!("intervals WHERE month = {month} AND {filter}"), is_whole)
        });
        let mut tallies = Tallies::default();
        for (rows, is_whole) in closed.chain([(format!("{OPEN} WHERE {filter}"), false)]) {
            if days.is_empty() {
                let sums = self.database.sum_columns(Some(&self.period).filter(|_| !is_whole));
                self.database.query(
                    &format!("SELECT series, {sums} FROM {rows} GROUP BY series"),
                    &[],
                    &mut |row| {
                        tallies.entry(row.integer(0)?).or_default().sum.merge(row.sum(1)?);
                        Ok(())
                    },
                )?;
            } else {
                self.add_by_day(&rows, days, &mut tallies)?;
            }
        }
        Ok(tallies)
    }

    fn add_by_day(
        &self,
        rows: &str,
        days: &[(Date, Range<i64>)],
        tallies: &mut Tallies,
    ) -> Result<(), Error> {
        // A row is mostly of the day of the one before.
        let mut first = 0;
        self.database.query(&format!("SELECT {COLUMNS} FROM {rows}"), &[], &mut |row| {
            let (amount, during) = (row.amount(3)?, row.stretch(1)?);
            if !days.get(first).is_some_and(|(_, day)| day.contains(&during.start)) {
                first = days.partition_point(|(_, day)| day.end <= during.start);
            }
            let tally = tallies.entry(row.integer(0)?).or_default();
            tally.sum.add(amount, &during, &self.period);
            tally.daily.resize(days.len(), 0.0);
            spread(amount, &during, &days[first..], &mut tally.daily[first..]);
            Ok(())
        })
    }

    /// Each object that has time in these series, with its sum in each, by namespace and name.
    pub(super) fn by_workload(
        &self,
        series: &[i64],
        mut each: impl FnMut(&Workload, &[(i64, Sum)]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (series, months) =
            (among("series", series.iter().copied()), among("month", self.months.clone()));
        let (sums, Range { start, end }) =
            (self.database.sum_columns(Some(&self.period)), &self.period);
        let query = format!(
            "SELECT tenant, name, uid, monitor, kind, type, labels, series, {sums}
            FROM (SELECT object, {COLUMNS} FROM intervals WHERE {months} AND {series}
                UNION ALL SELECT object, {COLUMNS} FROM {OPEN} WHERE {series}) AS used
            JOIN objects ON id = object WHERE started < {end} AND ended > {start} AND started < ended
            GROUP BY tenant, name, id, series ORDER BY tenant, name, id, series"
        );
        let mut current: Option<(Workload, Vec<_>)> = None;
        self.database.query(&query, &[], &mut |row| {
            let uid = row.text(2)?;
            if let Some((workload, sums)) = current.take_if(|(it, _)| it.uid != uid) {
                each(&workload, &sums)?;
            }
            let (_, sums) = match &mut current {
                Some(current) => current,
                none => none.insert((Workload::read(row)?, Vec::new())),
            };
            sums.push((row.integer(7)?, row.sum(8)?));
            Ok(())
        })?;
        current.map_or(Ok(()), |(workload, sums)| each(&workload, &sums))
    }
}

fn among(column: &str, numbers: impl Iterator<Item = i64>) -> String {
    let numbers: Vec<_> = numbers.map(|it| it.to_string()).collect();
    if numbers.is_empty() {
        "FALSE".to_owned()
    } else {
        format!("{column} IN ({})", numbers.join(", "))
    }
}

#[expect(clippy::cast_precision_loss, reason = "only to be drawn")]
fn spread(amount: Amount, during: &Range<i64>, days: &[(Date, Range<i64>)], sums: &mut [f64]) {
    // Time at an amount of 0, or at none, still shows as more than no time.
    let level =
        (amount.units as f64 + amount.nanos as f64 / f64::from(BILLION)).max(f64::MIN_POSITIVE);
    for ((_, day), sum) in days.iter().zip(sums) {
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
        let note = |column| text(column).map(|it| Some(it).filter(|it| !it.is_empty()));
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
