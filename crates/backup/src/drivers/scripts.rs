//! Kafka, Rabbitmq and Redis: Job strategies under kinds of their own, whose script stores one
//! object at a key that it is given.
//!
//! Their templates have a third mode, `cleanup`, which is never run: tenantry deletes the object.

use async_trait::async_trait;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde_json::{Value, json};
use tenantry_agent::Report;
use tenantry_controller::Object;

use super::driver::{Child, Driver, FindData, Info, Progress, RestoreByChild, Restorer};
use super::inputs::JobInputs;
use super::job::{self, PodDriver};
use crate::api::fields::Fields;
use crate::api::keys::split_uri;
use crate::api::kinds::{self, Kind};
use crate::api::{Reader, Reason, Record, Result, strategies, template};
use crate::storage::route::Uploader;
use crate::storage::{Destination, Layout, Location};

/// Where Cozystack's own Backups record their object.
const REDIS_OBJECT: &str = "redis.strategy.backups.cozystack.io/object";

static KAFKAS: Kind = Kind::new(|| kinds::strategy("Kafka", "kafkas"));
static RABBITMQS: Kind = Kind::new(|| kinds::strategy("Rabbitmq", "rabbitmqs"));
static REDISES: Kind = Kind::new(|| kinds::strategy("Redis", "redis"));

pub(super) static KAFKA: Script = script(&KAFKAS, strategies::Kafka::crd, key_in_uri);
pub(super) static RABBITMQ: Script = script(&RABBITMQS, strategies::Rabbitmq::crd, key_in_uri);
pub(super) static REDIS: Script = script(&REDISES, strategies::Redis::crd, |_, values| {
    let parts = ["/Release/Namespace", "/Release/Name", "/BackupName"];
    Ok(parts.map(|part| values.text(part).unwrap_or_default()).join("/") + ".rdb")
});

pub(super) struct Script(PodDriver);

const fn script(
    strategies: &'static Kind,
    crd: fn() -> CustomResourceDefinition,
    object_key: fn(&Object, &Value) -> Result<String>,
) -> Script {
    // Cozystack's scripts trust only their image's CAs.
    let uploader = Uploader { name: "the strategy's curl", takes_ca: false };
    Script(PodDriver(Info {
        uploader,
        object_key: Some(object_key),
        ..job::info(strategies, crd, "")
    }))
}

fn key_in_uri(strategy: &Object, values: &Value) -> Result<String> {
    let fault = |cause: &dyn std::fmt::Display| {
        Reason::TemplateError.fail(format!("the strategy's spec.artifactURITemplate: {cause}"))
    };
    let uri = template::render(strategy.at("/spec/artifactURITemplate"), values);
    let uri = uri.map_err(|error| fault(&error))?;
    let (_, key) =
        uri.as_str().and_then(split_uri).ok_or_else(|| fault(&"expected s3://BUCKET/KEY"))?;
    Ok(key.to_owned())
}

impl Driver for Script {
    fn info(&self) -> &Info {
        self.0.info()
    }

    fn back_up(&self, job: &JobInputs<'_>, backup: &mut Record) -> Result<Child> {
        if job.application.condition("Ready").is_some_and(|ready| ready["status"] == "False") {
            return Err(Reason::ApplicationNotReady.wait(format!("{} is not Ready", job.target)));
        }
        Ok(with_endpoint(self.0.back_up(job, backup)?, job))
    }

    fn backup_progress(&self, child: &Object) -> Progress {
        self.0.backup_progress(child)
    }

    fn complete(&self, child: &Object, reports: &[Report], backup: &mut Record) -> Result<()> {
        self.0.complete(child, reports, backup)
    }

    fn location(&self, backup: &Record) -> Result<Option<Location>> {
        let (None, Some(key)) = (backup.uri(), backup.metadata(REDIS_OBJECT)) else {
            return self.0.location(backup);
        };
        let layout = Layout::Object { size: None, checksum: None };
        Ok(Some(Location { bucket: None, key: backup.prefix()?.key(key)?, layout }))
    }

    fn restorer(&self) -> Restorer<'_> {
        Restorer::Child(self)
    }

    fn finder(&self) -> Option<&dyn FindData> {
        self.0.finder()
    }
}

#[async_trait(?Send)]
impl RestoreByChild for Script {
    fn restore_kind(&self) -> &'static Kind {
        self.0.restore_kind()
    }

    async fn restore(
        &self,
        api: Reader<'_>,
        job: &JobInputs<'_>,
        backup: &Record,
    ) -> Result<Child> {
        Ok(with_endpoint(self.0.restore(api, job, backup).await?, job))
    }

    fn restore_progress(&self, child: &Object) -> Progress {
        self.0.restore_progress(child)
    }
}

/// The scripts put `https://` before an endpoint that has no scheme, as the one in the copy has not.
fn with_endpoint(mut child: Child, job: &JobInputs<'_>) -> Child {
    let Some(endpoint) = job.destination.as_ref().and_then(Destination::endpoint) else {
        return child;
    };
    let containers = child.body.pointer_mut("/spec/template/spec/containers");
    let lists = containers.and_then(Value::as_array_mut).into_iter().flatten();
    for variable in lists.filter_map(|container| container.get_mut("env")?.as_array_mut()).flatten()
    {
        let value = match variable.text("/name") {
            Some("S3_ENDPOINT") => endpoint.as_str(),
            Some("S3_FORCE_PATH_STYLE") => "true",
            _ => continue,
        };
        *variable = json!({"name": variable["name"], "value": value});
    }
    child
}
