//! Kubernetes Events that do not flood.
//!
//! A controller reports a problem every time it sees it. Each distinct report becomes one Event
//! object, whose name follows from its content, renewed at most every ten minutes, restarts included.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::channel::mpsc;
use futures::stream::{self, StreamExt};
use jiff::Timestamp;
use kube::core::ApiResource;
use serde_json::json;

use crate::error::{ApiError, Retry};
use crate::inputs::every;
use crate::kinds::EVENTS;
use crate::metrics::{Counters, Metrics};
use crate::names;
use crate::object::Key;
use crate::queue::{Outcome, WorkQueue};
use crate::runner::{self, Controller};
use crate::write::{Action, Write, Writer};

/// Well within the hour for which the API server keeps an Event.
const REPEAT: Duration = Duration::from_mins(10);
const MAX_MESSAGE_BYTES: usize = 1024;

/// Implemented by each part's enum of reasons, which also gives the metric's label.
pub trait Reason {
    /// The reason in CamelCase.
    fn name(&self) -> &'static str;

    fn is_warning(&self) -> bool {
        true
    }
}

/// The object that an Event is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub resource: &'static ApiResource,
    pub key: Key,
    pub uid: Arc<str>,
}

/// Something to tell an object's owner. Tenants read it: it names no platform host, user or query.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub subject: Subject,
    pub reason: &'static str,
    pub is_warning: bool,
    pub message: String,
}

impl Event {
    pub fn new(subject: Subject, reason: &impl Reason, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { subject, reason: reason.name(), is_warning: reason.is_warning(), message }
    }

    fn object_key(&self) -> Key {
        let Subject { key, uid, .. } = &self.subject;
        let digest = names::hash(&format!("{uid}/{}/{}", self.reason, self.message));
        // Events about cluster-scoped objects live in `default`.
        let namespace = key.scope().unwrap_or("default");
        Key::new(namespace, names::object_name(&format!("{}.{digest}", key.name)))
    }
}

#[derive(Clone)]
pub struct EventRecorder(mpsc::UnboundedSender<Event>);

impl EventRecorder {
    /// How often a controller reports a lasting problem again, which renews its Event.
    pub const RENEWAL: Duration = Duration::from_mins(15);

    pub(crate) fn start(writer: Writer, metrics: &Metrics) -> Self {
        let (reports, reported) = mpsc::unbounded();
        let count = metrics.labelled("events", ["reason"], "Events reported");
        let sender = Sender { writer, count, recent: Mutex::default() };
        let sweeps = every(REPEAT).map(|()| Input::Sweep);
        let inputs = stream::select(reported.map(Input::Reported), sweeps);
        tokio::spawn(async move { runner::run(&sender, inputs, false, || ()).await });
        Self(reports)
    }

    /// Never waits: Events are sent in the background.
    pub fn report(&self, event: Event) {
        // The receiver is dropped only with the runtime.
        let _ = self.0.unbounded_send(event);
    }
}

/// The controller that writes the Event objects.
struct Sender {
    writer: Writer,
    count: Counters<1>,
    recent: Mutex<HashMap<Key, Recent>>,
}

struct Recent {
    reported: Instant,
    unsent: Option<Event>,
}

enum Input {
    Reported(Event),
    Sweep,
}

impl Sender {
    fn recent(&self) -> MutexGuard<'_, HashMap<Key, Recent>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Controller for Sender {
    const NAME: &'static str = "events";
    type Key = Key;
    type Input = Input;

    fn observe(&self, inputs: Vec<Input>, queue: &mut WorkQueue<Key>) {
        let mut recent = self.recent();
        for input in inputs {
            let Input::Reported(event) = input else {
                recent
                    .retain(|_, entry| entry.unsent.is_some() || entry.reported.elapsed() < REPEAT);
                continue;
            };
            let key = event.object_key();
            if recent.get(&key).is_none_or(|entry| entry.reported.elapsed() >= REPEAT) {
                log(&event);
                self.count.of([event.reason]).inc();
                recent
                    .insert(key.clone(), Recent { reported: Instant::now(), unsent: Some(event) });
                queue.push(key);
            }
        }
    }

    async fn reconcile(&self, key: &Key) -> Outcome {
        let unsent = self.recent().get(key).and_then(|entry| entry.unsent.clone());
        let Some(event) = unsent else { return Outcome::DONE };
        // A refused Event is in the log, and is tried again when it is next reported.
        if record(&self.writer, key, &event).await.is_err_and(|error| error.retry == Retry::Soon) {
            return Outcome::failed(Retry::Soon);
        }
        if let Some(entry) = self.recent().get_mut(key) {
            entry.unsent = None;
        }
        Outcome::DONE
    }
}

fn log(event: &Event) {
    let Event { subject, reason, message, .. } = event;
    let (kind, object) = (subject.resource.kind.as_str(), &subject.key);
    if event.is_warning {
        tracing::warn!(kind, %object, reason, "{message}");
    } else {
        tracing::info!(kind, %object, reason, "{message}");
    }
}

async fn record(writer: &Writer, key: &Key, event: &Event) -> Result<(), ApiError> {
    let now = Timestamp::now();
    let stamp = format!("{now:.0}");
    let action = match writer.get(&EVENTS, key).await {
        Ok(Some(stored)) => {
            // Half, so that the renewal which is due is not mistaken for a restart's repeat.
            let is_recent = |last: Timestamp| now.duration_since(last).unsigned_abs() < REPEAT / 2;
            if stored.decode("lastTimestamp").is_ok_and(is_recent) {
                return Ok(());
            }
            let count = stored.decode::<i32>("count").unwrap_or(1).saturating_add(1);
            Action::Merge(json!({"count": count, "lastTimestamp": stamp}))
        }
        Err(error) if error.retry == Retry::Soon => return Err(error),
        // Also when the role allows no `get`: a create that finds the Event there does no harm.
        Ok(None) | Err(_) => Action::Create(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": key.name, "namespace": key.namespace},
            "involvedObject": {
                "apiVersion": event.subject.resource.api_version,
                "kind": event.subject.resource.kind,
                "namespace": event.subject.key.namespace,
                "name": event.subject.key.name,
                "uid": event.subject.uid,
            },
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "source": {"component": "tenantry"},
            "reportingComponent": "tenantry",
            "count": 1,
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
        })),
    };
    let summary = event.reason.to_owned();
    writer.send(&Write { resource: &EVENTS, key: key.clone(), action, summary }).await
}
