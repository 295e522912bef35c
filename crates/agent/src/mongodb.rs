//! The databases of a MongoDB server, as an archive from `mongodump`.

use std::io::Write;
use std::path::Path;

use bytes::Bytes;
use serde_json::json;
use tempfile::NamedTempFile;
use tenantry_net::Digest;

use crate::archive::Archive;
use crate::error::Error;
use crate::process::{self, Command, Stdout};
use crate::report::counted;
use crate::throwaway::{START_TIMEOUT, Server, Signal, free_port, path_flag, scratch_folder};
use crate::upload::Source;
use crate::variables;

/// The MongoDB tools, pointed at one server.
struct Client {
    user: Option<String>,
    /// Holds the URI and the password, which other processes could read on a command line.
    config: NamedTempFile,
}

impl Client {
    fn new(uri: &str, user: Option<String>, password: Option<&str>) -> Result<Self, Error> {
        let mut config = NamedTempFile::new().map_err(Error::Scratch)?;
        // JSON is YAML.
        let settings = json!({"uri": uri, "password": password.unwrap_or_default()});
        write!(config, "{settings}").map_err(Error::Scratch)?;
        Ok(Self { user, config })
    }

    fn from_environment() -> Result<Self, Error> {
        let uri = variables::read("MONGODB_URI")?;
        let uri =
            uri.ok_or_else(|| Error::Settings("set MONGODB_URI to the server's URI".to_owned()))?;
        Self::new(
            &uri,
            variables::read("MONGODB_USER")?,
            variables::read("MONGODB_PASSWORD")?.as_deref(),
        )
    }

    fn command(&self, program: &str) -> Command {
        let mut command = process::command(program);
        command.arg(path_flag("config", self.config.path())).stdin(std::process::Stdio::null());
        command.args(self.user.iter().map(|user| format!("--username={user}")));
        command
    }

    /// Users and roles are left as they are, so that their passwords go on matching their Secrets.
    async fn load(&self, archive: &Archive) -> Result<(), Error> {
        let mut restore = self.command("mongorestore");
        restore.args([
            "--archive",
            "--drop",
            "--stopOnError",
            "--nsExclude=admin.*",
            "--nsExclude=config.*",
        ]);
        process::feed(&mut restore, archive, u64::MAX).await
    }

    /// Reads back what the server holds. `flags` may narrow that down.
    async fn count(&self, flags: &[String]) -> Result<Contents, Error> {
        let mut dump = Stdout::of(self.command("mongodump").arg("--archive").args(flags))?;
        let mut contents = Contents::default();
        while let Some(chunk) = dump.next().await? {
            contents.read(&chunk);
        }
        contents.require_complete().map(|()| contents)
    }
}

/// `mongodump`'s output. The client's file must last as long.
pub(crate) struct Dump {
    stdout: Stdout,
    _client: Client,
}

impl Source for Dump {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        self.stdout.next().await
    }
}

pub(crate) fn dump() -> Result<Dump, Error> {
    let client = Client::from_environment()?;
    Ok(Dump { stdout: Stdout::of(client.command("mongodump").arg("--archive"))?, _client: client })
}

/// `mongorestore` drops each collection before it would notice that the archive is cut off.
async fn verify(archive: &Archive) -> Result<Digest, Error> {
    let mut contents = Contents::default();
    let read = |chunk: &[u8]| {
        contents.read(chunk);
        Ok(())
    };
    let digest = archive.verify(read).await?;
    contents.require_complete().map(|()| digest)
}

pub(crate) async fn restore(archive: &Archive) -> Result<Digest, Error> {
    let (client, digest) = (Client::from_environment()?, verify(archive).await?);
    client.load(archive).await.map_err(Error::midway)?;
    Ok(digest)
}

/// The check is `DATABASE.COLLECTION`, and optionally a filter in JSON. A document must match.
pub(crate) async fn drill(archive: &Archive, check: Option<&str>) -> Result<String, Error> {
    verify(archive).await?;
    let (folder, port) = (scratch_folder()?, free_port()?);
    let server = start_empty(folder.path(), port).await.map_err(Error::of_drill_server)?;
    let client = Client::new(&format!("mongodb://127.0.0.1:{port}/"), None, None)?;
    let found = async {
        // A new server has a collection of its own.
        let before = client.count(&[]).await.map_err(Error::of_drill_server)?;
        client.load(archive).await?;
        let after = client.count(&[]).await?;
        if let Some(check) = check {
            run_check(&client, check).await?;
        }
        let collections =
            counted(after.collections.saturating_sub(before.collections), "collection");
        Ok(format!(
            "{collections}, {}",
            counted(after.documents.saturating_sub(before.documents), "document")
        ))
    };
    server.stop(Signal::KILL, found.await).await
}

