//! SeaweedFS: master, volume server, filer and S3 gateway in one process.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::json;

use crate::{Process, http, programs, sandbox, wait};

const PORT_FLAGS: [&str; 7] = [
    "master.port",
    "master.port.grpc",
    "volume.port",
    "volume.port.grpc",
    "filer.port",
    "filer.port.grpc",
    "s3.port.grpc",
];

pub struct SeaweedFs {
    pub process: Process,
    pub s3_url: String,
    pub metrics_address: SocketAddr,
}

impl SeaweedFs {
    pub const ACCESS_KEY: &str = "testbed";
    pub const SECRET_KEY: &str = "testbed-secret";
    /// Bucket sizes first appear 70 seconds after the start, then each minute. No flag shortens it.
    pub const GAUGE_DEADLINE: Duration = Duration::from_mins(4);

    /// Takes requests signed with the keys above, and unsigned ones.
    pub fn start() -> anyhow::Result<Self> {
        let folder = sandbox::folder("weed")?;
        let actions = ["Admin", "Read", "Write", "List", "Tagging"];
        let credentials = [json!({"accessKey": Self::ACCESS_KEY, "secretKey": Self::SECRET_KEY})];
        let identities = json!({"identities": [
            {"name": "testbed", "credentials": credentials, "actions": actions},
            {"name": "anonymous", "actions": actions},
        ]});
        std::fs::write(folder.join("s3.json"), identities.to_string())?;

        let (s3_port, metrics_port) = (sandbox::port()?, sandbox::port()?);
        let mut command = Process::command(programs::pinned("weed")?, &folder);
        command
            .args([
                "server",
                "-dir=.",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-metricsIp=127.0.0.1",
            ])
            .args(["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"])
            // Each bucket that is written to takes seven volumes.
            .args(["-volume.max=500", "-volume.preStopSeconds=0", "-volume.minFreeSpace=0"])
            .args(["-filer", "-filer.localSocket=filer.sock"])
            .args(["-s3", "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0"])
            .args([format!("-s3.port={s3_port}"), format!("-metricsPort={metrics_port}")]);
        for flag in PORT_FLAGS {
            command.arg(format!("-{flag}={}", sandbox::port()?));
        }
        let mut process = Process::start("seaweedfs", command)?;
        let s3_url = format!("http://127.0.0.1:{s3_port}");
        process.until_ready(|| http::get(&format!("{s3_url}/healthz"))?.ok())?;
        Ok(Self { process, s3_url, metrics_address: ([127, 0, 0, 1], metrics_port).into() })
    }

    pub fn create_bucket(&self, bucket: &str) -> anyhow::Result<()> {
        self.put(bucket, &[])
    }

    /// Uploads `bucket/key` with this many seeded bytes, which do not compress.
    pub fn upload(&self, object: &str, bytes: usize) -> anyhow::Result<()> {
        let xorshift = |&state: &u64| {
            let state = state ^ (state << 13);
            let state = state ^ (state >> 7);
            Some(state ^ (state << 17))
        };
        let noise = std::iter::successors(Some(0x9e37_79b9_7f4a_7c15), xorshift);
        self.put(object, &noise.flat_map(u64::to_le_bytes).take(bytes).collect::<Vec<_>>())
    }

    /// The gateway is ready before the volume server has joined, so a first write may fail.
    fn put(&self, path: &str, body: &[u8]) -> anyhow::Result<()> {
        let url = format!("{}/{path}", self.s3_url);
        wait::for_ok(|| http::Client::plain().send("PUT", &url, &[], body)?.ok()).map(drop)
    }
}
