//! Where the programs that `cargo xtask setup` installs are found.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};

use crate::{Process, quick, skip, workspace_root};

/// The ignored folder that holds everything installed.
pub fn folder() -> PathBuf {
    quick::leave_out();
    workspace_root().join(".tools")
}

/// The conda environment made from `environment.yml`.
pub fn conda_prefix() -> PathBuf {
    folder().join("conda")
}

/// Where packages of the machine's own Debian release are unpacked.
pub fn debian_root() -> PathBuf {
    folder().join("debian")
}

/// Where packages of a later Debian release are unpacked, for current versions of the engines.
pub fn newer_debian_root() -> PathBuf {
    folder().join("debian-newer")
}

/// Where Debian 12's Prometheus is unpacked, for its promtool.
pub fn prometheus_2_root() -> PathBuf {
    folder().join("prometheus-2")
}

/// A second conda environment, with Python, SQLite and the packages from PyPI.
pub fn python_prefix() -> PathBuf {
    folder().join("python")
}

pub fn focus_validator() -> anyhow::Result<PathBuf> {
    from_pypi("focus-validator")
}

/// A program of a PyPI package, or `python` itself, which can import those packages.
pub fn from_pypi(name: &str) -> anyhow::Result<PathBuf> {
    installed_in(&python_prefix(), name)
}

/// A program pinned in `environment.yml`.
pub fn pinned(name: &str) -> anyhow::Result<PathBuf> {
    installed_in(&conda_prefix(), name)
}

fn installed_in(prefix: &Path, name: &str) -> anyhow::Result<PathBuf> {
    let path = prefix.join("bin").join(name);
    ensure!(path.is_file(), "{name} is not installed: run `cargo xtask setup`");
    Ok(path)
}

/// etcd or Prometheus: the current version from Debian. Without apt it is conda-forge's old one,
/// and this module's test reports itself as skipped.
pub fn newest(name: &str) -> anyhow::Result<PathBuf> {
    unpacked_in(&newer_debian_root(), name).map_or_else(|| pinned(name), Ok)
}

/// A program from Debian's packages: the newest unpacked copy, else one on `PATH`.
pub fn from_debian(name: &str) -> Option<PathBuf> {
    let roots = [newer_debian_root(), debian_root()];
    roots.iter().find_map(|root| unpacked_in(root, name)).or_else(|| on_path(name))
}

/// Like [`Process::command`], for a program from Debian that needs the libraries unpacked with it.
pub fn debian_command(name: &str, folder: &Path) -> anyhow::Result<Command> {
    let program = from_debian(name)
        .with_context(|| format!("{name} is not installed: run `cargo xtask setup`"))?;
    let mut command = Process::command(program, folder);
    command.env("LD_LIBRARY_PATH", libraries_in(&debian_root()));
    Ok(command)
}

pub(crate) fn debian_libraries() -> impl AsRef<std::ffi::OsStr> {
    libraries_in(&debian_root())
}

/// Lets a command find the installed programs by name, as it would in a database's image.
pub fn add_to_path(command: &mut Command) -> anyhow::Result<()> {
    let debian = [newer_debian_root(), debian_root()]
        .map(|root| [root.join("usr/bin"), root.join("usr/sbin")]);
    let installed = debian.into_iter().flatten().chain([conda_prefix().join("bin")]);
    let own = std::env::var_os("PATH").unwrap_or_default();
    command.env("PATH", std::env::join_paths(installed.chain(std::env::split_paths(&own)))?);
    command.env("LD_LIBRARY_PATH", libraries_in(&debian_root()));
    Ok(())
}

/// promtool 3 and promtool 2, for tests that must pass on both. Without them, the calling test is
/// reported as skipped.
pub fn promtools_or_skip() -> Option<[PathBuf; 2]> {
    match [newer_debian_root(), prometheus_2_root()].map(|root| unpacked_in(&root, "promtool")) {
        [Some(new), Some(old)] => Some([new, old]),
        _ => skip::because("promtool 2 and 3 are not both installed: run `cargo xtask setup`"),
    }
}

fn unpacked_in(root: &Path, name: &str) -> Option<PathBuf> {
    ["usr/bin", "usr/sbin"].iter().map(|bin| root.join(bin).join(name)).find(|path| path.is_file())
}

/// The shared libraries of the packages that are unpacked in `root`.
pub(crate) fn libraries_in(root: &Path) -> PathBuf {
    root.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH))
}

/// Like [`from_debian`], for a test: without the program, it is reported as skipped.
pub fn from_debian_or_skip(name: &str) -> Option<PathBuf> {
    from_debian(name).or_else(|| {
        skip::because(&format!(
            "{name} is not installed: run `cargo xtask setup` on Debian, or put it on PATH"
        ))
    })
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tests_run_on_current_engines() -> anyhow::Result<()> {
        let Some([promtool_3, promtool_2]) = promtools_or_skip() else { return Ok(()) };
        for (program, expected) in [
            (promtool_2, "version 2."),
            (promtool_3, "version 3."),
            (newest("prometheus")?, "version 3."),
        ] {
            let output = Command::new(program).arg("--version").output()?;
            let version = String::from_utf8([output.stdout, output.stderr].concat())?;
            assert!(version.contains(expected), "{version}");
        }
        let etcd = Process::output(Command::new(newest("etcd")?).arg("--version"))?;
        assert!(etcd.contains("Version: 3.") && !etcd.contains("Version: 3.4."), "{etcd}");
        Ok(())
    }
}
