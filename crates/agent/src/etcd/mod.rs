//! etcd, through its JSON gateway.
//!
//! A backup is etcd's own snapshot. A restore writes that snapshot's keys into the running
//! cluster, so it needs no volume, stops no member, and never moves the revision back.

mod bolt;
mod snapshot;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tenantry_net::with_causes;
use tenantry_net::{BaseUrl, excerpt, http_client_builder, read_body, read_ca};

use self::snapshot::{Contents, Trailer};
use crate::error::{Error, verify};
use crate::upload::Source;
use tenantry_net::{Digest, s3::Store};

/// Below etcd's defaults of 128 operations and 1.5 MiB a request.
const MOST_OPERATIONS: usize = 120;
const MOST_BYTES: usize = 512 * 1024;
/// etcd sends 32 KiB a line.
const LONGEST_LINE: usize = 16 << 20;

pub struct EtcdOptions {
    pub url: String,
    pub ca: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// A user and its password.
    pub login: Option<(String, SecretString)>,
}

pub struct Etcd {
    url: BaseUrl,
    client: reqwest::Client,
    login: Option<(String, SecretString)>,
}

fn failed(error: impl std::error::Error + 'static) -> Error {
    Error::Etcd(with_causes(&error))
}

impl Etcd {
    pub fn new(options: EtcdOptions) -> Result<Self, Error> {
        let (url, _) = BaseUrl::parse(&options.url).map_err(failed)?;
        let ca = options.ca.as_deref().map(read_ca).transpose().map_err(failed)?;
        let mut builder = http_client_builder(&url, ca)
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_mins(1));
        if let Some((certificate, key)) = &options.identity {
            let read = |path: &PathBuf| {
                let unreadable =
                    |why| Error::Etcd(format!("cannot read {}: {why}", path.display()));
                tenantry_text::read(path).map_err(unreadable)
            };
            let pem = [read(certificate)?, read(key)?].join("\n");
            builder =
                builder.identity(reqwest::Identity::from_pem(pem.as_bytes()).map_err(|_| {
                    let (certificate, key) = (certificate.display(), key.display());
                    Error::Etcd(format!(
                        "{certificate} and {key} are not a PEM certificate and its key"
                    ))
                })?);
        }
        Ok(Self { url, client: builder.build().map_err(failed)?, login: options.login })
    }

    async fn session(&self) -> Result<Session<'_>, Error> {
        let mut session = Session { etcd: self, token: None };
        if let Some((name, password)) = &self.login {
            let login = json!({"name": name, "password": password.expose_secret()});
            let answer: Value =
                session.post("auth/authenticate", &login).await?.json().await.map_err(failed)?;
            session.token = answer["token"].as_str().map(Into::into);
        }
        Ok(session)
    }

    pub(crate) async fn snapshot(&self) -> Result<Download, Error> {
        let response = self.session().await?.post("maintenance/snapshot", &json!({})).await?;
        Ok(Download { response, text: Vec::new(), ready: Vec::new(), trailer: Trailer::default() })
    }

    pub(crate) async fn restore(
        &self,
        store: &Store,
        key: &str,
        checksum: &str,
    ) -> Result<Digest, Error> {
        let mut file = tempfile::tempfile().map_err(Error::Scratch)?;
        let mut trailer = Trailer::default();
        let mut object = store.get(key).await?;
        while let Some(chunk) = object.next().await? {
            trailer.update(&chunk);
            file.write_all(&chunk).map_err(Error::Scratch)?;
        }
        let digest = verify(object.digest(), checksum)?;
        trailer.check()?;
        let contents = Contents::read(file)?;

        let session = self.session().await?;
        for (id, seconds) in &contents.leases {
            let lease = json!({"ID": id.to_string(), "TTL": seconds.to_string()});
            match session.post("lease/grant", &lease).await {
                Err(Error::Etcd(why)) if why.contains("lease already exists") => {}
                other => drop(other?),
            }
        }
        session.write(&contents).await.map_err(|error| Error::Midway(error.into()))?;
        Ok(digest)
    }
}

