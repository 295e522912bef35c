//! SharedService: which of its endpoints each tenant can reach, and the policies that open one.
//!
//! ```text
//! pods, Services, policies ──▶ Network ─┐
//!                                       ├─▶ Survey: each tenant's paths, and the policies to keep
//! SharedService ─────────────▶ Service ─┘
//! ```
//!
//! A survey says what network policy allows. It sends no packet, and does no other I/O: that is
//! left to [`run`], which keeps the policies, starts the probes and publishes its [`Surveys`],
//! and to [`Snapshot`].

pub mod check;

mod api;
mod ca;
mod isolation;
mod kinds;
mod operator;
mod ownership;
mod service;
mod standing;
mod survey;

#[cfg(test)]
mod samples;

pub use api::schemas::LabelSelector as LabelSelectorSchema;
pub use api::{
    Ca, CaKind, Cause, Consumers, Endpoint, EndpointStatus, Outcome, Probe, ProbeGroup,
    SharedServiceSpec, State, Status, TenantGroup, crds,
};
pub use ca::CaError;
pub use isolation::{IsolationError, IsolationRules};
pub use kinds::SHARED_SERVICES;
pub use kinds::{Snapshot, shared_services};
pub use operator::{Config, Surveys, Unavailable, run};
pub use service::{Service, SpecError};
pub use standing::{Standing, Standings};
pub use survey::decide::Network;
pub use survey::{Path, Resolution, Survey, Tenant};
pub use tenantry_agent::probe::Fault;
pub use tenantry_reach::Blocker;
