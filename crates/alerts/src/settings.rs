//! What the user, or the server, says of how the rules are evaluated.

use tenantry_findings::{Conventions, Engine, PrometheusVersion};

pub(crate) const ASSUMES_VERSION_3: &str =
    "Prometheus 3 evaluates it; for Prometheus 2, pass `--prometheus-version 2`";

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// What evaluates rules other than a VMRule's. Without it, the server or each file's content decides.
    pub engine: Option<Engine>,
    pub prometheus_version: Option<PrometheusVersion>,
    /// Only a server says this. Without it, the newest is assumed.
    pub prometheus_minor_version: Option<u32>,
    /// The engine's look-back in seconds, if it is not five minutes.
    pub lookback: Option<f64>,
    pub conventions: Conventions,
    pub deployment: Deployment,
    /// If the server lists its rules, it is asked nothing about any other.
    pub asks_only_about_loaded: bool,
    pub wants_proofs: bool,
}

/// Whether the server should have loaded the rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Deployment {
    /// They are a change under review.
    Proposed,
    /// Only if it has their group.
    #[default]
    Unknown,
    /// They are a cluster's.
    Deployed,
}
