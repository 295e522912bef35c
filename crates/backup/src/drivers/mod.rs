//! One driver for each kind of strategy. A driver says what to create and how to read its status.
//! The order of the steps, deadlines, credentials, endpoints and verification are the controllers'.
//!
//! CONTRIBUTING.md says how to add one.

mod altinity;
mod cnpg;
mod etcd;
mod foundationdb;
mod job;
mod mariadb;
mod mongodb;
mod scripts;
mod velero;

pub(crate) mod archiving;

mod driver;
mod inputs;
#[cfg(test)]
mod tests;

pub(crate) use self::driver::{
    Child, Clearing, ClusterInfo, Deletion, Driver, Info, Newest, Progress, Rebuild,
    RestoreByRebuild, Restorer, Selection, StorageIn, Targets,
};
pub(crate) use self::inputs::JobInputs;
pub(crate) use self::job::{AGENT, drill_image, runs_agent};
use crate::api::kinds::STRATEGY_GROUP;
use crate::api::{Reason, Reference, Result};

pub(crate) static ALL: &[&dyn Driver] = &[
    &job::JOB,
    &altinity::Altinity,
    &etcd::Etcd,
    &cnpg::Cnpg,
    &mariadb::MariaDb,
    &foundationdb::FoundationDb,
    &mongodb::MongoDb,
    &velero::Velero,
    &scripts::KAFKA,
    &scripts::RABBITMQ,
    &scripts::REDIS,
];

pub(crate) fn for_kind(strategy_kind: &str) -> Option<&'static dyn Driver> {
    ALL.iter().copied().find(|driver| driver.info().strategies.kind == strategy_kind)
}

/// `None` for a strategy of another API group, which some other controller serves.
pub(crate) fn of(strategy: &Reference) -> Result<Option<&'static dyn Driver>> {
    if strategy.api_group.as_deref() != Some(STRATEGY_GROUP) {
        return Ok(None);
    }
    for_kind(&strategy.kind).map(Some).ok_or_else(|| {
        let served: Vec<_> = ALL.iter().map(|driver| &*driver.info().strategies.kind).collect();
        Reason::UnsupportedStrategy.fail(format!(
            "{} strategies are not supported. There are drivers for {}",
            strategy.kind,
            served.join(", ")
        ))
    })
}
