//! What to write and what to report, from what is observed. No client, no clock of its own.

mod content;
mod monitor;
mod workload;

#[cfg(test)]
mod tests;

use jiff::Timestamp;
use tenantry_controller::{Event, Write};

pub(crate) use self::workload::{refusal, refused_annotation};
use crate::observed::{Observed, Task};

/// At most one write: the next is decided once the watch has shown this one.
#[derive(Debug, Default)]
pub(crate) struct Decision {
    pub write: Option<Write>,
    pub notices: Vec<Event>,
}

pub(crate) fn decide(observed: &Observed, task: &Task, now: Timestamp) -> Decision {
    let mut notices = Vec::new();
    let write = match task {
        Task::Workload(key) => workload::decide(observed, key, now, &mut notices),
        Task::Monitor(key) => monitor::decide(observed, key, &mut notices),
    };
    Decision { write, notices }
}
