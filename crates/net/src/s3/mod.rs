//! A client for one S3 bucket.
//!
//! `object_store` builds and signs the requests. Retries are made here, so that each attempt is
//! signed anew and a long transfer gets as many as a short one.

mod error;
mod transport;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use http::StatusCode;
use object_store::aws::{AmazonS3, AmazonS3Builder, Checksum};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::MultipartStore;
pub use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ListResult, ObjectStore, ObjectStoreExt, RetryConfig};
use secrecy::{ExposeSecret, SecretString};

pub use self::error::StoreError;
use self::transport::Transport;
use crate::digest::{Digest, Hasher};
use crate::http::http_client_builder;
use crate::redact::with_causes;
use crate::tls::parse_ca;
use crate::url::BaseUrl;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Bucket {
    pub endpoint: String,
    /// PEM. Without it, the system's CAs are trusted.
    pub ca: Option<String>,
    pub name: String,
    pub region: Option<String>,
    pub access_key: SecretString,
    pub secret_key: SecretString,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// How often a request is sent again after a broken connection, a stall, a 429 or a 5xx.
    pub retries: usize,
    /// How long a request may go without sending or receiving anything.
    pub stall_timeout: Duration,
    /// Goes with temporary credentials.
    pub session_token: Option<SecretString>,
}

impl Default for Options {
    fn default() -> Self {
        // A server says nothing while it joins the parts of a large object.
        Self { retries: 0, stall_timeout: Duration::from_mins(3), session_token: None }
    }
}

#[derive(Clone)]
pub struct Store {
    s3: AmazonS3,
    bucket: String,
    retries: usize,
}

impl Store {
    /// [`Self::open_with`] the default options, but for the number of retries.
    pub fn open(bucket: &Bucket, retries: usize) -> Result<Self, StoreError> {
        Self::open_with(bucket, &Options { retries, ..Options::default() })
    }

    /// Checks the settings. It sends nothing.
    pub fn open_with(bucket: &Bucket, options: &Options) -> Result<Self, StoreError> {
        let invalid = |setting: &str, cause: &dyn std::fmt::Display| {
            StoreError::Settings(format!("{setting}: {cause}"))
        };
        let (url, _) =
            BaseUrl::parse(&bucket.endpoint).map_err(|cause| invalid("endpoint", &cause))?;
        let ca = bucket.ca.as_ref().map(|pem| parse_ca(pem)).transpose();
        let client = http_client_builder(&url, ca.map_err(|cause| invalid("CA", &cause))?)
            .connect_timeout(CONNECT_TIMEOUT)
            .build()
            .map_err(|cause| invalid("CA", &with_causes(&cause)))?;

        // These become parts of a URL and of headers.
        let region = bucket.region.as_deref().unwrap_or("us-east-1");
        for (setting, text) in [("bucket", &*bucket.name), ("region", region)] {
            let is_allowed = |char: char| char.is_ascii_alphanumeric() || "-_.".contains(char);
            if !text.starts_with(|char: char| char.is_ascii_alphanumeric())
                || !text.chars().all(is_allowed)
            {
                return Err(invalid(setting, &"use letters, digits, dots and dashes"));
            }
        }
        let token = options.session_token.as_ref().map(ExposeSecret::expose_secret);
        let access_key = bucket.access_key.expose_secret();
        for (setting, text) in [("access key", access_key), ("session token", token.unwrap_or(""))]
        {
            if !text.chars().all(|char| char.is_ascii_graphic()) {
                return Err(invalid(setting, &"it holds a space or a control character"));
            }
        }

        let mut builder = AmazonS3Builder::new()
            .with_endpoint(url.to_string())
            .with_bucket_name(&bucket.name)
            .with_region(region)
            // Always both: without them the library asks a cloud's metadata address.
            .with_access_key_id(access_key)
            .with_secret_access_key(bucket.secret_key.expose_secret())
            // A bucket with Object Lock refuses an upload without a checksum. That header is
            // signed, so the payload needs no signature of its own.
            .with_checksum_algorithm(Checksum::SHA256)
            .with_unsigned_payload(true)
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_http_connector(Transport { client, stall_timeout: options.stall_timeout });
        if let Some(token) = token {
            builder = builder.with_token(token);
        }
        Ok(Self { s3: builder.build()?, bucket: bucket.name.clone(), retries: options.retries })
    }

