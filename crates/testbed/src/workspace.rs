//! Where the checkout is.

use std::path::{Path, PathBuf};

/// The root of the checkout.
pub fn workspace_root() -> PathBuf {
    // Cargo sets this for whatever it runs, which stays right when a built checkout is moved.
    let start = std::env::var_os("CARGO_MANIFEST_DIR")
        .map_or_else(|| PathBuf::from(env!("CARGO_MANIFEST_DIR")), PathBuf::from);
    let root = start.ancestors().find(|folder| folder.join("environment.yml").is_file());
    root.map_or_else(|| start.clone(), Path::to_path_buf)
}
