//! What tenantry's controllers share, so that there is one way to watch, write, report and fail.
//!
//! ```text
//! watch ──▶ reduced objects ──▶ WorkQueue ──▶ decide (pure) ──▶ Write  ──▶ Writer
//!                                                          └──▶ Notice ──▶ Events
//! ```
//!
//! A controller gets all of it from a [`Context`].

pub mod condition;
pub mod connect;
pub mod duration;
pub mod endpoint;
pub mod kinds;
pub mod names;
pub mod serve;

mod backoff;
mod election;
mod error;
mod events;
mod fence;
mod health;
mod list;
mod metrics;
mod object;
mod quantity;
mod queue;
mod watch;
mod write;

pub use backoff::Backoff;
pub use election::{Deposed, Election};
pub use error::{ApiError, Retry, with_causes};
pub use events::{Events, Notice, Reason, Subject};
pub use fence::Fence;
pub use health::{Health, Heartbeat};
pub use list::{ListError, list, list_in};
pub use metrics::{Counter, Counters, Gauge, Gauges, Labelled, Metrics, Series};
pub use object::{DecodeError, Key, Labels, Metadata, Object};
pub use quantity::{Quantity, QuantityError};
pub use queue::{Done, Item, WorkQueue};
pub use watch::{Change, Need, Reduce, WatchSpec, Watcher, arrived};
pub use write::{Action, Write, Writer};

/// One controller's way to the cluster and to whoever watches the operator. Cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub watcher: Watcher,
    pub writer: Writer,
    pub events: Events,
    pub health: Health,
    pub metrics: Metrics,
    /// A part's own future runs behind it. A task or thread that it starts must ask for itself.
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
            events: Events::start(writer.clone(), &metrics),
            writer,
            health,
            metrics,
            fence,
        }
    }
}
