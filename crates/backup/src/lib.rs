//! Backups, restores, Plans and retention, on Cozystack's objects.
//!
//! ```text
//! Plan ──▶ BackupJob ──▶ class ──▶ strategy ──▶ driver's child ──▶ Backup ──▶ RestoreJob
//! ```
//!
//! Every decision is a synchronous function of a `Pass`, which holds what has been read so far
//! and collects what should be written. Only `operator` and [`client`] do any I/O.

pub mod client;
pub mod findings;

mod api;
mod audit;
mod class;
mod credentials;
mod drivers;
mod fields;
mod jobs;
mod keys;
mod kinds;
mod operator;
mod pass;
mod plan;
mod reason;
mod record;
mod retention;
mod route;
mod schedule;
mod settings;
mod store;
mod template;

#[cfg(test)]
mod samples;

pub use api::{Reference, crds};
pub use operator::run;
pub use settings::Settings;
