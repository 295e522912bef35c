//! One module for each subcommand: its `Args`, and a `run` that returns an `Outcome`.

pub(crate) mod agent;
pub(crate) mod backup;
pub(crate) mod check;
pub(crate) mod completions;
pub(crate) mod crds;
pub(crate) mod explain;
pub(crate) mod grafana_token;
pub(crate) mod ledger;
pub(crate) mod reach;
pub(crate) mod run;
pub(crate) mod status;
pub(crate) mod usage;
