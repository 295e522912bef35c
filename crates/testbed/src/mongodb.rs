//! MongoDB, with a password.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::ensure;

use crate::{Process, programs, sandbox};

pub struct MongoDb {
    pub process: Process,
    pub uri: String,
    folder: PathBuf,
}

impl MongoDb {
    pub const USER: &str = "root";
    pub const PASSWORD: &str = "testbed: \"mongo\" secret";

    pub fn start() -> anyhow::Result<Self> {
        let (folder, port) = (sandbox::folder("mongodb")?, sandbox::port()?);
        let mut command = Process::command(programs::pinned("mongod")?, &folder);
        command.args(["--dbpath=.", "--bind_ip=127.0.0.1", &format!("--port={port}"), "--auth"]);
        command.args(["--nounixsocket", "--wiredTigerCacheSizeGB=0.25"]);
        let mut process = Process::start("mongodb", command)?;
        create_first_user(process.until_ready(|| Ok(TcpStream::connect(("127.0.0.1", port))?))?)?;
        Ok(Self { process, uri: format!("mongodb://127.0.0.1:{port}/"), folder })
    }

    /// Replaces the collection `shop.<name>` with these documents, one JSON object a line.
    pub fn import(&self, collection: &str, documents: &str) -> anyhow::Result<()> {
        import(self.tool("mongoimport")?, collection, documents)
    }

    /// The documents of `shop.<name>`, in the order of their ids.
    pub fn export(&self, collection: &str) -> anyhow::Result<String> {
        export(self.tool("mongoexport")?, collection)
    }

    fn tool(&self, program: &str) -> anyhow::Result<Command> {
        let mut command = tool(program, &self.folder, &self.uri)?;
        command.args([
            "--username",
            Self::USER,
            "--password",
            Self::PASSWORD,
            "--authenticationDatabase=admin",
        ]);
        Ok(command)
    }
}

pub(crate) fn tool(program: &str, folder: &Path, uri: &str) -> anyhow::Result<Command> {
    let mut command = Process::command(programs::pinned(program)?, folder);
    command.args(["--uri", uri, "--db=shop"]);
    Ok(command)
}

pub(crate) fn import(
    mut mongoimport: Command,
    collection: &str,
    documents: &str,
) -> anyhow::Result<()> {
    let input = File::open(sandbox::file("documents.json", documents)?)?;
    Process::output(mongoimport.args(["--drop", "--collection", collection]).stdin(input)).map(drop)
}

pub(crate) fn export(mut mongoexport: Command, collection: &str) -> anyhow::Result<String> {
    Process::output(mongoexport.args(["--sort={_id: 1}", "--collection", collection]))
}

/// Sends `createUser` as an `OP_MSG`, since none of the pinned programs can run a command.
fn create_first_user(mut server: TcpStream) -> anyhow::Result<()> {
    let length = |bytes: usize| u32::try_from(bytes).unwrap_or(u32::MAX).to_le_bytes();
    let document = |fields: &[u8]| [&length(fields.len() + 5), fields, &[0]].concat();
    let string = |name: &str, text: &str| {
        [&[2], name.as_bytes(), &[0], &length(text.len() + 1), text.as_bytes(), &[0]].concat()
    };
    let roles = [b"\x04roles\0".to_vec(), document(&string("0", "root"))].concat();
    let fields = [
        string("createUser", MongoDb::USER),
        string("pwd", MongoDb::PASSWORD),
        roles,
        string("$db", "admin"),
    ];
    let command = document(&fields.concat());
    // Its length, two ids, the operation, no flags, and one section of kind 0.
    let header = [&length(21 + command.len())[..], &[0; 8], &2013_u32.to_le_bytes(), &[0; 5]];
    server.write_all(&[header.concat(), command].concat())?;

    let mut reply_length = [0; 4];
    server.read_exact(&mut reply_length)?;
    let mut reply = Vec::new();
    server.take(u64::from(u32::from_le_bytes(reply_length)) - 4).read_to_end(&mut reply)?;
    let reply = String::from_utf8_lossy(&reply);
    ensure!(!reply.contains("errmsg"), "createUser failed: {reply}");
    Ok(())
}
