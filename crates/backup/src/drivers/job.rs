//! Job: the strategy is a pod's template, which is run as a batch Job for backups and restores.

use async_trait::async_trait;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde_json::{Value, json};
use tenantry_agent::{Report, variables};
use tenantry_controller::Object;

use super::driver::{
    Child, Driver, FindData, Info, Progress, RestoreByChild, Restorer, Selection, StorageIn,
    Targets,
};
use super::inputs::JobInputs;
use crate::api::class::Parameters;
use crate::api::fields::{Fields, mentions, merged, to_json};
use crate::api::job::{RestoreOptions, batch_name};
use crate::api::kinds::{self, BATCH_JOBS, Kind, STRATEGY_GROUP};
use crate::api::record::{IMAGE, OFFERED};
use crate::api::template::expansion::escape;
use crate::api::{Artifact, Reader, Reason, Record, Result, redact, strategies, template};
use crate::storage::encoding::IDENTITY;
use crate::storage::route::Uploader;
use crate::storage::{Bucket, SecretKey};

/// On a strategy, it names the container that runs `tenantry agent`.
pub(crate) const AGENT: &str = "tenantry.io/agent-container";
/// On a strategy: the engine whose dump its agent stores, or else a shell script that restores its
/// input, checks the result and prints what it found.
const DRILL_ENGINE: &str = "tenantry.io/drill-engine";
const DRILL_SCRIPT: &str = "tenantry.io/drill-script";
/// On a strategy: a template of the image for drills.
const DRILL_IMAGE: &str = "tenantry.io/drill-image";
/// On a batch Job, the URI that its agent must report.
const EXPECTED: &str = "tenantry.io/expected-uri";

static STRATEGIES: Kind = Kind::new(|| kinds::strategy("Job", "jobs"));

pub(super) static JOB: PodDriver = PodDriver(Info {
    waits_for_strategy: false,
    restore_targets: Targets::AnyKind,
    ..info(&STRATEGIES, strategies::Job::crd, "the Job's pod")
});

/// Serves any kind of strategy whose template is a pod's.
pub(super) struct PodDriver(pub Info);

pub(super) const fn info(
    strategies: &'static Kind,
    crd: fn() -> CustomResourceDefinition,
    uploader: &'static str,
) -> Info {
    let uploader = Uploader { name: uploader, takes_ca: true };
    Info {
        pods: |child| Some(format!("batch.kubernetes.io/controller-uid={}", child.metadata.uid)),
        saved_parameters,
        ..Info::new(strategies, crd, &BATCH_JOBS, uploader, StorageIn::Platform)
    }
}

impl PodDriver {
    fn batch_job(&self, job: &JobInputs<'_>) -> Result<Child> {
        let mode = job.parent.mode;
        let mut labels = job.parent.labels();
        labels[format!("{}/mode", domain(&self.0.strategies.kind))] = mode.name().into();
        let restart = job.template.text("/spec/restartPolicy").unwrap_or("Never");
        let additions = json!({"metadata": {"labels": labels}, "spec": {"restartPolicy": restart}});
        let mut template = merged(job.template.clone(), &additions);
        let mut expected = None;
        if let Some(name) = job.strategy.metadata.annotation(AGENT) {
            set_agent_env(agent_in(&mut template, name)?, job)?;
            let uri = job.key.as_ref().map(|key| job.require_destination()?.uri(key.as_str()));
            expected = uri.transpose()?;
        }
        let metadata = json!({
            "labels": labels,
            "annotations": {EXPECTED: expected},
            "ownerReferences": job.parent.owner_references(),
        });
        let spec = json!({
            "backoffLimit": 2,
            // So that the pod ends in time even while the operator is down.
            "activeDeadlineSeconds": job.timeout.as_secs().max(1),
            "template": template,
        });
        let name = batch_name(&job.parent.metadata.name, mode);
        Ok(Child { name, body: json!({"metadata": metadata, "spec": spec}) })
    }
}

impl Driver for PodDriver {
    fn info(&self) -> &Info {
        &self.0
    }

    fn back_up(&self, job: &JobInputs<'_>, backup: &mut Record) -> Result<Child> {
        let prefix = parameter_prefix(backup);
        for (name, value) in &job.parameters {
            backup.set_metadata(&format!("{prefix}{name}"), value);
        }
        for (name, value) in &job.encoding.metadata {
            backup.set_metadata(name, value);
        }
        if let Some(key) = job.key.as_ref().filter(|_| uses_key(&job.strategy)) {
            backup.set_metadata(OFFERED, key.as_str());
        }
        if let Some(image) = drill_image(&job.strategy, &job.application, &job.parameters) {
            backup.set_metadata(IMAGE, image);
        }
        self.batch_job(job)
    }

