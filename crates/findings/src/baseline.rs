//! Findings that a project has accepted for now, so that only new ones fail a run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::{FORMAT_VERSION, folder_of, path_within, read_document};
use crate::{Error, Finding, Report};

pub struct Baseline {
    folder: PathBuf,
    entries: Vec<Entry>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: i64,
    findings: Vec<Entry>,
}

/// It holds no line number, so that edits elsewhere in the file leave it valid.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    file: String,
    subject: String,
    check: String,
    /// What the finding underlines, without white space.
    text: String,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let empty = || Error::Invalid(format!("{}: the baseline is empty", path.display()));
        let stored: Stored = read_document(path)?.ok_or_else(empty)?.deserialize()?;
        Ok(Self { folder: folder_of(path), entries: stored.findings })
    }

    /// Accepts every finding of a report.
    pub fn write(path: &Path, report: &Report) -> Result<Self, Error> {
        let folder = folder_of(path);
        let mut findings: Vec<_> =
            report.findings.iter().map(|finding| entry(&folder, finding)).collect();
        findings.sort();
        let stored = Stored { version: FORMAT_VERSION, findings };
        serde_json::to_string_pretty(&stored)
            .map_err(std::io::Error::from)
            .and_then(|json| std::fs::write(path, json + "\n"))
            .map_err(|error| Error::Write(path.into(), error))?;
        Ok(Self { folder, entries: stored.findings })
    }

    /// Each entry excuses one finding, so a copy of an old fault is a new one.
    pub fn apply_to(&self, report: &mut Report) {
        let mut unused = BTreeMap::new();
        for entry in &self.entries {
            *unused.entry(entry.clone()).or_insert(0_usize) += 1;
        }
        let coverage = &mut report.coverage;
        report.findings.retain(|finding| match unused.get_mut(&entry(&self.folder, finding)) {
            Some(count) if *count > 0 => {
                *count -= 1;
                coverage.baselined += 1;
                false
            }
            _ => true,
        });
        let checked: BTreeSet<_> =
            coverage.files.iter().map(|file| stored_path(&self.folder, file)).collect();
        unused.retain(|entry, _| checked.contains(&entry.file));
        coverage.mended = unused.values().sum();
    }
}

fn entry(folder: &Path, finding: &Finding) -> Entry {
    let text = finding.place.span().map_or("", |span| span.text());
    Entry {
        file: stored_path(folder, finding.place.file()),
        subject: finding.subject.clone(),
        check: finding.check.name.to_owned(),
        text: text.split_whitespace().collect(),
    }
}

/// The path from the baseline's folder, or the name as given for what is no file.
fn stored_path(folder: &Path, file: &str) -> String {
    let relative = folder.ancestors().enumerate().find_map(|(up, ancestor)| {
        Some("../".repeat(up) + &path_within(ancestor, file)?.to_string_lossy())
    });
    relative.map_or_else(|| file.to_owned(), |path| path.replace(std::path::MAIN_SEPARATOR, "/"))
}