async fn run_check(client: &Client, check: &str) -> Result<(), Error> {
    let (namespace, filter) = check.split_once(char::is_whitespace).unwrap_or((check, "{}"));
    let (database, collection) = namespace.split_once('.').ok_or_else(|| {
        Error::Settings("the check must be DATABASE.COLLECTION, and optionally a filter".to_owned())
    })?;
    let flags = [
        format!("--db={database}"),
        format!("--collection={collection}"),
        format!("--query={}", filter.trim()),
    ];
    match client.count(&flags).await {
        Ok(matching) if matching.documents > 0 => Ok(()),
        Ok(_) | Err(Error::Incomplete(_)) => {
            Err(Error::Check(format!("no document of {namespace} matches")))
        }
        Err(error) if error.is_fault_of_backup() => Err(Error::Check(error.to_string())),
        Err(error) => Err(error),
    }
}

async fn start_empty(folder: &Path, port: u16) -> Result<Server, Error> {
    let mut mongod = process::command("mongod");
    mongod.args([&path_flag("dbpath", folder), &format!("--port={port}"), "--bind_ip=127.0.0.1"]);
    mongod.args(["--nounixsocket", "--quiet", "--wiredTigerCacheSizeGB=0.25"]);
    // Documents that have expired since the backup are counted too.
    let mut server = Server::start(mongod.arg("--setParameter=ttlMonitorEnabled=false"))?;
    let is_ready = async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok();
    server.until_ready(START_TIMEOUT, is_ready).await?;
    Ok(server)
}

/// Counts what is in an archive, from its framing alone.
///
/// ```text
/// archive:  magic number | block of a header and each collection's metadata | data blocks
/// block:    BSON header | BSON documents | -1
/// ```
///
/// A BSON document starts with its length. A collection ends with a block that has no documents.
#[derive(Debug, Default)]
struct Contents {
    collections: u64,
    documents: u64,
    ended_collections: u64,
    blocks: u64,
    /// In the current block, its header included.
    block_documents: u64,
    /// The part of the next 32-bit number that has been read.
    number: Vec<u8>,
    bytes_to_skip: usize,
    has_magic: bool,
    is_damaged: bool,
}

impl Contents {
    const MAGIC: [u8; 4] = 0x8199_e26d_u32.to_le_bytes();

    fn read(&mut self, mut chunk: &[u8]) {
        while !self.is_damaged {
            let skipped = self.bytes_to_skip.min(chunk.len());
            self.bytes_to_skip -= skipped;
            let Some((&byte, rest)) = chunk[skipped..].split_first() else { return };
            chunk = rest;
            self.number.push(byte);
            if let Ok(number) = <[u8; 4]>::try_from(&self.number[..]) {
                self.number.clear();
                self.read_number(number);
            }
        }
    }

    fn read_number(&mut self, number: [u8; 4]) {
        match (self.has_magic, i32::from_le_bytes(number)) {
            (false, _) if number == Self::MAGIC => self.has_magic = true,
            (true, length @ 5..) => {
                self.bytes_to_skip = length.unsigned_abs() as usize - number.len();
                self.block_documents += 1;
            }
            (true, -1) if self.block_documents > 0 => {
                match (self.blocks, std::mem::take(&mut self.block_documents) - 1) {
                    (0, collections) => self.collections = collections,
                    (_, 0) => self.ended_collections += 1,
                    (_, documents) => self.documents += documents,
                }
                self.blocks += 1;
            }
            _ => self.is_damaged = true,
        }
    }

    fn require_complete(&self) -> Result<(), Error> {
        let is_between_blocks =
            self.blocks > 0 && self.block_documents == 0 && self.number.is_empty();
        if self.is_damaged {
            Err(Error::Incomplete("it is damaged, or is no archive of mongodump".to_owned()))
        } else if !is_between_blocks || self.ended_collections < self.collections {
            Err(Error::Incomplete("the archive ends before its last collection does".to_owned()))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_that_is_cut_at_any_byte_is_incomplete() {
        let block = |documents: usize| {
            [[6, 0, 0, 0, 0xff, 0].repeat(1 + documents), vec![0xff; 4]].concat()
        };
        let archive =
            [Contents::MAGIC.to_vec(), block(2), block(3), block(0), block(1), block(0)].concat();
        for length in 0..=archive.len() {
            let mut contents = Contents::default();
            archive[..length].chunks(5).for_each(|chunk| contents.read(chunk));
            assert_eq!(contents.require_complete().is_ok(), length == archive.len(), "{length}");
            if length == archive.len() {
                assert_eq!((contents.collections, contents.documents), (2, 4));
            }
        }
    }
}
