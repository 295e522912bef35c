//! One report, in the format that its reader wants.

mod github;
mod json;
mod markdown;
mod replay;
mod sarif;
mod text;

use crate::{Finding, Report, Severity};

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Text { colour: bool },
    Json,
    Sarif,
    Github,
    Markdown,
}

impl Format {
    pub fn render(self, report: &Report) -> String {
        match self {
            Self::Text { colour } => text::render(report, colour),
            Self::Json => json::render(report),
            Self::Sarif => sarif::render(report),
            Self::Github => github::render(report),
            Self::Markdown => markdown::render(report),
        }
    }
}

/// The run in one line.
fn summary(report: &Report) -> String {
    let coverage = &report.coverage;
    let checked = coverage.checked.iter().filter(|&(_, &count)| count > 0);
    let checked: Vec<_> =
        checked.map(|(kind, &count)| counted(count, &kind.replace('_', " "))).collect();
    let listed = match checked.split_last() {
        None => "nothing".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    };
    let checked = match coverage.files.len() {
        files @ 1.. if !checked.is_empty() => format!("{listed} in {}", counted(files, "files")),
        _ => listed,
    };
    let mut parts = vec![format!(
        "Checked {checked}: {}, {}, {} advice.",
        counted(report.count(Severity::Error), "errors"),
        counted(report.count(Severity::Warning), "warnings"),
        report.count(Severity::Advice),
    )];
    let left_out = [
        (coverage.skipped.len(), "Not checked"),
        (coverage.excluded, "Files excluded"),
        (coverage.silenced, "Silenced"),
        (coverage.baselined, "In the baseline"),
        (coverage.mended, "Mended since the baseline"),
    ];
    let left_out = left_out.into_iter().filter(|&(count, _)| count > 0);
    parts.extend(left_out.map(|(count, what)| format!("{what}: {count}.")));
    parts.extend(coverage.base.as_ref().map(|base| {
        format!(
            "Also in {}: {}. Gone since: {}.",
            printable(&base.revision),
            base.unchanged,
            base.gone
        )
    }));
    parts.join(" ")
}

fn counted(count: usize, plural: &str) -> String {
    match (count, plural.strip_suffix("ies")) {
        (1, Some(stem)) if plural != "series" => format!("1 {stem}y"),
        (1, None) => format!("1 {}", plural.strip_suffix('s').unwrap_or(plural)),
        _ => format!("{count} {plural}"),
    }
}

/// The connections that a change opens and closes, with a blank line after them.
fn connections(report: &Report) -> String {
    report
        .connections
        .as_ref()
        .and_then(|text| text.as_str())
        .map_or(String::new(), |text| format!("{text}\n"))
}

/// What follows a finding's message, each with its heading.
fn details(finding: &Finding) -> Vec<(&'static str, String)> {
    let assumptions = finding.assumptions.iter();
    let command = finding.proof.as_ref().map(|proof| proof.command);
    let proof = command.zip(finding.proof_path());
    (assumptions.map(|assumption| ("note", format!("assumes that {assumption}"))))
        .chain(finding.query.clone().map(|query| ("query", query)))
        .chain(finding.fix.clone().map(|fix| ("fix", fix)))
        .chain(proof.map(|(command, path)| ("proof", format!("{command} {path}"))))
        .collect()
}

/// The message and its details, for formats that have one field for both.
fn full_message(finding: &Finding) -> String {
    let details = details(finding).into_iter().map(|(heading, text)| format!("{heading}: {text}"));
    std::iter::once(finding.message.clone()).chain(details).collect::<Vec<_>>().join("\n")
}

/// Users' text on one line, unable to steer a terminal.
fn printable(text: &str) -> String {
    tenantry_manifests::visible(text).into_owned()
}
