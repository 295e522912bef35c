//! All that a driver is given: the application, the rendered strategy, and a way to the bucket.

use std::rc::Rc;
use std::time::Duration;

use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_controller::{Key, Object};

use super::{Job, Mode, Options, rebuild};
use crate::api::{GROUP, Reference};
use crate::class::{Parameters, Tuning};
use crate::drivers::{self, Driver, Restorer, Storage, Uploader};
use crate::fields::{Fields, merged, whole};
use crate::keys::{Confined, Prefix};
use crate::pass::{Flow, Pass};
use crate::reason::Reason;
use crate::record::Record;
use crate::route::{self, Address, Asker};
use crate::store::{Place, Shape};
use crate::{credentials, template};

/// What a job asks for.
pub(super) struct Request<'a> {
    pub driver: &'static dyn Driver,
    pub strategy: &'a str,
    pub target: &'a Reference,
    pub parameters: Parameters,
    pub options: Options,
    /// The Backup that is being restored.
    pub backup: Option<&'a Record>,
}

pub(crate) struct Run<'a> {
    pub pass: &'a Pass<'a>,
    pub job: &'a Job,
    /// The application that is backed up, or restored onto.
    pub target: Reference,
    pub application: Rc<Object>,
    pub strategy: Rc<Object>,
    /// Rendered.
    pub template: Value,
    pub parameters: Parameters,
    pub options: Options,
    pub timeout: Duration,
    /// With the tenant's endpoint and bucket. `None` for a strategy that uses no bucket.
    pub storage: Option<Storage>,
    /// Where the target's backups go.
    pub folder: Confined,
    /// The one object that a pod is to write or read.
    pub key: Option<Confined>,
    pub checksum: Option<String>,
    driver: &'static dyn Driver,
}

impl<'a> Run<'a> {
    pub(super) fn prepare(pass: &'a Pass<'a>, job: &'a Job, request: Request<'_>) -> Flow<Self> {
        let Request { driver, target, parameters, options, backup, .. } = request;
        let prefix = Prefix::of(&job.key.namespace, &target.name)?;
        let strategy = drivers::strategy(pass, driver, request.strategy)?;
        let application = application(pass, job, driver, target)?;
        let (key, checksum) = match backup.map(Place::of_artifact).transpose()? {
            None => (Some(prefix.root().join(&job.child_name())?), None),
            Some(Some(Place { key, shape: Shape::Whole { checksum, .. }, .. })) => {
                (Some(key), checksum)
            }
            Some(_) => (backup.map(Record::offered_key).transpose()?.flatten(), None),
        };

        let mut values = json!({
            "Application": whole(&application),
            "Parameters": parameters,
            "Release": {"Name": target.name, "Namespace": job.key.namespace},
            "Mode": job.mode.name(),
            "Backup": backup.map(|it| backup_values(job, &it.name, &it.spec.application_ref)),
            // Cozystack's Altinity script names the Backup in a branch of the shell's that only a
            // restore takes, while others tell the modes apart with `if .Backup`.
            template::UNGUARDED: {"Backup": backup_values(job, &job.key.name, target)},
            "Run": {"Name": backup.map_or(&job.key.name, |it| &it.name)},
            "Agent": {"Image": pass.settings.agent_image},
        });
        let render = |values: &Value| {
            template::render(strategy.at("/spec/template"), values).map_err(|error| {
                Reason::TemplateError.fail(format!(
                    "the {} strategy {}: {error}",
                    driver.name(),
                    strategy.metadata.name
                ))
            })
        };
        let (template, storage, folder) = if driver.names_its_storage() {
            let template = render(&values)?;
            let written = driver.storage(&template);
            let folder = written.as_ref().and_then(|it| it.folder.as_deref());
            let folder = folder.map_or(Ok(prefix.root()), |it| prefix.folder(it))?;
            let storage = written.map(|it| connect(pass, job, driver, it)).transpose()?;
            (template, storage, folder)
        } else {
            let wants_bucket = !Tuning::of(&parameters)?.shuns_system_bucket;
            let storage = wants_bucket
                .then(|| connect(pass, job, driver, Storage::of_platform()))
                .transpose()?;
            let keys = json!({
                "Prefix": prefix.root().as_folder(),
                "Key": key.as_ref().map(Confined::as_str),
                "Checksum": checksum,
            });
            values["Storage"] =
                merged(storage.as_ref().map(Storage::values).unwrap_or_default(), &keys);
            (render(&values)?, storage, prefix.root())
        };
        job.require_time(pass)?;
        Ok(Self {
            pass,
            job,
            target: target.clone(),
            application,
            strategy,
            template,
            parameters,
            options,
            timeout: job.timeout.get(),
            storage,
            folder,
            key,
            checksum,
            driver,
        })
    }

