//! The files that rendering may read, and which Git URLs mean them.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::input::Input;
use crate::walk::git_root;

/// The revisions that a checkout stands for, besides its own branch.
const USUAL_REVISIONS: [&str; 3] = ["HEAD", "main", "master"];

struct GitCheckout {
    root: PathBuf,
    urls: Vec<String>,
}

/// A repository as a manifest names it.
#[derive(Default)]
pub(super) struct GitSource<'a> {
    /// `None` if the input lacks the object that gives it.
    pub url: Option<&'a str>,
    pub revision: Option<&'a str>,
    /// It is the one that Flux was bootstrapped from.
    pub is_bootstrap: bool,
}

pub(super) struct Checkout {
    /// The real paths of the folders that were named.
    arguments: Vec<PathBuf>,
    repositories: Vec<GitCheckout>,
    /// URLs that the manifests show to be this repository's, though no remote has them.
    pub aliases: Vec<String>,
    revisions: Vec<String>,
    /// The manifests follow none of those, so the one that they follow is taken to be checked out.
    follows_other_revision: bool,
    /// What names are relative to, unless the user gave absolute ones.
    working_folder: Option<PathBuf>,
    files: Mutex<HashMap<PathBuf, Arc<Input>>>,
}

impl Checkout {
    /// `original` is the checkout that these paths are a copy of.
    pub(super) fn new(paths: &[PathBuf], original: Option<&Path>) -> Self {
        let folder = |path: &PathBuf| {
            let real = path.canonicalize().or_else(|_| std::env::current_dir()).ok()?;
            real.ancestors().find(|above| above.is_dir()).map(Path::to_owned)
        };
        let homes: Vec<_> = paths.iter().filter_map(folder).collect();
        let arguments = paths.iter().filter(|path| path.is_dir()).filter_map(folder).collect();
        let original = original.and_then(|path| path.canonicalize().ok());
        let original = original.as_deref().and_then(git_root);
        let mut revisions = USUAL_REVISIONS.map(str::to_owned).to_vec();
        let mut repositories = Vec::<GitCheckout>::new();
        for root in homes.iter().filter_map(|folder| git_root(folder)) {
            if repositories.iter().all(|known| known.root != root) {
                let mut urls = remotes(root);
                urls.extend(original.into_iter().flat_map(remotes));
                revisions.extend([Some(root), original].into_iter().flatten().filter_map(branch));
                repositories.push(GitCheckout { root: root.to_owned(), urls });
            }
        }
        let is_relative = paths.iter().any(|path| path.is_relative());
        let working_folder = Path::new(".").canonicalize().ok().filter(|_| is_relative);
        let (aliases, files) = Default::default();
        Self {
            arguments,
            repositories,
            aliases,
            revisions,
            follows_other_revision: false,
            working_folder,
            files,
        }
    }

    pub(super) fn expect_revisions(&mut self, followed: &[&str]) {
        self.follows_other_revision = !followed.iter().any(|revision| self.has_revision(revision));
    }

    fn has_revision(&self, revision: &str) -> bool {
        let revision = revision.strip_prefix("refs/heads/").unwrap_or(revision);
        self.revisions.iter().any(|own| own == revision)
    }

    pub(super) fn has_remotes(&self) -> bool {
        self.repositories.iter().any(|repository| !repository.urls.is_empty())
    }

    /// Whether a URL is this repository's, or nothing says which is.
    pub(super) fn may_be_at(&self, url: &str) -> bool {
        let known = self.repositories.iter().flat_map(|repository| &repository.urls);
        let mut known = known.chain(&self.aliases).peekable();
        known.peek().is_none() || known.any(|own| *own == canonical_url(url))
    }

    /// The root of a source that has `path`. `near` is the file that names it.
    pub(super) fn root_of(
        &self,
        source: &GitSource<'_>,
        path: &str,
        near: &Path,
    ) -> Result<PathBuf, String> {
        let url = source.url.map(canonical_url);
        let has_url = |repository: &&GitCheckout| {
            url.as_ref().is_some_and(|url| repository.urls.contains(url))
        };
        let named = self.repositories.iter().find(has_url);
        let is_sure = named.is_some()
            || source.is_bootstrap
            || url.as_ref().is_some_and(|url| self.aliases.contains(url));
        // The whole of another branch is other files, such as a tenant's.
        let takes_any_revision =
            source.is_bootstrap || (self.follows_other_revision && !is_whole(path));
        if let Some(url) =
            source.url.filter(|url| !self.may_be_at(url) || (!is_sure && is_whole(path)))
        {
            return Err(format!("it comes from another repository, {}", canonical_url(url)));
        } else if let Some(revision) =
            source.revision.filter(|revision| !takes_any_revision && !self.has_revision(revision))
        {
            return Err(format!("it comes from the revision {revision}, which is not checked out"));
        } else if let Some(repository) = named {
            return Ok(repository.root.clone());
        }
        let argument = self.argument_of(near).or(self.arguments.first().map(PathBuf::as_path));
        let above = argument.into_iter().chain(near.parent()).flat_map(Path::ancestors);
        let mut roots = git_root(near).into_iter().chain(above);
        let root = roots.find(|root| {
            (is_sure || !is_whole(path)) && self.resolve(root, path.trim_start_matches('/')).is_ok()
        });
        root.map(Path::to_owned)
            .ok_or_else(|| format!("its source is not in the input, which has no {path}"))
    }

