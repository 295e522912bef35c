//! Which jobs may work now. There is no I/O here.
//!
//! Restores go first, and drills last. Among equals, the tenant with the fewest at work goes first,
//! and then the one that has waited longest for a turn. No tenant holds over half of the slots.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tenantry_controller::QueueKey;

use super::task::Task;
use crate::api::job::Mode;

#[derive(Default)]
pub(super) struct Slots {
    limit: usize,
    working: HashSet<Task>,
    /// In the order in which they asked.
    waiting: Vec<Task>,
    /// The number of each tenant's last turn.
    turns: HashMap<Arc<str>, u64>,
    last_turn: u64,
    /// Until the watches have shown which jobs are at work, no other may start.
    is_open: bool,
    admitted: Vec<Task>,
}

impl Slots {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(super) fn open(&mut self) {
        self.is_open = true;
        self.fill();
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether the task has a slot. If not, it is in line for one.
    pub(super) fn request(&mut self, task: &Task) -> bool {
        if !self.working.contains(task) && !self.waiting.contains(task) {
            self.waiting.push(task.clone());
            self.fill();
            self.admitted.retain(|admitted| admitted != task);
        }
        self.working.contains(task)
    }

    /// For a task that is at work already, as after a restart.
    pub(super) fn occupy(&mut self, task: Task) {
        self.waiting.retain(|waiting| *waiting != task);
        self.working.insert(task);
    }

    pub(super) fn release(&mut self, task: &Task) {
        self.waiting.retain(|waiting| waiting != task);
        if self.working.remove(task) {
            self.fill();
        }
    }

    /// The tasks that have been given a slot while they waited.
    pub(super) fn take_admitted(&mut self) -> Vec<Task> {
        std::mem::take(&mut self.admitted)
    }

    pub(super) fn queued(&self) -> usize {
        self.waiting.len()
    }

    fn fill(&mut self) {
        while self.is_open && self.working.len() < self.limit {
            let Some(index) = self.next() else { break };
            let task = self.waiting.remove(index);
            self.last_turn += 1;
            self.turns.insert(task.tenant().clone(), self.last_turn);
            self.working.insert(task.clone());
            self.admitted.push(task);
        }
        if self.waiting.is_empty() {
            self.turns.clear();
        }
    }

    fn next(&self) -> Option<usize> {
        let mut held: HashMap<&str, usize> = HashMap::new();
        for task in &self.working {
            *held.entry(task.tenant()).or_default() += 1;
        }
        let rank = |(index, task): (usize, &Task)| {
            let held = held.get(&**task.tenant()).copied().unwrap_or(0);
            let kind = match task {
                Task::Job(Mode::Restore, _) => 0,
                Task::Job(Mode::Backup, _) => 1,
                _ => 2,
            };
            (held < self.limit.div_ceil(2))
                .then(|| (kind, held, self.turns.get(task.tenant()), index))
        };
        self.waiting.iter().enumerate().filter_map(rank).min().map(|(.., index)| index)
    }
}

#[cfg(test)]
mod tests {
    use tenantry_controller::Key;

    use super::*;

    /// `a1` is a backup of the tenant `a`, `aR` its restore, and `aD` its drill.
    fn task(name: &str) -> Task {
        let key = Key::new(&name[..1], name);
        match &name[1..] {
            "R" => Task::Job(Mode::Restore, key),
            "D" => Task::Drill(key),
            _ => Task::Job(Mode::Backup, key),
        }
    }

    #[test]
    fn restores_go_first_and_tenants_take_turns() {
        let mut slots = Slots::new(1);
        for name in ["cD", "a1", "a2", "a3", "b1", "b2", "bR"] {
            assert!(!slots.request(&task(name)), "nothing starts before the watches have synced");
        }
        slots.open();
        for name in ["bR", "a1", "b1", "a2", "b2", "a3", "cD"] {
            assert_eq!(slots.take_admitted(), [task(name)]);
            slots.release(&task(name));
        }
    }

    #[test]
    fn no_tenant_holds_more_than_half_and_running_jobs_count() {
        let mut slots = Slots::new(5);
        slots.occupy(task("a0"));
        slots.open();
        let asked = ["a1", "a2", "a3", "b1", "b2", "c1"].map(|name| slots.request(&task(name)));
        assert_eq!(asked, [true, true, false, true, true, false]);
        slots.release(&task("a0"));
        assert_eq!((slots.take_admitted(), slots.queued()), (vec![task("c1")], 1));
    }
}