    pub(crate) fn require_storage(&self) -> Flow<&Storage> {
        self.storage
            .as_ref()
            .ok_or_else(|| Reason::TemplateError.fail("the strategy names no bucket"))
    }

    /// The database operator's object: the application itself, or the one that Cozystack's chart
    /// makes for it under `name`.
    pub(crate) fn cluster(&self, kind: &'static ApiResource, name: &str) -> Flow<Rc<Object>> {
        if (self.target.group(), &self.target.kind) == (&kind.group, &kind.kind) {
            return Ok(Rc::clone(&self.application));
        }
        let found = find(self.pass, self.job, self.driver, kind, name)?;
        found.filter(|it| it.metadata.deletion_timestamp.is_none()).ok_or_else(|| {
            Reason::ApplicationNotReady
                .wait(format!("there is no {}.{} {name}", kind.kind, kind.group))
        })
    }

    /// Saves these fields with the Backup, in the form that Cozystack reads.
    pub(crate) fn save(&self, backup: &mut Record, fields: &Value) {
        let head = json!({
            "apiVersion": format!("{GROUP}/v1alpha1"),
            "kind": format!("{}BackupSnapshot", self.driver.name()),
            "parameters": self.parameters,
        });
        backup.status.underlying_resources = Some(merged(head, fields));
    }
}

/// An object in the job's namespace. A restore also finds a cluster that an earlier one deleted.
fn find(
    pass: &Pass<'_>,
    job: &Job,
    driver: &dyn Driver,
    kind: &'static ApiResource,
    name: &str,
) -> Flow<Option<Rc<Object>>> {
    let key = Key::new(job.key.namespace.clone(), name);
    match (pass.get(kind, &key)?, driver.restorer()) {
        (None, Restorer::Rebuild(it))
            if job.mode == Mode::Restore
                && (&it.clusters.group, &it.clusters.kind) == (&kind.group, &kind.kind) =>
        {
            rebuild::left_undone(pass, it, &key)
        }
        (found, _) => Ok(found),
    }
}

fn application(
    pass: &Pass<'_>,
    job: &Job,
    driver: &dyn Driver,
    target: &Reference,
) -> Flow<Rc<Object>> {
    let (group, kind) = (target.group(), &target.kind);
    let missing = |what: String| Reason::ApplicationNotFound.fail(what);
    let resource = pass.discover(group, kind)?;
    let resource =
        resource.ok_or_else(|| missing(format!("the cluster has no kind {kind}.{group}")))?;
    let found = find(pass, job, driver, resource, &target.name)?;
    found.ok_or_else(|| missing(format!("the application {target} is not found")))
}

fn backup_values(job: &Job, name: &str, source: &Reference) -> Value {
    json!({
        "Name": name,
        "Namespace": job.key.namespace,
        "ApplicationRef": {"APIGroup": source.group(), "Kind": source.kind, "Name": source.name},
    })
}

/// Gives the platform's bucket its key in the namespace, and the endpoint that works from there.
fn connect(pass: &Pass<'_>, job: &Job, driver: &dyn Driver, mut storage: Storage) -> Flow<Storage> {
    if !storage.is_platforms() {
        return Ok(storage);
    }
    // A database operator finds a CA in the namespace's copy, if one is made.
    let can_be_given_ca = pass.settings.credentials.is_some() || !driver.names_its_storage();
    let uploader = driver.uploader();
    let asker = Asker {
        namespace: &job.key.namespace,
        created: job.object.metadata.creation_timestamp.unwrap_or(job.started),
        started: job.started,
        uploader: Uploader { takes_ca: uploader.takes_ca && can_be_given_ca, ..uploader },
    };
    route::admit(pass, &asker)?;
    if let Some(source) = credentials::project(pass, &job.key.namespace)? {
        storage.adopt(&source);
        let of_source = source.endpoint.map(|url| Address { url, ca: source.ca });
        storage.address = storage.address.or(of_source);
    }
    if let Some(address) = route::choose(pass, &asker)? {
        storage.route(address);
    }
    Ok(storage)
}
