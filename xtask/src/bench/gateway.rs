//! The gateway's part of the backup benchmark. docs/performance.md has the method.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use serde_json::json;
use tenantry_testbed::{
    Authority, ControlPlane, Gateway, GatewaySecrets, Process, S3Key, SeaweedFs, programs, sandbox,
};

use crate::progress::step;

pub(super) const TENANT: &str = "bench";
const UPLOADS: usize = 100;
const UPLOAD_BYTES: usize = 16 << 20;

/// A gateway in front of the store, with TLS on both sides.
pub(super) struct Front {
    pub gateway: Gateway,
    pub key: S3Key,
    _plane: ControlPlane,
}

impl Front {
    pub(super) fn start(
        tenantry: &Path,
        store: &SeaweedFs,
        authority: &Authority,
    ) -> anyhow::Result<Self> {
        let plane = ControlPlane::start()?;
        let secrets = GatewaySecrets::create(&plane.api, "platform", &store.tls_url)?;
        secrets.set_platform(&json!({"ca.crt": fs::read_to_string(&authority.ca)?}))?;
        let key = secrets.add_tenant(TENANT)?;
        Ok(Self {
            gateway: Gateway::start(tenantry, &plane.kubeconfig, &secrets.credentials(), &[])?,
            key,
            _plane: plane,
        })
    }

    /// The gateway's peak memory, once it has served that many uploads at once.
    pub(super) fn memory_under_load(&self, store: &SeaweedFs) -> anyhow::Result<u64> {
        let (files, content) = (
            sandbox::folder("files")?,
            sandbox::file("upload", SeaweedFs::random_bytes(UPLOAD_BYTES))?,
        );
        (0..UPLOADS)
            .try_for_each(|number| fs::hard_link(&content, files.join(number.to_string())))?;
        let mut command =
            Process::command(programs::pinned("rclone")?, &sandbox::folder("rclone")?);
        command.env("RCLONE_CA_CERT", &self.gateway.authority.ca).envs([
            ("RCLONE_S3_PROVIDER", "SeaweedFS"),
            ("RCLONE_S3_ENDPOINT", &self.gateway.tls_url),
            ("RCLONE_S3_ACCESS_KEY_ID", &self.key.access_key),
            ("RCLONE_S3_SECRET_ACCESS_KEY", &self.key.secret_key),
        ]);
        command.arg("copy").arg(files).arg(format!(":s3:backups/{TENANT}/many"));
        command.args([
            &format!("--transfers={UPLOADS}"),
            "--s3-disable-checksum",
            "--ignore-checksum",
            "--buffer-size=0",
        ]);
        command.args(["--retries=1", "--low-level-retries=1"]);

        let gateway = &self.gateway.operator.process;
        let open_files =
            || Ok::<_, std::io::Error>(fs::read_dir(format!("/proc/{}/fd", gateway.id()))?.count());
        let peak_open_files = step(format!("{UPLOADS} uploads at once"), || {
            let (mut uploads, mut peak) = (Process::start("rclone", command)?, 0);
            while uploads.peak_memory().is_ok() {
                peak = open_files()?.max(peak);
                std::thread::sleep(Duration::from_millis(10));
            }
            ensure!(uploads.until_exit()?.success(), "rclone failed:\n{}", uploads.log_tail());
            Ok(peak)
        })?;
        // Each upload has a connection on either side.
        ensure!(
            peak_open_files >= 2 * UPLOADS,
            "the uploads did not overlap: {peak_open_files} open files"
        );
        let stored =
            store.keys("backups")?.into_iter().filter(|key| key.contains("/many/")).count();
        ensure!(stored == UPLOADS, "the store has {stored} of the uploads");
        gateway.peak_memory()
    }
}
