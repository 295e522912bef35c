//! A driver says what to create, how to read its status, and which pod uploads. The order of the
//! steps, deadlines, credentials, the path and verification are the state machine's.

mod cnpg;
mod etcd;
mod foundationdb;
mod mariadb;
mod pod;
mod storage;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::time::Duration;

use kube::core::ApiResource;
use serde_json::Value;
use tenantry_controller::{Key, Object, Write};

pub(crate) use self::storage::{SecretKey, Storage};
use crate::api::{Reference, STRATEGY_GROUP};
use crate::class::Parameters;
use crate::fields::Fields;
use crate::jobs::{Options, Run};
use crate::pass::{Flow, Pass, delete};
use crate::reason::Reason;
use crate::record::Record;
use crate::store::{Place, Reader};

pub(crate) const USUAL_TIMEOUT: Duration = Duration::from_mins(30);

pub(crate) static ALL: [&dyn Driver; 6] = [
    &pod::JOB,
    &pod::ALTINITY,
    &etcd::Etcd,
    &cnpg::Cnpg,
    &mariadb::MariaDb,
    &foundationdb::FoundationDb,
];

/// The pod that talks to the bucket. It is always in the tenant's namespace.
#[derive(Clone, Copy)]
pub(crate) struct Uploader {
    pub name: &'static str,
    /// Whether it can be told to trust a private CA.
    pub takes_ca: bool,
}

/// What a child's status says.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Progress {
    Running(String),
    Failed(String),
    Done,
}

/// An object that does the work.
pub(crate) struct Child {
    pub name: String,
    /// All but its identity and labels.
    pub body: Value,
}

pub(crate) enum Restoration {
    Child(Child),
    Rebuild(Rebuild),
}

/// The database's cluster is deleted, and made again from the backup with this spec.
pub(crate) struct Rebuild {
    pub cluster: Rc<Object>,
    pub spec: Value,
    /// They are written before the deletion, so they must do no harm if it never comes.
    pub preparations: Vec<Write>,
    /// A merge patch of the application's spec, for once the new cluster exists. Tenants read it.
    pub values: Option<Value>,
}

/// Whose the newest copy in the bucket is.
pub(crate) enum Newest {
    This,
    Other(String),
    NotKnown,
}

/// What a driver's restore creates.
#[derive(Clone, Copy)]
pub(crate) enum Restorer {
    Child(&'static ApiResource),
    Rebuild(Rebuilder),
}

#[derive(Clone, Copy)]
pub(crate) struct Rebuilder {
    pub clusters: &'static ApiResource,
    /// The label whose value is the cluster's name on its volume claims.
    pub volume_label: &'static str,
    /// Whether that label is the operator's alone, so that what has it may be deleted.
    pub deletes_volumes: bool,
    /// Where the spec of a cluster that starts from a backup says so.
    pub restore_field: &'static str,
}

pub(crate) trait Driver: Sync {
    fn strategies(&self) -> &'static ApiResource;

    fn uploader(&self) -> Uploader;

    /// A label selector for the pods that do a child's work, if they can be told apart.
    fn pods(&self, _child: &Object) -> Option<String> {
        None
    }

    fn timeout(&self) -> Duration {
        USUAL_TIMEOUT
    }

    /// If not, its template is a pod's, and is told where the platform's bucket is.
    fn names_its_storage(&self) -> bool {
        true
    }

    /// The bucket that a rendered template names, if it names one.
    fn storage(&self, template: &Value) -> Option<Storage>;

    /// The kind of a backup's child.
    fn children(&self) -> &'static ApiResource;

    /// What to create. It may wait, write what must be there first, and fill in the Backup to be.
    fn back_up(&self, run: &Run<'_>, backup: &mut Record) -> Flow<Child>;

    fn backup_progress(&self, child: &Object) -> Progress;

    /// Completes the Backup from a child that is done.
    fn record(
        &self,
        pass: &Pass<'_>,
        child: &Object,
        reader: &Reader<'_>,
        backup: &mut Record,
    ) -> Flow<()>;

    /// What to do with a backup's child once its job has succeeded.
    fn settle(&self, _child: &Object) -> Option<Write> {
        None
    }

    /// Ends a child whose job has run out of time.
    fn stop(&self, kind: &'static ApiResource, child: &Object) -> Write {
        delete(kind, child, "its job ran out of time")
    }

    fn place(&self, backup: &Record) -> Flow<Option<Place>> {
        Place::of_artifact(backup)
    }

    /// The class's parameters when the backup was taken.
    fn parameters(&self, backup: &Record) -> Parameters {
        serde_json::from_value(backup.saved().at("/parameters").clone()).unwrap_or_default()
    }

    /// Finds what a Backup does not record, as Cozystack's do not, before it is checked.
    fn locate(&self, _: &Pass<'_>, _: &Reader<'_>, _backup: &mut Record) -> Flow<()> {
        Ok(())
    }

    /// Whether a restore would fetch the newest copy, whichever Backup is named.
    fn restores_only_newest(&self, _strategy: &Object, _backup: &Record, _: &Options) -> bool {
        false
    }

    fn newest_copy(&self, _: &Reader<'_>, _backup: &Record) -> Flow<Newest> {
        Ok(Newest::NotKnown)
    }

    /// Whether a restore that does not find this copy loads the nearest one.
    fn settles_for_another(&self, _backup: &Record) -> bool {
        false
    }

    fn restorer(&self) -> Restorer;

    /// It must change nothing itself: the restore may still be refused.
    fn restore(&self, run: &Run<'_>, reader: &Reader<'_>, backup: &Record) -> Flow<Restoration>;

    /// Of the child, or of the cluster that was made again.
    fn restore_progress(&self, object: &Object) -> Progress;

    /// Fails if a restore's child is done, and yet has not restored.
    fn confirm_restore(&self, _: &Pass<'_>, _child: &Object) -> Flow<()> {
        Ok(())
    }

    fn name(&self) -> &'static str {
        &self.strategies().kind
    }
}

pub(crate) fn named(kind: &str) -> Option<&'static dyn Driver> {
    ALL.into_iter().find(|driver| driver.name() == kind)
}

/// `None` for a strategy of another group, which some other controller serves.
pub(crate) fn of(strategy: &Reference) -> Flow<Option<&'static dyn Driver>> {
    if strategy.api_group.as_deref() != Some(STRATEGY_GROUP) {
        return Ok(None);
    }
    named(&strategy.kind).map(Some).ok_or_else(|| {
        Reason::UnsupportedStrategy.fail(match strategy.kind.as_str() {
            kind @ ("MongoDB" | "Velero") => {
                format!("{kind} strategies are not supported: they are out of scope for now")
            }
            kind => format!("there is no driver for {kind:?} strategies"),
        })
    })
}

pub(crate) fn strategy(pass: &Pass<'_>, driver: &dyn Driver, name: &str) -> Flow<Rc<Object>> {
    pass.get(driver.strategies(), &Key::new("", name))?.ok_or_else(|| {
        let message = format!("there is no {} strategy {name:?}", driver.name());
        // Cozystack's chart makes the others' strategies only once its bucket is provisioned.
        if driver.name() == "Job" {
            Reason::StrategyNotReady.fail(message)
        } else {
            Reason::StrategyNotReady.wait(message)
        }
    })
}
