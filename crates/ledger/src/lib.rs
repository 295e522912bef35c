//! Stores who held what from when to when, in SQLite or PostgreSQL.
//!
//! ```text
//! meter ─▶ Event ─▶ Recorder ─▶ Writer ─▶ database ─▶ Snapshot ─▶ billing
//!                   a queue     transactions          read-only sums
//! ```
//!
//! The meter reports each object's current state as an [`Event`]. The [`Writer`] turns those into
//! intervals: an amount of one resource for a range of time. The rules for that are in `timeline`,
//! which does no I/O. Time in which nobody watched is recorded as a gap.
//!
//! Times are whole seconds since 1970, and a range includes its start and not its end.

pub mod resources;

mod closed;
mod copy;
mod daily_sums;
mod days;
mod error;
mod event;
mod interval;
mod recorder;
mod snapshot;
mod store;
mod timeline;
mod total;
mod write;

#[cfg(test)]
mod tests;

pub use closed::{ClosedMonth, Closing};
pub use copy::{Copied, copy};
pub use error::Error;
pub use event::{
    Backfill, Counter, Description, End, Event, GapReason, Namespace, ObjectState, Reading,
    SizeSpan, Source, Traffic, TrafficQuery,
};
pub use interval::{Provenance, Sum, timestamp};
pub use recorder::{Recorder, Status};
pub use snapshot::{NamespaceRecord, Series, Snapshot, Workload};
pub use store::Location;
pub use total::Total;
pub use write::{Entry, Writer};
