//! A program that runs in the background and logs to a file.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, bail, ensure};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::{quick, sandbox, wait};

/// Killed when dropped.
pub struct Process {
    name: String,
    command: Command,
    child: Child,
    log: PathBuf,
}

impl Process {
    /// A command that runs in `folder` and inherits nothing but `PATH`: no kubeconfig, no proxy,
    /// no cloud credentials.
    pub fn command(program: impl AsRef<Path>, folder: &Path) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.current_dir(folder).env("HOME", folder).env("TMPDIR", folder);
        // Go programs trade memory for a quicker start.
        command.env("GOGC", "300");
        command
    }

    /// Runs a command to its end. Returns its stdout, or an error with all its output.
    pub fn output(command: &mut Command) -> anyhow::Result<String> {
        let program = command.get_program().display().to_string();
        let output = command.output().with_context(|| format!("cannot run {program}"))?;
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(output.status.success(), "{program} failed ({}):\n{stdout}{stderr}", output.status);
        Ok(stdout.into_owned())
    }

    /// Its output goes to `<name>.log` in the command's folder.
    pub fn start(name: &str, mut command: Command) -> anyhow::Result<Self> {
        quick::leave_out();
        let folder = command.get_current_dir().context("the command has no folder")?;
        let log = folder.join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let child = sandbox::spawn(&mut command).with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name: name.to_owned(), command, child, log })
    }

    /// Kills it, if it still runs, and starts it again. The log goes on.
    pub fn restart(&mut self) -> anyhow::Result<()> {
        self.kill();
        self.child = sandbox::spawn(&mut self.command)?;
        Ok(())
    }

    /// Waits until `probe` succeeds, and fails at once if the program exits.
    pub fn until_ready<T>(
        &mut self,
        mut probe: impl FnMut() -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let ready = wait::for_ok(|| match self.child.try_wait()? {
            Some(status) => Ok(Err(status)),
            None => probe().map(Ok),
        });
        match ready {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(status)) => bail!("{} ended ({status}):\n{}", self.name, self.log_tail()),
            Err(error) => bail!("{} is not ready: {error:#}\n{}", self.name, self.log_tail()),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) -> anyhow::Result<()> {
        // Once it has been waited for, its id may be another process's.
        if let Some(status) = self.child.try_wait()? {
            bail!("{} has ended ({status}):\n{}", self.name, self.log_tail());
        }
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn until_exit(&mut self) -> anyhow::Result<ExitStatus> {
        wait::for_ok(|| self.child.try_wait()?.with_context(|| format!("{} still runs", self.name)))
    }

    pub fn kill(&mut self) {
        // Either fails only if it is gone already.
        let _ = (self.child.kill(), self.child.wait());
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(25)..].join("\n")
    }

    /// The most memory that it has had resident, in bytes.
    pub fn peak_memory(&self) -> anyhow::Result<u64> {
        Self::peak_memory_of(self.id())
    }

    /// Fails once the process has ended.
    pub fn peak_memory_of(id: u32) -> anyhow::Result<u64> {
        Self::memory(id, "VmHWM:")
    }

    /// Without its program text, which the kernel pages in and out as it likes.
    pub fn resident_data(&self) -> anyhow::Result<u64> {
        Self::memory(self.id(), "RssAnon:")
    }

    fn memory(id: u32, field: &str) -> anyhow::Result<u64> {
        let status = fs::read_to_string(format!("/proc/{id}/status"))?;
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        Ok(line
            .with_context(|| format!("no {field}"))?
            .trim_end_matches("kB")
            .trim()
            .parse::<u64>()?
            * 1024)
    }

    /// The time that its threads have spent on a processor.
    pub fn processor_time(&self) -> anyhow::Result<std::time::Duration> {
        let mut nanos = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.id()))? {
            let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanos += statistics.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
        Ok(std::time::Duration::from_nanos(nanos))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
