//! Real components for the tests, the benchmarks and the demo.
//!
//! Everything listens on loopback, and ends with the process that started it, however that ends.

pub mod chart;
pub mod grafana;
pub mod http;
pub mod json;
pub mod kubelet;
pub mod objects;
pub mod programs;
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
mod metrics_store;
mod node;
mod operator;
mod postgres;
mod process;
mod seaweedfs;
mod stand_in;

pub use api::Api;
pub use authority::Authority;
pub use backups::{Application, BackupPlatform};
pub use browser::Browser;
pub use control_plane::ControlPlane;
pub use etcd::Etcd;
pub use metrics_store::{BucketGauges, MetricsStore};
pub use node::{Image, NetworkGuard, Node};
pub use operator::Operator;
pub use postgres::Postgres;
pub use process::{Process, Signal};
pub use seaweedfs::SeaweedFs;
pub use stand_in::{Reply, Request, StandIn};

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

/// The root of the checkout.
pub fn workspace_root() -> PathBuf {
    // Cargo sets this for whatever it runs, which stays right when a built checkout is moved.
    let start = std::env::var_os("CARGO_MANIFEST_DIR")
        .map_or_else(|| PathBuf::from(env!("CARGO_MANIFEST_DIR")), PathBuf::from);
    let root = start.ancestors().find(|folder| folder.join("environment.yml").is_file());
    root.map_or_else(|| start.clone(), Path::to_path_buf)
}

/// The settings of every property test. `TENANTRY_SEED` tries other cases.
pub fn seeded() -> Config {
    let given = std::env::var("TENANTRY_SEED");
    let seed = given.map_or(1, |it| it.parse().expect("TENANTRY_SEED is a number"));
    Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

/// The folder of other projects' data that `TENANTRY_REFERENCE` names.
/// Without one, the calling test is reported as skipped and should return.
pub fn reference() -> Option<PathBuf> {
    let Some(folder) = std::env::var_os("TENANTRY_REFERENCE") else {
        return skip::because("no reference data: TENANTRY_REFERENCE is not set");
    };
    let folder = workspace_root().join(folder);
    assert!(folder.is_dir(), "TENANTRY_REFERENCE names no folder: {}", folder.display());
    Some(folder)
}
