//! `--base`: what a change brings, from the reports of the tree before and after it.

use std::collections::{BTreeMap, BTreeSet};

use crate::files::path_in_repository;
use crate::finding::{Finding, Place};
use crate::replay::{Change, Replay};
use crate::report::{BaseComparison, Report};

impl Report {
    /// Takes out the findings that `base` has too, and says how each replay differs from its own.
    pub fn compare_with(&mut self, base: &Self, revision: &str) {
        let total = self.findings.len();
        let mut gone: Vec<_> = base.findings.iter().collect();
        for likeness in [Likeness::SameWords, Likeness::SameFile, Likeness::Moved] {
            let mut earlier: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for finding in gone {
                earlier.entry(likeness.key(finding)).or_default().push(finding);
            }
            // Each excuses one, so a copy of an old fault is a new one. So is one that got worse.
            self.findings.retain(|finding| {
                let twins = earlier.get_mut(&likeness.key(finding));
                twins
                    .and_then(|twins| twins.pop_if(|twin| twin.severity >= finding.severity))
                    .is_none()
            });
            gone = earlier.into_values().flatten().collect();
        }
        let unchanged = total - self.findings.len();
        self.compare_replays(base);
        let gone = self.count_mended(gone);
        self.coverage.base =
            Some(BaseComparison { revision: revision.to_owned(), unchanged, gone });
    }

    fn count_mended(&mut self, mut gone: Vec<&Finding>) -> usize {
        let still: BTreeSet<_> =
            self.findings.iter().map(|finding| (&finding.subject, finding.check.name)).collect();
        let skipped = self.coverage.skipped_subjects();
        gone.retain(|finding| {
            !skipped.contains(&*finding.subject)
                && !still.contains(&(&finding.subject, finding.check.name))
        });
        let mut mended = 0;
        for finding in gone {
            let recorded = finding.recordings.iter().chain([&finding.subject]).map(String::as_str);
            match self.coverage.doubt_about(recorded) {
                None => mended += 1,
                Some(doubt) => {
                    let why = format!("the base's {} may still hold: {doubt}", finding.check.name);
                    self.skip_rule(
                        Place::Named(path_in_repository(finding.place.file())),
                        &finding.subject,
                        &why,
                    );
                }
            }
        }
        mended
    }

    fn compare_replays(&mut self, base: &Self) {
        let mut earlier: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for replay in &base.replays {
            earlier.entry(replay.subject.as_str()).or_default().push(replay);
        }
        // Several alerts may share a name. Those that fire as before are paired off first.
        for replay in &mut self.replays {
            let Some(namesakes) = earlier.get_mut(&*replay.subject) else { continue };
            if let Some(index) = namesakes.iter().position(|before| before.firing == replay.firing)
            {
                namesakes.remove(index);
                replay.change = Some(Change::Unchanged);
            }
        }
        // An alert that could not be replayed on one side is not thereby new, or removed.
        let (skipped_before, skipped_now) =
            (base.coverage.skipped_subjects(), self.coverage.skipped_subjects());
        for replay in self.replays.iter_mut().filter(|replay| replay.change.is_none()) {
            replay.change = Some(
                match earlier.get_mut(&*replay.subject).filter(|namesakes| !namesakes.is_empty()) {
                    Some(namesakes) => Change::From(namesakes.remove(0).firing.clone()),
                    None if skipped_before.contains(&*replay.subject) => Change::Unknown,
                    None => Change::Added,
                },
            );
        }
        let removed = earlier
            .into_values()
            .flatten()
            .filter(|replay| !skipped_now.contains(&*replay.subject));
        self.replays.extend(removed.map(|replay| Replay {
            place: Place::Named(path_in_repository(replay.place.file())),
            change: Some(Change::Removed),
            ..replay.clone()
        }));
    }
}

/// How much two findings must share to be one. The closest pairs are made first, so that of an old
/// fault and its copy, the copy is reported.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    SameWords,
    SameFile,
    Moved,
}

impl Likeness {
    fn key(self, finding: &Finding) -> [String; 5] {
        let is_about_file = finding.subject == finding.place.file();
        let file = if self == Self::Moved && !is_about_file {
            String::new()
        } else {
            path_in_repository(finding.place.file())
        };
        let subject = if is_about_file { "" } else { &finding.subject };
        // Without text to underline, only its words tell a finding from others of its subject.
        let needs_words = self == Self::SameWords || finding.place.span().is_none();
        let words = if needs_words { &finding.message } else { "" };
        [
            finding.check.name.to_owned(),
            subject.to_owned(),
            finding.underlined(),
            file,
            words.to_owned(),
        ]
    }
}
