//! Every connection that policy allows, between workloads and to and from the outside.
//!
//! There may be a hundred million, so they are worked out one sender at a time, as they are
//! printed.

mod candidates;
mod diff;
mod list;
pub(crate) mod matrix;
pub(crate) mod open_ports;
mod peers;
mod rows;

pub use self::diff::{Changes, Diff};
pub use self::list::{Connections, ListedConnection};
pub use self::peers::Peers;
