//! Job and Altinity: the strategy is a pod's template, run as a batch Job.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_agent::{Report, variables};
use tenantry_controller::Object;

use super::{Child, Driver, Newest, Progress, Restoration, Restorer, Storage, Uploader};
use crate::api::Artifact;
use crate::class::Parameters;
use crate::fields::{Fields, mentions, merged};
use crate::jobs::{Options, Run, batch_name, pods};
use crate::keys::{Confined, Prefix};
use crate::kinds::{self, Kind};
use crate::pass::{Flow, Pass};
use crate::reason::{Reason, quoted};
use crate::record::{OFFERED, Record};
use crate::store::{Place, Reader, Shape};

/// On a strategy, it names the container that runs `tenantry agent`.
const AGENT: &str = "tenantry.io/agent-container";
/// On a batch Job, the URI that its agent must report.
const EXPECTED: &str = "tenantry.io/expected-uri";
/// When the run began. It is kept while the bucket has not said which copy is the run's.
const BEGAN: &str = "tenantry.io/began";
const REMOTE_NAME: &str = "altinity.strategy.backups.cozystack.io/remote-name";

static BATCH_JOBS: Kind = Kind::new(|| kinds::kind("batch/v1", "Job", "jobs"));
static JOBS: Kind = Kind::new(|| kinds::strategy("Job", "jobs"));
static ALTINITIES: Kind = Kind::new(|| kinds::strategy("Altinity", "altinities"));

pub(super) static JOB: Pod =
    Pod { strategies: &JOBS, domain: "job.strategy.backups.cozystack.io", calls_sidecar: false };
pub(super) static ALTINITY: Pod = Pod {
    strategies: &ALTINITIES,
    domain: "altinity.strategy.backups.cozystack.io",
    calls_sidecar: true,
};

pub(super) struct Pod {
    strategies: &'static Kind,
    domain: &'static str,
    calls_sidecar: bool,
}

impl Pod {
    fn job(&self, run: &Run<'_>) -> Flow<Child> {
        let mode = run.job.mode.name();
        let mut labels = run.job.labels();
        labels[format!("{}/mode", self.domain)] = mode.into();
        let restart = run.template.text("/spec/restartPolicy").unwrap_or("Never");
        let additions = json!({"metadata": {"labels": labels}, "spec": {"restartPolicy": restart}});
        let mut template = merged(run.template.clone(), &additions);
        let mut expected = None;
        if let Some(name) = run.strategy.metadata.annotation(AGENT) {
            instruct(agent_in(&mut template, name)?, run)?;
            expected =
                run.key.as_ref().map(|it| run.require_storage()?.uri(it.as_str())).transpose()?;
        }
        let metadata = json!({"labels": labels, "annotations": {EXPECTED: expected}, "ownerReferences": run.job.as_owner()});
        let spec = json!({
            "backoffLimit": 2,
            // So that the pod ends in time even while the operator is away.
            "activeDeadlineSeconds": run.timeout.as_secs().max(1),
            "template": template,
        });
        Ok(Child {
            name: batch_name(&run.job.key.name, mode),
            body: json!({"metadata": metadata, "spec": spec}),
        })
    }

    fn parameter_key(&self, name: &str) -> String {
        format!("{}/parameter/{name}", self.domain)
    }
}

