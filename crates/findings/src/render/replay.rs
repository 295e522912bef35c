//! The replay of each alert, as lines of text.

use super::printable;
use crate::replay::{Change, Replay, about};

/// A heading, and a timeline for each alert that fired, or with `--base` for each that changed.
pub(super) fn lines(replays: &[Replay]) -> Vec<String> {
    let Some(first) = replays.first() else { return Vec::new() };
    let is_shown = |replay: &&Replay| match replay.change {
        None => replay.firing.times > 0,
        Some(Change::Unchanged) => false,
        Some(_) => true,
    };
    let shown: Vec<_> = replays.iter().filter(is_shown).collect();
    let what = if first.change.is_some() {
        "would fire differently after this change"
    } else {
        "would have fired"
    };
    let mut lines = vec![format!(
        "Replayed over the last {}: {} of {} alerts {what}.",
        about(first.firing.of_seconds),
        shown.len(),
        replays.len()
    )];
    for Replay { subject, firing, change, .. } in shown {
        let label = match change {
            Some(Change::From(before)) => {
                lines.push(printable(&format!("  {}  {subject} before: {before}", before.bars())));
                " after"
            }
            Some(Change::Added) => " (new)",
            Some(Change::Removed) => " (removed)",
            Some(Change::Unknown) => " (not replayed before)",
            Some(Change::Unchanged) | None => "",
        };
        lines.push(printable(&format!("  {}  {subject}{label}: {firing}", firing.bars())));
    }
    lines
}
