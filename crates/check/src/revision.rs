//! A copy of the files as a git revision has them, for `--base`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use tenantry_findings::Config;

#[derive(Debug, thiserror::Error)]
pub enum RevisionError {
    #[error("cannot run git")]
    NoGit(#[source] std::io::Error),
    #[error("{0}")]
    Git(String),
    #[error("the repository has no revision `{0}`; a shallow clone must fetch it first")]
    Unknown(String),
    #[error("cannot read {}", .0.display())]
    Path(PathBuf, #[source] std::io::Error),
    #[error("{} is outside the repository {}", .0.display(), .1.display())]
    Outside(PathBuf, PathBuf),
    #[error("cannot make a temporary folder")]
    Scratch(#[source] std::io::Error),
}

/// The copy is removed when this is dropped. The repository, its index included, is left as it is.
pub struct Revision {
    /// Those of the given paths that the revision has, within the copy.
    pub paths: Vec<PathBuf>,
    root: PathBuf,
    copy: PathBuf,
    _scratch: TempDir,
}

impl Revision {
    /// All of the repository that holds `paths` is copied, as a chart or an overlay may need any file.
    pub fn check_out(revision: &str, paths: &[PathBuf]) -> Result<Self, RevisionError> {
        let real = paths.iter().map(|path| {
            path.canonicalize().map_err(|error| RevisionError::Path(path.clone(), error))
        });
        let real = real.collect::<Result<Vec<_>, _>>()?;
        let folder = real
            .first()
            .and_then(|path| path.ancestors().find(|above| above.is_dir()))
            .unwrap_or(Path::new("."));
        let root = PathBuf::from(run(git(folder).args(["rev-parse", "--show-toplevel"]))?);
        let tree = run(git(&root).args([
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{revision}^{{tree}}"),
        ]));
        let tree = tree.map_err(|_| RevisionError::Unknown(revision.escape_debug().to_string()))?;

        let scratch = tempfile::tempdir().map_err(RevisionError::Scratch)?;
        let copy = scratch.path().canonicalize().map_err(RevisionError::Scratch)?.join("base");
        // With `.git` it is a repository's root, from which `.gitignore` and findings' paths count.
        std::fs::create_dir_all(copy.join(".git")).map_err(RevisionError::Scratch)?;
        let in_copy = |arguments: &[&str]| {
            run(git(&root)
                .args(["-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"])
                .args(arguments)
                .env("GIT_INDEX_FILE", scratch.path().join("index"))
                .env("GIT_LFS_SKIP_SMUDGE", "1"))
        };
        in_copy(&["read-tree", &tree])?;
        in_copy(&["checkout-index", "--all", &format!("--prefix={}/", copy.display())])?;

        let mut copies = Vec::new();
        for (path, real) in paths.iter().zip(&real) {
            let inner = real
                .strip_prefix(&root)
                .map_err(|_| RevisionError::Outside(path.clone(), root.clone()))?;
            copies.extend(Some(copy.join(inner)).filter(|copied| copied.exists()));
        }
        Ok(Self { paths: copies, root, copy, _scratch: scratch })
    }

    /// Today's config, applied to the copy, so that only the files differ.
    pub fn config(&self, config: &Config) -> Config {
        config.for_copy(&self.root, &self.copy)
    }
}

fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).stdin(Stdio::null());
    command
}

fn run(command: &mut Command) -> Result<String, RevisionError> {
    let output = command.output().map_err(RevisionError::NoGit)?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(RevisionError::Git(text(&output.stderr)))
    }
}
