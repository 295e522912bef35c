//! One S3 bucket.

use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::client::{HttpClient, HttpConnector, HttpError};
use object_store::path::Path;
use object_store::{ClientOptions, MultipartUpload, ObjectStore, ObjectStoreExt, RetryConfig};
use secrecy::{ExposeSecret, SecretString};

use crate::digest::{Digest, Hasher};
use crate::http::http_client_builder;
use crate::redact::with_causes;
use crate::tls::parse_ca;
use crate::url::BaseUrl;

const CONNECT: Duration = Duration::from_secs(5);
/// How long a request may go without any answer. Joining the parts of a large object is slow.
const SILENCE: Duration = Duration::from_mins(3);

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

/// The text names no host. The source, which is for logs, may.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the bucket's settings are unusable: {0}")]
    Settings(String),
    #[error("the object or its bucket does not exist")]
    NotFound,
    #[error("the S3 server refused the credentials")]
    Denied(#[source] Box<object_store::Error>),
    #[error("the connection to the S3 server failed")]
    Unreachable(#[source] Box<object_store::Error>),
    #[error("the S3 server answered with an error")]
    Failed(#[source] Box<object_store::Error>),
}

impl From<object_store::Error> for StoreError {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        let is_transport = |error: &(dyn std::error::Error + 'static)| {
            std::iter::successors(Some(error), |it| it.source())
                .any(<dyn std::error::Error>::is::<HttpError>)
        };
        match error {
            NotFound { .. } => Self::NotFound,
            PermissionDenied { .. } | Unauthenticated { .. } => Self::Denied(error.into()),
            _ if is_transport(&error) => Self::Unreachable(error.into()),
            _ => Self::Failed(error.into()),
        }
    }
}

#[derive(Clone)]
pub struct Store {
    s3: AmazonS3,
    bucket: String,
}

/// An object on its way in.
pub struct Incoming {
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    hasher: Hasher,
}

impl Incoming {
    pub async fn next(&mut self) -> Result<Option<Bytes>, StoreError> {
        Ok(self.chunks.try_next().await?.inspect(|chunk| self.hasher.update(chunk)))
    }

    /// Of what has arrived.
    pub fn digest(self) -> Digest {
        self.hasher.finish()
    }
}

#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

impl Store {
    /// A request that fails on the way, or with a 5xx, is sent again up to `retries` times.
    pub fn open(bucket: &Bucket, retries: usize) -> Result<Self, StoreError> {
        let unusable = |what: &str, why: &dyn std::fmt::Display| {
            StoreError::Settings(format!("{what}: {why}"))
        };
        let (url, _) =
            BaseUrl::parse(&bucket.endpoint).map_err(|why| unusable("endpoint", &why))?;
        let ca = bucket.ca.as_ref().map(|pem| parse_ca(pem)).transpose();
        let client = http_client_builder(&url, ca.map_err(|why| unusable("CA", &why))?)
            .connect_timeout(CONNECT)
            .read_timeout(SILENCE)
            .build()
            .map_err(|why| unusable("CA", &with_causes(&why)))?;

        // These become parts of a URL and of headers.
        let region = bucket.region.as_deref().unwrap_or("us-east-1");
        let is_word = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if let Some((what, _)) =
            [("bucket", &*bucket.name), ("region", region)].iter().find(|it| !is_word(it.1))
        {
            return Err(unusable(what, &"use letters, digits, dots and dashes"));
        }
        if !bucket.access_key.expose_secret().chars().all(|c| c.is_ascii_graphic()) {
            return Err(unusable("access key", &"it holds a space or a control character"));
        }

        let s3 = AmazonS3Builder::new()
            .with_endpoint(url.to_string())
            .with_bucket_name(&bucket.name)
            .with_region(region)
            // Always both: without them the library asks a cloud's metadata address.
            .with_access_key_id(bucket.access_key.expose_secret())
            .with_secret_access_key(bucket.secret_key.expose_secret())
            // Content is checked from end to end by its SHA-256, so one pass over it is enough.
            .with_unsigned_payload(true)
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig {
                max_retries: retries,
                retry_timeout: 2 * SILENCE,
                ..RetryConfig::default()
            })
            .with_http_connector(Connector(client))
            .build()?;
        Ok(Self { s3, bucket: bucket.name.clone() })
    }

    pub fn uri(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.bucket)
    }

    pub async fn size(&self, key: &str) -> Result<u64, StoreError> {
        Ok(self.s3.head(&path(key)?).await?.size)
    }

    /// Reads the whole object.
    pub async fn digest(&self, key: &str) -> Result<Digest, StoreError> {
        let mut object = self.get(key).await?;
        while object.next().await?.is_some() {}
        Ok(object.digest())
    }

    /// The names of the objects and folders directly in a folder.
    pub async fn names(&self, folder: &str) -> Result<Vec<String>, StoreError> {
        let found = self.s3.list_with_delimiter(Some(&path(folder)?)).await?;
        let paths = found.objects.into_iter().map(|it| it.location).chain(found.common_prefixes);
        Ok(paths.filter_map(|it| it.filename().map(str::to_owned)).collect())
    }

    /// The Unix time at which an object directly in a folder was last written.
    pub async fn last_written(&self, folder: &str) -> Result<Option<i64>, StoreError> {
        let found = self.s3.list_with_delimiter(Some(&path(folder)?)).await?;
        Ok(found.objects.iter().map(|it| it.last_modified.timestamp()).max())
    }

    /// An object that is not there counts as deleted.
    pub async fn delete(&self, key: &str) -> Result<(), StoreError> {
        match self.s3.delete(&path(key)?).await.map_err(StoreError::from) {
            Err(StoreError::NotFound) => Ok(()),
            other => other,
        }
    }

    pub async fn put(&self, key: &str, content: Vec<u8>) -> Result<(), StoreError> {
        Ok(self.s3.put(&path(key)?, content.into()).await.map(drop)?)
    }

    pub async fn get(&self, key: &str) -> Result<Incoming, StoreError> {
        let chunks = self.s3.get(&path(key)?).await?.into_stream();
        Ok(Incoming { chunks, hasher: Hasher::default() })
    }

    pub async fn begin_parts(&self, key: &str) -> Result<Box<dyn MultipartUpload>, StoreError> {
        Ok(self.s3.put_multipart(&path(key)?).await?)
    }
}

fn path(key: &str) -> Result<Path, StoreError> {
    Path::parse(key).ok().filter(|path| !path.as_ref().is_empty()).ok_or_else(|| {
        StoreError::Settings("key: it is empty, or has an empty, `.` or `..` segment".to_owned())
    })
}
