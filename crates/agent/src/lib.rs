//! `tenantry agent`: the program that backup, restore, drill and probe Jobs run.
//!
//! ```text
//! backup    database ─▶ zstd ─▶ age ─▶ multipart upload ─▶ S3
//! restore   S3 ─▶ checksum ─▶ age ─▶ zstd ─▶ database
//! drill     a restore into a throwaway server that the agent starts, and then queries
//! probe     DNS, TCP, TLS and S3 requests, one at a time
//! ```
//!
//! The agent knows nothing of Kubernetes. The operator gives it the environment in [`variables`],
//! and reads its [`Report`] from the pod's termination message.

pub mod keys;
pub mod probe;
pub mod variables;

mod archive;
mod barman;
mod command;
mod encoding;
mod engine;
mod error;
mod etcd;
mod install;
mod mariadb;
mod mongodb;
mod postgres;
mod process;
mod report;
mod tasks;
mod throwaway;
mod upload;

pub use encoding::{Compression, Decoding, Encoding};
pub use engine::{Database, Drill, Engine};
pub use error::Error;
pub use etcd::{Etcd, EtcdOptions};
pub use install::{PROGRAM, install};
pub use report::{DrillReport, Report, Stored};
pub use tasks::{Location, backup, copy, drill, drill_barman, recode, restore};
pub use upload::PartSize;
