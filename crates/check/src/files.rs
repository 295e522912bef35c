//! The check of files: hands each overlay to each analysis.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use tenantry_alerts::may_hold_rules;
use tenantry_findings::{Finding, Place, Report};
use tenantry_manifests::{Input, Location, Overlay, Rendered, STDIN_NAME, SkipReason, Skipped};
use tenantry_paths::check as paths;
use tenantry_reach::some_of;

use crate::repository::describe_unlisted;
use crate::rules::check_input;
use crate::server::Server;
use crate::settings::Settings;

/// What is found in rendered files, with what was and was not checked. `named` are the user's paths.
pub fn check_files(
    rendered: &Rendered,
    named: &[PathBuf],
    settings: &Settings,
    mut server: Option<&mut Server>,
) -> Report {
    let mut report = Report::default();
    report.coverage.excluded = rendered.excluded;
    report.coverage.notes.extend(describe_unlisted(rendered));
    let (mut most, mut findings) = (BTreeMap::new(), Vec::new());
    for overlay in &rendered.overlays {
        let rules = rules_of(overlay, rendered, named, settings);
        check_input(&rules, &settings.rules, server.as_deref_mut(), &mut report);
        paths::files(
            &overlay.input,
            settings.network.clone(),
            settings.isolation.as_ref(),
            &mut report,
        );
        findings.extend(report.findings.drain(..).map(|finding| (overlay.name.as_str(), finding)));
        // Overlays share most of what they have, so a sum would say more than was checked.
        for (kind, count) in std::mem::take(&mut report.coverage.checked) {
            most.insert(kind, count.max(most.get(kind).copied().unwrap_or(0)));
        }
    }
    report.coverage.checked = most;
    report.findings = merge(findings, rendered.overlays.len());

    let (mut skipped, mut notes, mut replays) = (HashSet::new(), HashSet::new(), HashSet::new());
    report.coverage.skipped.retain(|gap| skipped.insert((key(&gap.place), gap.reason.clone())));
    report.coverage.notes.retain(|note| notes.insert(note.clone()));
    report.replays.retain(|replay| {
        replays.insert((key(&replay.place), replay.subject.clone(), format!("{:?}", replay.firing)))
    });
    report
}

/// An overlay's rules, and those in files that it does not stand for, as they lie. With them goes
/// all that was skipped and may matter, which the check of rules reports.
fn rules_of(
    overlay: &Overlay,
    rendered: &Rendered,
    named: &[PathBuf],
    settings: &Settings,
) -> Input {
    let has_network = !overlay.input.skipped.is_empty()
        && (settings.isolation.is_some() || paths::has_subject(&overlay.input));
    let is_named = |file: &str| file == STDIN_NAME || named.iter().any(|path| path.ends_with(file));
    let matters = |skipped: &Skipped, is_deployed: bool| {
        let text = skipped.span.as_ref().map_or(&*skipped.contents.text, |span| span.source.text());
        let is_unrendered = matches!(skipped.reason, SkipReason::Unrendered { .. });
        let may_hold_anything = text.is_empty() || text.contains('\0') || is_unrendered;
        may_hold_anything
            || may_hold_rules(text)
            || is_named(&skipped.file)
            || (is_deployed && (has_network || paths::may_hold_subject(text)))
    };
    let mut rules = Input::default();
    for (input, is_deployed) in
        [(&overlay.input, true), (&rendered.unlisted, false), (&rendered.unrendered, false)]
    {
        rules.files.extend(input.files.iter().cloned());
        rules
            .skipped
            .extend(input.skipped.iter().filter(|skipped| matters(skipped, is_deployed)).cloned());
    }
    rules
}

fn key(place: &Place) -> (String, Option<Location>) {
    (place.file().to_owned(), place.start())
}

/// A base or a component is rendered many times, and its fault is one. One that is not in every
/// overlay says in which.
fn merge(findings: Vec<(&str, Finding)>, overlays: usize) -> Vec<Finding> {
    let (mut places, mut merged) = (HashMap::new(), Vec::<(Vec<_>, Finding)>::new());
    for (overlay, finding) in findings {
        let place = *places
            .entry((finding.check.name, key(&finding.place), finding.message.clone()))
            .or_insert(merged.len());
        match merged.get_mut(place) {
            Some((names, _)) if names.contains(&overlay) => {}
            Some((names, _)) => names.push(overlay),
            None => merged.push((vec![overlay], finding)),
        }
    }
    let named = merged.into_iter().map(|(names, mut finding)| {
        if names.len() < overlays {
            finding.message = format!("{} (in {})", finding.message, some_of(&names, names.len()));
        }
        finding
    });
    named.collect()
}
