//! What the drills of all databases share: a throwaway server, and reading its client's answers.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

pub(crate) use rustix::process::Signal;
use tokio::time::{Instant, sleep, timeout};

use crate::error::Error;
use crate::process::{Command, Running};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a server may take to start, with no data yet.
pub(crate) const START_TIMEOUT: Duration = Duration::from_mins(5);

/// A drill's throwaway database server.
pub(crate) struct Server(Running);

impl Server {
    pub(crate) fn start(command: &mut Command) -> Result<Self, Error> {
        Running::start(command.stdin(Stdio::null()).stdout(std::io::stderr())).map(Self)
    }

    /// Fails at once if the server exits.
    pub(crate) async fn until_ready(
        &mut self,
        limit: Duration,
        is_ready: impl AsyncFn() -> bool,
    ) -> Result<(), Error> {
        let started = Instant::now();
        while !is_ready().await {
            self.check_running().await?;
            if started.elapsed() > limit {
                return Err(Error::NotReady(limit));
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Stops the server, and passes the drill's result on. If the server had died, that is the
    /// error: what its clients then said is no fault of the backup.
    pub(crate) async fn stop<T>(
        mut self,
        signal: Signal,
        result: Result<T, Error>,
    ) -> Result<T, Error> {
        if result.is_err() {
            // A client can notice before the kernel has the exit status.
            sleep(POLL_INTERVAL).await;
            self.check_running().await.map_err(Error::of_drill_server)?;
        }
        self.0.signal(signal);
        let _ = timeout(Duration::from_secs(10), self.0.finish()).await;
        result
    }

    async fn check_running(&mut self) -> Result<(), Error> {
        if !self.0.has_exited()? {
            return Ok(());
        }
        self.0.finish().await.and(Err(std::io::Error::other("it exited").into()))
    }
}

/// A folder for a drill's data, which is deleted when dropped.
pub(crate) fn scratch_folder() -> Result<tempfile::TempDir, Error> {
    tempfile::Builder::new().prefix("drill").tempdir().map_err(Error::Scratch)
}

/// A loopback port that nothing listens on.
pub(crate) fn free_port() -> Result<u16, Error> {
    Ok(std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// `--name=path`.
pub(crate) fn path_flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}

/// The sum and the number of the counts that a client has printed, one a line.
pub(crate) fn sum_of_counts(program: &'static str, printed: &str) -> Result<(u64, u64), Error> {
    printed.lines().try_fold((0, 0), |(sum, lines), line| {
        let count: u64 = line
            .parse()
            .map_err(|_| Error::Output { program, cause: "a count is no number".to_owned() })?;
        Ok((count.saturating_add(sum), lines + 1))
    })
}

/// Judges what a class's SQL check has printed.
pub(crate) fn require_true(answer: Result<String, Error>) -> Result<(), Error> {
    match answer.as_deref().map(str::trim) {
        Ok("t" | "1") => Ok(()),
        // The answer itself may be a tenant's data.
        Ok(_) => Err(Error::Check("the query did not return the single value true".to_owned())),
        Err(error) if error.is_fault_of_backup() => Err(Error::Check(error.to_string())),
        Err(_) => answer.map(drop),
    }
}
