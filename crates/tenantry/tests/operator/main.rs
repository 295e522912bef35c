//! The real binary against a real API server, under the roles in charts/tenantry/rbac/.

mod api_server;
mod backup;
mod bed;
mod chart;
mod check;
mod election;
mod gateway;
mod grafana;
mod image;
mod ledger;
mod meter;
mod node;
mod paths;
mod run;
mod status;
mod storm;
