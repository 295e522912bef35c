//! The facts of one run in a file: `--save-snapshot` and `--snapshot`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tenantry_alerts::Facts;
use tenantry_text::MAX_FILE_MIB;

const VERSION: u64 = 1;

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("cannot read the snapshot {}", .0.display())]
    Read(PathBuf, #[source] tenantry_text::ReadError),
    #[error("{} is not a snapshot that `--save-snapshot` wrote", .0.display())]
    Invalid(PathBuf, #[source] serde_json::Error),
    #[error("{} is a snapshot of version {}, and this tenantry reads version {VERSION}; save it again", .0.display(), .1)]
    Version(PathBuf, u64),
    #[error("cannot write the snapshot {}", .0.display())]
    Write(PathBuf, #[source] std::io::Error),
    #[error("no snapshot was saved: {0}")]
    NotSaved(String),
}

#[derive(Deserialize)]
struct Header {
    snapshot_version: u64,
}

#[derive(Deserialize, Serialize)]
struct Stored<F> {
    snapshot_version: u64,
    checks_loaded_rules: bool,
    facts: F,
}

pub(super) fn read(path: &Path) -> Result<(Facts, bool), SnapshotError> {
    let text =
        tenantry_text::read(path).map_err(|error| SnapshotError::Read(path.into(), error))?;
    let invalid = |error| SnapshotError::Invalid(path.into(), error);
    let Header { snapshot_version } = serde_json::from_str(&text).map_err(invalid)?;
    if snapshot_version != VERSION {
        return Err(SnapshotError::Version(path.into(), snapshot_version));
    }
    let stored: Stored<Facts> = serde_json::from_str(&text).map_err(invalid)?;
    Ok((stored.facts, stored.checks_loaded_rules))
}

pub(super) fn write(
    path: &Path,
    facts: &Facts,
    checks_loaded_rules: bool,
) -> Result<(), SnapshotError> {
    // A run that saw nothing must not replace a good snapshot.
    if let Some(outage) = &facts.outage {
        return Err(SnapshotError::NotSaved(outage.clone()));
    }
    let failed = |error| SnapshotError::Write(path.into(), error);
    let stored = Stored { snapshot_version: VERSION, checks_loaded_rules, facts };
    let text = serde_json::to_string(&stored).map_err(|error| failed(error.into()))? + "\n";
    if text.len() as u64 > MAX_FILE_MIB << 20 {
        return Err(SnapshotError::NotSaved(format!(
            "it would be larger than the limit of {MAX_FILE_MIB} MiB; check fewer rules at once"
        )));
    }
    std::fs::write(path, text).map_err(failed)
}
