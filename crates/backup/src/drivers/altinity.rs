//! Altinity: a batch Job calls ClickHouse's backup sidecar, which uploads and names the copy itself.

use async_trait::async_trait;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use kube::CustomResourceExt;
use tenantry_agent::Report;
use tenantry_controller::Object;

use super::driver::{Child, Driver, FindData, Info, Newest, Progress, Restorer, Selection};
use super::inputs::JobInputs;
use super::job::{self, PodDriver};
use crate::api::fields::{Fields, mentions};
use crate::api::job::RestoreOptions;
use crate::api::keys::{ObjectKey, Prefix};
use crate::api::kinds::{self, Kind};
use crate::api::{Reader, Reason, Record, Result, strategies};
use crate::storage::{Bucket, Layout, Location};

/// When the job's pod began. It is kept until the bucket has shown which copy is the job's.
const BEGAN: &str = "tenantry.io/began";
const REMOTE_NAME: &str = "altinity.strategy.backups.cozystack.io/remote-name";

static STRATEGIES: Kind = Kind::new(|| kinds::strategy("Altinity", "altinities"));
static POD: PodDriver =
    PodDriver(job::info(&STRATEGIES, strategies::Altinity::crd, "ClickHouse's backup sidecar"));

pub(super) struct Altinity;

impl Driver for Altinity {
    fn info(&self) -> &Info {
        POD.info()
    }

    fn back_up(&self, job: &JobInputs<'_>, backup: &mut Record) -> Result<Child> {
        if !job.target.kind.starts_with("ClickHouse") {
            return Err(Reason::InvalidSpec.fail("an Altinity strategy backs up ClickHouse only"));
        }
        let shards = job.application.at("/spec/shards").as_u64().unwrap_or(1);
        if shards > 1 && !mentions(job.strategy.at("/spec/template"), ".spec.shards") {
            return Err(Reason::InvalidSpec.fail(format!(
                "the application has {shards} shards, and the strategy would save only the first. \
                 Use one whose template reads .Application.spec.shards and saves each"
            )));
        }
        POD.back_up(job, backup)
    }

    fn backup_progress(&self, child: &Object) -> Progress {
        POD.backup_progress(child)
    }

    fn complete(&self, child: &Object, reports: &[Report], backup: &mut Record) -> Result<()> {
        POD.complete(child, reports, backup)
    }

    fn location(&self, backup: &Record) -> Result<Option<Location>> {
        let Some(name) = backup.metadata(REMOTE_NAME) else { return POD.location(backup) };
        // clickhouse-backup uploads this file last.
        let key = sidecar_folder(backup)?.join(&format!("{name}/metadata.json"))?;
        Ok(Some(Location { bucket: None, key, layout: Layout::Marker }))
    }

    /// All strategies share the sidecar's folder.
    fn selection(&self, strategy: &Object, _: &Record, _: &RestoreOptions) -> Selection {
        if job::names_its_copy(strategy) { Selection::Exact } else { Selection::Newest }
    }

    fn restorer(&self) -> Restorer<'_> {
        POD.restorer()
    }

    fn finder(&self) -> Option<&dyn FindData> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl FindData for Altinity {
    async fn after_backup(
        &self,
        api: Reader<'_>,
        bucket: &Bucket,
        child: &Object,
        backup: &mut Record,
    ) -> Result<()> {
        POD.after_backup(api, bucket, child, backup).await?;
        if backup.status.artifact.is_none() {
            let began = child.metadata.creation_timestamp.unwrap_or_default();
            backup.set_metadata(BEGAN, began.to_string());
        }
        find_copy(bucket, backup).await
    }

    async fn before_use(&self, _: Reader<'_>, bucket: &Bucket, backup: &mut Record) -> Result<()> {
        find_copy(bucket, backup).await
    }

    async fn newest_copy(&self, bucket: &Bucket, backup: &Record) -> Result<Newest> {
        let newest = copies(bucket, backup).await?.and_then(|mut copies| copies.pop());
        Ok(match (newest, backup.metadata(REMOTE_NAME)) {
            (Some((_, newest)), Some(own)) if newest == own => Newest::ThisBackup,
            (Some((time, newest)), _) if time > backup.spec.taken_at => Newest::Other(newest),
            (Some((_, newest)), Some(own)) if *newest > *own => Newest::Other(newest),
            _ => Newest::Unknown,
        })
    }
}

/// Records the last copy that was made while the job's pod ran.
async fn find_copy(bucket: &Bucket, backup: &mut Record) -> Result<()> {
    let Some(Ok(began)) = backup.metadata(BEGAN).map(str::parse::<Timestamp>) else {
        return Ok(());
    };
    let Some(mut copies) = copies(bucket, backup).await? else { return Ok(()) };
    backup.spec.driver_metadata.remove(BEGAN);
    copies.retain(|(time, _)| (began..=backup.spec.taken_at).contains(time));
    if let Some((_, name)) = copies.pop() {
        backup.set_metadata(REMOTE_NAME, name);
    }
    Ok(())
}

fn release(backup: &Record) -> String {
    format!("clickhouse-{}", backup.spec.application_ref.name)
}

/// The folder that the chart gives its sidecar.
fn sidecar_folder(backup: &Record) -> Result<ObjectKey> {
    Ok(Prefix::of(&backup.namespace, &release(backup))?.root())
}

/// The sidecar's copies, oldest first; `None` if they are not known. The default strategy names
/// each after its release and the time.
async fn copies(bucket: &Bucket, backup: &Record) -> Result<Option<Vec<(Timestamp, String)>>> {
    let Some(names) = bucket.names(&sidecar_folder(backup)?).await else { return Ok(None) };
    let format = format!("{}-%Y%m%dT%H%M%SZ", release(backup));
    let with_time = |name: String| {
        let time = DateTime::strptime(&format, &name).ok()?;
        Some((TimeZone::UTC.to_timestamp(time).ok()?, name))
    };
    let mut copies: Vec<_> = names.into_iter().filter_map(with_time).collect();
    copies.sort();
    Ok(Some(copies))
}
