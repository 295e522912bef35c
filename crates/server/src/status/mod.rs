//! `tenantry status`. `read` does the I/O, and `judge` decides.

mod cells;
mod judge;
mod ledger;
mod read;
mod reason;
mod tenant;

#[cfg(test)]
mod tests;

pub use self::cells::{ApplicationCells, Cell, path_cells};
pub use self::ledger::Ledger;
pub use self::read::Reader;
pub use self::reason::{Part, Reason, State};
pub use self::tenant::{Metering, Overview, Tenant, Usage};
