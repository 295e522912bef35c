//! etcd, through its JSON gateway.
//!
//! A backup is etcd's own snapshot. A restore writes that snapshot's keys into the running
//! cluster, so it needs no volume, stops no member, and never moves the revision back.

mod bolt;
mod client;
mod restore;
mod snapshot;

use std::io::Write;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tenantry_net::Digest;

pub use self::client::{Etcd, EtcdOptions};
use self::client::{Session, failed, number};
use self::snapshot::{Contents, Trailer};
use crate::archive::Archive;
use crate::error::Error;
use crate::process;
use crate::report::counted;
use crate::throwaway::{START_TIMEOUT, Server, Signal, free_port, path_flag, scratch_folder};
use crate::upload::Source;

/// etcd sends 32 KiB a line.
const MAX_LINE_BYTES: usize = 16 << 20;

impl Etcd {
    pub(crate) async fn snapshot(&self) -> Result<Snapshot, Error> {
        let response = self.session().await?.post("maintenance/snapshot", &json!({})).await?;
        Ok(Snapshot { response: Some(response), text: Vec::new(), trailer: Trailer::default() })
    }

    pub(crate) async fn restore(&self, archive: &Archive) -> Result<Digest, Error> {
        let (digest, contents) = download(archive).await?;
        restore::restore(&self.session().await?, &contents).await?;
        Ok(digest)
    }
}

/// Keeps the snapshot in a temporary file, since its keys are not stored in order.
async fn download(archive: &Archive) -> Result<(Digest, Contents), Error> {
    let (mut file, mut trailer) =
        (tempfile::tempfile().map_err(Error::Scratch)?, Trailer::default());
    let keep = |chunk: &[u8]| {
        trailer.update(chunk);
        file.write_all(chunk).map_err(Error::Scratch)
    };
    let digest = archive.verify(keep).await?;
    trailer.check()?;
    Ok((digest, Contents::read(file)?))
}

/// The check is a prefix, which at least one key must have.
pub(crate) async fn drill(archive: &Archive, check: Option<&str>) -> Result<String, Error> {
    let (_, contents) = download(archive).await?;
    let folder = scratch_folder()?;
    let (server, etcd) = start_empty(folder.path()).await.map_err(Error::of_drill_server)?;
    let found = async {
        let session = etcd.session().await?;
        restore::restore(&session, &contents).await?;
        let keys = count(&session, &[0], &[0]).await?;
        if let Some(prefix) = check {
            // UTF-8 has no byte 0xff, so the last one can be raised.
            let mut end = prefix.as_bytes().to_vec();
            end.iter_mut().rev().take(1).for_each(|byte| *byte += 1);
            if count(&session, prefix.as_bytes(), &end).await? == 0 {
                return Err(Error::Check(format!("no key starts with {prefix}")));
            }
        }
        Ok(counted(keys, "key"))
    };
    server.stop(Signal::KILL, found.await).await
}

async fn count(session: &Session<'_>, from: &[u8], to: &[u8]) -> Result<u64, Error> {
    let [from, to] = [from, to].map(|key| BASE64_STANDARD.encode(key));
    let range = json!({"key": from, "range_end": to, "count_only": true});
    Ok(number(&session.call("kv/range", &range).await?["count"]))
}

async fn start_empty(folder: &Path) -> Result<(Server, Etcd), Error> {
    let url = format!("http://127.0.0.1:{}", free_port()?);
    let peer_url = format!("http://127.0.0.1:{}", free_port()?);
    let mut command = process::command("etcd");
    // An image may configure etcd through these, and etcd refuses a setting that is given twice.
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ETCD_"))
    {
        command.env_remove(name);
    }
    command.args([
        &path_flag("data-dir", &folder.join("data")),
        &format!("--initial-cluster=default={peer_url}"),
    ]);
    command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
    command.args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url]);
    command.args(["--quota-backend-bytes=17179869184", "--max-request-bytes=33554432"]);
    let mut server = Server::start(&mut command)?;

    let mut etcd = Etcd::new(&EtcdOptions { url, ..EtcdOptions::default() })?;
    etcd.login = None;
    let session = etcd.session().await?;
    server.until_ready(START_TIMEOUT, async || count(&session, &[0], &[0]).await.is_ok()).await?;
    Ok((server, etcd))
}

/// The gateway sends one JSON value a line. An error, too, comes as such a line, after HTTP 200.
pub(crate) struct Snapshot {
    /// None once it has ended.
    response: Option<reqwest::Response>,
    text: Vec<u8>,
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

impl Snapshot {
    fn decode_lines(&mut self) -> Result<Bytes, Error> {
        let whole = self.text.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let mut decoded = Vec::new();
        for line in serde_json::Deserializer::from_slice(&self.text[..whole]).into_iter() {
            let Line { result, error } = line.map_err(failed)?;
            let broke_off =
                || Error::Etcd(format!("the snapshot broke off: {}", error.unwrap_or_default()));
            BASE64_STANDARD
                .decode_vec(result.ok_or_else(broke_off)?.blob, &mut decoded)
                .map_err(failed)?;
        }
        self.trailer.update(&decoded);
        self.text.drain(..whole);
        if self.text.len() > MAX_LINE_BYTES {
            return Err(Error::Etcd("the answer is not a snapshot".to_owned()));
        }
        Ok(decoded.into())
    }
}

impl Source for Snapshot {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let Some(response) = &mut self.response else { return self.trailer.check().map(|()| None) };
        if let Some(chunk) = response.chunk().await.map_err(failed)? {
            self.text.extend_from_slice(&chunk);
        } else {
            self.response = None;
            self.text.push(b'\n');
        }
        self.decode_lines().map(Some)
    }
}
