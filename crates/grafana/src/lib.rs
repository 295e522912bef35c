//! Keeps a working Grafana service-account token in a Secret.
//!
//! ```text
//! grafana-token ─┐            ┌─ observe: Secret, account, its tokens, whose the stored token is
//!                ├─▶ cycle ───┼─ decide (pure): steps
//! GrafanaToken ──┘            └─ apply, and observe again until no step is left
//! ```
//!
//! All state is in the Secret and in the tokens' names, so any run can finish what another began.

mod api;
mod client;
mod config;
mod controller;
mod cycle;
mod decide;
mod failure;
mod secret;
mod token_name;

pub use api::crds;
pub use client::Connection;
pub use config::{Role, Rotation, SecretKey, TokenConfig, admin_login, parse_url};
pub use controller::run;
pub use cycle::{Change, Report, cycle};
pub use failure::{Cause, Failure};
