//! Starting and stopping. The gateway runs on every replica, beside the parts that need the Lease.

use std::time::Duration;

use tenantry_controller::Context;
use tenantry_net::server;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::config::Config;
use crate::directory::{Current, Directory};
use crate::handler::Proxy;
use crate::metrics::GatewayMetrics;
use crate::watch::{Cache, PART};

/// How long the requests under way get to finish when the gateway stops.
const MAX_DRAIN_TIME: Duration = Duration::from_mins(2);
/// The handler notices a stall first, so that it can still say why.
const STALL_MARGIN: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {flag}: {cause}")]
pub struct ListenError {
    flag: &'static str,
    cause: std::io::Error,
}

pub struct Gateway {
    stop: oneshot::Sender<()>,
    server: JoinHandle<()>,
    shutdown_delay: Duration,
}

impl Gateway {
    /// Listens, and serves in the background.
    pub async fn start(context: &Context, config: Config) -> Result<Self, ListenError> {
        let Config { endpoints, store, tenant_requests, stall_timeout, shutdown_delay } = config;
        let mut listeners = Vec::new();
        for (flag, endpoint) in endpoints {
            listeners
                .extend(endpoint.listen(PART).await.map_err(|cause| ListenError { flag, cause })?);
        }
        let metrics = GatewayMetrics::new(&context.metrics);
        let (publish, directory) = watch::channel(Directory::default());
        tokio::spawn(Cache::new(store, tenant_requests, metrics.clone()).run(context, publish));

        let proxy =
            Proxy::new(Current(directory), metrics, stall_timeout, context.writer.is_dry_run());
        let (stop, stopped) = oneshot::channel();
        let stopped = async { drop(stopped.await) };
        let server =
            tokio::spawn(server::serve(listeners, proxy, stall_timeout + STALL_MARGIN, stopped));
        Ok(Self { stop, server, shutdown_delay })
    }

    /// Lets the requests under way finish. One that is cut off leaves nothing in the store.
    pub async fn stop(self) {
        // A Service goes on sending connections to a pod for a moment after its deletion.
        tokio::time::sleep(self.shutdown_delay).await;
        drop(self.stop);
        tracing::info!("the gateway takes no new connections, and finishes its requests");
        if tokio::time::timeout(MAX_DRAIN_TIME, self.server).await.is_err() {
            tracing::warn!("the gateway cuts off the requests that are still under way");
        }
    }
}
