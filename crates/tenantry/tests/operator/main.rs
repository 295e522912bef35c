//! The real binary against a real API server, under the roles in deploy/rbac/.

mod audit;
mod backup;
mod bed;
mod election;
mod grafana;
mod ledger;
mod meter;
mod node;
mod paths;
mod run;
