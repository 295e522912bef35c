//! The commands that need no cluster, run as a user runs them.

mod agent;
mod reach;
mod usage;
