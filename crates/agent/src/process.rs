//! Runs a database's programs, such as its dump tool and its client.

use std::ffi::OsStr;
use std::io::{ErrorKind, Write};
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use rustix::process::{Pid, Signal, kill_process_group};
use tenantry_net::redact_userinfo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
pub(crate) use tokio::process::Command;
use tokio::process::{Child, ChildStdout};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::archive::{Archive, Tail};
use crate::error::Error;
use crate::upload::Source;
use crate::variables;

/// How much of the end of its stderr goes into the error of a program that fails.
const MAX_STDERR_BYTES: usize = 400;
/// The size of a pipe's buffer.
const CHUNK_BYTES: usize = 64 << 10;

/// A program that is not given the bucket's credentials or the encryption key.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in variables::SECRETS {
        command.env_remove(name);
    }
    command
}

/// A program in a process group of its own. If it is dropped unfinished, the group is killed
/// before its stdin is closed: a pipeline must not take a broken transfer for the end of its input.
pub(crate) struct Running {
    program: String,
    child: Child,
    stderr: Option<JoinHandle<String>>,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Result<Self, Error> {
        let program = command.as_std().get_program().display().to_string();
        match command.process_group(0).stderr(Stdio::piped()).spawn() {
            Ok(mut child) => {
                let stderr = child.stderr.take().map(|stderr| tokio::spawn(relay(stderr)));
                Ok(Self { program, child, stderr })
            }
            Err(cause) => Err(Error::Spawn { program, cause }),
        }
    }

    /// Closes its stdin, and waits for it to exit with 0.
    pub(crate) async fn finish(&mut self) -> Result<(), Error> {
        let status = self.child.wait().await?;
        let mut stderr = String::new();
        if let Some(relay) = self.stderr.take() {
            // Something that it has left running may keep its stderr open.
            let tail = timeout(Duration::from_secs(2), relay).await;
            stderr = tail.ok().and_then(Result::ok).unwrap_or_default();
        }
        let program = self.program.clone();
        if status.success() { Ok(()) } else { Err(Error::Command { program, status, stderr }) }
    }

    /// Writes the first `max_bytes` of a verified dump to its stdin, which must be a pipe.
    pub(crate) async fn feed(
        &mut self,
        archive: &Archive,
        mut max_bytes: u64,
    ) -> Result<(), Error> {
        let changed = |error| if matches!(error, Error::Corrupt) { Error::Changed } else { error };
        let mut dump = archive.open().await?;
        while let Some(mut chunk) = dump.next().await.map_err(changed)? {
            chunk.truncate(usize::try_from(max_bytes).unwrap_or(usize::MAX));
            max_bytes -= chunk.len() as u64;
            self.write(&chunk).await?;
        }
        self.finish().await
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let stdin = self.child.stdin.as_mut().ok_or(Error::Unread)?;
        match stdin.write_all(bytes).await {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                self.finish().await.and(Err(Error::Unread))
            }
            written => Ok(written?),
        }
    }

    /// The end of its stdout, which must be a pipe, as one line. All of it goes to the log.
    pub(crate) fn stdout_tail(&mut self) -> Option<JoinHandle<String>> {
        self.child.stdout.take().map(|stdout| tokio::spawn(relay(stdout)))
    }

    pub(crate) fn has_exited(&mut self) -> Result<bool, Error> {
        Ok(self.child.try_wait()?.is_some())
    }

    pub(crate) fn signal(&self, signal: Signal) {
        // It has an id until it has been waited for, so the id cannot be another process's.
        if let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            // This fails only if it has just ended.
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// Copies a program's output to the agent's stderr, and returns the end of it as one line.
async fn relay(mut output: impl AsyncRead + Unpin) -> String {
    let (mut chunk, mut tail) = (vec![0; 4096], Tail::new(8192));
    while let Ok(length @ 1..) = output.read(&mut chunk).await {
        let _ = std::io::stderr().write_all(&chunk[..length]);
        tail.push(&chunk[..length]);
    }
    let text = redact_userinfo(&lossy_text(tail.bytes())).replace(char::is_control, " ");
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    text[text.ceil_char_boundary(text.len().saturating_sub(MAX_STDERR_BYTES))..].to_owned()
}

pub(crate) fn lossy_text(bytes: &[u8]) -> String {
    tenantry_text::decode(bytes).unwrap_or_else(|invalid| invalid.lossy)
}

/// Adds a line to the pod's log.
pub(crate) fn log(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

/// Runs a program with this on its stdin, and returns its stdout.
pub(crate) async fn output(command: &mut Command, input: &str) -> Result<String, Error> {
    let mut running = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let (stdin, stdout) = (running.child.stdin.take(), running.child.stdout.take());
    let write = async move {
        if let Some(mut stdin) = stdin {
            // If it stops reading, its exit status says why.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
    };
    let mut printed = Vec::new();
    if let Some(mut stdout) = stdout {
        tokio::join!(write, stdout.read_to_end(&mut printed)).1?;
    }
    running.finish().await?;
    Ok(lossy_text(&printed))
}

/// Runs a program with the first `max_bytes` of a verified dump on its stdin.
pub(crate) async fn feed(
    command: &mut Command,
    archive: &Archive,
    max_bytes: u64,
) -> Result<(), Error> {
    Running::start(command.stdin(Stdio::piped()))?.feed(archive, max_bytes).await
}

/// What a dump program writes to its stdout.
pub(crate) struct Stdout {
    running: Running,
    pipe: Option<ChildStdout>,
    trailer: Option<Bytes>,
}

impl Stdout {
    pub(crate) fn of(command: &mut Command) -> Result<Self, Error> {
        let mut running = Running::start(command.stdout(Stdio::piped()))?;
        Ok(Self { pipe: running.child.stdout.take(), running, trailer: None })
    }

    pub(crate) fn followed_by(self, trailer: Vec<u8>) -> Self {
        Self { trailer: Some(trailer.into()), ..self }
    }
}

impl Source for Stdout {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        if let Some(pipe) = &mut self.pipe {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            if pipe.read_buf(&mut chunk).await? > 0 {
                return Ok(Some(chunk.into()));
            }
            self.pipe = None;
            self.running.finish().await?;
        }
        Ok(self.trailer.take())
    }
}
