//! The servers and tenants that every part of the demo uses.

use std::path::PathBuf;

use serde_json::json;
use tenantry_testbed::{ControlPlane, MetricsStore, Operator, SeaweedFs, objects, sandbox};

use crate::progress::step;

/// Each is the child of the one before.
pub(super) const TENANTS: [&str; 3] = ["tenant-root", "tenant-acme", "tenant-acme-dev"];

pub(super) struct Platform {
    pub(super) tenantry: PathBuf,
    pub(super) plane: ControlPlane,
    pub(super) seaweedfs: SeaweedFs,
    pub(super) prometheus: MetricsStore,
    pub(super) ledger: PathBuf,
}

impl Platform {
    pub(super) fn start(tenantry: PathBuf) -> anyhow::Result<Self> {
        let seaweedfs = step("start SeaweedFS", SeaweedFs::start)?;
        let prometheus =
            step("start Prometheus", || MetricsStore::prometheus(&[seaweedfs.metrics_address]))?;
        let plane = step("start etcd, kube-apiserver and the controller manager", || {
            let mut plane = ControlPlane::start()?;
            plane.api.apply_yaml(&Operator::crds(&tenantry)?)?;
            plane.api.apply_yaml(objects::BUCKET_CLAIM_CRD)?;
            plane.start_controller_manager()?;
            Ok(plane)
        })?;
        for (depth, name) in TENANTS.iter().enumerate() {
            // As on Cozystack, a tenant has a label for itself and for each ancestor.
            let lineage = TENANTS[..=depth]
                .iter()
                .map(|tenant| (format!("tenant.cozystack.io/{tenant}"), json!("")));
            plane.api.create(&objects::namespace(name, &lineage.collect()))?;
        }
        let ledger = sandbox::folder("ledger")?.join("usage.db");
        Ok(Self { tenantry, plane, seaweedfs, prometheus, ledger })
    }

    /// Runs one part of the operator under that part's role.
    pub(super) fn operator(&self, part: &str, arguments: &[&str]) -> anyhow::Result<Operator> {
        let account = self.plane.account_with(part, &Operator::role(part)?)?;
        let arguments = [&["--enable", part], arguments].concat();
        step(format!("tenantry run {}", arguments.join(" ")), || {
            Operator::start(&self.tenantry, &account, &arguments)
        })
    }
}
