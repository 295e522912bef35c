//! How an alert would have fired over a server's history.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::finding::Place;

#[derive(Clone, Debug)]
pub struct Replay {
    pub place: Place,
    pub subject: String,
    pub firing: Firing,
    /// With `--base`: how this differs from the same alert in that revision.
    pub change: Option<Change>,
}

#[derive(Clone, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    Added,
    Removed,
    Unchanged,
    /// It could not be replayed as it was before.
    Unknown,
    #[strum(serialize = "changed")]
    From(Firing),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Firing {
    /// How many times one of its series began to fire.
    pub times: u32,
    /// How long at least one was firing.
    pub seconds: i64,
    /// How much history was replayed.
    pub of_seconds: i64,
    /// The time between evaluations.
    pub step_seconds: i64,
    /// For each equal slice of that time, oldest first, the eighths of it spent firing, rounded up.
    pub timeline: Vec<u8>,
}

impl Firing {
    pub fn bars(&self) -> String {
        const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        self.timeline.iter().map(|eighths| BARS[usize::from(*eighths).min(8)]).collect()
    }
}

impl fmt::Display for Firing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.times {
            0 => formatter.write_str("never"),
            1 => write!(formatter, "once, for {}", about(self.seconds)),
            times => write!(formatter, "{times} times, for {} in all", about(self.seconds)),
        }
    }
}

/// A duration in its two largest units, such as `2d 3h`.
pub fn about(seconds: i64) -> String {
    let units = [(86_400, "d"), (3600, "h"), (60, "m"), (1, "s")];
    let largest = units.iter().position(|(size, _)| seconds >= *size).unwrap_or(3).min(2);
    let ((large, large_name), (small, small_name)) = (units[largest], units[largest + 1]);
    let rounded = (seconds + small / 2) / small * small;
    match (rounded / large, rounded % large / small) {
        (0, rest) => format!("{rest}{small_name}"),
        (whole, 0) => format!("{whole}{large_name}"),
        (whole, rest) => format!("{whole}{large_name} {rest}{small_name}"),
    }
}
