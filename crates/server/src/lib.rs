//! The status of each tenant, and the read-only HTTP API and page that serve it.
//!
//! ```text
//! cluster, ledger ──▶ status ──▶ Overview ──▶ page: HTML
//!                                   ▲           ▲
//!                                   └─── api ───┘      who asks, and what may they see?
//! ```
//!
//! The crate that owns a subject says how it stands: applications, paths, rules, usage. `status`
//! only turns that into one state, and reasons that say what to do.

pub mod api;
pub mod page;
pub mod status;
