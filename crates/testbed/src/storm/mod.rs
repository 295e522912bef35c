//! A chaos test: every controller runs under pod churn while faults are injected one by one.
//!
//! A test makes one short run, and `cargo xtask soak` a long one.

mod checks;
mod churn;
mod faults;
mod platform;

use std::path::Path;

use anyhow::Context;
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::Value;

use self::checks::{
    erase, nothing_was_billed_twice, nothing_was_made_twice, same, snapshot, usage,
};
use self::churn::Churn;
pub use self::faults::Fault;
use self::platform::{Platform, TENANTS};
use crate::json::{name_of, text};
use crate::{Operator, wait};

#[derive(Debug)]
pub struct Summary {
    pub pod_changes: usize,
    pub backups: usize,
    /// How many objects were the same after a fresh start.
    pub objects: usize,
    /// How many pods had the same seconds in a fresh ledger.
    pub pods_in_both_ledgers: usize,
}

pub struct Storm {
    /// First, so that it stops before what it talks to.
    churn: Churn,
    leader: Operator,
    platform: Platform,
    random: Rng,
    backups: usize,
    /// How many of them have been cleared away.
    cleared: usize,
}

impl Storm {
    /// The seed chooses the changes and the order of the faults. How they interleave is up to the
    /// machine.
    pub fn start(tenantry: &Path, seed: u64) -> anyhow::Result<Self> {
        let platform = Platform::start(tenantry)?;
        let mut random = Rng::with_seed(seed);
        let storm = Self {
            leader: platform.replica(&platform.ledger)?,
            churn: Churn::start(platform.plane.api.clone(), random.u64(..)),
            platform,
            random,
            backups: 0,
            cleared: 0,
        };
        storm.until_healthy()?;
        Ok(storm)
    }

    pub fn leader(&self) -> &Operator {
        &self.leader
    }

    pub fn shuffled(&mut self, faults: &[Fault]) -> Vec<Fault> {
        let mut faults = faults.to_vec();
        self.random.shuffle(&mut faults);
        faults
    }

    /// Causes a fault while a backup is under way, ends it, and waits until the operator is healthy.
    pub fn inject(&mut self, fault: Fault) -> anyhow::Result<()> {
        self.backups += 1;
        let tenant = self.random.choice(TENANTS).context("no tenant")?;
        let job = format!("{tenant}/storm-{}", self.backups);
        self.platform.create_backup_job(&job)?;
        let size = self.random.u64(1..1 << 40);
        self.platform.set_size(tenant, size);

        fault
            .inject(&mut self.platform, &mut self.leader, &self.churn, &job)
            .with_context(|| format!("during {fault:?}"))?;
        let api = &self.platform.plane.api;
        wait::for_value("Succeeded", || Ok(api.get("BackupJob", &job)?["status"]["phase"].take()))
            .and_then(|()| self.until_healthy())
            .with_context(|| format!("after {fault:?}"))
    }

    /// Counts and then deletes what backups have left in the cluster, which so keeps its size.
    pub fn clear_backups(&mut self) -> anyhow::Result<()> {
        nothing_was_made_twice(&self.platform, self.backups, self.cleared)?;
        let api = &self.platform.plane.api;
        for kind in ["BackupJob", "Backup.backups.cozystack.io", "Job.batch", "Pod"] {
            let is_from_a_backup = |object: &&Value| {
                kind != "Pod" || text(&object["metadata"]["name"]).starts_with("pod-")
            };
            for object in api.list(kind, "")?.iter().filter(is_from_a_backup) {
                api.delete(kind, &name_of(object))?;
            }
        }
        self.cleared = self.backups;
        Ok(())
    }

    pub fn end(mut self) -> anyhow::Result<Summary> {
        let lifetimes = self.churn.stop()?;
        let (platform, end) = (&self.platform, Timestamp::now().as_second() + 1);
        let usage_after_faults = usage(platform, &platform.ledger, end)?;
        // Two ticks of the ledger have passed since the last change, so this rarely has to wait.
        wait::until("all is written", || {
            Ok(self.leader.metric("tenantry_meter_unfinished_objects", &[])? < 1.0)
        })?;
        self.leader.terminate()?;
        let api = &platform.plane.api;
        let after_faults = snapshot(api)?;

        erase(api)?;
        let new_ledger = platform.postgres.create_database("fresh")?;
        let _fresh = platform.replica(&new_ledger)?;
        wait::for_ok(|| same("objects", &after_faults, &snapshot(api)?))?;
        let fresh_usage = usage(platform, &new_ledger, end)?;
        let mut still_there = usage_after_faults.clone();
        still_there.retain(|pod, _| !matches!(api.find("Pod", pod), Ok(None)));
        same("core-seconds", &still_there, &fresh_usage)?;

        nothing_was_billed_twice(platform, &lifetimes, &usage_after_faults)?;
        nothing_was_made_twice(platform, self.backups, self.cleared)?;
        Ok(Summary {
            pod_changes: self.churn.changes(),
            backups: self.backups,
            objects: after_faults.len(),
            pods_in_both_ledgers: fresh_usage.len(),
        })
    }

    fn until_healthy(&self) -> anyhow::Result<()> {
        wait::until("the leader is ready, its ledger is up and its token works", || {
            Ok(self.leader.probe("/readyz")?.status == 200
                && self.leader.metric("tenantry_ledger_up", &[])? > 0.0
                && self.leader.metric("tenantry_grafana_token_ready", &[])? > 0.0)
        })?;
        self.platform.until_sizes("measured")
    }
}