    pub fn uri(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.bucket)
    }

    pub async fn size(&self, key: &str) -> Result<u64, StoreError> {
        let path = path(key)?;
        match self.retrying(|| self.s3.head(&path)).await {
            // An answer to HEAD has no body to say what was not found.
            Err(error)
                if matches!(error, StoreError::NotFound)
                    || error.status() == Some(StatusCode::NOT_FOUND) =>
            {
                Ok(self.get(key).await?.size)
            }
            answer => Ok(answer?.size),
        }
    }

    /// Starts to read an object.
    pub async fn get(&self, key: &str) -> Result<Download, StoreError> {
        let path = path(key)?;
        let object = match self.retrying(|| self.s3.get(&path)).await {
            Err(StoreError::NotFound) => return Err(self.confirm_missing(&path).await),
            answer => answer?,
        };
        Ok(Download {
            store: self.clone(),
            path,
            etag: object.meta.e_tag.clone(),
            size: object.meta.size,
            received: 0,
            hasher: Hasher::default(),
            chunks: object.into_stream(),
        })
    }

    /// Reads a small object into memory.
    pub async fn read(&self, key: &str, max_bytes: usize) -> Result<Vec<u8>, StoreError> {
        let (mut download, mut content) = (self.get(key).await?, Vec::new());
        while let Some(chunk) = download.next().await? {
            if content.len() + chunk.len() > max_bytes {
                return Err(StoreError::TooLarge(max_bytes));
            }
            content.extend_from_slice(&chunk);
        }
        Ok(content)
    }

    /// Reads the whole object.
    pub async fn digest(&self, key: &str) -> Result<Digest, StoreError> {
        let mut download = self.get(key).await?;
        while download.next().await?.is_some() {}
        Ok(download.digest())
    }

    /// The names of the objects and folders directly in a folder.
    pub async fn names(&self, folder: &str) -> Result<Vec<String>, StoreError> {
        let listing = self.list(folder).await?;
        let objects = listing.objects.into_iter().map(|object| object.location);
        let paths = objects.chain(listing.common_prefixes);
        Ok(paths.filter_map(|path| path.filename().map(str::to_owned)).collect())
    }

    /// The key and size of every object below a folder, at any depth.
    pub async fn keys(&self, folder: &str) -> Result<Vec<(String, u64)>, StoreError> {
        let folder = path(folder)?;
        let list = || {
            let objects = self.s3.list(Some(&folder));
            objects.map_ok(|object| (object.location.into(), object.size)).try_collect()
        };
        self.retrying(list).await
    }

    /// The bytes of all objects in the bucket, by the group that each key is in, if any.
    pub async fn sizes_by(
        &self,
        group: fn(&str) -> Option<&str>,
    ) -> Result<BTreeMap<String, u64>, StoreError> {
        let add = |mut sizes: BTreeMap<String, u64>, object: object_store::ObjectMeta| {
            if let Some(group) = group(object.location.as_ref()) {
                let size = sizes.entry(group.to_owned()).or_default();
                *size = size.saturating_add(object.size);
            }
            std::future::ready(Ok(sizes))
        };
        self.retrying(|| self.s3.list(None).try_fold(BTreeMap::new(), add)).await
    }

    /// The Unix time at which an object directly in a folder was last written.
    pub async fn last_written(&self, folder: &str) -> Result<Option<i64>, StoreError> {
        let objects = self.list(folder).await?.objects;
        Ok(objects.iter().map(|object| object.last_modified.timestamp()).max())
    }

    /// An object that does not exist counts as deleted.
    pub async fn delete(&self, key: &str) -> Result<(), StoreError> {
        let path = path(key)?;
        match self.retrying(|| self.s3.delete(&path)).await {
            Err(StoreError::NotFound) => match self.confirm_missing(&path).await {
                StoreError::NotFound => Ok(()),
                error => Err(error),
            },
            answer => answer,
        }
    }

    pub async fn put(&self, key: &str, content: Vec<u8>) -> Result<(), StoreError> {
        let (path, content) = (path(key)?, Bytes::from(content));
        self.retrying(|| self.s3.put(&path, content.clone().into())).await.map(drop)
    }

    /// Starts a multipart upload.
    pub async fn start_upload(&self, key: &str) -> Result<Upload, StoreError> {
        let path = path(key)?;
        let id = self.retrying(|| self.s3.create_multipart(&path)).await?;
        Ok(Upload { store: self.clone(), path, id })
    }

    async fn list(&self, folder: &str) -> Result<ListResult, StoreError> {
        let folder = path(folder)?;
        self.retrying(|| self.s3.list_with_delimiter(Some(&folder))).await
    }

    /// Some servers say `NoSuchKey` when it is the bucket that is missing. A listing tells.
    async fn confirm_missing(&self, path: &Path) -> StoreError {
        let options = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
        match self.retrying(|| self.s3.list_paginated(Some(path.as_ref()), options.clone())).await {
            // Credentials that may not list have only the server's first word to go by.
            Ok(_) | Err(StoreError::Denied(_)) => StoreError::NotFound,
            Err(error) => error,
        }
    }

    async fn retrying<T, Request>(&self, request: impl Fn() -> Request) -> Result<T, StoreError>
    where
        Request: Future<Output = object_store::Result<T>>,
    {
        let mut failures = 0;
        loop {
            match request().await {
                Ok(answer) => return Ok(answer),
                Err(error) => self.back_off(error.into(), &mut failures).await?,
            }
        }
    }

    /// Waits before the next attempt, or returns the error if there is to be none.
    async fn back_off(&self, error: StoreError, failures: &mut usize) -> Result<(), StoreError> {
        if !error.is_transient() || *failures >= self.retries {
            return Err(error);
        }
        // The jitter keeps clients that failed together from coming back together.
        tokio::time::sleep(retry_delay(*failures).mul_f64(1.0 + fastrand::f64() / 4.0)).await;
        *failures += 1;
        Ok(())
    }
}

