//! Watches pods, volume claims, load balancers and buckets, and records what each holds: now, as a
//! Workload for each object that a WorkloadMonitor selects, and over time, in the ledger.
//!
//! ```text
//! Pod, PVC, Service, BucketClaim ─┐
//! WorkloadMonitor, Workload ──────┼─▶ Observed ──▶ decide ──▶ Workload, monitor status, Events
//! Namespace, IPAddressPool ───────┘    │    ▲
//!                          bucket names▼    │sizes
//!                              one poller per metrics endpoint
//! ```
//!
//! With a ledger, `journal` tells it of each change in what is observed.
//! Only `controller`, `journal` itself, `journal::month` and the queries of `sizes` do I/O.

mod api;
mod controller;
mod decide;
mod journal;
mod monitor;
mod observed;
mod reason;
mod sizes;
mod source;
mod workload;

#[cfg(test)]
mod fixtures;

pub use api::{WORKLOADS, crds};
pub use controller::{Config, run};
pub use journal::{LedgerConfig, Selector};
pub use sizes::{BucketMetrics, BucketSize, EndpointOptions, Endpoints, Preset, Timeouts};
