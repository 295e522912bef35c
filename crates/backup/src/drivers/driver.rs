//! What a driver is: facts about it ([`Info`]), decisions without I/O ([`Driver`]), and a trait for
//! each further capability. Those may read the cluster and the bucket. No driver writes: it returns
//! the writes that it wants.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;
use tenantry_agent::Report;
use tenantry_controller::{Object, Write};

use super::inputs::JobInputs;
use crate::api::class::Parameters;
use crate::api::fields::Fields;
use crate::api::job::{DEFAULT_TIMEOUT, OWNER_NAMESPACE, RestoreOptions, children_of};
use crate::api::kinds::Kind;
use crate::api::{Cause, Reader, Record, Result, Stop};
use crate::storage::route::Uploader;
use crate::storage::{Bucket, Destination, Location, Verification};

pub(crate) trait Driver: Sync {
    fn info(&self) -> &Info;

    /// The child to create. It also fills in what is already known of the Backup.
    fn back_up(&self, job: &JobInputs<'_>, backup: &mut Record) -> Result<Child>;

    fn backup_progress(&self, child: &Object) -> Progress;

    /// Completes the Backup from a child that is done, and from what the agent in its pods reported.
    fn complete(&self, child: &Object, reports: &[Report], backup: &mut Record) -> Result<()>;

    /// Where the Backup's data is. It fails for a Backup that points outside its own prefix.
    fn location(&self, backup: &Record) -> Result<Option<Location>> {
        Location::of_artifact(backup)
    }

    /// All that a restore reads, given the Backup's location: keys, and folders with their slash.
    fn data(&self, _: &Record, location: &Location) -> Result<Vec<String>> {
        Ok(vec![location.extent()])
    }

    /// Which copy a restore of this Backup would load.
    fn selection(&self, _strategy: &Object, _backup: &Record, _: &RestoreOptions) -> Selection {
        Selection::Exact
    }

    fn restorer(&self) -> Restorer<'_>;

    fn preparer(&self) -> Option<&dyn PrepareBackup> {
        None
    }

    fn finder(&self) -> Option<&dyn FindData> {
        None
    }

    /// Without one, an expired Backup's data is deleted only if it is one object.
    fn pruner(&self) -> Option<&dyn PruneData> {
        None
    }

    /// What `tenantry agent drill` is given for this strategy's Backups, or why they have no drill.
    fn drill_arguments(&self, _strategy: &Object) -> Result<Vec<String>, String> {
        Err(format!("tenantry has no drill for {} strategies", self.info().strategies.kind))
    }
}

pub(crate) struct Info {
    pub strategies: &'static Kind,
    pub crd: fn() -> CustomResourceDefinition,
    /// The kind of a backup's child.
    pub children: &'static Kind,
    /// Where the children are, if not in the tenant's namespace.
    pub children_in: Option<&'static str>,
    pub uploader: Uploader,
    pub storage: StorageIn,
    /// Whether that storage is the one for this application.
    pub uses_storage: fn(&Object) -> bool,
    /// For a pod whose template is told its object's key by Cozystack's rule: that key, from the
    /// strategy and the template's values.
    pub object_key: Option<fn(&Object, &Value) -> Result<String>>,
    /// The database operator's object for an application, if the driver works on one.
    pub cluster: Option<ClusterOf>,
    /// A label selector for the pods that do a child's work, if they can be told apart.
    pub pods: fn(&Object) -> Option<String>,
    /// For a backup whose class sets none.
    pub timeout: Duration,
    /// Whether a job waits for a strategy that does not exist, or fails. Cozystack's chart creates
    /// most strategies only once its bucket is provisioned.
    pub waits_for_strategy: bool,
    /// For a backup's child that runs until it is told to stop: the write that stops it, if it is
    /// running. Other children end by themselves, and are deleted if their job times out.
    pub stop: Option<fn(&Object) -> Option<Write>>,
    /// For a backup's child whose status is brought up to date only when it changes: such a change.
    pub refresh: Option<fn(&Object, Timestamp) -> Option<Write>>,
    /// The class's parameters when a Backup was taken.
    pub saved_parameters: fn(&Record) -> Parameters,
    pub restore_targets: Targets,
    /// Whether it takes `spec.options.recoveryTime`.
    pub restores_to_time: bool,
    /// Whether a restore makes the application again, so that it need not exist.
    pub recreates_application: bool,
}

impl Info {
    /// With the usual values for all else.
    pub(super) const fn new(
        strategies: &'static Kind,
        crd: fn() -> CustomResourceDefinition,
        children: &'static Kind,
        uploader: Uploader,
        storage: StorageIn,
    ) -> Self {
        Self {
            strategies,
            crd,
            children,
            children_in: None,
            uploader,
            storage,
            uses_storage: |_| true,
            object_key: None,
            cluster: None,
            pods: |_| None,
            timeout: DEFAULT_TIMEOUT,
            waits_for_strategy: true,
            stop: None,
            refresh: None,
            saved_parameters: |backup| {
                serde_json::from_value(backup.saved().at("/parameters").clone()).unwrap_or_default()
            },
            restore_targets: Targets::SameKind,
            restores_to_time: false,
            recreates_application: false,
        }
    }

