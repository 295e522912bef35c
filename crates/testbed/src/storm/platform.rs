//! Three tenants, and all that the parts talk to. Grafana and the bucket gauges are stand-ins.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::grafana::{self, Grafana};
use crate::objects::{self, merged};
use crate::{
    BucketGauges, ControlPlane, Gateway, MetricsStore, Operator, Postgres, Process, SeaweedFs,
    kubelet, sandbox, wait,
};

pub(super) const TENANTS: [&str; 3] = ["tenant-a", "tenant-b", "tenant-c"];
pub(super) const BUCKET: &str = "backups";
const ROLES: [&str; 5] = ["meter", "paths", "backup", "grafana", "leader-election"];

pub(super) struct Platform {
    pub(super) tenantry: PathBuf,
    pub(super) plane: ControlPlane,
    pub(super) seaweedfs: SeaweedFs,
    pub(super) prometheus: MetricsStore,
    pub(super) postgres: Postgres,
    pub(super) grafana: Grafana,
    pub(super) ledger: String,
    gauges: BucketGauges,
    gateway: Gateway,
    sizes: BTreeMap<&'static str, u64>,
    account: PathBuf,
}

impl Platform {
    pub(super) fn start(tenantry: &Path) -> anyhow::Result<Self> {
        let (gauges, postgres) = (BucketGauges::start()?, Postgres::start()?);
        let (seaweedfs, plane) = (SeaweedFs::start()?, ControlPlane::start()?);
        let roles = ROLES.map(Operator::role).into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut platform = Self {
            tenantry: tenantry.to_owned(),
            prometheus: MetricsStore::prometheus(&[gauges.address()])?,
            grafana: Grafana::start(grafana::Settings::default())?,
            ledger: postgres.create_database("ledger")?,
            account: plane.account_with("storm", &roles.join("---\n"))?,
            gateway: Gateway::start(tenantry, &plane.kubeconfig, "platform/bucket", &[])?,
            sizes: BTreeMap::new(),
            plane,
            seaweedfs,
            postgres,
            gauges,
        };
        platform.create_objects()?;
        Ok(platform)
    }

    fn create_objects(&mut self) -> anyhow::Result<()> {
        self.seaweedfs.create_bucket(BUCKET)?;
        self.seaweedfs.write(&format!("{BUCKET}/first"), b"the volume server has joined")?;
        let api = self.plane.api.clone();
        api.apply_yaml(&Operator::crds(&self.tenantry)?)?;
        api.apply_yaml(objects::BUCKET_CLAIM_CRD)?;
        let shared = [
            ("$S3_URL", self.seaweedfs.s3_url.as_str()),
            ("$GATEWAY_URL", &self.gateway.url),
            ("$ACCESS_KEY", SeaweedFs::ACCESS_KEY),
            ("$SECRET_KEY", SeaweedFs::SECRET_KEY),
            ("$GRAFANA_URL", &self.grafana.url()),
            ("$GRAFANA_PASSWORD", grafana::ADMIN_PASSWORD),
        ];
        let yaml = include_str!("shared.yaml").to_owned();
        api.apply_yaml(&shared.iter().fold(yaml, |yaml, (name, value)| yaml.replace(name, value)))?;
        for tenant in TENANTS {
            api.apply_yaml(&include_str!("tenant.yaml").replace("$TENANT", tenant))?;
            api.create(&objects::monitor(&format!("{tenant}/shop"), "shop"))?;
            api.create(&objects::bound_volume(&format!("{tenant}/data"), "shop", None, "10Gi"))?;
            api.create(&objects::bucket_claim(&format!("{tenant}/photos"), "shop", tenant))?;
            self.set_size(tenant, 1);
        }
        Ok(())
    }

    /// One more replica, with every part on.
    pub(super) fn replica(&self, ledger: &str) -> anyhow::Result<Operator> {
        let arguments = [
            "--enable=meter,paths,backup,grafana",
            "--leader-elect",
            "--leader-elect-duration=5s",
            &format!("--ledger={ledger}"),
            &format!("--seaweedfs-metrics-endpoint={}", self.prometheus.url),
            "--bucket-poll-interval=500ms",
            "--cni=kubernetes",
            "--backup-credentials=platform/bucket",
            "--backup-service=backups",
        ];
        Operator::start(&self.tenantry, &self.account, &arguments)
    }

    pub(super) fn set_size(&mut self, tenant: &'static str, bytes: u64) {
        // An odd number is printed without a unit.
        self.sizes.insert(tenant, bytes | 1);
        self.gauges.set(tenant, bytes | 1);
    }

    /// Waits until every size is in this state, and if it is measured, until it is right.
    #[track_caller]
    pub(super) fn until_sizes(&self, state: &str) -> anyhow::Result<()> {
        wait::for_ok(|| {
            for (tenant, bytes) in &self.sizes {
                let workload =
                    self.plane.api.get("Workload", &format!("{tenant}/bucket-photos"))?;
                let size = workload["status"]["resources"]["s3-storage-bytes"].as_str();
                let found =
                    &workload["metadata"]["annotations"]["tenantry.io/s3-storage-bytes.state"];
                let is_right = state != "measured" || size == Some(&bytes.to_string());
                ensure!(found == state && size.is_some() && is_right, "{workload}");
            }
            Ok(())
        })
    }

    pub(super) fn create_backup_job(&self, job: &str) -> anyhow::Result<()> {
        let application = json!({"apiGroup": "apps", "kind": "StatefulSet", "name": "db"});
        let spec = json!({"spec": {"applicationRef": application, "backupClassName": "default"}});
        let job = objects::new("backups.cozystack.io/v1alpha1", "BackupJob", job);
        self.plane.api.create(&merged(job, &spec)).map(drop)
    }

    pub(super) fn verify(&self, backup: &str) -> anyhow::Result<()> {
        let (namespace, name) = backup.split_once('/').context("no namespace")?;
        let mut command = Process::command(&self.tenantry, &sandbox::folder("verify")?);
        command.env("KUBECONFIG", &self.plane.kubeconfig);
        Process::output(command.args(["backup", "verify", name, "-n", namespace])).map(drop)
    }

    /// Waits for a BackupJob's child, and runs its pod. Returns the child, which has not ended yet.
    pub(super) fn upload(&self, job: &str) -> anyhow::Result<Value> {
        let api = &self.plane.api;
        let child = wait::for_ok(|| api.get("Job.batch", &format!("{job}-backup")))?;
        let has_succeeded =
            kubelet::run_pod(api, &child, &self.tenantry, &sandbox::folder("pod")?)?;
        has_succeeded.then_some(child).context("the upload failed")
    }
}
