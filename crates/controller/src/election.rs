//! One leader among replicas, by a Lease.
//!
//! A standby takes the Lease once it has seen it unchanged for the whole duration, by its own clock,
//! so no two clocks need agree. The leader acts for only two thirds of that after it last began a
//! renewal that succeeded; the rest is for its requests in flight.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use serde_json::json;

use crate::context::Context;
use crate::error::{ApiError, Retry};
use crate::fence::Fence;
use crate::health::{Check, Health, Heartbeat};
use crate::kinds::LEASES;
use crate::names;
use crate::object::{Key, Object};
use crate::write::{Action, Write, Writer};

const POLLS_PER_DURATION: u32 = 6;

#[derive(Debug, thiserror::Error)]
#[error("the Lease {0} is no longer this replica's")]
pub struct LeaseLost(Key);

pub struct Election {
    candidate: Candidate,
    writer: Writer,
    fence: Fence,
    check: Check,
    health: Health,
    heartbeat: Heartbeat,
}

impl Election {
    /// From now on, nothing behind the context's fence acts unless this replica leads.
    pub fn enter(context: &Context, lease: Key, duration: Duration) -> Self {
        context.fence.close();
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "tenantry".to_owned());
        // A restarted container has its pod's name, and must not pass for the process before it.
        let unique = names::unique();
        Self {
            candidate: Candidate {
                lease,
                identity: format!("{host}_{unique}"),
                duration,
                leads: false,
                seen: None,
            },
            writer: context.writer.unfenced(),
            fence: context.fence.clone(),
            check: context.health.check("leases"),
            health: context.health.clone(),
            heartbeat: context.health.heartbeat("election"),
        }
    }

    /// Waits for the Lease, then keeps it. An API server that is down only closes the fence: if the
    /// Lease is still ours afterwards, nobody else has led meanwhile.
    pub async fn run(&mut self) -> LeaseLost {
        let pause = self.candidate.duration / POLLS_PER_DURATION;
        let mut was_failing = false;
        loop {
            self.heartbeat.beat();
            if !self.fence.is_open() {
                // A restart would not bring the API server back.
                self.health.reset_heartbeats();
            }
            let result = tokio::time::timeout(pause * 2, self.poll()).await;
            match result.unwrap_or_else(|_| Err(ApiError::timed_out())) {
                Ok(Some(lost)) => return lost,
                Err(error) if error.retry != Retry::Conflict || error.is_not_found() => {
                    self.check.set(Some("cannot read or write the Lease"));
                    if !std::mem::replace(&mut was_failing, true) {
                        tracing::warn!(lease = %self.candidate.lease, %error, "cannot read or write the Lease; no part runs without it");
                    }
                }
                // A conflict is another replica that was quicker.
                Ok(None) | Err(_) => {
                    self.check.set(None);
                    was_failing = false;
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn poll(&mut self) -> Result<Option<LeaseLost>, ApiError> {
        let lease = self.writer.get(&LEASES, &self.candidate.lease).await?;
        let began = Instant::now();
        match self.candidate.decide(lease.as_ref(), began, Timestamp::now()) {
            Step::Wait => {}
            Step::Lost => {
                self.fence.close();
                return Ok(Some(LeaseLost(self.candidate.lease.clone())));
            }
            Step::Hold(action) => {
                self.writer.send(&self.candidate.write(action)).await?;
                self.fence.open_until(began + self.candidate.duration * 2 / 3);
                if !std::mem::replace(&mut self.candidate.leads, true) {
                    tracing::info!(identity = self.candidate.identity, "leading");
                }
            }
        }
        Ok(None)
    }

    /// Frees the Lease, if it is ours, so that a standby need not wait it out.
    pub async fn resign(self) {
        self.fence.close();
        let release = async {
            let lease = self.writer.get(&LEASES, &self.candidate.lease).await.ok()??;
            let holder = lease.decode::<LeaseSpec>("spec").ok()?.holder_identity;
            holder.filter(|holder| *holder == self.candidate.identity)?;
            let metadata = json!({"resourceVersion": lease.metadata.resource_version});
            let patch = json!({"metadata": metadata, "spec": {"holderIdentity": ""}});
            self.writer.send(&self.candidate.write(Action::Merge(patch))).await.ok()
        };
        // If it fails, the Lease expires by itself.
        let _ = tokio::time::timeout(Duration::from_secs(2), release).await;
    }
}

struct Candidate {
    lease: Key,
    identity: String,
    duration: Duration,
    leads: bool,
    /// The Lease's version, empty if there is none, and since when it has been seen.
    seen: Option<(String, Instant)>,
}

enum Step {
    Wait,
    /// Takes or renews the Lease, unless it has changed since it was read.
    Hold(Action),
    Lost,
}

impl Candidate {
    fn decide(&mut self, lease: Option<&Object>, now: Instant, clock: Timestamp) -> Step {
        let spec: LeaseSpec = lease.and_then(|lease| lease.decode("spec").ok()).unwrap_or_default();
        let holder = spec.holder_identity.unwrap_or_default();
        let is_ours = holder == self.identity;
        if self.leads && !is_ours {
            return Step::Lost;
        }

        let version = lease.map_or("", |lease| &lease.metadata.resource_version);
        let is_free = match lease {
            Some(_) => holder.is_empty(),
            // The holder of a Lease that was deleted may not have noticed yet.
            None => self.seen.is_none(),
        };
        self.seen.take_if(|(seen, _)| seen != version);
        let (_, since) = *self.seen.get_or_insert_with(|| (version.to_owned(), now));
        let holder_duration =
            spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
        let has_expired = now - since >= holder_duration.map_or(self.duration, Duration::from_secs);
        if !(is_ours || is_free || has_expired) {
            return Step::Wait;
        }

        let stamp = format!("{clock:.6}");
        let mut body = json!({
            "apiVersion": LEASES.api_version,
            "kind": LEASES.kind,
            "metadata": {"name": self.lease.name, "resourceVersion": version},
            "spec": {
                "holderIdentity": self.identity,
                "leaseDurationSeconds": self.duration.as_millis().div_ceil(1000),
                "renewTime": stamp,
            },
        });
        if !is_ours {
            body["spec"]["acquireTime"] = json!(stamp);
            body["spec"]["leaseTransitions"] =
                json!(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        Step::Hold(if lease.is_some() { Action::Merge(body) } else { Action::Create(body) })
    }

    fn write(&self, action: Action) -> Write {
        Write { resource: &LEASES, key: self.lease.clone(), action, summary: self.identity.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a candidate named `me` does on seeing each `(second, version, holder)`.
    fn steps(leads: bool, leases: &[(u64, &str, &str)]) -> Vec<&'static str> {
        let (identity, duration) = ("me".to_owned(), Duration::from_secs(15));
        let mut candidate =
            Candidate { lease: Key::new("ns", "l"), identity, duration, leads, seen: None };
        let start = Instant::now();
        let step = |&(second, version, holder): &(u64, &str, &str)| {
            let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 30});
            let lease = json!({"metadata": {"resourceVersion": version}, "spec": spec});
            let lease = (!version.is_empty()).then(|| serde_json::from_value(lease).unwrap());
            match candidate.decide(
                lease.as_ref(),
                start + Duration::from_secs(second),
                Timestamp::UNIX_EPOCH,
            ) {
                Step::Wait => "wait",
                Step::Hold(action) => action.verb(),
                Step::Lost => "lost",
            }
        };
        leases.iter().map(step).collect()
    }

    #[test]
    fn a_free_lease_is_taken_at_once() {
        assert_eq!(steps(false, &[(0, "", "")]), ["create"]);
        assert_eq!(steps(false, &[(0, "1", "other"), (1, "2", "")]), ["wait", "patch"]);
    }

    #[test]
    fn a_held_lease_is_taken_once_unchanged_for_its_holders_duration() {
        let leases =
            [(0, "1", "other"), (20, "2", "other"), (49, "2", "other"), (50, "2", "other")];
        assert_eq!(steps(false, &leases), ["wait", "wait", "wait", "patch"]);
    }

    #[test]
    fn a_deleted_lease_is_waited_out_too() {
        assert_eq!(
            steps(false, &[(0, "1", "other"), (1, "", ""), (16, "", "")]),
            ["wait", "wait", "create"]
        );
    }

    #[test]
    fn a_leader_goes_on_only_if_nobody_can_have_led_meanwhile() {
        assert_eq!(steps(true, &[(0, "1", "me"), (999, "1", "me")]), ["patch", "patch"]);
        for lease in [(0, "2", "other"), (0, "2", ""), (0, "", "")] {
            assert_eq!(steps(true, &[lease]), ["lost"]);
        }
    }
}
