//! The operator's own requests to the bucket.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tenantry_gateway::prefixes::{self, OPERATOR_PREFIX};
use tenantry_net::s3::{self, Store, StoreError};
use tenantry_net::with_causes;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::access::Access;
use crate::api::keys::ObjectKey;
use crate::api::{Cause, Reason, Result, Stop};

const RETRIES: usize = 1;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// Short, as a tenant's credentials and the end of its job wait for it.
const RECORD_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DELETES_AT_ONCE: usize = 16;
const CHECKSUM_TIMEOUT: Duration = Duration::from_hours(6);
/// How long a reconcile waits for a checksum before it leaves the read to go on in the background.
const CHECKSUM_WAIT: Duration = Duration::from_secs(2);

/// `Ok(None)` if the bucket does not have it, and an error if that is not known.
pub(super) type Answer<T> = Result<Option<T>, Cause>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ObjectInfo {
    pub size: u64,
    /// Only if the whole object was read.
    pub checksum: Option<String>,
}

/// Holds a read of a whole object from one reconcile to the next. Dropping it ends the read.
#[derive(Default)]
pub(crate) struct ChecksumRead(RefCell<Option<RunningRead>>);

struct RunningRead {
    object: (Access, String),
    task: JoinSet<Answer<ObjectInfo>>,
}

impl ChecksumRead {
    pub(crate) fn is_running(&self) -> bool {
        self.0.borrow().is_some()
    }
}

/// The bucket that holds one application's backups, or the reason why the operator has no access.
pub(crate) struct Bucket(Result<Access, Cause>);

impl Bucket {
    /// Fails only if the API server did not answer.
    pub(crate) fn new(access: Result<Option<Access>>) -> Result<Self> {
        let access = match access {
            Ok(access) => access.ok_or_else(|| {
                "the operator has not been given the bucket's endpoint, name and key".to_owned()
            }),
            Err(stop) if stop.is_api_error() => return Err(stop),
            Err(Stop::Wait(cause)) if cause.reason == Reason::StoreUnreachable => {
                return Ok(Self(Err(cause)));
            }
            Err(stop) => Err(stop.into_cause().message),
        };
        Ok(Self(access.map_err(|message| Reason::StoreNotConfigured.because(message))))
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.0.as_ref().ok().map(|access| access.bucket.as_str())
    }

    /// The objects and folders directly in a folder; `None` if that is not known.
    pub(crate) async fn names(&self, folder: &ObjectKey) -> Option<Vec<String>> {
        self.list(folder.as_str()).await.ok().map(Option::unwrap_or_default)
    }

    /// When an object directly in a folder was last written; `None` if none is known to be there.
    pub(crate) async fn last_written(&self, folder: &ObjectKey) -> Option<Timestamp> {
        let request = |store: Store| async move { store.last_written(folder.as_str()).await };
        let second = send(self.0.as_ref().ok()?, REQUEST_TIMEOUT, request).await.ok()???;
        Timestamp::from_second(second).ok()
    }

    /// Whether the bucket has the object. An error if it does not say.
    pub(crate) async fn has(&self, key: &ObjectKey) -> Result<bool, Cause> {
        Ok(self.head(key).await?.is_some_and(|object| object.size > 0))
    }

    /// The keys of all objects below a folder. An error if the bucket does not say.
    pub(crate) async fn keys(&self, folder: &ObjectKey) -> Result<Vec<String>, Cause> {
        let objects = self.access()?.objects(&folder.as_folder()).await?;
        Ok(objects.into_iter().map(|(key, _)| key).collect())
    }

    pub(crate) async fn read(&self, key: &str, max_bytes: usize) -> Answer<Vec<u8>> {
        let request = |store: Store| async move { store.read(key, max_bytes).await };
        send(self.access()?, REQUEST_TIMEOUT, request).await
    }

    /// `None` if the object is not known to be there.
    pub(crate) async fn size(&self, key: &ObjectKey) -> Option<u64> {
        Some(self.head(key).await.ok()??.size)
    }

    pub(crate) fn access(&self) -> Result<&Access, Cause> {
        self.0.as_ref().map_err(Cause::clone)
    }

    pub(super) async fn list(&self, folder: &str) -> Answer<Vec<String>> {
        send(self.access()?, REQUEST_TIMEOUT, |store| async move { store.names(folder).await })
            .await
    }

    pub(super) async fn head(&self, key: &ObjectKey) -> Answer<ObjectInfo> {
        let request = |store: Store| async move { store.size(key.as_str()).await };
        let size = send(self.access()?, REQUEST_TIMEOUT, request).await?;
        Ok(size.map(|size| ObjectInfo { size, checksum: None }))
    }

