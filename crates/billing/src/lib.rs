//! Turns the ledger's intervals into statements: what each tenant used in a period, and its cost.
//!
//! ```text
//! ledger::Snapshot ─▶ Statement ─▶ render: table, JSON, CSV, FOCUS, HTML
//!     Period, Prices ─┘
//! ```
//!
//! Sums are exact. They are rounded once, in `statement::figures`.

mod decimal;
mod error;
mod period;
mod prices;
mod render;
mod request;
mod resource;
mod statement;

#[cfg(test)]
mod tests;

pub use error::Error;
pub use period::{Period, PeriodOptions};
pub use prices::Prices;
pub use request::{Format, Grouping, Request};
pub use statement::Statement;
