//! The one mechanism that every part of `tenantry run` is built on.
//!
//! ```text
//! Watcher ──▶ Controller::observe ──▶ WorkQueue ──▶ Controller::reconcile ──▶ Writer
//!             updates its cache       keys          reads, decides, writes └─▶ EventRecorder
//! ```
//!
//! A part implements [`Controller`] and hands it to [`Context::run`]. The runner owns the queue:
//! fairness between tenants, back-off, timers and dry runs. [`Context::run_parts`] runs the parts
//! of one process with the watches that they share, while an [`Election`] says that this replica
//! leads. Commands that ask once and exit use [`list`] and the [`Writer`] directly.

pub mod ancestry;
pub mod condition;
pub mod connect;
pub mod duration;
pub mod kinds;
pub mod names;
pub mod serve;

mod backoff;
mod backup_sizes;
mod context;
mod discovery;
mod election;
mod error;
mod events;
mod fence;
mod health;
mod inputs;
mod labels;
mod list;
mod metrics;
mod object;
mod ping;
mod quantity;
mod queue;
mod runner;
mod throttle;
mod watch;
mod write;

pub use backoff::Backoff;
pub use backup_sizes::{BackupSize, BackupSizes};
pub use context::Context;
pub use election::{Election, LeaseLost};
pub use error::{ApiError, Retry};
pub use events::{Event, EventRecorder, Reason, Subject};
pub use fence::Fence;
pub use health::{Check, Health};
pub use inputs::{Background, every};
pub use labels::Labels;
pub use list::{ListError, list, list_in};
pub use metrics::{Counter, Counters, Gauge, Gauges, Labelled, Metrics, Series, SeriesValue};
pub use object::{DecodeError, Key, Metadata, Object};
pub use ping::Ping;
pub use quantity::{Quantity, QuantityError};
pub use queue::{Limits, Outcome, QueueKey, WorkQueue};
pub use runner::Controller;
pub use watch::{Change, IfServed, Need, Reduce, WatchSpec, Watcher};
pub use write::{Action, Write, Writer};
