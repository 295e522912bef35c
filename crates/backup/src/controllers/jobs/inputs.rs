//! Gathers what a driver needs: the application, the rendered strategy, and a way to the bucket.

use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_controller::{Key, Object};

use super::connect::connect;
use super::half_restored::HalfRestored;
use super::job::Job;
use crate::api::class::{ClassOptions, Parameters};
use crate::api::fields::{Fields, manifest, merged, to_json};
use crate::api::job::{Mode, RestoreOptions, child_name};
use crate::api::keys::{ObjectKey, Prefix};
use crate::api::kinds::RESTORE_JOBS;
use crate::api::saved_cluster::SavedCluster;
use crate::api::{Reason, Record, Reference, Result, template};
use crate::controllers::reconciler::Reconciler;
use crate::drivers::{Driver, JobInputs, Restorer, StorageIn};
use crate::storage::encoding::ObjectEncoding;
use crate::storage::{Destination, Layout, Location};

pub(super) struct Request<'a> {
    pub driver: &'static dyn Driver,
    pub strategy: Object,
    pub target: &'a Reference,
    pub parameters: Parameters,
    pub options: RestoreOptions,
    /// The Backup that is being restored.
    pub backup: Option<&'a Record>,
    /// The child that Cozystack has already made for the job.
    pub adopted: Option<&'a Object>,
}

/// The last step before a job starts its work. It gives the namespace its credentials on the way.
pub(super) async fn gather<'a>(
    cx: &Reconciler<'_>,
    job: &Job<'a>,
    request: Request<'_>,
) -> Result<JobInputs<'a>> {
    let (info, target) = (request.driver.info(), request.target);
    let prefix = Prefix::of(job.namespace(), &target.name)?;
    let application = application(cx, job, &request).await?;
    let child_name = match request.adopted {
        Some(child) => child.metadata.name.to_string(),
        None => child_name(job.name(), &job.object.metadata.uid),
    };
    let mut values = template_values(job, &request, &application);
    let (key, checksum) = match request.backup {
        None => match info.object_key {
            Some(key) => (Some(prefix.key(&key(&request.strategy, &values)?)?), None),
            None => (Some(prefix.root().join(&child_name)?), None),
        },
        Some(backup) => match request.driver.location(backup)? {
            Some(Location { key, layout: Layout::Object { checksum, .. }, .. }) => {
                (Some(key), checksum)
            }
            _ => (backup.offered_key()?, None),
        },
    };

    values["Agent"] = json!({"Image": cx.platform.settings.agent_image});
    let (template, destination, folder) = match info.storage {
        StorageIn::Template(read) => {
            let template = render(&request, &values)?;
            let mut destination = read(&template).filter(|_| (info.uses_storage)(&application));
            let folder = destination.as_ref().and_then(|written| written.folder.as_deref());
            let folder = folder.map_or(Ok(prefix.root()), |folder| prefix.folder(folder))?;
            connect(cx, job, &request.strategy, info, destination.as_mut()).await?;
            (template, destination, folder)
        }
        StorageIn::System => (render(&request, &values)?, None, prefix.root()),
        StorageIn::Platform => {
            let uses_bucket = !ClassOptions::of(&request.parameters)?.skips_system_bucket;
            let mut destination = uses_bucket.then(Destination::of_platform);
            let replaced = connect(cx, job, &request.strategy, info, destination.as_mut()).await?;
            let keys = json!({
                "Prefix": prefix.root().as_folder(),
                "Key": key.as_ref().map(ObjectKey::as_str),
                "Checksum": checksum,
            });
            values["Storage"] =
                merged(destination.as_ref().map(Destination::values).unwrap_or_default(), &keys);
            let uri = destination
                .as_ref()
                .zip(key.as_ref())
                .and_then(|(store, key)| store.uri(key.as_str()).ok());
            (values["ArtifactURI"], values["ObjectKey"]) = (json!(uri), keys["Key"].clone());
            (replaced.apply_to(render(&request, &values)?), destination, prefix.root())
        }
    };
    if request.adopted.is_none() {
        job.require_time()?;
    }
    let mut inputs = JobInputs {
        parent: job.as_parent(),
        child_name,
        target: target.clone(),
        cluster: cluster(cx, job, &request, &application).await?,
        application,
        strategy: request.strategy,
        template,
        parameters: request.parameters,
        options: request.options,
        destination,
        folder,
        key,
        checksum,
        timeout: job.state.timeout,
        started: job.started,
        now: job.now,
        encoding: ObjectEncoding::default(),
        lets_tool_prune: false,
    };
    inputs.encoding = super::encoding::prepare(cx, &inputs, request.backup).await?;
    Ok(inputs)
}