    /// Reads the whole object. `None` while that is still going on.
    pub(super) async fn checksum(
        &self,
        key: &ObjectKey,
        slot: &ChecksumRead,
    ) -> Option<Answer<ObjectInfo>> {
        let object = match self.access() {
            Ok(access) => (access.clone(), key.as_str().to_owned()),
            Err(cause) => return Some(Err(cause)),
        };
        let earlier = slot.0.take().filter(|running| running.object == object);
        let mut running = earlier.unwrap_or_else(|| {
            let mut task = JoinSet::new();
            // It only reads, so it needs no fence.
            task.spawn(read_whole(object.0.clone(), object.1.clone()));
            RunningRead { object, task }
        });
        match timeout(CHECKSUM_WAIT, running.task.join_next()).await {
            Ok(Some(Ok(answer))) => Some(answer),
            Ok(_) => Some(Err(unreachable("the read was cut short"))),
            Err(_) => {
                slot.0.replace(Some(running));
                None
            }
        }
    }
}

/// Requests for keys that no Backup has supplied: the operator's own records, and whole prefixes.
impl Access {
    /// `None` if there is no such object.
    pub(super) async fn get(&self, key: &str, max_bytes: usize) -> Answer<Vec<u8>> {
        send(self, RECORD_TIMEOUT, |store| async move { store.read(key, max_bytes).await }).await
    }

    pub(super) async fn put(&self, key: &str, content: &[u8]) -> Result<(), Cause> {
        let request = |store: Store| async move { store.put(key, content.to_vec()).await };
        send(self, RECORD_TIMEOUT, request).await?.ok_or_else(no_bucket)
    }

    /// The key and size of each object below a folder.
    pub(crate) async fn objects(&self, folder: &str) -> Result<Vec<(String, u64)>, Cause> {
        let store = self.connect().await?;
        store.keys(folder).await.map_err(|error| unreachable(&error.to_string()))
    }

    /// The bytes under each namespace's prefixes.
    pub(crate) async fn sizes(&self) -> Result<BTreeMap<String, u64>, Cause> {
        let store = self.connect().await?;
        store.sizes_by(prefixes::owner).await.map_err(|error| unreachable(&error.to_string()))
    }

    pub(crate) async fn delete(&self, keys: &[String]) -> Result<(), Cause> {
        let store = self.connect().await?;
        let deletes = stream::iter(keys).map(|key| store.delete(key));
        let result = deletes.buffer_unordered(MAX_DELETES_AT_ONCE).try_collect::<()>().await;
        result.map_err(|error| unreachable(&error.to_string()))
    }

    /// A client for the first endpoint that answers, for work that may take long.
    pub(crate) async fn connect(&self) -> Result<Store, Cause> {
        let request =
            |store: Store| async move { store.names(OPERATOR_PREFIX).await.map(|_| store) };
        send(self, RECORD_TIMEOUT, request).await?.ok_or_else(no_bucket)
    }
}

fn no_bucket() -> Cause {
    unreachable("it was not found")
}

async fn read_whole(access: Access, key: String) -> Answer<ObjectInfo> {
    let key = key.as_str();
    let request = |store: Store| async move { store.digest(key).await };
    let digest = send(&access, CHECKSUM_TIMEOUT, request).await?;
    Ok(digest.map(|digest| ObjectInfo { size: digest.size_bytes, checksum: Some(digest.checksum) }))
}

/// Tries each endpoint until one answers. The error is fit for a tenant; the log has the rest.
async fn send<T, Request: Future<Output = Result<T, StoreError>>>(
    access: &Access,
    limit: Duration,
    request: impl Fn(Store) -> Request,
) -> Answer<T> {
    let mut message = String::new();
    for address in &access.addresses {
        let bucket = s3::Bucket {
            endpoint: address.url.to_string(),
            ca: address.ca.clone(),
            name: access.bucket.clone(),
            region: access.region.clone(),
            access_key: access.access_key.clone(),
            secret_key: access.secret_key.clone(),
        };
        let result = match Store::open(&bucket, RETRIES) {
            Ok(store) => timeout(limit, request(store)).await,
            Err(error) => Ok(Err(error)),
        };
        let detail;
        (message, detail) = match result {
            Ok(Ok(answer)) => return Ok(Some(answer)),
            Ok(Err(StoreError::NotFound)) => return Ok(None),
            Ok(Err(error)) => (error.to_string(), with_causes(&error)),
            Err(elapsed) => {
                ("the S3 server did not answer in time".to_owned(), elapsed.to_string())
            }
        };
        tracing::warn!(endpoint = %address.url, bucket = access.bucket, error = detail, "cannot use the bucket");
    }
    Err(unreachable(&message))
}

fn unreachable(detail: &str) -> Cause {
    Reason::StoreUnreachable.because(format!("the operator cannot read the bucket: {detail}"))
}
