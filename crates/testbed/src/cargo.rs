//! Calling Cargo, and building the `tenantry` binary.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use crate::{quick, sandbox, workspace_root};

/// Names a static binary that is already built. `cargo xtask test` sets it.
pub const STATIC_BINARY_VARIABLE: &str = "TENANTRY_STATIC_BINARY";

/// Selects what the tests and `cargo xtask` select, development dependencies included. Every
/// dependency then has the same features in all of them, and is compiled once.
const AS_THE_TESTS: [&str; 3] = ["--workspace", "--example", "xtask"];

pub fn command() -> Command {
    in_workspace(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

fn in_workspace(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(workspace_root());
    // Cargo describes the calling program in these. Some build scripts watch them, and would rerun.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// Builds the binary in Cargo's profile of that name, and returns its path. A `release` binary is
/// the static one that is shipped.
pub fn build_tenantry(profile: &str) -> anyhow::Result<PathBuf> {
    if profile == "release" {
        return build(build_static().args(["--release", "--package", "tenantry"]));
    }
    build(command().args(["build", "--bin", "tenantry", "--profile", profile]).args(AS_THE_TESTS))
}

/// A debug binary that is linked like the one that is shipped, for images.
pub fn static_tenantry() -> anyhow::Result<PathBuf> {
    quick::leave_out();
    if let Some(built) = std::env::var_os(STATIC_BINARY_VARIABLE) {
        return Ok(built.into());
    }
    // The next ordinary build replaces the file that Cargo names.
    let copy = sandbox::folder("static")?.join("tenantry");
    std::fs::copy(build(build_static().args(AS_THE_TESTS))?, &copy)?;
    Ok(copy)
}

fn build_static() -> Command {
    in_workspace(workspace_root().join("build-static.sh"))
}

fn build(cargo: &mut Command) -> anyhow::Result<PathBuf> {
    cargo.args(["--locked", "--message-format", "json-render-diagnostics"]);
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run Cargo")?;
    ensure!(output.status.success(), "tenantry does not build: see Cargo's errors above");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .flatten()
        .filter(|message| message["target"]["name"] == "tenantry")
        .find_map(|message| Some(PathBuf::from(message["executable"].as_str()?)))
        .context("Cargo reported no tenantry executable")
}
