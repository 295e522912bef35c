//! Findings that a project has accepted for now, so that only new ones fail a run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::{FORMAT_VERSION, folder_of, path_within, read_document};
use crate::{Coverage, Error, Finding, Place, Report};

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
    /// The recorded metrics that the rule read. They are no part of the finding's identity.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    recordings: Vec<String>,
    /// Only a run against a server can find it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    needs_server: bool,
}

impl Entry {
    fn identity(&self) -> [&str; 4] {
        // In 0.1.0 the subject of this check was the file.
        let subject = if self.check == "flawed-policy" { "" } else { &self.subject };
        [&self.file, subject, &self.check, &self.text]
    }

    /// Why the finding may be gone without having been fixed.
    fn doubt(&self, coverage: &Coverage) -> Option<String> {
        // Earlier versions listed no recordings, but underlined the recorded metric.
        let underlined = self.text.split(['{', '[']).next().filter(|name| name.contains(':'));
        coverage.doubt_about(
            self.recordings.iter().chain([&self.subject]).map(String::as_str).chain(underlined),
        )
    }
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
        let mut unused: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in &self.entries {
            unused.entry(entry.identity().map(str::to_owned)).or_default().push(entry);
        }
        let before = report.findings.len();
        report.findings.retain(|finding| {
            let identity = entry(&self.folder, finding).identity().map(str::to_owned);
            unused.get_mut(&identity).and_then(Vec::pop).is_none()
        });
        report.coverage.baselined += before - report.findings.len();

        let checked: BTreeSet<_> =
            report.coverage.files.iter().map(|file| stored_path(&self.folder, file)).collect();
        let skipped: BTreeSet<_> =
            report.coverage.skipped_subjects().into_iter().map(str::to_owned).collect();
        for entry in unused.into_values().flatten() {
            if !checked.contains(&entry.file)
                || skipped.contains(&entry.subject)
                || (entry.needs_server && !report.coverage.has_server)
            {
                continue;
            }
            match entry.doubt(&report.coverage) {
                None => report.coverage.mended += 1,
                Some(doubt) => {
                    let reason = format!(
                        "{}: the baseline's {} may still hold: {doubt}",
                        entry.subject, entry.check
                    );
                    report.skip(Place::Named(entry.file.clone()), reason);
                }
            }
        }
    }
}

fn entry(folder: &Path, finding: &Finding) -> Entry {
    Entry {
        file: stored_path(folder, finding.place.file()),
        subject: finding.subject.clone(),
        check: finding.check.name.to_owned(),
        text: finding.underlined(),
        recordings: finding.recordings.clone(),
        needs_server: finding.query.is_some(),
    }
}

/// The path from the baseline's folder, or the name as given for what is no file.
fn stored_path(folder: &Path, file: &str) -> String {
    let relative = folder.ancestors().enumerate().find_map(|(up, ancestor)| {
        Some("../".repeat(up) + &path_within(ancestor, file)?.to_string_lossy())
    });
    relative.map_or_else(|| file.to_owned(), |path| path.replace(std::path::MAIN_SEPARATOR, "/"))
}
