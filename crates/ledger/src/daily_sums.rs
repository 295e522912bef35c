//! Reading the sums that a ledger in PostgreSQL stores for each UTC day.

use std::ops::Range;

use crate::Error;
use crate::days::Totals;
use crate::interval::DAY;
use crate::store::Database;

/// The whole UTC days of a period. `None` if it has none, or if one of the charted `days` begins
/// or ends in the course of one, as in most time zones.
pub(crate) fn usable_for(period: &Range<i64>, days: &[Range<i64>]) -> Option<Range<i64>> {
    let midnight = |time: i64| time.max(0) / DAY * DAY;
    let whole = midnight(period.start.saturating_add(DAY - 1))..midnight(period.end);
    let mut edges = days.iter().flat_map(|day| [day.start, day.end]);
    let is_cut = edges.any(|edge| whole.contains(&edge) && edge % DAY != 0);
    Some(whole).filter(|whole| !whole.is_empty() && !is_cut)
}

/// `whole` is from [`usable_for`], and `filter` a condition on the column `series`.
pub(crate) fn add(
    database: &dyn Database,
    whole: &Range<i64>,
    filter: &str,
    days: &[Range<i64>],
    totals: &mut Totals,
) -> Result<(), Error> {
    let Range { start, end } = whole;
    let groups = if days.is_empty() { "series" } else { "series, day" };
    let query = format!(
        "SELECT series, MIN(day), SUM(units)::text, SUM(nanos)::text, SUM(seconds)::text
        FROM daily_sums WHERE day >= {start} AND day < {end} AND {filter} GROUP BY {groups}"
    );
    database.query(&query, &[], &mut |row| {
        let midnight = row.integer(1)?;
        let day = days.iter().position(|day| day.contains(&midnight));
        totals.entry(row.integer(0)?).or_default().add_on_day(row.sum(2)?, day, days);
        Ok(())
    })
}
