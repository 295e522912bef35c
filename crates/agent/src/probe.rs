//! Tries an endpoint one step at a time (DNS, TCP, TLS, HTTP, S3), to report which step fails.

use std::net::SocketAddr;
use std::time::Duration;

use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use tenantry_net::s3::{Bucket, Options, Store, StoreError};
use tenantry_net::{BaseUrl, http_client, parse_ca};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use url::{Host, Url};

use crate::variables::{self, InvalidValue};

/// Long enough for a SYN to be sent three times.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// In a Secret whose key is for one endpoint only, that endpoint without its scheme.
pub const KEY_ENDPOINT: &str = "keyEndpoint";

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Request {
    pub protocol: Protocol,
    pub targets: Vec<Target>,
    /// The object to write, read and delete.
    pub key: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    S3,
    Http,
    Tcp,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Target {
    pub url: String,
    /// PEM.
    pub ca: Option<String>,
}

pub struct Login {
    pub bucket: String,
    pub region: Option<String>,
    pub access_key: SecretString,
    pub secret_key: SecretString,
    pub session_token: Option<SecretString>,
}

impl Login {
    /// None unless the bucket is named and the environment has both keys.
    pub fn from_environment(
        bucket: Option<&str>,
        region: Option<&str>,
    ) -> Result<Option<Self>, InvalidValue> {
        let (Some(bucket), Some(access_key), Some(secret_key)) = (
            variables::decode("--bucket", bucket)?,
            variables::read(variables::ACCESS_KEY)?,
            variables::read(variables::SECRET_KEY)?,
        ) else {
            return Ok(None);
        };
        Ok(Some(Self {
            bucket,
            region: variables::decode("--region", region)?,
            access_key: access_key.into(),
            secret_key: secret_key.into(),
            session_token: variables::read(variables::SESSION_TOKEN)?.map(Into::into),
        }))
    }

    /// The bucket at this endpoint, and the options that go with these credentials.
    pub fn at(&self, target: &Target) -> (Bucket, Options) {
        let bucket = Bucket {
            endpoint: target.url.clone(),
            ca: target.ca.clone(),
            name: self.bucket.clone(),
            region: self.region.clone(),
            access_key: self.access_key.clone(),
            secret_key: self.secret_key.clone(),
        };
        (bucket, Options { session_token: self.session_token.clone(), ..Options::default() })
    }
}

/// What a pod found. A step that is absent from `passed`, and is not the fault's, was not tried.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Finding {
    pub passed: Vec<Step>,
    pub fault: Option<Fault>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Dns,
    Tcp,
    Tls,
    Http,
    Credentials,
    Write,
    Read,
    Delete,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
pub enum Fault {
    NameNotResolved,
    ConnectionTimedOut,
    ConnectionRefused,
    NoRoute,
    PlainHttpToTlsPort,
    TlsToPlainPort,
    UnknownCa,
    BadCertificate,
    HandshakeFailed,
    NoHttpAnswer,
    ServerError,
    CredentialsRefused,
    NoSuchBucket,
    WriteFailed,
    ReadFailed,
    ReadDiffers,
    DeleteFailed,
}

impl Fault {
    pub fn step(self) -> Step {
        self.step_and_message().0
    }

    fn step_and_message(self) -> (Step, &'static str) {
        match self {
            Self::NameNotResolved => (Step::Dns, "DNS: the name does not resolve"),
            Self::ConnectionTimedOut => {
                (Step::Tcp, "TCP: no answer, so packets are dropped on the way")
            }
            Self::ConnectionRefused => (Step::Tcp, "TCP: the connection is refused"),
            Self::NoRoute => (Step::Tcp, "TCP: there is no route to the host"),
            Self::PlainHttpToTlsPort => {
                (Step::Tls, "TLS: the URL says http://, but the port speaks TLS")
            }
            Self::TlsToPlainPort => {
                (Step::Tls, "TLS: the URL says https://, but the port does not speak TLS")
            }
            Self::UnknownCa => (Step::Tls, "TLS: the certificate is signed by an unknown CA"),
            Self::BadCertificate => {
                (Step::Tls, "TLS: the certificate has expired, or is for another name")
            }
            Self::HandshakeFailed => (Step::Tls, "TLS: the handshake failed"),
            Self::NoHttpAnswer => (Step::Http, "HTTP: the server does not answer"),
            Self::ServerError => (Step::Http, "HTTP: the server answers with a 5xx status"),
            Self::CredentialsRefused => (Step::Credentials, "credentials: the server refuses them"),
            Self::NoSuchBucket => (Step::Write, "write: the bucket does not exist"),
            Self::WriteFailed => (Step::Write, "write: the object cannot be stored"),
            Self::ReadFailed => (Step::Read, "read: the object cannot be read back"),
            Self::ReadDiffers => (Step::Read, "read: the object comes back changed"),
            Self::DeleteFailed => (Step::Delete, "delete: the object cannot be deleted"),
        }
    }
}

/// Names no host, so a tenant may read it.
impl std::fmt::Display for Fault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.step_and_message().1)
    }
}

