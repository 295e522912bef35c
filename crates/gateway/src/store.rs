//! The platform's store: where admitted requests go, signed with the platform's key.

use std::collections::BTreeMap;
use std::time::Duration;

use http::header::{CONTENT_LENGTH, HOST, SERVER};
use http::{HeaderMap, Method};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use tenantry_controller::{Key, Object};
use tenantry_net::{BaseUrl, excerpt, http_client_builder, parse_ca, with_causes};
use tokio::sync::OnceCell;
use url::{Position, Url};

use crate::config::StoreOptions;
use crate::confine::Admitted;
use crate::error::Error;
use crate::sigv4::{CONTENT_SHA256, Signer, UNSIGNED_PAYLOAD, encode_path, encode_query};
use crate::source::{CA_KEY, Source};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than any store's own: a streamed body cannot be sent again on a fresh connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_REGION: &str = "us-east-1";

pub(crate) struct Store {
    pub endpoint: BaseUrl,
    pub bucket: Option<String>,
    region: String,
    access_key: SecretString,
    secret_key: SecretString,
    client: reqwest::Client,
    is_seaweedfs: OnceCell<bool>,
}

impl Store {
    /// The error is for the administrator.
    pub(crate) fn new<'a>(
        options: &StoreOptions,
        find_secret: impl Fn(&Key) -> Option<&'a Object>,
    ) -> Result<Self, String> {
        let secret = |name| find_secret(name).ok_or(format!("the Secret {name} does not exist"));
        let name = &options.credentials;
        let source =
            Source::read(secret(name)?).map_err(|cause| format!("the Secret {name}: {cause}"))?;
        let endpoint = options.url.clone().or(source.endpoint).or(options.default_endpoint.clone());
        let endpoint = endpoint.ok_or(format!(
            "the Secret {name} names no endpoint: add one, or set --backup-endpoint"
        ))?;
        let (ca, ca_name) = match &options.ca_secret {
            Some(name) => {
                let pem = secret(name)?.secret_text(CA_KEY).ok().flatten();
                (Some(pem.unwrap_or_default()), name)
            }
            None => (source.ca.filter(|_| options.url.is_none()), name),
        };
        let bad_ca = |cause: String| format!("{CA_KEY} in the Secret {ca_name}: {cause}");
        let ca =
            ca.map(|pem| parse_ca(&pem)).transpose().map_err(|cause| bad_ca(cause.to_string()))?;
        // HTTP/2 would put every tenant's upload on one connection, behind one window.
        let client = http_client_builder(&endpoint, ca)
            .http1_only()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build()
            .map_err(|cause| bad_ca(with_causes(&cause)))?;
        let region = source.region.or(options.default_region.clone());
        Ok(Self {
            endpoint,
            bucket: source.bucket,
            region: region.unwrap_or_else(|| DEFAULT_REGION.to_owned()),
            access_key: source.access_key,
            secret_key: source.secret_key,
            client,
            is_seaweedfs: OnceCell::new(),
        })
    }

    /// Makes sure that an upload which is cut off stores nothing. SeaweedFS 4.18 replaces the object
    /// with an empty one if the body is shorter than its Content-Length, and not if it is chunked.
    /// Other stores require the length.
    pub(crate) async fn frame_upload(&self, upload: &mut Admitted) -> Result<(), Error> {
        let is_seaweedfs = self.is_seaweedfs.get_or_try_init(async || {
            let (method, query, headers) = (Method::HEAD, BTreeMap::new(), HeaderMap::new());
            let head = Admitted { method, key: None, query, headers, ..upload.clone() };
            let answer = self.send(&head, None).await?;
            let server = answer.headers().get(SERVER);
            Ok::<_, Error>(server.is_some_and(|name| name.as_bytes().starts_with(b"SeaweedFS")))
        });
        let is_seaweedfs = *is_seaweedfs.await?;
        if is_seaweedfs && upload.headers.get(CONTENT_LENGTH).is_some_and(|length| length != "0") {
            upload.headers.remove(CONTENT_LENGTH);
        }
        Ok(())
    }

    /// An error of the body's own comes back as it is.
    pub(crate) async fn send(
        &self,
        request: &Admitted,
        body: Option<reqwest::Body>,
    ) -> Result<reqwest::Response, Error> {
        let sent = async { Ok(self.client.execute(self.sign(request, body)?).await?) };
        sent.await.map_err(|error: Box<dyn std::error::Error + Send + Sync>| {
            let error: &(dyn std::error::Error + 'static) = &*error;
            let mut causes = std::iter::successors(Some(error), |&cause| cause.source());
            causes.find_map(<dyn std::error::Error>::downcast_ref::<Error>).cloned().unwrap_or_else(
                || {
                    tracing::warn!(
                        error = with_causes(error),
                        "the gateway cannot reach the store"
                    );
                    Error::unavailable("the backup gateway cannot reach the store")
                },
            )
        })
    }

    /// The start of something that the store said, fit for the log.
    pub(crate) fn excerpt(&self, text: &[u8]) -> String {
        let keys = [&self.access_key, &self.secret_key].map(ExposeSecret::expose_secret);
        excerpt(&String::from_utf8_lossy(text), keys)
    }

    fn sign(
        &self,
        request: &Admitted,
        body: Option<reqwest::Body>,
    ) -> Result<reqwest::Request, Box<dyn std::error::Error + Send + Sync>> {
        let Admitted { method, bucket, key, query, headers, .. } = request;
        let path = key.iter().fold(format!("/{bucket}"), |path, key| format!("{path}/{key}"));
        let mut url = Url::parse(&self.endpoint.join(&encode_path(&path)))?;
        let query = encode_query(query.iter().map(|(name, value)| (&**name, &**value)));
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));

        let mut headers = headers.clone();
        headers.insert(HOST, url[Position::BeforeHost..Position::AfterPort].try_into()?);
        let payload = headers.entry(CONTENT_SHA256).or_insert(UNSIGNED_PAYLOAD.try_into()?).clone();
        let signer = Signer {
            access_key: self.access_key.expose_secret(),
            secret_key: self.secret_key.expose_secret(),
            region: &self.region,
            time: Timestamp::now(),
        };
        signer.sign(method, url.path(), &query, &mut headers, payload.to_str()?)?;

        let mut outgoing = reqwest::Request::new(method.clone(), url);
        (*outgoing.headers_mut(), *outgoing.body_mut()) = (headers, body);
        Ok(outgoing)
    }
}