fn retry_delay(failures: usize) -> Duration {
    (FIRST_RETRY_DELAY * (1 << failures.min(16))).min(MAX_RETRY_DELAY)
}

/// An object that is being read. After a broken connection it resumes where it stopped.
pub struct Download {
    store: Store,
    path: Path,
    etag: Option<String>,
    size: u64,
    received: u64,
    hasher: Hasher,
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
}

impl Download {
    /// Each call has the store's full number of retries, so only a lack of progress ends them.
    pub async fn next(&mut self) -> Result<Option<Bytes>, StoreError> {
        let mut failures = 0;
        loop {
            match self.chunks.try_next().await {
                Ok(chunk) => {
                    return Ok(chunk.inspect(|chunk| {
                        self.hasher.update(chunk);
                        self.received += chunk.len() as u64;
                    }));
                }
                Err(_) if self.received == self.size => return Ok(None),
                // Without an ETag, the rest could come from another object.
                Err(error) if self.etag.is_none() => return Err(error.into()),
                Err(error) => self.store.back_off(error.into(), &mut failures).await?,
            }
            self.resume().await?;
        }
    }

    async fn resume(&mut self) -> Result<(), StoreError> {
        let options = GetOptions {
            range: (self.received > 0).then_some(GetRange::Offset(self.received)),
            if_match: self.etag.clone(),
            ..GetOptions::default()
        };
        let Self { store, path, .. } = self;
        let rest = store.retrying(|| store.s3.get_opts(path, options.clone())).await?;
        // Not every server obeys If-Match.
        if rest.meta.e_tag != self.etag {
            return Err(StoreError::Replaced);
        }
        self.chunks = rest.into_stream();
        Ok(())
    }

    /// The size and checksum of what has been read.
    pub fn digest(self) -> Digest {
        self.hasher.finish()
    }
}

/// A multipart upload. The object appears only when it is completed.
#[derive(Clone)]
pub struct Upload {
    store: Store,
    path: Path,
    id: String,
}

impl Upload {
    /// The first part has the index 0.
    pub async fn put_part(&self, index: usize, content: Bytes) -> Result<PartId, StoreError> {
        let Self { store, path, id } = self;
        store.retrying(|| store.s3.put_part(path, id, index, content.clone().into())).await
    }

    pub async fn complete(&self, parts: &[PartId]) -> Result<(), StoreError> {
        let Self { store, path, id } = self;
        store.retrying(|| store.s3.complete_multipart(path, id, parts.to_vec())).await.map(drop)
    }

    pub async fn abort(&self) -> Result<(), StoreError> {
        let Self { store, path, id } = self;
        store.retrying(|| store.s3.abort_multipart(path, id)).await
    }
}

fn path(key: &str) -> Result<Path, StoreError> {
    Path::parse(key).ok().filter(|path| !path.as_ref().is_empty()).ok_or_else(|| {
        StoreError::Settings("key: it is empty, or has an empty, `.` or `..` segment".to_owned())
    })
}
