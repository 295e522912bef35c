//! Every part at once, under pod churn, while one thing after another breaks.
//!
//! A test makes one short run, and `cargo xtask soak` a long one.

mod churn;
mod faults;
mod platform;
mod verdict;

use std::path::Path;

use anyhow::Context;
use fastrand::Rng;

use self::churn::Churn;
pub use self::faults::Fault;
use self::platform::{Platform, TENANTS};
pub use self::verdict::Summary;
use crate::{Operator, wait};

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
        storm.until_well()?;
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

    /// Causes a fault while a backup is under way, mends it, and waits until all is well.
    pub fn inject(&mut self, fault: Fault) -> anyhow::Result<()> {
        self.backups += 1;
        let tenant = self.random.choice(TENANTS).context("no tenant")?;
        let job = format!("{tenant}/storm-{}", self.backups);
        self.platform.ask_for_backup(&job)?;
        let size = self.random.u64(1..1 << 40);
        self.platform.set_size(tenant, size);

        fault.happen(self, &job).with_context(|| format!("during {fault:?}"))?;
        let api = &self.platform.plane.api;
        wait::for_value("Succeeded", || Ok(api.get("BackupJob", &job)?["status"]["phase"].take()))
            .and_then(|()| self.until_well())
            .with_context(|| format!("after {fault:?}"))
    }

    fn until_well(&self) -> anyhow::Result<()> {
        wait::until("it leads, sees all and records", || {
            Ok(self.leader.probe("/readyz")?.status == 200
                && self.leader.metric("tenantry_ledger_up", &[])? > 0.0
                && self.leader.metric("tenantry_grafana_token_ready", &[])? > 0.0)
        })?;
        self.platform.until_sizes("measured")
    }
}
