//! What breaks. Each fault lasts until the operator is seen to have noticed it.

use std::time::Duration;

use anyhow::{Context, ensure};

use super::Storm;
use crate::{Signal, kubelet, wait};

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    ApiServerRestart,
    ExpiredWatches,
    PrometheusDown,
    S3Down,
    PostgresDown,
    LeaderKilled,
    /// For longer than its Lease.
    LeaderPaused,
}

impl Fault {
    /// Those that one process lives through.
    pub const OF_DEPENDENCIES: [Self; 5] = [
        Self::ApiServerRestart,
        Self::ExpiredWatches,
        Self::PrometheusDown,
        Self::S3Down,
        Self::PostgresDown,
    ];
    /// Each brings a new process. They come first, or a fresh start would be compared with another.
    pub const OF_LEADER: [Self; 2] = [Self::LeaderKilled, Self::LeaderPaused];

    /// Also plays the kubelet for the BackupJob `job`, which has just been created.
    pub(super) fn happen(self, storm: &mut Storm, job: &str) -> anyhow::Result<()> {
        let Storm { platform, leader, churn, .. } = storm;
        match self {
            Self::ApiServerRestart => platform.plane.restart_api_server()?,
            Self::ExpiredWatches => {
                let expiries = || leader.process.log().matches("the watch has expired").count();
                let before = expiries();
                // The API server's caches sometimes come through with their history.
                wait::for_ok_within(6 * PATIENCE, || {
                    platform.plane.expire_watches()?;
                    wait::for_ok_within(PATIENCE, || {
                        (expiries() > before).then_some(()).context("no watch has expired")
                    })
                })?;
            }
            Self::PrometheusDown => {
                platform.prometheus.process.kill();
                platform.until_sizes("held")?;
                platform.prometheus.process.restart()?;
            }
            Self::S3Down => {
                // Between the upload and the operator's own reading of it.
                let child = platform.upload(job)?;
                platform.seaweedfs.process.kill();
                kubelet::end_job(&platform.plane.api, &child, true)?;
                let api = &platform.plane.api;
                wait::until("the Backup says that it is not verified", || {
                    let backup = api.get("Backup.backups.cozystack.io", job)?;
                    Ok(backup["status"].to_string().contains("StoreUnreachable"))
                })?;
                platform.seaweedfs.process.restart()?;
                // Unasked, the operator would look again only after five minutes.
                return wait::for_ok(|| platform.verify(job));
            }
            Self::PostgresDown => {
                platform.postgres.stop()?;
                wait::until("it knows", || Ok(leader.metric("tenantry_ledger_up", &[])? < 1.0))?;
                churn.until_more_changes()?;
                platform.postgres.start_again()?;
            }
            Self::LeaderKilled => {
                leader.process.kill();
                *leader = platform.replica(&platform.ledger)?;
            }
            Self::LeaderPaused => {
                leader.process.signal(Signal::STOP)?;
                let mut paused = std::mem::replace(leader, platform.replica(&platform.ledger)?);
                // It wakes to news of a Job that has ended, and would make the Backup.
                kubelet::end_job(&platform.plane.api, &platform.upload(job)?, true)?;
                paused.process.signal(Signal::CONT)?;
                let status = paused.process.until_exit()?;
                ensure!(status.code() == Some(1), "the deposed leader ended with {status}");
                return Ok(());
            }
        }
        kubelet::end_job(&platform.plane.api, &platform.upload(job)?, true)
    }
}