/// One finding for each target. Without a login, an S3 probe ends after HTTP.
pub async fn run(
    request: &Request,
    login: Option<&Login>,
    key_endpoint: Option<&str>,
) -> Vec<Finding> {
    let findings = request.targets.iter().enumerate().map(async |(index, target)| {
        let mut passed = Vec::new();
        let mut result = connect(request.protocol, target, &mut passed).await;
        let endpoint = target.url.split("://").last().map(|rest| rest.trim_end_matches('/'));
        let login = login.filter(|_| key_endpoint.is_none() || key_endpoint == endpoint);
        if let (Ok(()), Protocol::S3, Some(login)) = (result, request.protocol, login) {
            // Several endpoints may lead to one bucket.
            result =
                round_trip(target, login, &format!("{}-{index}", request.key), &mut passed).await;
        }
        Finding { passed, fault: result.err() }
    });
    futures::future::join_all(findings).await
}

pub(crate) async fn connect(
    protocol: Protocol,
    target: &Target,
    passed: &mut Vec<Step>,
) -> Result<(), Fault> {
    let url = Url::parse(&target.url).map_err(|_| Fault::NameNotResolved)?;
    let addresses = resolve(&url).await.ok_or(Fault::NameNotResolved)?;
    if matches!(url.host(), Some(Host::Domain(_))) {
        passed.push(Step::Dns);
    }
    let attempts = addresses.into_iter().map(|address| Box::pin(TcpStream::connect(address)));
    let stream = match timeout(CONNECT_TIMEOUT, futures::future::select_ok(attempts)).await {
        Ok(Ok((stream, _))) => stream,
        Ok(Err(error)) if error.kind() == std::io::ErrorKind::ConnectionRefused => {
            return Err(Fault::ConnectionRefused);
        }
        Ok(Err(_)) => return Err(Fault::NoRoute),
        Err(_) => return Err(Fault::ConnectionTimedOut),
    };
    passed.push(Step::Tcp);
    let address = stream.peer_addr().map_err(|_| Fault::ConnectionRefused)?;
    drop(stream);
    if protocol == Protocol::Tcp {
        return Ok(());
    }

    let (base, _) = BaseUrl::parse(&target.url).map_err(|_| Fault::NoHttpAnswer)?;
    let ca = target.ca.as_ref().map(|pem| parse_ca(pem)).transpose();
    // An image with no CAs of its own cannot make a client for a public one.
    let client = ca
        .ok()
        .and_then(|ca| http_client(&base, ca, REQUEST_TIMEOUT).ok())
        .ok_or(Fault::UnknownCa)?;
    let answer = client.head(base.join("/")).send().await.map(|answer| answer.status());
    if base.is_https() {
        if let Some(fault) = answer.as_ref().err().and_then(tls_fault) {
            return Err(fault);
        }
        answer.as_ref().map_err(|_| Fault::NoHttpAnswer)?;
        passed.push(Step::Tls);
    } else if !answer.as_ref().is_ok_and(|status| status.as_u16() != 400)
        && speaks_tls(address).await
    {
        return Err(Fault::PlainHttpToTlsPort);
    }
    // 501 is how some S3 servers refuse this very request.
    match answer.map_err(|_| Fault::NoHttpAnswer)?.as_u16() {
        500 | 502.. => return Err(Fault::ServerError),
        _ => passed.push(Step::Http),
    }
    Ok(())
}

