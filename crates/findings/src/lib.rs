//! What `tenantry check` found and what it covered, whatever kind of object was checked.
//!
//! Checkers add [`Finding`]s and [`Coverage`] to a [`Report`]. The user's [`Config`], comments and
//! [`Baseline`] then take findings out, each leaving a count behind, and a [`Format`] prints it.

mod baseline;
mod catalogue;
mod change;
mod config;
mod conventions;
mod error;
mod files;
mod finding;
mod render;
mod replay;
mod report;
mod silence;

pub use baseline::Baseline;
pub use catalogue::{Catalogue, Check, Class};
pub use config::{Config, Engine, PrometheusVersion};
pub use conventions::{Allowed, Conventions};
pub use error::Error;
pub use finding::{Finding, Place, Proof, Severity};
pub use render::Format;
pub use replay::{Change, Firing, Replay, about};
pub use report::{BaseComparison, Coverage, NotChecked, Report};