    /// The real path of a file or folder that a manifest names, unless it leaves the repository.
    pub(super) fn resolve(&self, folder: &Path, path: impl AsRef<Path>) -> Result<PathBuf, String> {
        let (path, shown) = (path.as_ref(), path.as_ref().display());
        let real =
            folder.join(path).canonicalize().map_err(|_| format!("{shown} does not exist"))?;
        let is_inside = git_root(folder).is_none_or(|root| {
            real.starts_with(root)
                || self.repositories.iter().any(|repository| real.starts_with(&repository.root))
        });
        if path.is_absolute() || !is_inside || real.iter().any(|part| part == ".git") {
            return Err(format!("{shown} is outside the repository"));
        } else if !real.is_file() && !real.is_dir() {
            return Err(format!("{shown} is no file or folder"));
        }
        Ok(real)
    }

    /// The innermost named folder that holds a path.
    pub(super) fn argument_of(&self, real: &Path) -> Option<&Path> {
        self.arguments.iter().map(PathBuf::as_path).filter(|folder| real.starts_with(folder)).max()
    }

    /// A real path as findings show it.
    pub(super) fn name_of(&self, real: &Path) -> PathBuf {
        let relative =
            self.working_folder.iter().flat_map(|folder| folder.ancestors().enumerate()).find_map(
                |(up, above)| {
                    let rest = real.strip_prefix(above).ok()?;
                    Some(
                        std::iter::repeat_n(Component::ParentDir, up)
                            .chain(rest.components())
                            .collect::<PathBuf>(),
                    )
                },
            );
        let name = relative.unwrap_or_else(|| real.to_owned());
        if name.as_os_str().is_empty() { ".".into() } else { name }
    }

    pub(super) fn remember(&self, real: PathBuf, file: Arc<Input>) {
        self.files.lock().unwrap_or_else(PoisonError::into_inner).insert(real, file);
    }

    /// One file, which is parsed only once.
    pub(super) fn read(&self, real: &Path) -> Arc<Input> {
        let known = self.files.lock().unwrap_or_else(PoisonError::into_inner).get(real).cloned();
        known.unwrap_or_else(|| {
            let file = Arc::new(Input::of_file(&self.name_of(real)));
            self.remember(real.to_owned(), Arc::clone(&file));
            file
        })
    }
}

/// Whether a path stands for the whole repository, which any repository has.
pub(super) fn is_whole(path: &str) -> bool {
    path.trim_matches(['.', '/']).is_empty()
}

/// `host/path`, the same for HTTPS and SSH, and without a password.
pub(super) fn canonical_url(url: &str) -> String {
    let (has_scheme, rest) = url.split_once("://").map_or((false, url), |(_, rest)| (true, rest));
    let (authority, path) =
        rest.split_once(if has_scheme { &['/'][..] } else { &['/', ':'] }).unwrap_or((rest, ""));
    let host =
        authority.rsplit('@').next().unwrap_or_default().split(':').next().unwrap_or_default();
    let path = path.split('?').next().unwrap_or_default().trim_matches('/');
    format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path)).to_ascii_lowercase()
}

/// In a worktree or a submodule, `.git` is a file that names the folder.
fn git_folder(root: &Path) -> PathBuf {
    let link = tenantry_text::read_value(root.join(".git")).unwrap_or_default();
    root.join(link.strip_prefix("gitdir: ").unwrap_or(".git"))
}

fn remotes(root: &Path) -> Vec<String> {
    let folder = git_folder(root);
    let common =
        folder.join(tenantry_text::read_value(folder.join("commondir")).unwrap_or_default());
    let config = tenantry_text::read(common.join("config")).unwrap_or_default();
    let sections = config.split('[').filter(|section| section.starts_with("remote "));
    let settings = sections.flat_map(str::lines).filter_map(|line| line.split_once('='));
    let urls = settings.filter(|(key, _)| key.trim() == "url").map(|(_, url)| url.trim());
    // A clone of a local folder says nothing of where the repository is served.
    urls.filter(|url| url.contains(':') && !url.starts_with("file:")).map(canonical_url).collect()
}

fn branch(root: &Path) -> Option<String> {
    let head = tenantry_text::read_value(git_folder(root).join("HEAD")).ok()?;
    head.strip_prefix("ref: refs/heads/").map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_url_is_one_and_has_no_password() {
        for url in [
            "https://me:hunter2@Git.Example.org/team/fleet.git",
            "ssh://git@git.example.org:2222/team/fleet",
            "git@git.example.org:team/fleet.git",
            "git.example.org/team/fleet/?ref=v1",
        ] {
            assert_eq!(canonical_url(url), "git.example.org/team/fleet", "{url}");
        }
    }
}