    /// The namespace of a job's children, and a label selector for those of every job of its name.
    pub(crate) fn children_of<'a>(&self, namespace: &'a str, job: &str) -> (&'a str, String) {
        match self.children_in {
            Some(shared) => (shared, format!("{},{OWNER_NAMESPACE}={namespace}", children_of(job))),
            None => (namespace, children_of(job)),
        }
    }

    /// Whether a database operator does the work, and the strategy tells it where the bucket is.
    pub(crate) fn uses_operator(&self) -> bool {
        !matches!(self.storage, StorageIn::Platform)
    }
}

/// What says which bucket is used.
#[derive(Clone, Copy)]
pub(crate) enum StorageIn {
    /// The platform's. The template is a pod's, and gets the bucket as `.Storage`.
    Platform,
    /// The rendered template, from which this reads it. `None` if it writes to no bucket.
    Template(fn(&Value) -> Option<Destination>),
    /// The platform's. The uploader runs in a system namespace and has the platform's key.
    System,
}

/// It is the application itself if that is of this kind, else the one that Cozystack's chart makes.
#[derive(Clone, Copy)]
pub(crate) struct ClusterOf {
    pub kind: &'static Kind,
    /// From the application's name.
    pub name: fn(&str) -> String,
}

/// What a Backup may be restored onto.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Targets {
    SameApplication,
    SameKind,
    AnyKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Selection {
    /// This Backup's, or the restore fails.
    Exact,
    /// This Backup's if it is there, else the nearest in time.
    Nearest,
    /// The application's newest, whichever Backup is named.
    Newest,
    /// The newest of those that this very strategy took.
    NewestOfStrategy,
}

/// What the status of a child or a cluster says. The texts continue "the Job x ...", "... failed: ".
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Progress {
    Running(String),
    Failed(String),
    Done,
}

/// An object that does a job's work.
pub(crate) struct Child {
    pub name: String,
    /// All but its kind, name, namespace and the job's labels.
    pub body: Value,
}

/// For a driver that must change or check other objects before its child is created.
#[async_trait(?Send)]
pub(crate) trait PrepareBackup {
    async fn prepare(&self, api: Reader<'_>, job: &JobInputs<'_>) -> Result<Preparation>;
}

pub(crate) struct Preparation {
    pub writes: Vec<Write>,
    /// What the job must wait for after these writes.
    pub wait: Option<Cause>,
}

/// For a driver whose child does not say exactly where the data is.
#[async_trait(?Send)]
pub(crate) trait FindData {
    /// Called once, after [`Driver::complete`].
    async fn after_backup(
        &self,
        _: Reader<'_>,
        _: &Bucket,
        _child: &Object,
        _backup: &mut Record,
    ) -> Result<()> {
        Ok(())
    }

    /// For data that is more than its [`Location`]. `found` is what was found there.
    async fn verify_rest(
        &self,
        _: Reader<'_>,
        _: &Bucket,
        _: &Record,
        found: Verification,
    ) -> Result<Verification> {
        Ok(found)
    }

    /// Why a child has failed, where other objects than its pods say so.
    async fn failure(&self, _: Reader<'_>, _child: &Object) -> Option<String> {
        None
    }

    /// Called before each later verification and restore. What it adds to the Backup is not stored.
    async fn before_use(&self, _: Reader<'_>, _: &Bucket, _backup: &mut Record) -> Result<()> {
        Ok(())
    }

