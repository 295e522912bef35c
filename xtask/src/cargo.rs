//! Calling Cargo from a task.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use tenantry_testbed::workspace_root;

pub(crate) fn command() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace_root());
    // `cargo run` describes xtask in these. Some build scripts watch them, and would run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Builds the `tenantry` binary in Cargo's profile of that name, and returns its path.
pub(crate) fn build_tenantry(profile: &str) -> anyhow::Result<PathBuf> {
    // The whole workspace, so that dependencies have the features that the tests built them with.
    let output = command()
        .args(["build", "--workspace", "--locked", "--bin", "tenantry", "--profile", profile])
        .args(["--message-format", "json-render-diagnostics"])
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "tenantry does not build");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .find_map(|message| Some(PathBuf::from(message.ok()?["executable"].as_str()?)))
        .context("Cargo named no executable")
}
