//! Starts the servers that the tests, the benchmarks and the demo run against: a Kubernetes control
//! plane or a whole node, etcd, PostgreSQL, SeaweedFS, Prometheus and VictoriaMetrics. What cannot
//! run here, such as Grafana, has a stand-in. [`programs`] finds what `cargo xtask setup` installed.
//!
//! Everything listens on loopback, and ends with the process that started it, however that ends.

pub mod cargo;
pub mod chart;
pub mod databases;
pub mod grafana;
pub mod http;
pub mod json;
pub mod kubelet;
pub mod objects;
pub mod programs;
pub mod quick;
pub mod sandbox;
pub mod skip;
pub mod storm;
pub mod wait;

mod api;
mod authority;
mod backups;
mod browser;
mod control_plane;
mod etcd;
mod gateway;
mod history;
mod mariadb;
mod metrics_store;
mod minio;
mod mongodb;
mod mutex;
mod node;
mod operator;
mod postgres;
mod process;
mod seaweedfs;
mod stand_in;
mod workspace;

pub use api::Api;
pub use authority::Authority;
pub use backups::{Application, BackupPlatform};
pub use browser::{Browser, Tab};
pub use control_plane::ControlPlane;
pub use etcd::Etcd;
pub use gateway::{Gateway, GatewaySecrets, S3Key};
pub use history::History;
pub use mariadb::MariaDb;
pub use metrics_store::{BucketGauges, MetricsStore};
pub use minio::MinIo;
pub use mongodb::MongoDb;
pub use node::{Image, NetworkGuard, Node};
pub use operator::Operator;
pub use postgres::Postgres;
pub use process::{Process, Signal};
pub use seaweedfs::SeaweedFs;
pub use stand_in::{Reply, Request, StandIn};
pub use workspace::workspace_root;

use std::path::PathBuf;

use proptest::test_runner::{Config, RngSeed};

/// The settings of every property test. `TENANTRY_SEED` tries other cases.
pub fn seeded() -> Config {
    let given = std::env::var("TENANTRY_SEED");
    let seed = given.map_or(1, |seed| seed.parse().expect("TENANTRY_SEED is a number"));
    Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

/// The folder of other projects' data that `TENANTRY_REFERENCE` names.
/// Without one, the calling test is reported as skipped and should return. The data is not in the
/// repository, so this skip is no failure in CI.
pub fn reference() -> Option<PathBuf> {
    let Some(folder) = std::env::var_os("TENANTRY_REFERENCE") else {
        return skip::allowed_in_ci("no reference data: TENANTRY_REFERENCE is not set");
    };
    let folder = workspace_root().join(folder);
    assert!(folder.is_dir(), "TENANTRY_REFERENCE names no folder: {}", folder.display());
    Some(folder)
}