    /// For [`Selection::Newest`].
    async fn newest_copy(&self, _: &Bucket, _backup: &Record) -> Result<Newest> {
        Ok(Newest::Unknown)
    }
}

/// For a driver whose tool prunes backups by itself, or whose data is more than one object.
#[async_trait(?Send)]
pub(crate) trait PruneData {
    /// After how long the tool prunes, by this template, if it is let.
    fn own_max_age(&self, template: &Value) -> Option<Duration>;

    /// For a tool that prunes between backups too: the writes that stop it.
    async fn stop_pruning(&self, _: Reader<'_>, _: &Record) -> Result<Vec<Write>> {
        Ok(Vec::new())
    }

    /// `kept` are the application's Backups that stay.
    async fn deletion(
        &self,
        _: Reader<'_>,
        _: &Bucket,
        _: &Record,
        _kept: &[&Record],
    ) -> Result<Deletion> {
        Ok(Deletion::default())
    }
}

/// What deletes the data of an expired Backup.
#[derive(Default)]
pub(crate) struct Deletion {
    pub keys: Vec<String>,
    pub writes: Vec<Write>,
    /// Why the Backup must stay after these writes, for now.
    pub unfinished: Option<Stop>,
}

/// A tool that must not prune is given this, as it takes no "never".
pub(super) const NEVER: &str = "876000h0m0s";

/// Which copy in the bucket is the newest.
pub(crate) enum Newest {
    ThisBackup,
    Other(String),
    Unknown,
}

#[derive(Clone, Copy)]
pub(crate) enum Restorer<'a> {
    Child(&'a dyn RestoreByChild),
    Rebuild(&'a dyn RestoreByRebuild),
}

/// A child loads the backup into the running application.
#[async_trait(?Send)]
pub(crate) trait RestoreByChild {
    fn restore_kind(&self) -> &'static Kind;

    async fn restore(&self, api: Reader<'_>, job: &JobInputs<'_>, backup: &Record)
    -> Result<Child>;

    /// What must be done first. It is asked again until nothing is left to wait for.
    async fn clearing(&self, _: Reader<'_>, _: &JobInputs<'_>, _: &Record) -> Result<Clearing> {
        Ok(Clearing::default())
    }

    fn restore_progress(&self, child: &Object) -> Progress;

    /// Fails if the child is done, and yet has not restored the backup.
    fn confirm(&self, _child: &Object, _reports: &[Report]) -> Result<()> {
        Ok(())
    }
}

/// In this order: the releases are suspended, the claims' volumes retained, and the writes sent.
#[derive(Default)]
pub(crate) struct Clearing {
    pub releases: Vec<String>,
    pub claims: Vec<Object>,
    pub writes: Vec<Write>,
    pub wait: Option<Cause>,
}

/// The database's cluster is deleted, and created again from the backup.
#[async_trait(?Send)]
pub(crate) trait RestoreByRebuild {
    fn cluster_info(&self) -> ClusterInfo;

    /// The restore may still be refused after this.
    async fn rebuild(
        &self,
        api: Reader<'_>,
        bucket: &Bucket,
        job: &JobInputs<'_>,
        backup: &Record,
    ) -> Result<Rebuild>;

    fn cluster_progress(&self, cluster: &Object) -> Progress;
}

#[derive(Clone, Copy)]
pub(crate) struct ClusterInfo {
    pub kind: &'static Kind,
    /// The label on its volume claims whose value is the cluster's name.
    pub volume_label: &'static str,
    /// Whether only the database operator sets that label, so that those claims may be deleted.
    pub deletes_volumes: bool,
    /// A JSON pointer to the field that is set in a cluster which starts from a backup.
    pub restore_field: &'static str,
}

pub(crate) struct Rebuild {
    /// Of the new cluster.
    pub spec: Value,
    /// The HelmRelease's name in Cozystack, for a cluster that lacks Flux's label.
    pub release: String,
    /// They are written before the deletion, so they must do no harm if it never comes.
    pub preparations: Vec<Write>,
    /// A merge patch of the application's spec, for once the new cluster exists. Tenants read it.
    pub values: Option<Value>,
    /// Another, for once it is healthy.
    pub final_values: Option<Value>,
}