struct Session<'a> {
    etcd: &'a Etcd,
    token: Option<SecretString>,
}

impl Session<'_> {
    async fn post(&self, call: &str, body: &Value) -> Result<reqwest::Response, Error> {
        let mut request =
            self.etcd.client.post(self.etcd.url.join(&format!("/v3/{call}"))).json(body);
        if let Some(token) = &self.token {
            request = request.header("authorization", token.expose_secret());
        }
        let response = request.send().await.map_err(failed)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = read_body(response).await.ok().flatten().unwrap_or_default();
        let token = self.token.as_ref().map(ExposeSecret::expose_secret);
        let text = excerpt(&String::from_utf8_lossy(&body), token);
        Err(Error::Etcd(format!("{call} answered {status}: {text}")))
    }

    /// Puts each key, and deletes what lies between it and the one before. A key that is in both
    /// the snapshot and the cluster is therefore never absent.
    async fn write(&self, contents: &Contents) -> Result<(), Error> {
        let encode = |bytes: &[u8]| BASE64_STANDARD.encode(bytes);
        let delete = |from: &[u8], to: &[u8]| json!({"request_delete_range": {"key": encode(from), "range_end": encode(to)}});
        let (mut operations, mut bytes, mut gap) = (Vec::new(), 0, vec![0]);
        for entry in contents.entries() {
            let entry = entry?;
            let size = 3 * entry.key.len() + entry.value.len();
            if !operations.is_empty()
                && (operations.len() >= MOST_OPERATIONS || bytes + size > MOST_BYTES)
            {
                self.post("kv/txn", &json!({"success": std::mem::take(&mut operations)})).await?;
                bytes = 0;
            }
            if gap < entry.key {
                operations.push(delete(&gap, &entry.key));
            }
            operations.push(json!({"request_put": {
                "key": encode(&entry.key),
                "value": encode(&entry.value),
                "lease": entry.lease.to_string(),
            }}));
            bytes += size;
            gap = [&entry.key[..], &[0]].concat();
        }
        // As the end of a range, a zero byte means all the rest.
        operations.push(delete(&gap, &[0]));
        self.post("kv/txn", &json!({"success": operations})).await.map(drop)
    }
}

/// The gateway sends one JSON value a line. An error, too, comes as such a line, after HTTP 200.
pub(crate) struct Download {
    response: reqwest::Response,
    text: Vec<u8>,
    ready: Vec<u8>,
    trailer: Trailer,
}

#[derive(Deserialize)]
struct Line {
    result: Option<Blob>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Blob {
    #[serde(default)]
    blob: String,
}

impl Download {
    fn decode_lines(&mut self) -> Result<(), Error> {
        let whole = self.text.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        for line in serde_json::Deserializer::from_slice(&self.text[..whole]).into_iter() {
            let Line { result, error } = line.map_err(failed)?;
            let Some(Blob { blob }) = result else {
                return Err(Error::Etcd(format!(
                    "the snapshot broke off: {}",
                    error.unwrap_or_default()
                )));
            };
            let start = self.ready.len();
            BASE64_STANDARD.decode_vec(blob, &mut self.ready).map_err(failed)?;
            self.trailer.update(&self.ready[start..]);
        }
        self.text.drain(..whole);
        if self.text.len() > LONGEST_LINE {
            return Err(Error::Etcd("the answer is not a snapshot".to_owned()));
        }
        Ok(())
    }
}

impl Source for Download {
    async fn take(&mut self, size: usize) -> Result<Vec<u8>, Error> {
        while self.ready.len() < size {
            let chunk = self.response.chunk().await.map_err(failed)?;
            self.text.extend_from_slice(chunk.as_deref().unwrap_or(b"\n"));
            self.decode_lines()?;
            if chunk.is_none() {
                self.trailer.check()?;
                break;
            }
        }
        let rest = self.ready.split_off(size.min(self.ready.len()));
        Ok(std::mem::replace(&mut self.ready, rest))
    }
}
