//! Sums with a figure for each day, for charts.

use std::collections::HashMap;
use std::ops::Range;

use crate::Error;
use crate::interval::{Amount, DAY, Sum};
use crate::store::Database;
use crate::total::Total;

/// More than the days that are ever charted.
const KEYS_PER_SERIES: i64 = 1024;
/// Times the seconds of a month, this still fits a BIGINT.
const MAX_SUMMED_UNITS: i64 = (1 << 41) - 1;

/// By series.
pub(crate) type Totals = HashMap<i64, Total>;

pub(crate) struct ByDay<'a> {
    pub database: &'a dyn Database,
    pub period: &'a Range<i64>,
    pub days: &'a [Range<i64>],
}

impl ByDay<'_> {
    /// Reads every row.
    pub(crate) fn add_rows(&self, rows: &str, totals: &mut Totals) -> Result<(), Error> {
        self.database.query(
            &format!("SELECT series, started, ended, units, nanos FROM {rows}"),
            &[],
            &mut |row| {
                let total = totals.entry(row.integer(0)?).or_default();
                total.add(row.amount(3)?, &row.range(1)?, self.period, self.days);
                Ok(())
            },
        )
    }

    /// For SQLite, which hands rows to a function more quickly than to a caller.
    pub(crate) fn add_by_function(&self, rows: &str, totals: &mut Totals) -> Result<(), Error> {
        let ranges = serde_json::json!([self.period, self.days]).to_string();
        let query = format!(
            "SELECT series, daily_sum(units, nanos, started, ended, $1) FROM {rows} GROUP BY series"
        );
        self.database.query(&query, &[ranges.as_str().into()], &mut |row| {
            let (sum, daily): (Sum, Vec<f64>) = serde_json::from_str(row.text(1)?)
                .map_err(|error| Error::Damaged(error.to_string()))?;
            let total = totals.entry(row.integer(0)?).or_default();
            total.sum.merge(sum);
            total.daily.resize(self.days.len(), 0.0);
            total.daily.iter_mut().zip(daily).for_each(|(figure, more)| *figure += more);
            Ok(())
        })
    }

    /// For one month's rows within the period, in PostgreSQL, which sends rows far more slowly than it adds them up.
    /// It sums them by the day of their start, and lists the few that this does not do justice.
    pub(crate) fn add_groups(
        &self,
        rows: &str,
        is_whole: bool,
        totals: &mut Totals,
    ) -> Result<(), Error> {
        let Range { start, end } = self.period;
        let (started, ended) = if is_whole {
            ("started".to_owned(), "ended".to_owned())
        } else {
            (format!("GREATEST(started, {start})"), format!("LEAST(ended, {end})"))
        };
        let (key, first, last) = (
            self.day_number(&started, 0),
            self.day_number("started", 0),
            self.day_number("ended", 1),
        );
        // The empty branch hides the columns' statistics. By them there would be nearly as many
        // groups as rows, which the planner would sort.
        let query = format!(
            "SELECT key, SUM((units & {MAX_SUMMED_UNITS}) * (ended - started))::text,
                SUM(nanos * (ended - started))::text, SUM((ended - started)::int)::text,
                COALESCE(string_agg(concat_ws(' ', started, ended, units, nanos), ' ')
                    FILTER (WHERE {first} <> {last} OR units > {MAX_SUMMED_UNITS}), '')
            FROM (SELECT series * {KEYS_PER_SERIES} + {key} AS key, {started} AS started, {ended} AS ended, units, nanos
                FROM {rows}
                UNION ALL SELECT series, started, ended, units, nanos FROM intervals WHERE FALSE) AS used
            GROUP BY key"
        );
        self.database.query(&query, &[], &mut |row| {
            let (key, mut rest) = (row.integer(0)?, row.sum(1)?);
            let total = totals.entry(key / KEYS_PER_SERIES).or_default();
            let day = usize::try_from(key % KEYS_PER_SERIES - 1).ok();
            let listed: Result<Vec<i64>, _> =
                row.text(4)?.split_ascii_whitespace().map(str::parse).collect();
            for &[started, ended, units, nanos] in
                listed.map_err(|error| Error::Damaged(error.to_string()))?.as_chunks().0
            {
                let mut summed = Sum::default();
                summed.add(
                    Amount { units: units & MAX_SUMMED_UNITS, nanos },
                    &(started..ended),
                    self.period,
                );
                rest = rest
                    .less(summed)
                    .ok_or_else(|| Error::Damaged("an amount is negative".to_owned()))?;
                total.add(Amount { units, nanos }, &(started..ended), self.period, self.days);
            }
            total.add_on_day(rest, day, self.days);
            Ok(())
        })
    }

    /// SQL for the number of the day that a time less `back` seconds is in: from 1, and 0 before the first.
    fn day_number(&self, time: &str, back: i64) -> String {
        let edges =
            || self.days.iter().map(|day| day.start).chain(self.days.last().map(|day| day.end));
        let covers_period =
            edges().next() <= Some(self.period.start) && edges().last() >= Some(self.period.end);
        let are_alike = covers_period && self.days.iter().all(|day| day.end - day.start == DAY);
        if let Some(first) = self.days.first().filter(|_| are_alike) {
            return format!("({time} - {}) / {DAY}", first.start - DAY + back);
        }
        let edges: Vec<_> = edges().map(|edge| (edge + back).to_string()).collect();
        format!("width_bucket({time}, '{{{}}}'::bigint[])", edges.join(","))
    }
}
