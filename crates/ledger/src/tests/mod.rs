//! Faults of the databases, and their schemas. What is counted is tested with the statements, in
//! the billing crate.

#[macro_use]
#[expect(dead_code, reason = "the billing crate uses the rest")]
mod fixtures;
mod daily_sums;
mod faults;
mod schema;

use std::ops::Range;

use anyhow::Result;
use tenantry_testbed::Postgres;

use self::fixtures::*;
use crate::{self as ledger, Event, GapReason, Location, ObjectState, Snapshot, Source, Writer};

impl Ledger {
    /// The unit-seconds of all series.
    fn total(&self, period: Range<i64>) -> Result<u128> {
        let period = MARCH + period.start..MARCH + period.end;
        let totals = Snapshot::open(&self.location())?.totals(&period, None, &[])?;
        Ok(totals.values().map(|total| total.sum.units).sum())
    }
}