    fn backup_progress(&self, child: &Object) -> Progress {
        match (child.true_condition("Failed"), child.true_condition("Complete")) {
            (Some(failure), _) => {
                let parts =
                    ["/reason", "/message"].into_iter().filter_map(|field| failure.text(field));
                Progress::Failed(parts.collect::<Vec<_>>().join(": "))
            }
            (None, Some(_)) => Progress::Done,
            (None, None) => Progress::Running("is running".to_owned()),
        }
    }

    fn complete(&self, child: &Object, reports: &[Report], backup: &mut Record) -> Result<()> {
        backup.spec.taken_at = child.time("/status/completionTime").unwrap_or(backup.spec.taken_at);
        if let Some(expected) = child.metadata.annotation(EXPECTED) {
            backup.status.artifact = Some(stored(reports, expected)?);
            backup.spec.driver_metadata.remove(OFFERED);
        }
        Ok(())
    }

    /// A script writes where its own strategy says.
    fn selection(&self, strategy: &Object, _: &Record, _: &RestoreOptions) -> Selection {
        if names_its_copy(strategy) { Selection::Exact } else { Selection::NewestOfStrategy }
    }

    fn restorer(&self) -> Restorer<'_> {
        Restorer::Child(self)
    }

    fn finder(&self) -> Option<&dyn FindData> {
        Some(self)
    }

    fn drill_arguments(&self, strategy: &Object) -> Result<Vec<String>, String> {
        let annotation = |name| strategy.metadata.annotation(name).filter(|_| runs_agent(strategy));
        match (annotation(DRILL_ENGINE), annotation(DRILL_SCRIPT)) {
            (Some(engine), _) => Ok(vec![format!("--engine={engine}")]),
            (None, Some(script)) => Ok(["--", "sh", "-ec", script].map(str::to_owned).into()),
            (None, None) => Err(format!(
                "its strategy needs the annotation {AGENT}, and {DRILL_ENGINE} or {DRILL_SCRIPT}"
            )),
        }
    }
}

#[async_trait(?Send)]
impl FindData for PodDriver {
    /// Records the key that a script was given. Verification then says whether the script wrote it.
    async fn after_backup(
        &self,
        _: Reader<'_>,
        bucket: &Bucket,
        _: &Object,
        backup: &mut Record,
    ) -> Result<()> {
        if let (Some(key), Some(name)) = (backup.offered_key()?, bucket.name()) {
            let (uri, size_bytes) =
                (format!("s3://{name}/{}", key.as_str()), bucket.size(&key).await);
            backup.status.artifact = Some(Artifact { uri, size_bytes, checksum: None });
            backup.spec.driver_metadata.remove(OFFERED);
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl RestoreByChild for PodDriver {
    fn restore_kind(&self) -> &'static Kind {
        &BATCH_JOBS
    }

    async fn restore(&self, _: Reader<'_>, job: &JobInputs<'_>, _: &Record) -> Result<Child> {
        if uses_key(&job.strategy) && job.key.is_none() {
            return Err(Reason::NothingRecorded.fail("the Backup records no object to restore"));
        }
        self.batch_job(job)
    }

    fn restore_progress(&self, child: &Object) -> Progress {
        self.backup_progress(child)
    }

    /// A wrapper script may have hidden the agent's failure, or never have run it.
    fn confirm(&self, child: &Object, reports: &[Report]) -> Result<()> {
        let message = match (reports.first(), child.metadata.annotation(EXPECTED)) {
            (Some(Report::Failed(cause)), _) => format!("the agent failed: {}", redact(cause)),
            (_, None) => return Ok(()),
            (Some(Report::Restored(object)), Some(expected)) if object.uri == expected => {
                return Ok(());
            }
            _ => {
                "the Job completed, but its agent did not report the object as restored".to_owned()
            }
        };
        Err(Reason::ChildFailed.fail(message))
    }
}

/// The prefix of Cozystack's labels and metadata for a kind of strategy.
fn domain(strategy_kind: &str) -> String {
    format!("{}.{STRATEGY_GROUP}", strategy_kind.to_lowercase())
}

fn parameter_prefix(backup: &Record) -> String {
    format!("{}/parameter/", domain(&backup.spec.strategy_ref.kind))
}

fn saved_parameters(backup: &Record) -> Parameters {
    let (prefix, entries) = (parameter_prefix(backup), backup.spec.driver_metadata.iter());
    entries
        .filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?.to_owned(), value.clone())))
        .collect()
}

