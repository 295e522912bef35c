//! What `tenantry check` found and what it covered, whatever kind of object was checked.
//!
//! Checkers add [`Finding`]s and [`Coverage`] to a [`Report`]. The user's [`Config`], comments and
//! [`Baseline`] then take findings out, each leaving a count behind, and a [`Format`] prints it.

mod baseline;
mod catalogue;
mod config;
mod finding;
mod render;
mod report;
mod silence;

pub use baseline::Baseline;
pub use catalogue::{Catalogue, Check, Class};
pub use config::{Config, Engine};
pub use finding::{Finding, Place, Proof, Severity};
pub use render::Format;
pub use report::{Coverage, NotChecked, Report};

use std::io;
use std::path::{Path, PathBuf};

use tenantry_manifests::{DeserializeError, Input, Node, ReadError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
    #[error(transparent)]
    Shape(#[from] DeserializeError),
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    fn at(node: &Node, message: impl std::fmt::Display) -> Self {
        let place = node.location().map(|place| format!("{place}: ")).unwrap_or_default();
        Self::Invalid(format!("{place}{message}"))
    }
}

/// The version of the config and baseline formats.
const FORMAT_VERSION: i64 = 1;

/// The one document of a config or baseline file, or `None` if the file is empty.
fn read_own_file(path: &Path) -> Result<Option<Node>, Error> {
    let bytes = std::fs::read(path).map_err(|source| ReadError { path: path.into(), source })?;
    let input = Input::from_text(&path.to_string_lossy(), bytes);
    if let Some(skipped) = input.skipped.first() {
        return Err(Error::Invalid(skipped.to_string()));
    }
    let mut documents = input.documents();
    let Some(document) = documents.next() else { return Ok(None) };
    if let Some(second) = documents.next() {
        return Err(Error::at(second, "the file must hold one document"));
    }
    if let Some(key) = document.repeated_keys().first() {
        return Err(Error::at(key, "this key is given twice"));
    }
    match document.get("version") {
        Some(version) if version.as_str() != Some(&FORMAT_VERSION.to_string()) => {
            Err(Error::at(version, format!("this tenantry reads version {FORMAT_VERSION} only")))
        }
        _ => Ok(Some(document.clone())),
    }
}

/// The real path of the folder that holds a file, which itself need not exist.
fn folder_of(file: &Path) -> PathBuf {
    let folder = file.parent().filter(|parent| !parent.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    folder.canonicalize().unwrap_or_else(|_| folder.to_owned())
}

/// A file's path from `folder`, the same from any working directory. `None` if it lies elsewhere.
fn path_within(folder: &Path, file: &str) -> Option<PathBuf> {
    let file = Path::new(file);
    let real = file.exists().then(|| Some(folder_of(file).join(file.file_name()?)))??;
    real.strip_prefix(folder).ok().map(Path::to_path_buf)
}
