//! The meter's memory: who held what, from when to when, and statements of it.
//!
//! ```text
//! meter ─▶ Event ─▶ Recorder ─▶ Writer ─▶ SQLite or PostgreSQL ─▶ Statement ─▶ render
//!                   queues      account::settle (pure)            Period, Prices
//! ```
//!
//! Times are whole seconds since 1970, and a stretch includes its start and not its end.

mod account;
mod decimal;
mod error;
mod event;
mod interval;
mod period;
mod prices;
mod recorder;
mod render;
mod resource;
mod statement;
mod store;
mod write;

#[cfg(test)]
mod tests;

pub use error::Error;
pub use event::{Backfill, Blindness, Description, End, Event, Piece, Reading, Sighting, Source};
pub use period::{Period, PeriodOptions};
pub use prices::Prices;
pub use recorder::{Recorder, Status};
pub use statement::{Format, Grouping, Request, Statement};
pub use store::Location;
pub use write::{Entry, Writer};
