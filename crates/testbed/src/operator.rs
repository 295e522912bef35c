//! The real `tenantry run`.

use std::path::Path;
use std::process::{Command, ExitStatus};

use crate::{Process, Signal, http, sandbox, wait, workspace_root};

pub struct Operator {
    pub process: Process,
    metrics_port: u16,
    probe_port: u16,
}

impl Operator {
    /// What `tenantry crds` prints.
    pub fn crds(binary: &Path) -> anyhow::Result<String> {
        Process::output(Command::new(binary).arg("crds"))
    }

    /// A part's ClusterRole, as users install it.
    pub fn role(part: &str) -> anyhow::Result<String> {
        Ok(std::fs::read_to_string(
            workspace_root().join(format!("charts/tenantry/rbac/{part}.yaml")),
        )?)
    }

    /// Starts `tenantry run` with these further arguments, and waits until it is ready.
    pub fn start(binary: &Path, kubeconfig: &Path, arguments: &[&str]) -> anyhow::Result<Self> {
        let mut operator = Self::spawn(binary, kubeconfig, arguments, &[])?;
        operator.until_ready()?;
        Ok(operator)
    }

    /// Like [`Self::start`], with environment variables and without the wait.
    pub fn spawn(
        binary: &Path,
        kubeconfig: &Path,
        arguments: &[&str],
        environment: &[(&str, &str)],
    ) -> anyhow::Result<Self> {
        let (metrics_port, probe_port) = (sandbox::port()?, sandbox::port()?);
        let mut command = Process::command(binary, &sandbox::folder("operator")?);
        command
            .arg("run")
            .args(arguments)
            .env("KUBECONFIG", kubeconfig)
            .env("TENANTRY_METRICS_BIND_ADDRESS", format!("127.0.0.1:{metrics_port}"))
            .env("TENANTRY_HEALTH_PROBE_BIND_ADDRESS", format!("127.0.0.1:{probe_port}"))
            // The default is a name in the cluster's DNS, which must not be looked up here.
            .env("TENANTRY_SEAWEEDFS_METRICS_URL_PATTERN", "http://127.0.0.1:1/{namespace}")
            .envs(environment.iter().copied());
        Ok(Self { process: Process::start("tenantry", command)?, metrics_port, probe_port })
    }

    pub fn until_ready(&mut self) -> anyhow::Result<()> {
        let url = format!("http://127.0.0.1:{}/readyz", self.probe_port);
        self.process.until_ready(|| http::get(&url)?.ok()).map(drop)
    }

    /// Kills it as a crash would, and starts it again.
    pub fn restart(&mut self) -> anyhow::Result<()> {
        self.process.restart()?;
        self.until_ready()
    }

    pub fn terminate(&mut self) -> anyhow::Result<ExitStatus> {
        self.process.signal(Signal::TERM)?;
        self.process.until_exit()
    }

    /// Asks `/healthz` or `/readyz`.
    pub fn probe(&self, path: &str) -> anyhow::Result<http::Response> {
        http::get(&format!("http://127.0.0.1:{}{path}", self.probe_port))
    }

    pub fn metrics_address(&self) -> std::net::SocketAddr {
        ([127, 0, 0, 1], self.metrics_port).into()
    }

    pub fn metrics(&self) -> anyhow::Result<String> {
        http::get(&format!("http://127.0.0.1:{}/metrics", self.metrics_port))?.ok()
    }

    /// The sum of a metric's series that have all of `labels`, each written as `name="value"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> anyhow::Result<f64> {
        Ok(http::sum_of(&self.metrics()?, name, labels))
    }

    /// Waits until a counter has gone up by `steps`: a clock for showing that nothing happens.
    #[track_caller]
    pub fn until_counted(&self, name: &str, labels: &[&str], steps: u8) -> anyhow::Result<()> {
        let target = self.metric(name, labels)? + f64::from(steps);
        wait::until(&format!("{name} has gone up"), || Ok(self.metric(name, labels)? >= target))
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        // The test harness shows this only for a test that fails.
        if std::thread::current().name() != Some("main") {
            eprintln!("--- the end of the operator's log ---\n{}", self.process.log_tail());
        }
    }
}
