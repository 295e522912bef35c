//! A dump command's output, and a restore command's input.

use std::ffi::OsString;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tenantry_net::redact_userinfo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::oneshot;

use crate::error::{Error, verify};
use crate::upload::Source;
use crate::variables;
use tenantry_net::{Digest, s3::Store};

/// How much of the end of its stderr goes into the error of a command that fails.
const LAST_WORDS: usize = 400;

/// Killed when dropped unfinished, with all that it has started: a pipeline must not mistake a
/// broken transfer for the end of its input.
struct Running {
    child: Child,
    last_words: oneshot::Receiver<String>,
}

impl Running {
    fn start(line: &[OsString], stdin: Stdio, stdout: Stdio) -> Result<Self, Error> {
        let program = line.first().cloned().unwrap_or_default();
        let mut command = Command::new(&program);
        command.args(line.iter().skip(1)).process_group(0);
        command.stdin(stdin).stdout(stdout).stderr(Stdio::piped());
        // A database client has no use for the bucket's key.
        command.env_remove(variables::ACCESS_KEY).env_remove(variables::SECRET_KEY);
        let program = program.to_string_lossy().into_owned();
        let mut child = command.spawn().map_err(|cause| Error::Spawn { program, cause })?;

        let (said, last_words) = oneshot::channel();
        if let Some(stderr) = child.stderr.take() {
            std::thread::spawn(move || said.send(relay(stderr)));
        }
        Ok(Self { child, last_words })
    }

    async fn succeeded(&mut self) -> Result<(), Error> {
        let status = loop {
            match self.child.try_wait()? {
                Some(status) => break status,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        };
        // Something that it has left running may keep its stderr open.
        let said = tokio::time::timeout(Duration::from_secs(2), &mut self.last_words).await;
        let last_words = said.ok().and_then(Result::ok).unwrap_or_default();
        if status.success() { Ok(()) } else { Err(Error::Command { status, last_words }) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // Either fails only if it has just ended.
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

/// Passes a command's stderr on, and returns the end of it as one line.
fn relay(mut stderr: ChildStderr) -> String {
    let (mut chunk, mut kept) = ([0; 4096], Vec::new());
    while let Ok(length @ 1..) = stderr.read(&mut chunk) {
        let _ = std::io::stderr().write_all(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(chunk.len()));
        kept.extend_from_slice(&chunk[..length]);
    }
    let text = redact_userinfo(&String::from_utf8_lossy(&kept)).replace(char::is_control, " ");
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    text[text.ceil_char_boundary(text.len().saturating_sub(LAST_WORDS))..].to_owned()
}

pub(crate) struct Dump {
    running: Running,
    output: pipe::Receiver,
}

impl Dump {
    pub(crate) fn start(line: &[OsString]) -> Result<Self, Error> {
        let (theirs, output) = pipe::pipe()?;
        let running = Running::start(line, Stdio::inherit(), theirs.into_blocking_fd()?.into())?;
        Ok(Self { running, output })
    }
}

impl Source for Dump {
    async fn take(&mut self, size: usize) -> Result<Vec<u8>, Error> {
        let mut part = Vec::with_capacity(size);
        let mut output = (&mut self.output).take(size as u64);
        while part.len() < size {
            if output.read_buf(&mut part).await? == 0 {
                self.running.succeeded().await?;
                break;
            }
        }
        Ok(part)
    }
}

/// Reads the object twice, so that no disk is needed to check it before the command starts.
pub(crate) async fn feed(
    line: &[OsString],
    store: &Store,
    key: &str,
    checksum: &str,
) -> Result<Digest, Error> {
    let checked = verify(store.digest(key).await?, checksum)?;
    let mut object = store.get(key).await?;
    // Declared first, so dropped last: after an error the command is killed before its input ends.
    let (mut input, theirs) = pipe::pipe()?;
    let mut running = Running::start(line, theirs.into_blocking_fd()?.into(), Stdio::inherit())?;
    while let Some(chunk) = object.next().await? {
        match input.write_all(&chunk).await {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                return running.succeeded().await.and(Err(Error::Unread));
            }
            written => written?,
        }
    }
    if object.digest() != checked {
        return Err(Error::Changed);
    }
    drop(input);
    running.succeeded().await.map(|()| checked)
}
