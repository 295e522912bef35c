//! The operator's own requests to the bucket.

use std::time::Duration;

use jiff::Timestamp;
use tenantry_net::s3::{Bucket, Store, StoreError};
use tenantry_net::with_causes;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::store::{Access, Look, Sight};

const RETRIES: usize = 1;
const REQUEST: Duration = Duration::from_secs(20);
const WHOLE_OBJECT: Duration = Duration::from_hours(6);
/// How long a pass waits for a whole object before it leaves the read to go on by itself.
const PATIENCE: Duration = Duration::from_secs(2);

/// A read of a whole object that outlasts its pass. It ends when it is dropped.
pub(super) struct Reading {
    of: (Access, Look),
    task: JoinSet<Sight>,
}

pub(super) async fn look(access: &Access, look: &Look, reading: &mut Option<Reading>) -> Sight {
    if !matches!(look, Look::Digest(_)) {
        return see(access, look).await;
    }
    let wanted = (access.clone(), look.clone());
    let mut own = reading.take().filter(|it| it.of == wanted).unwrap_or_else(|| {
        let (mut task, (access, look)) = (JoinSet::new(), wanted.clone());
        // It only reads, so it needs no fence.
        task.spawn(async move { see(&access, &look).await });
        Reading { of: wanted, task }
    });
    match timeout(PATIENCE, own.task.join_next()).await {
        Ok(Some(Ok(sight))) => sight,
        Ok(_) => Sight::Unreachable("the read was cut short".to_owned()),
        Err(_) => {
            *reading = Some(own);
            Sight::StillReading
        }
    }
}

async fn see(access: &Access, look: &Look) -> Sight {
    let deadline = if matches!(look, Look::Digest(_)) { WHOLE_OBJECT } else { REQUEST };
    let request = |store: Store| async move {
        let seen = match look {
            Look::Size(key) => {
                store.size(key).await.map(|size| Sight::Object { size, checksum: None })
            }
            Look::Digest(key) => {
                let digest = store.digest(key).await;
                digest.map(|it| Sight::Object { size: it.size_bytes, checksum: Some(it.checksum) })
            }
            Look::LastWritten(folder) => store.last_written(folder).await.map(|second| {
                second
                    .and_then(|it| Timestamp::from_second(it).ok())
                    .map_or(Sight::Missing, Sight::Written)
            }),
            Look::Names(folder) => store.names(folder).await.map(Sight::Names),
        };
        if matches!(seen, Err(StoreError::NotFound)) { Ok(Sight::Missing) } else { seen }
    };
    first_answer(access, deadline, request).await.unwrap_or_else(Sight::Unreachable)
}

pub(super) async fn remove(access: &Access, key: &str) -> Result<(), String> {
    first_answer(access, REQUEST, |store| async move { store.delete(key).await }).await
}

/// The error is fit for a tenant. The log has the rest.
async fn first_answer<T, Request: Future<Output = Result<T, StoreError>>>(
    access: &Access,
    deadline: Duration,
    request: impl Fn(Store) -> Request,
) -> Result<T, String> {
    let mut cause = String::new();
    for address in &access.addresses {
        let bucket = Bucket {
            endpoint: address.url.to_string(),
            ca: address.ca.clone(),
            name: access.bucket.clone(),
            region: access.region.clone(),
            access_key: access.access_key.clone(),
            secret_key: access.secret_key.clone(),
        };
        let result = match Store::open(&bucket, RETRIES) {
            Ok(store) => timeout(deadline, request(store)).await,
            Err(error) => Ok(Err(error)),
        };
        let detail;
        (cause, detail) = match result {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => (error.to_string(), with_causes(&error)),
            Err(elapsed) => {
                ("the S3 server did not answer in time".to_owned(), elapsed.to_string())
            }
        };
        tracing::warn!(endpoint = %address.url, bucket = access.bucket, error = detail, "cannot use the bucket");
    }
    Err(cause)
}
