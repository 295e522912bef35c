//! Turns the ledger's intervals into statements: what each tenant used in a period, and its cost.
//!
//! ```text
//! ledger::Snapshot ─▶ Usage ─▶ Statement ─▶ render: table, JSON, CSV, FOCUS, HTML
//!        closed month ─┘          ▲
//!                          Period, Prices
//! ```
//!
//! Sums are exact. They are rounded once, in `statement::figures`. A closed month keeps its exact
//! sums and its prices, so that it can be printed in any format and grouping.

mod close;
mod closed;
mod decimal;
mod error;
mod period;
mod prices;
mod render;
mod request;
mod resource;
mod statement;
mod summary;
mod usage;

#[cfg(test)]
mod tests;

pub use close::{Closed, close};
pub use error::Error;
pub use period::{Period, PeriodOptions};
pub use prices::Prices;
pub use request::{Format, Grouping, Request, Viewer};
pub use statement::Statement;
pub use summary::{LineSummary, TenantSummary};
