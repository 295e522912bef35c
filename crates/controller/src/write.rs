//! The one place where tenantry changes a cluster.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{ApiResource, DynamicObject, Request, Resource};
use serde_json::Value;

use crate::error::{ApiError, Retry};
use crate::fence::Fence;
use crate::metrics::{Counters, Metrics};
use crate::object::{Key, Object};

const FIELD_MANAGER: &str = "tenantry";
const STRICT: &str = "fieldValidation=Strict";
const TIMEOUT: Duration = Duration::from_secs(20);

/// A change that a controller has decided on.
#[derive(Clone, PartialEq)]
pub struct Write {
    pub resource: &'static ApiResource,
    pub key: Key,
    pub action: Action,
    /// What logs and `--dry-run` say about it. The body itself may hold secrets and is never shown.
    pub summary: String,
}

#[derive(Clone, PartialEq)]
pub enum Action {
    Create(Value),
    /// The body's `metadata.resourceVersion` makes it fail if the object has changed since.
    Replace(Value),
    /// A JSON merge patch.
    Merge(Value),
    /// A JSON merge patch of the status subresource.
    MergeStatus(Value),
    /// Deletes exactly the object that was seen, not one that has changed or replaced it.
    Delete {
        uid: Arc<str>,
        resource_version: String,
    },
}

impl Action {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Create(_) => "create",
            Self::Replace(_) => "update",
            Self::Merge(_) | Self::MergeStatus(_) => "patch",
            Self::Delete { .. } => "delete",
        }
    }
}

impl Write {
    fn secret_values(&self) -> impl Iterator<Item = &str> {
        let data = match &self.action {
            Action::Create(body) | Action::Replace(body) | Action::Merge(body) => body.get("data"),
            Action::MergeStatus(_) | Action::Delete { .. } => None,
        };
        let data = data.filter(|_| self.resource.kind == "Secret").and_then(Value::as_object);
        data.into_iter().flat_map(|data| data.values().filter_map(Value::as_str))
    }
}

impl std::fmt::Debug for Write {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { resource, key, action, summary } = self;
        write!(formatter, "{} {} {key}: {summary}", action.verb(), resource.kind)
    }
}

#[derive(Clone)]
pub struct Writer {
    client: Client,
    dry_run: bool,
    fence: Fence,
    writes: Counters<3>,
}

impl Writer {
    pub(crate) fn new(client: Client, dry_run: bool, fence: Fence, metrics: &Metrics) -> Self {
        let writes = metrics.labelled(
            "api_writes",
            ["resource", "verb", "result"],
            "Writes to the API server: ok, outdated, refused, failed or dry_run",
        );
        Self { client, dry_run, fence, writes }
    }

    /// For the Lease itself.
    pub(crate) fn unfenced(&self) -> Self {
        Self { fence: Fence::open(), ..self.clone() }
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// Sends a write, and logs and counts its result. A dry run sends nothing, so it needs no
    /// permission to write.
    pub async fn send(&self, write: &Write) -> Result<(), ApiError> {
        self.deliver(write, request_for(write)).await
    }

    /// Like [`Self::send`], but a field that the kind lacks is refused in place of being dropped.
    pub async fn send_strictly(&self, write: &Write) -> Result<(), ApiError> {
        self.deliver(write, request_with(write, STRICT)).await
    }

    /// Has the API server validate and admit a write, strictly, and store nothing.
    pub async fn server_dry_run(&self, write: &Write) -> Result<(), ApiError> {
        // Even this needs the permission to write. A deletion would not read the option.
        if self.dry_run || matches!(write.action, Action::Delete { .. }) {
            return Ok(());
        }
        let result = self.request(request_with(write, &format!("{STRICT}&dryRun=All"))).await;
        result.map(drop).map_err(|error| error.redact(write.secret_values()))
    }

    async fn deliver(&self, write: &Write, request: BuiltRequest) -> Result<(), ApiError> {
        let (verb, kind) = (write.action.verb(), write.resource.kind.as_str());
        let (object, summary) = (&write.key, write.summary.as_str());
        let count = |result| {
            let resource = write.resource.plural.as_str();
            self.writes.of([resource, verb, result]).inc();
        };
        if self.dry_run {
            tracing::info!(verb, kind, %object, summary, "dry run: would write");
            count("dry_run");
            return Ok(());
        }
        let result = self.request(request).await.map(drop);
        // An admission policy may quote the object that it refuses.
        let result = result.map_err(|error| error.redact(write.secret_values()));
        match &result {
            Ok(()) => {
                tracing::debug!(verb, kind, %object, summary, "wrote");
                count("ok");
            }
            Err(error) if error.retry == Retry::Conflict => {
                tracing::debug!(verb, kind, %object, %error, "the object had changed");
                count("outdated");
            }
            Err(error) => {
                tracing::warn!(verb, kind, %object, %error, "a write failed");
                count(if error.retry == Retry::Later { "refused" } else { "failed" });
            }
        }
        result
    }

    /// Reads one object past any cache, for a write that depends on something not worth watching.
    pub async fn get(&self, resource: &ApiResource, key: &Key) -> Result<Option<Object>, ApiError> {
        match self.request(collection(resource, key).get(&key.name, &GetParams::default())).await {
            Ok(text) => Ok(Some(serde_json::from_str(&text).map_err(kube::Error::SerdeError)?)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// For reads that [`Self::get`] does not cover. Writes must go through [`Self::send`].
    pub fn client(&self) -> &Client {
        &self.client
    }

    async fn request(&self, request: BuiltRequest) -> Result<String, ApiError> {
        let answer = self.client.request_text(request.map_err(kube::Error::BuildRequest)?);
        Ok(tokio::time::timeout(TIMEOUT, self.fence.guard(answer))
            .await
            .map_err(|_| ApiError::timed_out())??)
    }
}

type BuiltRequest = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

fn collection(resource: &ApiResource, key: &Key) -> Request {
    Request::new(DynamicObject::url_path(resource, key.scope()))
}

fn request_with(write: &Write, options: &str) -> BuiltRequest {
    let mut request = request_for(write)?;
    // A deletion has no query, and no fields.
    if !matches!(write.action, Action::Delete { .. }) {
        let uri = format!("{}&{options}", request.uri()).parse::<http::Uri>();
        *request.uri_mut() =
            uri.map_err(|error| kube::core::request::Error::BuildRequest(error.into()))?;
    }
    Ok(request)
}

fn request_for(write: &Write) -> BuiltRequest {
    let (collection, name) = (collection(write.resource, &write.key), &write.key.name);
    let field_manager = || Some(FIELD_MANAGER.to_owned());
    let post = PostParams { field_manager: field_manager(), ..PostParams::default() };
    let patch = PatchParams { field_manager: field_manager(), ..PatchParams::default() };
    match &write.action {
        Action::Create(body) => collection.create(&post, body.to_string().into()),
        Action::Replace(body) => collection.replace(name, &post, body.to_string().into()),
        Action::Merge(body) => collection.patch(name, &patch, &Patch::Merge(body)),
        Action::MergeStatus(body) => {
            collection.patch_subresource("status", name, &patch, &Patch::Merge(body))
        }
        Action::Delete { uid, resource_version } => {
            let seen = Preconditions {
                uid: Some(uid.to_string()),
                resource_version: Some(resource_version.clone()),
            };
            collection.delete(name, &DeleteParams::background().preconditions(seen))
        }
    }
}
