//! Finding the cluster as kubectl does.

use std::path::Path;

pub use kube::Client;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use tenantry_net::{install_tls_provider, with_causes};

use crate::throttle;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use {source_name}: {cause}")]
    Kubeconfig { source_name: String, cause: String },
    #[error("no cluster to connect to: give --kubeconfig, set KUBECONFIG, or run in a pod")]
    NoCluster,
    #[error("cannot set up a client for the cluster: {0}")]
    Client(String),
}

/// A client from the given kubeconfig, else `KUBECONFIG`, `~/.kube/config` or the pod's own
/// account. A kubeconfig that is there but broken is an error, never a reason to try the next.
pub async fn client(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> Result<Client, ConnectError> {
    install_tls_provider();
    let in_environment = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    let at_home = std::env::home_dir().map(|home| home.join(".kube/config"));
    let mut config = if let Some(path) = kubeconfig {
        load(Kubeconfig::read_from(path), context, &path.display().to_string()).await?
    } else if in_environment {
        load(Kubeconfig::read(), context, "the kubeconfig that KUBECONFIG names").await?
    } else if context.is_some() || at_home.is_some_and(|path| path.exists()) {
        load(Kubeconfig::read(), context, "~/.kube/config").await?
    } else {
        Config::incluster().map_err(|_| ConnectError::NoCluster)?
    };
    // kube's own retries also cover 503 and 504, which would hide an outage from the runner.
    config.default_retry = false;
    let client = Client::try_from(config);
    client
        .map(throttle::honour_retry_after)
        .map_err(|error| ConnectError::Client(with_causes(&error)))
}

async fn load(
    file: Result<Kubeconfig, KubeconfigError>,
    context: Option<&str>,
    source_name: &str,
) -> Result<Config, ConnectError> {
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
    let config = match file {
        Ok(file) => Config::from_custom_kubeconfig(file, &options).await,
        Err(error) => Err(error),
    };
    config.map_err(|error| ConnectError::Kubeconfig {
        source_name: source_name.to_owned(),
        // A YAML error goes on to quote the file, which holds credentials.
        cause: error.to_string().lines().next().unwrap_or_default().to_owned(),
    })
}