fn template_values(job: &Job<'_>, request: &Request<'_>, application: &Object) -> Value {
    let backup_values = |name: &str, source: &Reference| {
        json!({
            "Name": name,
            "Namespace": job.namespace(),
            "ApplicationRef": {"APIGroup": source.group(), "Kind": source.kind, "Name": source.name},
        })
    };
    json!({
        "Application": to_json(application),
        "Parameters": request.parameters,
        "Release": {
            "Name": request.target.name,
            "Namespace": job.namespace(),
            "Prefix": format!("{}-", request.target.kind.to_lowercase()),
        },
        "Mode": job.mode.name(),
        "BackupName": request.backup.map_or(job.name(), |backup| &backup.name),
        "Backup": request.backup.map(|backup| backup_values(&backup.name, &backup.spec.application_ref)),
        // Cozystack's Altinity script names the Backup in a shell branch that only a restore takes,
        // while other scripts tell the modes apart with `if .Backup`.
        template::UNGUARDED: {"Backup": backup_values(job.name(), request.target)},
        "Run": {"Name": request.backup.map_or(job.name(), |backup| &backup.name)},
    })
}

fn render(request: &Request<'_>, values: &Value) -> Result<Value> {
    let (kind, strategy) = (&request.driver.info().strategies.kind, &request.strategy);
    template::render(strategy.at("/spec/template"), values).map_err(|error| {
        Reason::TemplateError
            .fail(format!("the {kind} strategy {}: {error}", strategy.metadata.name))
    })
}

async fn application(cx: &Reconciler<'_>, job: &Job<'_>, request: &Request<'_>) -> Result<Object> {
    let target = request.target;
    let (group, kind) = (target.group(), &target.kind);
    let missing = |message: String| Reason::ApplicationNotFound.fail(message);
    let resource = cx.api.resource(group, kind).await?;
    let resource =
        resource.ok_or_else(|| missing(format!("the cluster has no kind {kind}.{group}")))?;
    let found = find(cx, job, request, resource, &target.name).await?;
    let to_be_made = || {
        serde_json::from_value(manifest(
            resource,
            &Key::new(job.namespace(), &*target.name),
            &json!({}),
        ))
        .ok()
    };
    let is_made_again = job.mode == Mode::Restore && request.driver.info().recreates_application;
    found
        .or_else(|| to_be_made().filter(|_| is_made_again))
        .ok_or_else(|| missing(format!("the application {target} is not found")))
}

async fn cluster(
    cx: &Reconciler<'_>,
    job: &Job<'_>,
    request: &Request<'_>,
    application: &Object,
) -> Result<Object> {
    let target = request.target;
    let separate = (request.driver.info().cluster).filter(|cluster| {
        (target.group(), &target.kind) != (&cluster.kind.group, &cluster.kind.kind)
    });
    let Some(cluster) = separate else { return Ok(application.clone()) };
    let (kind, name) = (cluster.kind, (cluster.name)(&target.name));
    let found = find(cx, job, request, kind, &name).await?;
    found.filter(|cluster| cluster.metadata.deletion_timestamp.is_none()).ok_or_else(|| {
        Reason::ApplicationNotReady.wait(format!("there is no {}.{} {name}", kind.kind, kind.group))
    })
}

/// An object in the job's namespace. A restore also finds a cluster that a failed one has deleted.
async fn find(
    cx: &Reconciler<'_>,
    job: &Job<'_>,
    request: &Request<'_>,
    kind: &ApiResource,
    name: &str,
) -> Result<Option<Object>> {
    let found = cx.api.get(kind, job.namespace(), name).await?;
    if let (None, Mode::Restore, Restorer::Rebuild(restorer)) =
        (&found, job.mode, request.driver.restorer())
        && let clusters = restorer.cluster_info().kind
        && (&clusters.group, &clusters.kind) == (&kind.group, &kind.kind)
    {
        let saved = HalfRestored::read(cx, job, &request.target.qualified()).await?.cluster();
        if let Some(cluster) =
            saved.and_then(|saved| saved.to_object(clusters, &Key::new(job.namespace(), name)))
        {
            return Ok(Some(cluster));
        }
        // Where 0.1 left it.
        let jobs = cx.api.list(&RESTORE_JOBS, job.namespace(), "").await?;
        return Ok(SavedCluster::left_by_failed_job(
            &jobs,
            clusters,
            &Key::new(job.namespace(), name),
        ));
    }
    Ok(found)
}
