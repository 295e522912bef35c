//! One etcd member.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Authority, Process, programs, sandbox};

pub struct Etcd {
    pub process: Process,
    pub url: String,
    tls: Option<Authority>,
    folder: PathBuf,
}

impl Etcd {
    /// With an authority it speaks TLS, and takes only clients that show its certificate.
    pub fn start(tls: Option<&Authority>) -> anyhow::Result<Self> {
        Self::start_with(tls, &[])
    }

    /// With further flags.
    pub fn start_with(tls: Option<&Authority>, flags: &[&str]) -> anyhow::Result<Self> {
        let folder = sandbox::folder("etcd")?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://127.0.0.1:{}", sandbox::port()?);
        let peers = format!("http://127.0.0.1:{}", sandbox::port()?);
        let mut command = Process::command(programs::newest("etcd")?, &folder);
        command
            .args(["--data-dir=data", "--unsafe-no-fsync"])
            .arg(format!("--initial-cluster=default={peers}"))
            // A lone member elects itself only after this long.
            .args(["--heartbeat-interval=20", "--election-timeout=100"])
            .args(["--listen-client-urls", &url, "--advertise-client-urls", &url])
            .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        if let Some(Authority { ca, certificate, key }) = tls {
            command.args(["--client-cert-auth", "--trusted-ca-file"]).arg(ca);
            command.arg("--cert-file").arg(certificate).arg("--key-file").arg(key);
        }
        command.args(flags);
        let mut process = Process::start("etcd", command)?;
        process.until_ready(|| match tls {
            Some(_) => Process::output(etcdctl(&folder, &url, tls)?.args(["endpoint", "health"])),
            None => crate::http::get(&format!("{url}/health"))?.ok(),
        })?;
        Ok(Self { process, url, tls: tls.cloned(), folder })
    }

    /// `etcdctl`, pointed at this member.
    pub fn etcdctl(&self) -> anyhow::Result<Command> {
        etcdctl(&self.folder, &self.url, self.tls.as_ref())
    }

    /// What `etcdctl` prints. The arguments are split at spaces.
    pub fn ask(&self, arguments: &str) -> anyhow::Result<String> {
        Process::output(self.etcdctl()?.args(arguments.split(' ')))
    }
}

pub(crate) fn etcdctl(
    folder: &Path,
    url: &str,
    tls: Option<&Authority>,
) -> anyhow::Result<Command> {
    let mut command = Process::command(programs::newest("etcdctl")?, folder);
    command.args(["--endpoints", url, "--command-timeout=60s"]);
    if let Some(Authority { ca, certificate, key }) = tls {
        command.arg("--cacert").arg(ca).arg("--cert").arg(certificate).arg("--key").arg(key);
    }
    Ok(command)
}