async fn resolve(url: &Url) -> Option<Vec<SocketAddr>> {
    let name = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
    let found: Vec<_> =
        timeout(2 * CONNECT_TIMEOUT, tokio::net::lookup_host(name)).await.ok()?.ok()?.collect();
    (!found.is_empty()).then_some(found)
}

fn tls_fault(error: &reqwest::Error) -> Option<Fault> {
    // rustls' error lies inside nested `io::Error`s, which hide it from `source`.
    let mut cause: &(dyn std::error::Error + 'static) = error;
    let tls = loop {
        if let Some(tls) = cause.downcast_ref::<rustls::Error>() {
            break tls;
        }
        let inner = cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
        cause = match inner.map(|error| error as _).or_else(|| cause.source()) {
            Some(next) => next,
            None => return error.is_connect().then_some(Fault::HandshakeFailed),
        };
    };
    Some(match tls {
        // A CA of the same name with another key shows as a bad signature.
        rustls::Error::InvalidCertificate(
            rustls::CertificateError::UnknownIssuer | rustls::CertificateError::BadSignature,
        ) => Fault::UnknownCa,
        rustls::Error::InvalidCertificate(_) => Fault::BadCertificate,
        rustls::Error::InvalidMessage(_) => Fault::TlsToPlainPort,
        _ => Fault::HandshakeFailed,
    })
}

/// Sends a TLS record with an empty greeting, which a TLS server answers with an alert record.
async fn speaks_tls(address: SocketAddr) -> bool {
    const EMPTY_HELLO: [u8; 9] = [22, 3, 1, 0, 4, 1, 0, 0, 0];
    const ALERT: u8 = 21;
    let first_byte = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(&EMPTY_HELLO).await?;
        stream.read_u8().await
    };
    matches!(timeout(CONNECT_TIMEOUT, first_byte).await, Ok(Ok(ALERT)))
}

async fn round_trip(
    target: &Target,
    login: &Login,
    key: &str,
    passed: &mut Vec<Step>,
) -> Result<(), Fault> {
    let (bucket, options) = login.at(target);
    let store = Store::open_with(&bucket, &Options { retries: 2, ..options })
        .map_err(|_| Fault::CredentialsRefused)?;
    let mut expected = tenantry_net::Hasher::default();
    expected.update(key.as_bytes());

    let written = timeout(REQUEST_TIMEOUT, store.put(key, key.into())).await;
    match written.map_err(|_| Fault::WriteFailed)? {
        Ok(()) => passed.extend([Step::Credentials, Step::Write]),
        // A key that the server knows, and that may not write here, is another fault.
        Err(error) if error.code() == Some("AccessDenied") => {
            return Err(Fault::WriteFailed);
        }
        Err(StoreError::Denied(_)) => return Err(Fault::CredentialsRefused),
        Err(StoreError::NoSuchBucket) => return Err(Fault::NoSuchBucket),
        Err(_) => return Err(Fault::WriteFailed),
    }
    let read = timeout(REQUEST_TIMEOUT, store.digest(key)).await;
    // Whatever was read, so that nothing is left behind.
    let deleted = timeout(REQUEST_TIMEOUT, store.delete(key)).await;
    if read.ok().and_then(Result::ok).ok_or(Fault::ReadFailed)? != expected.finish() {
        return Err(Fault::ReadDiffers);
    }
    passed.push(Step::Read);
    deleted.ok().and_then(Result::ok).ok_or(Fault::DeleteFailed)?;
    passed.push(Step::Delete);
    Ok(())
}
