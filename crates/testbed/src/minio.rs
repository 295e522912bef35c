//! MinIO, on one folder.

use crate::{Process, SeaweedFs, http, programs, sandbox};

pub struct MinIo {
    pub process: Process,
    /// Plain HTTP.
    pub s3_url: String,
}

impl MinIo {
    /// Takes requests signed with [`SeaweedFs::ACCESS_KEY`] and its secret key. It has no bucket.
    pub fn start() -> anyhow::Result<Self> {
        let address = format!("127.0.0.1:{}", sandbox::port()?);
        let mut command = Process::command(programs::pinned("minio")?, &sandbox::folder("minio")?);
        command.args(["server", "data", "--address", &address]).envs([
            ("MINIO_ROOT_USER", SeaweedFs::ACCESS_KEY),
            ("MINIO_ROOT_PASSWORD", SeaweedFs::SECRET_KEY),
            ("MINIO_PROMETHEUS_AUTH_TYPE", "public"),
            ("MINIO_SCANNER_SPEED", "fastest"),
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
            ("MINIO_CALLHOME_ENABLE", "off"),
        ]);
        let (mut process, s3_url) =
            (Process::start("minio", command)?, format!("http://{address}"));
        process.until_ready(|| http::get(&format!("{s3_url}/minio/health/cluster"))?.ok())?;
        Ok(Self { process, s3_url })
    }
}
