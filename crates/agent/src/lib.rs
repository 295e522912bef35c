//! What runs in a tenant's pod.
//!
//! ```text
//! command's stdout ─┐                        ┌─▶ command's stdin
//! etcd snapshot ────┴─▶ parts ──▶ S3 ──▶ check ──▶ etcd's keys
//! ```
//!
//! The pod has no access to the API server. It is told what to do by [`variables`], and answers
//! with a [`Report`] in its termination message.

pub mod probe;

mod command;
mod error;
mod etcd;
mod report;
mod upload;

use std::ffi::OsString;

pub use error::Error;
pub use etcd::{Etcd, EtcdOptions};
pub use report::{Report, Stored};
use tenantry_net::s3::{Bucket, Store, StoreError};

/// Where the binary is in tenantry's image.
pub const PROGRAM: &str = "/usr/local/bin/tenantry";

/// With the client's back-off, about half a minute of trying.
const RETRIES: usize = 8;

/// The environment that the operator gives the agent.
pub mod variables {
    pub const ENDPOINT: &str = "TENANTRY_S3_ENDPOINT";
    pub const CA: &str = "TENANTRY_S3_CA";
    pub const BUCKET: &str = "TENANTRY_S3_BUCKET";
    pub const REGION: &str = "TENANTRY_S3_REGION";
    pub const KEY: &str = "TENANTRY_S3_KEY";
    pub const CHECKSUM: &str = "TENANTRY_S3_CHECKSUM";
    pub const ACCESS_KEY: &str = "AWS_ACCESS_KEY_ID";
    pub const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
    pub const PROBE: &str = "TENANTRY_PROBE";
}

/// Where the data comes from, or goes back to.
pub enum Database {
    /// A program and its arguments.
    Command(Vec<OsString>),
    Etcd(Etcd),
}

/// Opens the bucket for a transfer. A broken path is named within seconds, before any dump begins.
pub async fn connect(bucket: &Bucket, key: &str) -> Result<Store, Error> {
    // The probe dials directly, so it only explains a failure: the client may have a proxy.
    let answer = Store::open(bucket, 1)?.size(key).await;
    if let Err(StoreError::Unreachable(_) | StoreError::Failed(_)) = answer {
        let target = probe::Target { url: bucket.endpoint.clone(), ca: bucket.ca.clone() };
        if let Err(fault) = probe::connect(probe::Protocol::S3, &target, &mut Vec::new()).await
            && fault.step() < probe::Step::Http
        {
            return Err(Error::Path(fault));
        }
    }
    Ok(Store::open(bucket, RETRIES)?)
}

/// Stores a dump under `key`. The object appears only once the dump has ended well, so neither an
/// error nor `stop` leaves a part of one.
pub async fn backup(
    database: &Database,
    store: &Store,
    key: &str,
    stop: impl Future<Output = ()>,
) -> Result<Stored, Error> {
    let digest = match database {
        Database::Command(line) => {
            upload::upload(command::Dump::start(line)?, store, key, stop).await?
        }
        Database::Etcd(etcd) => upload::upload(etcd.snapshot().await?, store, key, stop).await?,
    };
    Ok(Stored { uri: store.uri(key), digest })
}

/// Feeds the object back. The database sees none of it until all of it has matched `checksum`.
pub async fn restore(
    database: &Database,
    store: &Store,
    key: &str,
    checksum: &str,
) -> Result<Stored, Error> {
    let digest = match database {
        Database::Command(line) => command::feed(line, store, key, checksum).await?,
        Database::Etcd(etcd) => etcd.restore(store, key, checksum).await?,
    };
    Ok(Stored { uri: store.uri(key), digest })
}
