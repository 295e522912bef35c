//! Where the programs that `cargo xtask setup` installs are found.

use std::path::PathBuf;

use anyhow::ensure;

use crate::{skip, workspace_root};

/// The ignored folder that holds everything installed.
pub fn folder() -> PathBuf {
    workspace_root().join(".tools")
}

/// The conda environment made from `environment.yml`.
pub fn conda_prefix() -> PathBuf {
    folder().join("conda")
}

/// Debian packages, unpacked without root, for programs that conda-forge lacks.
pub fn debian_root() -> PathBuf {
    folder().join("debian")
}

/// A second conda environment, for focus-validator and the Python and SQLite that come with it.
pub fn python_prefix() -> PathBuf {
    folder().join("python")
}

pub fn focus_validator() -> anyhow::Result<PathBuf> {
    let path = python_prefix().join("bin/focus-validator");
    ensure!(path.is_file(), "focus-validator is not installed: run `cargo xtask setup`");
    Ok(path)
}

/// A program pinned in `environment.yml`.
pub fn pinned(name: &str) -> anyhow::Result<PathBuf> {
    let path = conda_prefix().join("bin").join(name);
    ensure!(path.is_file(), "{name} is not installed: run `cargo xtask setup`");
    Ok(path)
}

/// A program that only Debian packages: the unpacked copy, else one on `PATH`.
pub fn from_debian(name: &str) -> Option<PathBuf> {
    let unpacked = debian_root().join("usr/bin").join(name);
    unpacked.is_file().then_some(unpacked).or_else(|| on_path(name))
}

/// Like [`from_debian`], for a test: without the program, it is reported as skipped.
pub fn from_debian_or_skip(name: &str) -> Option<PathBuf> {
    from_debian(name).or_else(|| {
        skip::because(&format!(
            "{name} is not on PATH, and was not to be had from Debian's packages"
        ))
    })
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}
