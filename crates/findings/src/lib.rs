//! What `tenantry check` found and what it covered, whatever kind of object was checked.
//!
//! Checkers add [`Finding`]s and [`Coverage`] to a [`Report`]. The user's [`Config`], comments and
//! [`Baseline`] then take findings out, each leaving a count behind, and a [`Format`] prints it.

mod baseline;
mod catalogue;
mod config;
mod error;
mod files;
mod finding;
mod render;
mod report;
mod silence;

pub use baseline::Baseline;
pub use catalogue::{Catalogue, Check, Class};
pub use config::{Config, Engine};
pub use error::Error;
pub use finding::{Finding, Place, Proof, Severity};
pub use render::Format;
pub use report::{Coverage, NotChecked, Report};
