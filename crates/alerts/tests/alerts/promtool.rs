//! Runs tests on Prometheus' own engine, in versions 3 and 2.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tenantry_findings::Proof;
use tenantry_testbed::programs;

pub(crate) struct Promtool([PathBuf; 2]);

impl Promtool {
    pub(crate) fn or_skip() -> Option<Self> {
        programs::promtools_or_skip().map(Self)
    }

    /// Writes the files, runs those named `*.test.yaml`, and gives the output if any fails.
    pub(crate) fn test(&self, files: &[(String, String)]) -> Result<(), String> {
        let results = self.0.iter().map(|program| Self::test_with(program, files));
        let failures: Vec<_> = results.filter_map(Result::err).collect();
        if failures.is_empty() { Ok(()) } else { Err(failures.concat()) }
    }

    fn test_with(program: &Path, files: &[(String, String)]) -> Result<(), String> {
        let folder = tempfile::tempdir().expect("a scratch folder");
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().expect("a folder"))
                .and_then(|()| fs::write(path, text))
                .expect("room for a file");
        }
        let tests = files.iter().map(|(name, _)| name).filter(|name| name.ends_with(".test.yaml"));
        let output = Command::new(program)
            .args(["test", "rules"])
            .args(tests)
            .current_dir(folder.path())
            .env("TMPDIR", folder.path())
            .output()
            .expect("promtool starts");
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        // A rule file that is not found is only a warning to promtool.
        if output.status.success() && !text.contains("WARNING") {
            Ok(())
        } else {
            Err(format!("FAILED: {}\n{text}", program.display()))
        }
    }

    pub(crate) fn confirm(&self, proofs: &[Proof]) {
        let files = proofs.iter().enumerate().flat_map(|(number, proof)| {
            proof.files.iter().map(move |(name, text)| (format!("{number}/{name}"), text.clone()))
        });
        if self.test(&files.collect::<Vec<_>>()).is_err() {
            let failures = proofs.iter().filter_map(|proof| {
                let output = self.test(&proof.files).err()?;
                Some(format!("{}{}{output}", proof.files[0].1, proof.files[1].1))
            });
            panic!("proofs fail:\n{}", failures.collect::<Vec<_>>().join("\n"));
        }
    }
}
