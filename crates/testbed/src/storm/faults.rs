//! The faults that a storm injects. Each lasts until the operator has noticed it.

use std::time::Duration;

use anyhow::{Context, ensure};

use super::churn::Churn;
use super::platform::Platform;
use crate::{Operator, Signal, kubelet, wait};

const EXPIRY_TIMEOUT: Duration = Duration::from_secs(20);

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
    /// Outages that one operator process must survive.
    pub const OF_DEPENDENCIES: [Self; 5] = [
        Self::ApiServerRestart,
        Self::ExpiredWatches,
        Self::PrometheusDown,
        Self::S3Down,
        Self::PostgresDown,
    ];
    /// Each replaces the leader. Inject these first: otherwise the final check compares a fresh
    /// start with a process that is itself fresh.
    pub const OF_LEADER: [Self; 2] = [Self::LeaderKilled, Self::LeaderPaused];

    /// Also stands in for the kubelet for the BackupJob `job`, which has just been created.
    pub(super) fn inject(
        self,
        platform: &mut Platform,
        leader: &mut Operator,
        churn: &Churn,
        job: &str,
    ) -> anyhow::Result<()> {
        match self {
            Self::ApiServerRestart => platform.plane.restart_api_server()?,
            Self::ExpiredWatches => {
                let expiries = || leader.process.log().matches("the watch has expired").count();
                let before = expiries();
                // The API server's caches sometimes come through with their history.
                wait::for_ok_within(6 * EXPIRY_TIMEOUT, || {
                    platform.plane.expire_watches()?;
                    wait::for_ok_within(EXPIRY_TIMEOUT, || {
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
                // By itself, the operator would retry only after five minutes.
                return wait::for_ok(|| platform.verify(job));
            }
            Self::PostgresDown => {
                platform.postgres.stop()?;
                wait::until("the ledger is reported as down", || {
                    Ok(leader.metric("tenantry_ledger_up", &[])? < 1.0)
                })?;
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
                // When it resumes it sees a finished Job, and must not create the Backup.
                kubelet::end_job(&platform.plane.api, &platform.upload(job)?, true)?;
                paused.process.signal(Signal::CONT)?;
                let status = paused.process.until_exit()?;
                ensure!(status.code() == Some(1), "the former leader ended with {status}");
                return Ok(());
            }
        }
        kubelet::end_job(&platform.plane.api, &platform.upload(job)?, true)
    }
}
