//! One part's end of a shared watch.

use futures::channel::mpsc;
use prometheus_client::metrics::gauge::Gauge;

use super::spec::{Change, IfServed, Need, Reduce};
use crate::health::Check;
use crate::object::Object;

const NOT_INSTALLED: &str = "the CRD is not installed (`tenantry crds` prints it)";

/// The state of a watch that has had its first answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Synced,
    NotInstalled,
    Failing(&'static str),
}

pub(super) struct Subscriber {
    need: Need,
    readiness: Option<Check>,
    up: Gauge,
    is_stale: bool,
    reduce_and_send: Box<dyn Fn(IfServed<Object>) + Send>,
}

impl Subscriber {
    pub(super) fn new<T: Reduce>(
        need: Need,
        readiness: Option<Check>,
        up: Gauge,
    ) -> (Self, mpsc::UnboundedReceiver<IfServed<T>>) {
        // The parts run in the same task as the watches, and empty this between two responses.
        let (sender, receiver) = mpsc::unbounded();
        let reduce_and_send = Box::new(move |seen: IfServed<Object>| {
            // A part that has stopped listening needs no more changes.
            let _ = sender.unbounded_send(match seen {
                IfServed::Change(change) => IfServed::Change(change.map(T::reduce)),
                IfServed::NotServed => IfServed::NotServed,
            });
        });
        (Self { need, readiness, up, is_stale: false, reduce_and_send }, receiver)
    }

    pub(super) fn send(&self, change: Change<Object>) {
        (self.reduce_and_send)(IfServed::Change(change));
    }

    /// What this status means to the subscriber, if it is a problem.
    pub(super) fn problem(&self, status: Status) -> Option<&'static str> {
        match status {
            Status::Synced => None,
            Status::NotInstalled => (self.need == Need::Required).then_some(NOT_INSTALLED),
            Status::Failing(problem) => Some(problem),
        }
    }

    pub(super) fn set_status(&mut self, status: Status) {
        let problem = self.problem(status);
        self.up.set(problem.is_none().into());
        if let Some(readiness) = &self.readiness {
            readiness.set(problem);
        }
        let was_stale = std::mem::replace(&mut self.is_stale, problem.is_some());
        match problem {
            None if status == Status::NotInstalled => (self.reduce_and_send)(IfServed::NotServed),
            None => self.send(Change::Synced),
            Some(_) if !was_stale => self.send(Change::Stale),
            Some(_) => {}
        }
    }
}
