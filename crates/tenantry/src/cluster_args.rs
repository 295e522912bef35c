//! What every command that talks to a cluster needs.

use std::path::PathBuf;

use tenantry_controller::connect::{self, Client};

#[derive(Clone, clap::Args)]
pub(crate) struct ClusterArgs {
    /// The kubeconfig to use, in place of KUBECONFIG, ~/.kube/config or the pod's own account
    #[arg(long, env = "TENANTRY_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use, in place of its current one
    #[arg(long, env = "TENANTRY_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    pub(crate) async fn client(&self) -> anyhow::Result<Client> {
        Ok(connect::client(self.kubeconfig.as_deref(), self.context.as_deref()).await?)
    }
}

/// A namespace's name, or another that is one label of a host name.
pub(crate) fn parse_namespace(text: &str) -> Result<String, &'static str> {
    let is_legal = tenantry_controller::names::is_dns_label(text);
    is_legal
        .then(|| text.to_owned())
        .ok_or("expected up to 63 lower-case letters, digits and dashes")
}

/// Runs a command's asynchronous part.
pub(crate) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // The work is mostly waiting, and each further thread costs an arena of memory.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(work);
    // A name look-up that hangs cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    result
}
