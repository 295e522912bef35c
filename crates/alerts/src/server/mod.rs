//! What a server knows, as plain data.
//!
//! The checks put [`Question`]s to the [`Facts`]. One that has no answer yet is noted, the caller
//! fetches it, and the rule is checked again. So only what some check needs is fetched, and only
//! once, and the facts of one run are all that a snapshot has to hold.

pub(crate) mod diagnosis;
mod facts;
pub(crate) mod joins;
pub(crate) mod missing;
pub(crate) mod names;
mod replay;
mod series;
mod vanished;
mod view;

pub use facts::{Answer, Facts, LoadedRule, Metadata, Presence, Question, Trend};
pub use replay::{AlertQuery, Failure, Replayed, Runs};
pub use series::SeriesSet;
pub(crate) use view::{MetricType, Server};
