//! SeaweedFS: master, volume server, filer and S3 gateway in one process.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::json;

use crate::{Authority, Process, http, programs, sandbox, wait};

const PORT_FLAGS: [&str; 5] =
    ["volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"];

pub struct SeaweedFs {
    pub process: Process,
    /// Plain HTTP.
    pub s3_url: String,
    /// The same gateway. It listens only after [`Self::start_tls`].
    pub tls_url: String,
    pub metrics_address: SocketAddr,
    /// For HTTP, and for gRPC.
    master_ports: [u16; 2],
}

impl SeaweedFs {
    pub const ACCESS_KEY: &str = "testbed";
    pub const SECRET_KEY: &str = "testbed-secret";
    /// An access key that may not write. Its secret key is the same.
    pub const READER: &str = "reader";
    /// Bucket sizes first appear 70 seconds after the start, then each minute. No flag shortens it.
    pub const GAUGE_DEADLINE: Duration = Duration::from_mins(4);

    /// Takes requests signed with the keys above, and unsigned ones.
    pub fn start() -> anyhow::Result<Self> {
        Self::start_with(None, "127.0.0.1")
    }

    /// With TLS as well. The address is loopback, or inside a node [`crate::Node::ADDRESS`].
    pub fn start_tls(authority: &Authority, address: &str) -> anyhow::Result<Self> {
        Self::start_with(Some(authority), address)
    }

    fn start_with(tls: Option<&Authority>, address: &str) -> anyhow::Result<Self> {
        let folder = sandbox::folder("weed")?;
        let actions = ["Admin", "Read", "Write", "List", "Tagging"];
        let credentials = |key| json!([{"accessKey": key, "secretKey": Self::SECRET_KEY}]);
        let identities = json!({"identities": [
            {"name": "testbed", "credentials": credentials(Self::ACCESS_KEY), "actions": actions},
            {"name": "reader", "credentials": credentials(Self::READER), "actions": ["Read", "List"]},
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
        let master_ports = [sandbox::port()?, sandbox::port()?];
        command.args([
            format!("-master.port={}", master_ports[0]),
            format!("-master.port.grpc={}", master_ports[1]),
        ]);
        let tls_port = sandbox::port()?;
        if let Some(Authority { certificate, key, .. }) = tls {
            command.args([format!("-s3.ip.bind={address}"), format!("-s3.port.https={tls_port}")]);
            // It wants both in one folder.
            std::fs::copy(certificate, folder.join("tls.crt"))?;
            std::fs::copy(key, folder.join("tls.key"))?;
            command.args(["-s3.cert.file=tls.crt", "-s3.key.file=tls.key"]);
        }
        let mut process = Process::start("seaweedfs", command)?;
        let s3_url = format!("http://{address}:{s3_port}");
        let tls_url = format!("https://{address}:{tls_port}");
        process.until_ready(|| http::get(&format!("{s3_url}/healthz"))?.ok())?;
        Ok(Self {
            process,
            s3_url,
            tls_url,
            metrics_address: ([127, 0, 0, 1], metrics_port).into(),
            master_ports,
        })
    }

    /// A further volume server that has joined, and the address of its metrics.
    pub fn add_volume_server(&self) -> anyhow::Result<(Process, SocketAddr)> {
        let [master, master_grpc] = self.master_ports;
        let (port, metrics_port) = (sandbox::port()?, sandbox::port()?);
        let mut command = Process::command(programs::pinned("weed")?, &sandbox::folder("volume")?);
        command
            .args([
                "volume",
                "-dir=.",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-metricsIp=127.0.0.1",
            ])
            .args(["-max=500", "-preStopSeconds=0", "-minFreeSpace=0"])
            .arg(format!("-master=127.0.0.1:{master}.{master_grpc}"))
            .args([format!("-port={port}"), format!("-port.grpc={}", sandbox::port()?)])
            .arg(format!("-metricsPort={metrics_port}"));
        let mut process = Process::start("volume-server", command)?;
        process.until_ready(|| {
            let servers = self.ask_master("/dir/status")?;
            anyhow::ensure!(servers.matches("\"PublicUrl\"").count() > 1, "it has not joined");
            Ok(())
        })?;
        Ok((process, ([127, 0, 0, 1], metrics_port).into()))
    }

    pub fn ask_master(&self, path: &str) -> anyhow::Result<String> {
        http::get(&format!("http://127.0.0.1:{}{path}", self.master_ports[0]))?.ok()
    }

    pub fn delete(&self, object: &str) -> anyhow::Result<()> {
        let url = format!("{}/{object}", self.s3_url);
        http::Client::plain().send("DELETE", &url, &[], &[])?.ok().map(drop)
    }

    pub fn create_bucket(&self, bucket: &str) -> anyhow::Result<()> {
        self.write(bucket, &[])
    }

    /// Uploads `bucket/key` with this many seeded bytes, which do not compress.
    pub fn upload(&self, object: &str, bytes: usize) -> anyhow::Result<()> {
        self.write(object, &Self::random_bytes(bytes))
    }

    /// Seeded bytes that do not compress.
    pub fn random_bytes(bytes: usize) -> Vec<u8> {
        let (mut noise, mut state) = (Vec::with_capacity(bytes + 8), 0x9e37_79b9_7f4a_7c15_u64);
        while noise.len() < bytes {
            noise.extend_from_slice(&state.to_le_bytes());
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
        }
        noise.truncate(bytes);
        noise
    }

    /// The content of `bucket/key`.
    pub fn read(&self, object: &str) -> anyhow::Result<Vec<u8>> {
        http::Client::plain().download(&format!("{}/{object}", self.s3_url))
    }

    /// The keys of a bucket's objects.
    pub fn keys(&self, bucket: &str) -> anyhow::Result<Vec<String>> {
        self.listed_keys(&format!("{bucket}?list-type=2"))
    }

    /// The keys of uploads in parts that were begun, and neither completed nor aborted.
    pub fn unfinished(&self, bucket: &str) -> anyhow::Result<Vec<String>> {
        self.listed_keys(&format!("{bucket}?uploads"))
    }

    fn listed_keys(&self, query: &str) -> anyhow::Result<Vec<String>> {
        let xml = http::get(&format!("{}/{query}", self.s3_url))?.ok()?;
        let keys = xml.split("<Key>").filter_map(|rest| Some(rest.split_once("</Key>")?.0));
        // SeaweedFS lists a folder that has been emptied.
        Ok(keys.filter(|key| !key.ends_with('/')).map(str::to_owned).collect())
    }

    /// The gateway is ready before the volume server has joined, so a first write may fail.
    pub fn write(&self, path: &str, body: &[u8]) -> anyhow::Result<()> {
        let url = format!("{}/{path}", self.s3_url);
        wait::for_ok(|| http::Client::plain().send("PUT", &url, &[], body)?.ok()).map(drop)
    }
}
