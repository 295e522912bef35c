//! An S3 endpoint that confines each tenant to its prefix of the platform's bucket, so that the
//! platform's key never has to enter a tenant's namespace.
//!
//! ```text
//! tenant ─▶ signature ─▶ confine ─▶ payload ─▶ store ─▶ response ─▶ tenant
//!           whose key?   may it?    checked    signed   without the platform's
//!                                   in flight  again    names
//! ```
//!
//! `handler` takes those steps for each request. Nothing is passed on as it came: the request to
//! the store is built anew from what `confine` has understood and admitted. `watch` keeps the
//! `directory` of keys current. The gateway writes nothing to the cluster and keeps no state.
//!
//! [`keys`], [`prefixes`] and [`source`] are what it shares with the operator, which makes the keys.

pub mod keys;
pub mod prefixes;
pub mod sigv4;
pub mod source;

mod config;
mod confine;
mod directory;
mod error;
mod handler;
mod metrics;
mod payload;
mod response;
mod run;
mod signature;
mod store;
mod watch;

pub use config::{Config, MAX_REQUESTS, StoreOptions};
pub use run::{Gateway, ListenError};
