//! The databases that the agent can back up, restore and drill.

use std::ffi::OsString;

use crate::etcd::Etcd;

/// A database whose own programs the agent knows how to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Engine {
    PostgreSql,
    MariaDb,
    MongoDb,
    Etcd,
}

/// Where a dump comes from, or goes back to.
pub enum Database {
    /// A program and its arguments.
    Command(Vec<OsString>),
    Etcd(Etcd),
    /// These three are found through the environment variables of their clients.
    PostgreSql,
    MariaDb,
    MongoDb,
}

/// What a drill restores, and into what.
pub enum Drill {
    /// The object is this engine's dump.
    Dump(Engine),
    /// The object goes to a program's stdin.
    Command(Vec<OsString>),
}
