//! Staying idle while Cozystack's own controllers run: both would serve the same job.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tenantry_controller::{Change, Event, EventRecorder, Key, Object, Reduce, Subject};

use crate::api::Reason;
use crate::api::fields::Fields;
use crate::api::kinds::LEASES;

pub(super) const NAMES: [&str; 2] = ["core.backups.cozystack.io", "strategy.backups.cozystack.io"];

#[derive(Clone, Debug)]
pub(super) struct Lease {
    uid: Arc<str>,
    held_until: Option<Timestamp>,
}

impl Reduce for Lease {
    fn reduce(lease: Object) -> Self {
        let renewed = lease.time("/spec/renewTime").or(lease.time("/spec/acquireTime"));
        let lasts =
            Duration::from_secs(lease.at("/spec/leaseDurationSeconds").as_u64().unwrap_or(15));
        let held = lease.text("/spec/holderIdentity").and(renewed);
        Self {
            held_until: held.map(|renewed| renewed.checked_add(lasts).unwrap_or(Timestamp::MAX)),
            uid: lease.metadata.uid,
        }
    }
}

#[derive(Clone, Default, PartialEq)]
enum Holder {
    #[default]
    Unknown,
    Cozystack(Key),
    Nobody,
}

#[derive(Default)]
pub(super) struct Leases {
    all: BTreeMap<Key, Lease>,
    is_synced: [bool; 2],
    holder: Holder,
    reported: Option<Instant>,
}

impl Leases {
    pub(super) fn apply(&mut self, watch: usize, change: Change<Lease>) {
        match change.unpack(&mut self.is_synced[watch]) {
            // Otherwise a tenant could stop everybody's backups with a Lease of that name.
            Some((key, Some(lease)))
                if key.namespace.starts_with("cozy-") || *key.namespace == *"kube-system" =>
            {
                self.all.insert(key, lease);
            }
            Some((key, _)) => drop(self.all.remove(&key)),
            None => {}
        }
    }

    pub(super) fn update(&mut self, now: Timestamp, events: &EventRecorder) {
        let held = self.all.iter().find(|(_, lease)| lease.held_until > Some(now));
        let holder = match held {
            Some((key, _)) => Holder::Cozystack(key.clone()),
            None if self.is_synced == [true; 2] => Holder::Nobody,
            None => Holder::Unknown,
        };
        let is_due =
            held.is_some() && self.reported.is_none_or(|at| at.elapsed() > EventRecorder::RENEWAL);
        if holder == self.holder && !is_due {
            return;
        }
        if let Some((key, lease)) = held {
            let message = format!(
                "tenantry's backup part is idle while Cozystack's own controller holds the Lease {key}. To hand \
                 over, suspend the HelmReleases of backup-controller and backupstrategy-controller, and scale both to 0"
            );
            let subject = Subject { resource: &LEASES, key: key.clone(), uid: lease.uid.clone() };
            events.report(Event::new(subject, &Reason::ControllerElsewhere, message));
            self.reported = Some(Instant::now());
        } else if holder == Holder::Nobody {
            tracing::info!("serving backups: no controller of Cozystack's holds its Lease");
        }
        self.holder = holder;
    }

    pub(super) fn is_clear(&self) -> bool {
        self.holder == Holder::Nobody
    }
}