impl Driver for Pod {
    fn strategies(&self) -> &'static ApiResource {
        self.strategies
    }

    fn uploader(&self) -> Uploader {
        let name = if self.calls_sidecar { "ClickHouse's backup sidecar" } else { "the Job's pod" };
        Uploader { name, takes_ca: true }
    }

    fn pods(&self, child: &Object) -> Option<String> {
        Some(format!("batch.kubernetes.io/controller-uid={}", child.metadata.uid))
    }

    fn names_its_storage(&self) -> bool {
        false
    }

    fn storage(&self, _: &Value) -> Option<Storage> {
        None
    }

    fn children(&self) -> &'static ApiResource {
        &BATCH_JOBS
    }

    fn back_up(&self, run: &Run<'_>, backup: &mut Record) -> Flow<Child> {
        if self.calls_sidecar && !run.target.kind.starts_with("ClickHouse") {
            return Err(Reason::InvalidSpec.fail("an Altinity strategy backs up ClickHouse only"));
        }
        for (name, value) in &run.parameters {
            backup.note(&self.parameter_key(name), value);
        }
        if let Some(key) = run.key.as_ref().filter(|_| uses_key(&run.strategy)) {
            backup.note(OFFERED, key.as_str());
        }
        self.job(run)
    }

    fn backup_progress(&self, child: &Object) -> Progress {
        match (child.holding("Failed"), child.holding("Complete")) {
            (Some(failure), _) => {
                let said = ["/reason", "/message"].into_iter().filter_map(|it| failure.text(it));
                Progress::Failed(said.collect::<Vec<_>>().join(": "))
            }
            (None, Some(_)) => Progress::Done,
            (None, None) => Progress::Running("is running".to_owned()),
        }
    }

    fn record(
        &self,
        pass: &Pass<'_>,
        child: &Object,
        reader: &Reader<'_>,
        backup: &mut Record,
    ) -> Flow<()> {
        backup.spec.taken_at = child.time("/status/completionTime").unwrap_or(pass.now);
        if let Some(expected) = child.metadata.annotation(EXPECTED) {
            backup.status.artifact = Some(stored(&pods::reports(pass, self, child)?, expected)?);
        } else if let (Some(key), Some(bucket)) = (backup.offered_key()?, reader.bucket()) {
            // Whether it is there is for the verification to say, now or once the bucket answers.
            let (uri, size_bytes) = (format!("s3://{bucket}/{}", key.as_str()), reader.size(&key)?);
            backup.status.artifact = Some(Artifact { uri, size_bytes, checksum: None });
        } else if self.calls_sidecar {
            backup.note(BEGAN, child.metadata.creation_timestamp.unwrap_or_default().to_string());
            self.locate(pass, reader, backup)?;
        }
        if backup.status.artifact.is_some() {
            backup.spec.driver_metadata.remove(OFFERED);
        }
        Ok(())
    }

    fn locate(&self, _: &Pass<'_>, reader: &Reader<'_>, backup: &mut Record) -> Flow<()> {
        let began = backup.noted(BEGAN).and_then(|it| it.parse::<Timestamp>().ok());
        let Some(began) = began.filter(|_| self.calls_sidecar) else { return Ok(()) };
        let Some(mut copies) = copies(reader, backup)? else { return Ok(()) };
        backup.spec.driver_metadata.remove(BEGAN);
        copies.retain(|(time, _)| (began..=backup.spec.taken_at).contains(time));
        if let Some((_, name)) = copies.pop() {
            backup.note(REMOTE_NAME, name);
        }
        Ok(())
    }

    fn place(&self, backup: &Record) -> Flow<Option<Place>> {
        let Some(name) = backup.noted(REMOTE_NAME).filter(|_| self.calls_sidecar) else {
            return Place::of_artifact(backup);
        };
        // clickhouse-backup uploads this file last.
        let key = sidecars_folder(backup)?.1.join(&format!("{name}/metadata.json"))?;
        Ok(Some(Place { bucket: None, key, shape: Shape::Marker }))
    }

    fn parameters(&self, backup: &Record) -> Parameters {
        let (prefix, noted) = (self.parameter_key(""), backup.spec.driver_metadata.iter());
        noted
            .filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?.to_owned(), value.clone())))
            .collect()
    }

    fn restores_only_newest(&self, strategy: &Object, _: &Record, _: &Options) -> bool {
        let template = strategy.at("/spec/template").to_string().replace(".Backup.Namespace", "");
        let tells_apart =
            [".Backup.Name", ".Storage.Key", ".Run.Name"].iter().any(|it| template.contains(it));
        !tells_apart && strategy.metadata.annotation(AGENT).is_none()
    }

    fn newest_copy(&self, reader: &Reader<'_>, backup: &Record) -> Flow<Newest> {
        let copies = if self.calls_sidecar { copies(reader, backup)? } else { None };
        Ok(match (copies.and_then(|mut it| it.pop()), backup.noted(REMOTE_NAME)) {
            (Some((_, newest)), Some(own)) if newest == own => Newest::This,
            (Some((time, newest)), _) if time > backup.spec.taken_at => Newest::Other(newest),
            (Some((_, newest)), Some(own)) if *newest > *own => Newest::Other(newest),
            _ => Newest::NotKnown,
        })
    }

    fn restorer(&self) -> Restorer {
        Restorer::Child(&BATCH_JOBS)
    }

    fn restore(&self, run: &Run<'_>, _: &Reader<'_>, _: &Record) -> Flow<Restoration> {
        if uses_key(&run.strategy) && run.key.is_none() {
            return Err(Reason::NothingRecorded.fail("the Backup records no object to restore"));
        }
        self.job(run).map(Restoration::Child)
    }

    fn restore_progress(&self, child: &Object) -> Progress {
        self.backup_progress(child)
    }

    /// A wrapper may have swallowed the agent's failure, or never have run it.
    fn confirm_restore(&self, pass: &Pass<'_>, child: &Object) -> Flow<()> {
        let cause = match (
            pods::reports(pass, self, child)?.first(),
            child.metadata.annotation(EXPECTED),
        ) {
            (Some(Report::Failed(cause)), _) => format!("the agent failed: {}", quoted(cause)),
            (_, None) => return Ok(()),
            (Some(Report::Restored(it)), Some(expected)) if it.uri == expected => return Ok(()),
            _ => {
                "the Job completed, but its agent did not report the object as restored".to_owned()
            }
        };
        Err(Reason::ChildFailed.fail(cause))
    }
}

