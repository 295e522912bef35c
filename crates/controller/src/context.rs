//! What a controller is given, and how the parts of one process run together.

use std::convert::Infallible;

use futures::Stream;
use futures::future::{LocalBoxFuture, select_all};

use crate::events::EventRecorder;
use crate::fence::Fence;
use crate::health::Health;
use crate::metrics::Metrics;
use crate::runner::{self, Controller};
use crate::watch::Watcher;
use crate::write::Writer;

/// A controller's access to the cluster, to `/metrics` and to the health checks. Cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub watcher: Watcher,
    pub writer: Writer,
    pub events: EventRecorder,
    pub health: Health,
    pub metrics: Metrics,
    /// The parts run behind it. A task or thread that a part starts must check it for itself.
    pub fence: Fence,
}

impl Context {
    /// Must be called within a Tokio runtime, on which it starts the task that sends Events.
    pub fn new(client: kube::Client, dry_run: bool) -> Self {
        let metrics = Metrics::new();
        let health = Health::default();
        let fence = metrics.add("leader", "Whether this replica runs the parts", Fence::open());
        let writer = Writer::new(client.clone(), dry_run, fence.clone(), &metrics);
        Self {
            watcher: Watcher::new(client, health.clone(), &metrics),
            events: EventRecorder::start(writer.clone(), &metrics),
            writer,
            health,
            metrics,
            fence,
        }
    }

    /// Runs one controller on the runner, until the future is dropped.
    pub async fn run<C: Controller>(
        &self,
        controller: &C,
        inputs: impl Stream<Item = C::Input>,
    ) -> Infallible {
        let heartbeat = self.health.heartbeat(C::NAME);
        runner::run(controller, inputs, self.writer.is_dry_run(), || heartbeat.beat()).await
    }

    /// Runs the parts and their watches, and pauses them all while this replica does not lead.
    pub async fn run_parts(&self, mut parts: Vec<LocalBoxFuture<'_, Infallible>>) -> Infallible {
        // Last, so that every part has subscribed before the first list is requested.
        parts.push(Box::pin(self.watcher.run()));
        self.fence.guard(select_all(parts)).await.0
    }
}
