//! Reads the config and the baseline, and relates the paths in them to the checked files.

use std::path::{Path, PathBuf};

use tenantry_manifests::{Input, Node};

use crate::error::Error;

/// The version of the config and baseline formats.
pub(crate) const FORMAT_VERSION: i64 = 1;

/// The one document of a config or baseline file, or `None` if the file is empty.
pub(crate) fn read_document(path: &Path) -> Result<Option<Node>, Error> {
    let text = tenantry_text::read(path).map_err(|error| Error::Read(path.into(), error))?;
    let input = Input::from_text(&path.to_string_lossy(), text);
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
pub(crate) fn folder_of(file: &Path) -> PathBuf {
    let folder = file.parent().filter(|parent| !parent.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    folder.canonicalize().unwrap_or_else(|_| folder.to_owned())
}

/// A file's path from `folder`, the same from any working directory. `None` if it lies elsewhere.
pub(crate) fn path_within(folder: &Path, file: &str) -> Option<PathBuf> {
    let file = Path::new(file);
    let real = file.exists().then(|| Some(folder_of(file).join(file.file_name()?)))??;
    real.strip_prefix(folder).ok().map(Path::to_path_buf)
}

/// A file's path from the root of its repository, or else from the working directory, or else as
/// it was given.
pub(crate) fn path_in_repository(file: &str) -> String {
    let folder = folder_of(Path::new(file));
    let root = folder.ancestors().find(|above| above.join(".git").exists());
    let root = root.map_or_else(|| folder_of(Path::new("")), Path::to_path_buf);
    path_within(&root, file)
        .map_or_else(|| file.to_owned(), |path| path.to_string_lossy().into_owned())
}
