//! Any other database: a command that writes a dump to its stdout, or reads one from its stdin.

use std::ffi::OsString;
use std::process::Stdio;

use tenantry_net::Digest;

use crate::archive::Archive;
use crate::error::Error;
use crate::process::{self, Command, Running, Stdout};

fn command(line: &[OsString]) -> Command {
    let mut command = process::command(line.first().cloned().unwrap_or_default());
    command.args(line.iter().skip(1));
    command
}

pub(crate) fn dump(line: &[OsString]) -> Result<Stdout, Error> {
    Stdout::of(&mut command(line))
}

pub(crate) async fn restore(line: &[OsString], archive: &Archive) -> Result<Digest, Error> {
    let digest = archive.verify(|_| Ok(())).await?;
    process::feed(&mut command(line), archive, u64::MAX).await?;
    Ok(digest)
}

/// The command starts its own server, and prints what it has found.
pub(crate) async fn drill(line: &[OsString], archive: &Archive) -> Result<String, Error> {
    archive.verify(|_| Ok(())).await?;
    let mut running = Running::start(command(line).stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let found = running.stdout_tail();
    running.feed(archive, u64::MAX).await?;
    // A server that it has left running may keep its stdout open.
    let found =
        tokio::time::timeout(std::time::Duration::from_secs(2), async { found?.await.ok() });
    let found = found.await.ok().flatten().filter(|found| !found.is_empty());
    Ok(found.unwrap_or_else(|| "the command succeeded".to_owned()))
}