fn uses_key(strategy: &Object) -> bool {
    strategy.metadata.annotation(AGENT).is_some()
        || mentions(strategy.at("/spec/template"), ".Storage.Key")
}

fn agent_in<'a>(template: &'a mut Value, name: &str) -> Flow<&'a mut Value> {
    let lists = template["spec"].as_object_mut().into_iter().flatten();
    let lists =
        lists.filter(|(field, _)| ["containers", "initContainers"].contains(&field.as_str()));
    let mut containers = lists.filter_map(|(_, list)| list.as_array_mut()).flatten();
    containers.find(|it| it["name"] == name).ok_or_else(|| {
        Reason::TemplateError.fail(format!("{AGENT} names no container of the strategy: {name:?}"))
    })
}

/// Tells the agent where its object is. What the strategy sets comes later, and so wins.
fn instruct(container: &mut Value, run: &Run<'_>) -> Flow<()> {
    let storage = run.storage.as_ref().filter(|it| it.address.is_some() && it.bucket.is_some());
    let storage = storage.ok_or_else(|| {
        Reason::StoreNotConfigured
            .fail("the agent needs the platform's endpoint and bucket, and the operator has none")
    })?;
    let values = [
        (variables::ENDPOINT, storage.endpoint()),
        (variables::CA, storage.address.as_ref().and_then(|it| it.ca.clone())),
        (variables::BUCKET, storage.bucket.clone()),
        (variables::REGION, storage.region.clone()),
        (variables::KEY, run.key.as_ref().map(|it| it.as_str().to_owned())),
        (variables::CHECKSUM, run.checksum.clone()),
    ];
    let keys = [
        (variables::ACCESS_KEY, &storage.access_key),
        (variables::SECRET_KEY, &storage.secret_key),
    ];
    let own = container.items("/env");
    let env = (values
        .into_iter()
        .filter_map(|(name, value)| Some(json!({"name": name, "value": value?}))))
    .chain(keys.map(|(name, key)| json!({"name": name, "valueFrom": {"secretKeyRef": key}})))
    .filter(|variable| own.iter().all(|it| it["name"] != variable["name"]));
    container["env"] = env.chain(own.iter().cloned()).collect();
    Ok(())
}

/// A Job that ends well proves nothing: a wrapper may have swallowed the agent's failure.
fn stored(reports: &[Report], expected: &str) -> Flow<Artifact> {
    match reports.first() {
        Some(Report::Stored(stored)) if stored.uri == expected => Ok(Artifact {
            uri: stored.uri.clone(),
            size_bytes: Some(stored.digest.size_bytes),
            checksum: Some(stored.digest.checksum.clone()),
        }),
        Some(Report::Stored(_)) => {
            Err(Reason::OutsidePrefix.fail("the agent stored another object than it was asked to"))
        }
        Some(Report::Failed(cause)) => {
            Err(Reason::NothingStored.fail(format!("the agent failed: {}", quoted(cause))))
        }
        _ => Err(Reason::NothingStored.fail("the Job completed, but its agent reported no object")),
    }
}

/// The release's name, and the folder that the chart gives its sidecar.
fn sidecars_folder(backup: &Record) -> Flow<(String, Confined)> {
    let release = format!("clickhouse-{}", backup.spec.application_ref.name);
    Prefix::of(&backup.namespace, &release).map(|prefix| (release, prefix.root()))
}

/// The sidecar's copies, oldest first; `None` if they are not known. The default strategy names
/// each after its release and the time.
fn copies(reader: &Reader<'_>, backup: &Record) -> Flow<Option<Vec<(Timestamp, String)>>> {
    let (release, folder) = sidecars_folder(backup)?;
    let Some(names) = reader.names(&folder)? else { return Ok(None) };
    let timed = |name: String| {
        let time = DateTime::strptime(format!("{release}-%Y%m%dT%H%M%SZ"), &name).ok()?;
        Some((TimeZone::UTC.to_timestamp(time).ok()?, name))
    };
    let mut copies: Vec<_> = names.into_iter().filter_map(timed).collect();
    copies.sort();
    Ok(Some(copies))
}
