//! Finds the candidate files under a folder.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ignore::{DirEntry, WalkBuilder};

use crate::template::{self, has_extension};

const EXTENSIONS: &[&str] = &["yaml", "yml", "json", "rules", "rule", "alerts"];

/// A file to read, or a path that could not be listed and why.
pub(crate) type Found = Result<PathBuf, (PathBuf, String)>;

/// Remembers real paths, so that links and overlapping arguments lead to nothing twice.
#[derive(Clone, Default)]
pub(crate) struct Walker {
    /// Each with whether it was only searched for rules. Under a manifest's name it is read in full.
    seen: Arc<Mutex<HashSet<(PathBuf, bool)>>>,
}

impl Walker {
    pub(crate) fn is_new(&self, path: &Path) -> bool {
        self.is_new_real(real_path(path), false)
    }

    fn is_new_real(&self, real: PathBuf, is_searched: bool) -> bool {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let is_read = is_searched && seen.contains(&(real.clone(), false));
        !is_read && seen.insert((real, is_searched))
    }

    pub(crate) fn files_under(&self, root: &Path) -> Vec<Found> {
        let mut found = Vec::new();
        // A pull request must not get the files of the machine that checks it quoted.
        let real = root.canonicalize().unwrap_or_default();
        let checkout = git_root(&real);
        // Links wait until the rest is done, so that a file goes by its own name if it has one.
        let mut pending = VecDeque::from([root.to_owned()]);
        while let Some(path) = pending.pop_front() {
            let leaves_checkout = checkout.is_some_and(|checkout| {
                path.canonicalize().is_ok_and(|real| !real.starts_with(checkout))
            });
            match path.metadata() {
                Ok(target) if leaves_checkout && (target.is_dir() || is_candidate(&path)) => {
                    found.push(Err((
                        path,
                        "it is a link out of the repository; name it to have it read".to_owned(),
                    )));
                }
                Ok(_) if leaves_checkout => {}
                Ok(target) if target.is_dir() && self.is_new(&path) => {
                    self.list(&path, &mut found, &mut pending);
                }
                Ok(target)
                    if target.is_file()
                        && is_read(&path)
                        && self.is_new_real(real_path(&path), !is_manifest_name(&path)) =>
                {
                    found.push(Ok(path));
                }
                Err(error) if is_candidate(&path) => found.push(Err((path, error.to_string()))),
                _ => {}
            }
        }
        found
    }

    fn list(&self, folder: &Path, found: &mut Vec<Found>, links: &mut VecDeque<PathBuf>) {
        let real = real_path(folder);
        let in_repository = git_root(&real).is_some();
        // No link is followed from here on, so an entry's real path needs no look-up.
        let (walker, root) = (self.clone(), folder.to_owned());
        let is_new = move |entry: &DirEntry| {
            let below = entry.path().strip_prefix(&root).unwrap_or(entry.path());
            walker.is_new_real(real.join(below), !is_folder(entry) && !is_manifest_name(below))
        };
        let is_new_folder = is_new.clone();
        let entries = WalkBuilder::new(folder)
            // Only `.gitignore`: a user's own settings would make the result differ from CI's.
            .standard_filters(false)
            .git_ignore(true)
            .parents(in_repository)
            .require_git(in_repository)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(move |entry| {
                !is_folder(entry) || (entry.file_name() != ".git" && is_new_folder(entry))
            })
            .build();
        for entry in entries {
            match entry {
                Ok(entry) if entry.depth() == 0 => {}
                Ok(entry) if entry.path_is_symlink() => links.push_back(entry.into_path()),
                Ok(entry) => {
                    let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
                    if is_file && is_read(entry.path()) && is_new(&entry) {
                        found.push(Ok(entry.into_path()));
                    }
                }
                Err(error) if error.is_io() => found.push(Err((folder.into(), error.to_string()))),
                // A malformed ignore pattern hides no file.
                Err(_) => {}
            }
        }
    }
}

pub(crate) fn git_root(real: &Path) -> Option<&Path> {
    real.ancestors().find(|above| above.join(".git").exists())
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

/// A name without an extension says nothing, so only such a file's text can make it matter.
fn is_read(path: &Path) -> bool {
    is_candidate(path) || path.extension().is_none()
}

pub(crate) fn is_manifest_name(path: &Path) -> bool {
    path.ends_with("Kustomization")
        || has_extension(path, EXTENSIONS)
        || has_extension(path, template::EXTENSIONS)
}

fn is_candidate(path: &Path) -> bool {
    is_manifest_name(path) || template::is_script(path)
}
