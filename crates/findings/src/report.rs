//! Everything that one run found, and everything that it did not look at.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::{Error, Finding, Place, Replay, Severity};

#[derive(Debug, Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub replays: Vec<Replay>,
    /// What a change opens and closes, for the format that is printed: text, or the fields for JSON.
    pub connections: Option<serde_json::Value>,
    pub coverage: Coverage,
}

#[derive(Debug, Default)]
pub struct Coverage {
    /// The files in which something was checked.
    pub files: BTreeSet<String>,
    /// How many of each kind were checked, by a plural in snake case such as `rules`.
    pub checked: BTreeMap<&'static str, usize>,
    pub skipped: Vec<NotChecked>,
    /// The file and the name of each rule among those.
    pub skipped_rules: BTreeSet<(String, String)>,
    /// What there was none of to check, and what a clean result does not show.
    pub notes: Vec<String>,
    /// Files that the config leaves out.
    pub excluded: usize,
    /// Findings that a comment or the config turns off.
    pub silenced: usize,
    /// Findings that the baseline holds.
    pub baselined: usize,
    /// Entries of the baseline whose file was checked and no longer has that finding.
    pub mended: usize,
    /// What a comparison with an earlier revision took out.
    pub base: Option<BaseComparison>,
    /// The metrics that rules read and that no rule in the input records.
    pub unrecorded: BTreeSet<String>,
    /// Whether the rules were checked against a server, or a snapshot of one.
    pub has_server: bool,
}

#[derive(Debug)]
pub struct NotChecked {
    pub place: Place,
    pub reason: String,
}

#[derive(Debug, serde::Serialize)]
pub struct BaseComparison {
    pub revision: String,
    /// Findings that it has too.
    pub unchanged: usize,
    /// Findings that only it has.
    pub gone: usize,
}

impl Coverage {
    pub fn skipped_subjects(&self) -> BTreeSet<&str> {
        self.skipped_rules.iter().map(|(_, name)| name.as_str()).collect()
    }

    /// Why a finding that rested on these recorded metrics may be gone without having been fixed.
    pub(crate) fn doubt_about<'n>(
        &self,
        mut recorded: impl Iterator<Item = &'n str>,
    ) -> Option<String> {
        let deleted = recorded.find(|name| self.unrecorded.contains(*name))?;
        Some(format!("`{deleted}` is still read, and its recording rule is no longer in the input"))
    }

    pub fn is_empty(&self) -> bool {
        self.checked.values().all(|&count| count == 0)
    }
}

impl Report {
    /// Records that something was not checked, and why.
    pub fn skip(&mut self, place: Place, reason: impl Into<String>) {
        self.coverage.skipped.push(NotChecked { place, reason: reason.into() });
    }

    /// Records that one rule was not checked, so that its earlier findings may still hold.
    pub fn skip_rule(&mut self, place: Place, name: &str, why: &str) {
        self.coverage.skipped_rules.insert((place.file().to_owned(), name.to_owned()));
        self.skip(place, format!("{name}: {why}"));
    }

    /// Adds to the number of checked things of a kind. Adding 0 makes the kind appear in the JSON.
    pub fn count_checked(&mut self, kind: &'static str, count: usize) {
        *self.coverage.checked.entry(kind).or_default() += count;
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    pub fn has(&self, at_least: Severity) -> bool {
        self.findings.iter().any(|finding| finding.severity >= at_least)
    }

    /// Into the order of the files.
    pub fn sort(&mut self) {
        fn position(place: &Place) -> (&str, Option<usize>) {
            (place.file(), place.span().map(|span| span.bytes.start))
        }
        self.findings.sort_by(|a, b| position(&a.place).cmp(&position(&b.place)));
        self.coverage.skipped.sort_by(|a, b| position(&a.place).cmp(&position(&b.place)));
    }

    pub fn write_proofs(&mut self, folder: &Path) -> Result<(), Error> {
        fs::create_dir_all(folder).map_err(|error| Error::Write(folder.into(), error))?;
        for proof in self.findings.iter_mut().filter_map(|finding| finding.proof.as_mut()) {
            for (name, text) in &proof.files {
                let path = folder.join(name);
                fs::write(&path, text).map_err(|error| Error::Write(path.clone(), error))?;
                proof.written_to = Some(path);
            }
        }
        Ok(())
    }
}
