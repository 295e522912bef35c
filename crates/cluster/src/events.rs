//! Kubernetes Events that do not flood.
//!
//! A controller reports a problem every time it sees it. Each distinct report becomes one Event
//! object, whose name follows from its content, renewed at most every ten minutes, restarts included.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{FuturesUnordered, StreamExt};
use jiff::Timestamp;
use kube::core::ApiResource;
use serde_json::json;
use tokio::sync::mpsc;

use crate::kinds::EVENTS;
use crate::{
    Action, ApiError, Counters, Done, Key, Metrics, Retry, WorkQueue, Write, Writer, names,
};

/// Well within the hour for which the API server keeps an Event.
const REPEAT: Duration = Duration::from_mins(10);
const MESSAGE_LIMIT: usize = 1024;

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
pub struct Notice {
    pub subject: Subject,
    pub reason: &'static str,
    pub is_warning: bool,
    pub message: String,
}

impl Notice {
    pub fn new(subject: Subject, reason: &impl Reason, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        Self { subject, reason: reason.name(), is_warning: reason.is_warning(), message }
    }

    fn event_key(&self) -> Key {
        let Subject { key, uid, .. } = &self.subject;
        let digest = names::hash(&format!("{uid}/{}/{}", self.reason, self.message));
        // Events about cluster-scoped objects live in `default`.
        let namespace = key.scope().unwrap_or("default");
        Key::new(namespace, names::object_name(&format!("{}.{digest}", key.name)))
    }
}

#[derive(Clone)]
pub struct Events(mpsc::UnboundedSender<Notice>);

impl Events {
    /// How often a controller reports a lasting problem again, which renews its Event.
    pub const RENEWAL: Duration = Duration::from_mins(15);

    pub(crate) fn start(writer: Writer, metrics: &Metrics) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let reported = metrics.labelled("events", ["reason"], "Events reported");
        tokio::spawn(deliver(receiver, writer, reported));
        Self(sender)
    }

    /// Never waits: Events are sent in the background.
    pub fn report(&self, notice: Notice) {
        // The receiver goes only when the runtime does.
        let _ = self.0.send(notice);
    }
}

async fn deliver(mut notices: mpsc::UnboundedReceiver<Notice>, writer: Writer, count: Counters<1>) {
    let mut accepted: HashMap<Key, Instant> = HashMap::new();
    let mut unsent: HashMap<Key, Notice> = HashMap::new();
    let mut queue = WorkQueue::default();
    let mut sending = FuturesUnordered::new();
    let mut sweep = tokio::time::interval(REPEAT);
    loop {
        while let Some(key) = queue.pop(Instant::now()) {
            let notice = unsent.get(&key).cloned();
            let writer = &writer;
            sending.push(async move {
                let result = match notice {
                    Some(notice) => record(writer, &key, &notice).await,
                    None => Ok(()),
                };
                (key, result)
            });
        }
        tokio::select! {
            notice = notices.recv() => {
                let Some(notice) = notice else { return };
                let key = notice.event_key();
                if accepted.get(&key).is_none_or(|at| at.elapsed() >= REPEAT) {
                    log(&notice);
                    count.of([notice.reason]).inc();
                    accepted.insert(key.clone(), Instant::now());
                    unsent.insert(key.clone(), notice);
                    queue.push(key);
                }
            }
            Some((key, result)) = sending.next() => {
                // A refused Event is in the log, and is tried again when it is next reported.
                let done = if result.is_err_and(|error| error.retry == Retry::Soon) {
                    Done::Failed(Retry::Soon)
                } else {
                    unsent.remove(&key);
                    Done::Nothing
                };
                queue.finish(key, done, Instant::now());
            }
            () = queue.timer() => {}
            _ = sweep.tick() => accepted.retain(|_, at| at.elapsed() < REPEAT),
        }
    }
}

fn log(notice: &Notice) {
    let Notice { subject, reason, message, .. } = notice;
    let (kind, object) = (subject.resource.kind.as_str(), &subject.key);
    if notice.is_warning {
        tracing::warn!(kind, %object, reason, "{message}");
    } else {
        tracing::info!(kind, %object, reason, "{message}");
    }
}

async fn record(writer: &Writer, key: &Key, notice: &Notice) -> Result<(), ApiError> {
    let now = Timestamp::now();
    let stamp = format!("{now:.0}");
    let action = match writer.get(&EVENTS, key).await {
        Ok(Some(event)) => {
            // Half, so that the renewal which is due is not mistaken for a restart's repeat.
            let is_recent = |last: Timestamp| now.duration_since(last).unsigned_abs() < REPEAT / 2;
            if event.decode("lastTimestamp").is_ok_and(is_recent) {
                return Ok(());
            }
            let count = event.decode::<i32>("count").unwrap_or(1).saturating_add(1);
            Action::Merge(json!({"count": count, "lastTimestamp": stamp}))
        }
        Err(error) if error.retry == Retry::Soon => return Err(error),
        // Also when the role allows no `get`: a create that finds the Event there does no harm.
        Ok(None) | Err(_) => Action::Create(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": key.name, "namespace": key.namespace},
            "involvedObject": {
                "apiVersion": notice.subject.resource.api_version,
                "kind": notice.subject.resource.kind,
                "namespace": notice.subject.key.namespace,
                "name": notice.subject.key.name,
                "uid": notice.subject.uid,
            },
            "type": if notice.is_warning { "Warning" } else { "Normal" },
            "reason": notice.reason,
            "message": notice.message,
            "source": {"component": "tenantry"},
            "reportingComponent": "tenantry",
            "count": 1,
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
        })),
    };
    let summary = notice.reason.to_owned();
    writer.send(&Write { resource: &EVENTS, key: key.clone(), action, summary }).await
}
