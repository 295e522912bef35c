//! Runs kustomize or helm on copies in a temporary folder, with limits on time, memory and size.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use tempfile::TempDir;

use crate::limits::{MAX_RENDER_FILES, MAX_RENDER_MIB, MAX_RENDER_SECONDS, MAX_RUN_SECONDS};

/// How much of a program's complaint is repeated.
const MAX_MESSAGE: usize = 400;

/// All that a program gets to see. It is removed when dropped.
pub(super) struct Scratch {
    folder: TempDir,
    /// For all rendering together.
    deadline: Instant,
    files: usize,
    bytes: u64,
}

impl Scratch {
    pub(super) fn new(deadline: Instant) -> Result<Self, String> {
        let folder = tempfile::tempdir()
            .map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        Ok(Self { folder, deadline, files: 0, bytes: 0 })
    }

    pub(super) fn write(&mut self, name: impl AsRef<Path>, text: &str) -> Result<(), String> {
        self.add(name.as_ref(), text.len() as u64, |path| fs::write(path, text))
    }

    pub(super) fn copy(&mut self, name: impl AsRef<Path>, file: &Path) -> Result<(), String> {
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        // Not `fs::copy`, which would keep the right to execute it.
        self.add(name.as_ref(), size, |path| fs::write(path, fs::read(file)?))
    }

    fn add(
        &mut self,
        name: &Path,
        size: u64,
        write: impl Fn(&Path) -> io::Result<()>,
    ) -> Result<(), String> {
        (self.files, self.bytes) = (self.files + 1, self.bytes + size);
        if self.files > MAX_RENDER_FILES || self.bytes > MAX_RENDER_MIB << 20 {
            return Err(format!(
                "it needs more than the limit of {MAX_RENDER_FILES} files or {MAX_RENDER_MIB} MiB"
            ));
        }
        let path = self.folder.path().join(name);
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| write(&path));
        written.map_err(|error| format!("cannot make a temporary copy: {error}"))
    }

    pub(super) fn kustomize(&self, folder: &str) -> Result<String, String> {
        let programs = [("kustomize", "build"), ("kubectl", "kustomize")];
        let found = programs.into_iter().find_map(|(name, verb)| Some((on_path(name)?, verb)));
        let (program, verb) = found.ok_or("neither kustomize nor kubectl is on PATH")?;
        self.run("kustomize", Command::new(program).args([verb, folder]))
    }

    pub(super) fn helm(&self, arguments: &[String]) -> Result<String, String> {
        let program = on_path("helm").ok_or("helm is not on PATH")?;
        // A schema can have helm fetch the URLs that it refers to.
        let fixed = ["template", "--skip-schema-validation", "--skip-tests"];
        self.run("helm", Command::new(program).args(fixed).args(arguments))
    }

    fn run(&self, name: &str, command: &mut Command) -> Result<String, String> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(format!("rendering has used up its limit of {MAX_RENDER_SECONDS} seconds"));
        }
        let (home, log) = (self.folder.path().join("home"), self.folder.path().join("stderr"));
        let is_setting =
            |key: &str| ["HELM_", "KUSTOMIZE_", "KUBE"].iter().any(|start| key.starts_with(start));
        for (key, _) in env::vars_os().filter(|(key, _)| key.to_str().is_some_and(is_setting)) {
            command.env_remove(key);
        }
        for key in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECONFIG"] {
            command.env(key, &home);
        }
        let failed = |error| format!("cannot run {name}: {error}");
        command.envs([("KUBERC", "off"), ("HELM_NO_PLUGINS", "1"), ("GIT_ALLOW_PROTOCOL", "none")]);
        command.current_dir(self.folder.path()).stdin(Stdio::null()).stdout(Stdio::piped());
        let mut child =
            command.stderr(File::create(&log).map_err(failed)?).spawn().map_err(failed)?;
        limit_memory(&child);

        let (sender, receiver) = mpsc::channel();
        let stdout = child.stdout.take();
        thread::spawn(move || stdout.map(|stdout| sender.send(tenantry_text::read_from(stdout))));
        let output = match receiver.recv_timeout(left.min(Duration::from_secs(MAX_RUN_SECONDS))) {
            Ok(output) => {
                output.map_err(|error| format!("{name}'s output cannot be read: {error}"))
            }
            Err(_) => {
                Err(format!("{name} has not ended within the limit of {MAX_RUN_SECONDS} seconds"))
            }
        };
        if output.is_err() {
            // It may have ended already.
            let _ = child.kill();
        }
        let (status, output) = (child.wait().map_err(failed)?, output?);
        if status.success() {
            return Ok(output);
        }
        let log = tenantry_text::read(log).unwrap_or_default();
        let start = log.find("rror: ").map_or(0, |at| at + "rror: ".len());
        let message = log[start..].split("\n\n").next().unwrap_or_default();
        let message = message.replace(&format!("{}/", self.folder.path().display()), "");
        let words = message.split_whitespace().collect::<Vec<_>>().join(" ");
        let words = &words[..words.floor_char_boundary(MAX_MESSAGE)];
        Err(if words.is_empty() {
            format!("{name} failed: {status}")
        } else {
            format!("{name} says: {words}")
        })
    }
}

/// A relative entry of `PATH` would find a program of the repository's.
fn on_path(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).find(|program| program.is_file())
}

#[cfg(target_os = "linux")]
fn limit_memory(child: &Child) {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let bytes = Some(crate::limits::MAX_RUN_MIB << 20);
    // It fails if the program has ended, or has a lower limit already.
    let _ = prlimit(
        Some(Pid::from_child(child)),
        Resource::Data,
        Rlimit { current: bytes, maximum: bytes },
    );
}

#[cfg(not(target_os = "linux"))]
fn limit_memory(_: &Child) {}
