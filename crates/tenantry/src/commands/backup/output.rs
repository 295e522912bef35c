//! What `tenantry backup` prints and asks.

use std::cell::RefCell;
use std::io::{IsTerminal, Write, stderr, stdin};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serde_json::json;
use tenantry_backup::client::{Listed, PassedOver, Row, State};

use crate::outcome::{Outcome, print};
use crate::table::{printable, table};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

/// Only a terminal is asked. Anything else counts as a yes.
pub(super) fn confirm(question: &str) -> anyhow::Result<bool> {
    if !stdin().is_terminal() {
        return Ok(true);
    }
    write!(stderr(), "{} [y/N] ", printable(question))?;
    let answer = stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&&*answer.trim().to_lowercase()))
}

impl Format {
    pub(super) fn list(self, backups: &[Listed]) -> anyhow::Result<Outcome> {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let cells = |backup: &Listed| {
            let verdict =
                backup.verified.map_or("unknown", |holds| if holds { "yes" } else { "NO" });
            [
                backup.namespace.clone(),
                backup.application.clone(),
                backup.name.clone(),
                or_dash(backup.taken_at.map(|time| time.to_string())),
                or_dash(backup.size_bytes.map(|size| HumanBytes(size).to_string())),
                or_dash(backup.phase.clone()),
                backup
                    .reason
                    .as_ref()
                    .map_or(verdict.to_owned(), |reason| format!("{verdict} ({reason})")),
                backup
                    .restorable
                    .map_or("unknown", |holds| if holds { "yes" } else { "NO" })
                    .to_owned(),
                (backup.suspect.iter().map(|reason| format!("SUSPECT ({reason})")))
                    .chain(backup.held.then(|| "held".to_owned()))
                    .collect::<Vec<_>>()
                    .join(", "),
            ]
        };
        let titles = [
            "NAMESPACE",
            "APPLICATION",
            "NAME",
            "TAKEN",
            "SIZE",
            "PHASE",
            "VERIFIED",
            "RESTORABLE",
            "NOTES",
        ];
        match self {
            Format::Json => print(format!("{:#}\n", json!({"backups": backups})))?,
            Format::Text if backups.is_empty() => writeln!(stderr(), "There are no Backups.")?,
            Format::Text => print(table(titles, backups.iter().map(cells)))?,
        }
        Ok(Outcome::Fine)
    }

    pub(super) fn conclude(self, rows: &[Row]) -> anyhow::Result<Outcome> {
        self.conclude_with(rows, None)
    }

    pub(super) fn conclude_with(
        self,
        rows: &[Row],
        passed_over: Option<&PassedOver>,
    ) -> anyhow::Result<Outcome> {
        let bad: Vec<_> = rows
            .iter()
            .filter(|row| matches!(row.state, State::Failed | State::Unverified | State::Skipped))
            .collect();
        if self == Format::Json {
            let mut document = json!({"results": rows});
            if let Some(passed_over) = passed_over {
                document["passedOver"] = json!(passed_over);
            }
            print(format!("{document:#}\n"))?;
        } else {
            let cells = |row: &Row| {
                [row.namespace.clone(), row.application.clone(), row.name.clone(), verdict(row)]
            };
            let mut lines =
                vec![table(["NAMESPACE", "APPLICATION", "NAME", "RESULT"], rows.iter().map(cells))];
            lines.extend(
                (!bad.is_empty())
                    .then(|| format!("\n{} of {} did not pass:\n", bad.len(), rows.len())),
            );
            let cause = |row: &&Row| {
                printable(&format!("  {} {}: {}", row.namespace, row.application, row.message))
                    + "\n"
            };
            print(
                lines
                    .into_iter()
                    .chain(bad.iter().map(cause))
                    .chain(passed_over.map(left_out))
                    .collect::<String>(),
            )?;
        }
        Ok(if bad.is_empty() { Outcome::Fine } else { Outcome::Failed })
    }
}

fn left_out(PassedOver { namespaces, applications, unknown }: &PassedOver) -> String {
    let sections = [
        ("Passed over, as the class has no strategy for their kind", applications, "\n  "),
        ("Passed over, as they have nothing that the class backs up", namespaces, ", "),
        ("More may have been passed over", unknown, "\n  "),
    ];
    let section = |(title, entries, separator): (&str, &Vec<String>, &str)| {
        let entries: Vec<_> = entries.iter().map(|entry| printable(entry)).collect();
        (!entries.is_empty()).then(|| format!("\n{title}:\n  {}\n", entries.join(separator)))
    };
    sections.into_iter().filter_map(section).collect()
}

fn verdict(row: &Row) -> String {
    match row.state {
        State::Pending => "requested".to_owned(),
        State::Present => "already there".to_owned(),
        State::Skipped => format!("PASSED OVER ({})", row.reason),
        State::Restorable => format!("restorable ({})", row.message),
        State::Changed => row.reason.to_lowercase(),
        State::Restored => "restored".to_owned(),
        State::Verified => format!("verified ({})", row.reason),
        State::Unverified => format!("UNVERIFIED ({})", row.reason),
        State::Failed => format!("FAILED ({})", row.reason),
    }
}

/// A bar on a terminal; elsewhere, a line for each change.
#[derive(Default)]
pub(super) struct Progress {
    bar: RefCell<Option<ProgressBar>>,
    shown: RefCell<Vec<Row>>,
}

impl Progress {
    pub(super) fn show(&self, rows: &[Row]) {
        let describe = |row: &Row| {
            printable(&format!("{} {}: {}", row.namespace, row.application, row.message))
        };
        let before = self.shown.replace(rows.to_vec());
        if !stderr().is_terminal() {
            let changed =
                rows.iter().enumerate().filter(|(index, row)| before.get(*index) != Some(row));
            changed.for_each(|(_, row)| drop(writeln!(stderr(), "{}", describe(row))));
            return;
        }
        let mut bar = self.bar.borrow_mut();
        let bar = bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{bar:20} {pos}/{len} {elapsed} {wide_msg}");
            ProgressBar::new(rows.len() as u64)
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        });
        bar.set_length(rows.len() as u64);
        bar.set_position(rows.iter().filter(|row| row.state != State::Pending).count() as u64);
        match rows.iter().find(|row| row.state == State::Pending) {
            Some(row) => bar.set_message(describe(row)),
            None => bar.finish_and_clear(),
        }
    }
}
