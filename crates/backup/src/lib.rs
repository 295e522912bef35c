//! Takes backups of tenants' applications, restores them, and deletes old ones. It serves
//! Cozystack's objects:
//!
//! ```text
//! Plan ──▶ BackupJob ──▶ BackupClass ──▶ strategy ──▶ child ──▶ Backup ──▶ RestoreJob
//! ```
//!
//! A job's *child* is the object that does its work: a batch Job, or a database operator's own
//! backup object. A *driver* knows one kind of strategy and the child that goes with it.
//!
//! | Folder | Holds | Uses |
//! |---|---|---|
//! | `controllers` | One reconcile function for each task of the operator. Only these write | all below |
//! | `backup_data` | From a Backup to its data | all below |
//! | `drivers` | One file or folder for each kind of strategy | `storage`, `api` |
//! | `storage` | The bucket: its credentials, its endpoints, and checks of a Backup's data | `api` |
//! | `api` | The objects, their names, labels and templates, and reads from the API server | |
//!
//! [`client`] (the command line), [`findings`] (`check --cluster`) and [`applications`] (`status`)
//! stand beside `controllers`.

pub mod applications;
pub mod client;
pub mod findings;

mod api;
mod backup_data;
mod controllers;
mod drivers;
mod settings;
mod storage;

#[cfg(test)]
mod samples;

pub use api::Reference;
pub use controllers::{SizeReports, run};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
pub use settings::Settings;

/// The CRDs of the backup kinds, and of every driver's strategy.
pub fn crds() -> Vec<CustomResourceDefinition> {
    api::crds(drivers::ALL.iter().map(|driver| (driver.info().crd)()))
}