/// Whether a restore with this strategy can tell one Backup's copy from another's.
pub(super) fn names_its_copy(strategy: &Object) -> bool {
    let template = strategy.at("/spec/template").to_string().replace(".Backup.Namespace", "");
    uses_key(strategy) || [".Backup.Name", ".Run.Name"].iter().any(|value| template.contains(value))
}

pub(crate) fn runs_agent(strategy: &Object) -> bool {
    strategy.metadata.annotation(AGENT).is_some()
}

/// The image that has the database's server: the one that the strategy names, else the agent's own.
pub(crate) fn drill_image(
    strategy: &Object,
    application: &Object,
    parameters: &Parameters,
) -> Option<String> {
    let mut template = strategy.at("/spec/template").clone();
    let own = agent_in(&mut template, strategy.metadata.annotation(AGENT)?).ok()?.text("/image");
    let image = json!(strategy.metadata.annotation(DRILL_IMAGE).or(own)?);
    let values = json!({"Application": to_json(application), "Parameters": parameters});
    Some(template::render(&image, &values).ok()?.as_str()?.to_owned())
}

fn uses_key(strategy: &Object) -> bool {
    let values = [".Storage.Key", ".ArtifactURI", ".ObjectKey"];
    runs_agent(strategy)
        || values.iter().any(|value| mentions(strategy.at("/spec/template"), value))
}

fn agent_in<'a>(template: &'a mut Value, name: &str) -> Result<&'a mut Value> {
    let lists = template["spec"].as_object_mut().into_iter().flatten();
    let lists =
        lists.filter(|(field, _)| ["containers", "initContainers"].contains(&field.as_str()));
    let mut containers = lists.filter_map(|(_, list)| list.as_array_mut()).flatten();
    containers.find(|container| container["name"] == name).ok_or_else(|| {
        Reason::TemplateError.fail(format!("{AGENT} names no container of the strategy: {name:?}"))
    })
}

/// Tells the agent where its object is. What the strategy sets comes later, and so wins.
fn set_agent_env(container: &mut Value, job: &JobInputs<'_>) -> Result<()> {
    let storage = job
        .destination
        .as_ref()
        .filter(|destination| destination.address.is_some() && destination.bucket.is_some());
    let storage = storage.ok_or_else(|| {
        Reason::StoreNotConfigured
            .fail("the agent needs the platform's endpoint and bucket, and the operator has none")
    })?;
    let values = [
        (variables::ENDPOINT, storage.endpoint()),
        (variables::CA, storage.address.as_ref().and_then(|address| address.ca.clone())),
        (variables::BUCKET, storage.bucket.clone()),
        (variables::REGION, storage.region.clone()),
        (variables::KEY, job.key.as_ref().map(|key| key.as_str().to_owned())),
        (variables::CHECKSUM, job.checksum.clone()),
    ];
    let keys = [
        (variables::ACCESS_KEY, &storage.access_key),
        (variables::SECRET_KEY, &storage.secret_key),
    ];
    let values = values.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let values = (values.chain(job.encoding.variables.iter().cloned()))
        .map(|(name, value)| json!({"name": name, "value": escape(&value)}));
    let identity =
        job.encoding.object_key.as_ref().map(|_| SecretKey::new(&job.key_secret(), IDENTITY));
    let secrets = (keys
        .into_iter()
        .chain(identity.is_some().then_some((variables::AGE_IDENTITY, &identity))))
    .map(|(name, key)| json!({"name": name, "valueFrom": {"secretKeyRef": key}}));
    let own = container.items("/env");
    let env = values
        .chain(secrets)
        .filter(|variable| own.iter().all(|own| own["name"] != variable["name"]));
    container["env"] = env.chain(own.iter().cloned()).collect();
    Ok(())
}

/// A Job that ends well proves nothing: a wrapper may have hidden the agent's failure.
fn stored(reports: &[Report], expected: &str) -> Result<Artifact> {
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
            Err(Reason::NothingStored.fail(format!("the agent failed: {}", redact(cause))))
        }
        _ => Err(Reason::NothingStored.fail("the Job completed, but its agent reported no object")),
    }
}
