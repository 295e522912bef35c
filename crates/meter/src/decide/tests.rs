//! Decisions against a cluster that is only a map, for orders of events that a real one rarely has.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use tenantry_controller::{Action, Change, Key, Object, Reduce};
use tenantry_testbed::objects::{self, merged};

use super::decide;
use crate::fixtures::{minute, observed};
use crate::monitor::Monitor;
use crate::observed::{Input, Observed, Task};
use crate::source::{Source, SourceKind};
use crate::workload::Stored;

struct Cluster {
    observed: Observed,
    /// By kind and name.
    objects: BTreeMap<(String, String), Value>,
    /// Only what changes have touched is decided again, as in the controller.
    tasks: Vec<Task>,
}

impl Cluster {
    fn new() -> Self {
        let observed = observed();
        let mut cluster = Self { observed, objects: BTreeMap::new(), tasks: Vec::new() };
        let sources = SourceKind::ALL.map(|kind| Input::Source(kind, Change::Synced));
        let own = [Input::Monitor(Change::Synced), Input::Workload(Change::Synced)];
        sources.into_iter().chain(own).for_each(|input| cluster.observe(input));
        cluster
    }

    fn observe(&mut self, input: Input) {
        let touched = self.observed.apply(input, minute(0));
        self.tasks.extend(touched.affected.into_iter().chain(touched.seen));
    }

    fn change(&mut self, kind: &str, change: Change<Object>) {
        let source = SourceKind::ALL.into_iter().find(|source| source.resource().kind == kind);
        self.observe(match source {
            Some(kind) => Input::Source(kind, change.map(|object| Source::of(kind, object))),
            None if kind == "Workload" => Input::Workload(change.map(Stored::reduce)),
            None => Input::Monitor(change.map(Monitor::reduce)),
        });
    }

    fn put(&mut self, value: Value) {
        let object = Object::deserialize(&value).unwrap();
        let (kind, key) = (value["kind"].as_str().unwrap().to_owned(), object.metadata.key());
        self.objects.insert((kind.clone(), key.name.to_string()), value);
        self.change(&kind, Change::Applied(key, object));
    }

    fn remove(&mut self, kind: &str, name: &str) {
        self.objects.remove(&(kind.to_owned(), name.to_owned()));
        self.change(kind, Change::Deleted(Key::new("ns", name)));
    }

    /// Makes every write that is due, and returns them as `verb name`.
    fn settle(&mut self) -> Vec<String> {
        let mut made = Vec::new();
        while let Some(task) = self.tasks.pop() {
            let Some(write) = decide(&self.observed, &task, minute(0)).write else { continue };
            let (kind, name) = (&write.resource.kind, write.key.name.to_string());
            made.push(format!("{} {name}", write.action.verb()));
            assert!(made.len() < 1000, "it does not settle: {write:?}");
            match write.action {
                Action::Create(object) | Action::Replace(object) => self.put(object),
                Action::Merge(patch) | Action::MergeStatus(patch) => {
                    self.put(merged(self.objects[&(kind.clone(), name)].clone(), &patch));
                }
                Action::Delete { .. } => self.remove(kind, &name),
            }
        }
        made
    }

    /// All that the meter has written.
    fn outcome(&self) -> Vec<Value> {
        let own = self.objects.iter().filter(|((kind, _), _)| kind.starts_with("Workload"));
        let written = |((_, name), object): (&(String, String), &Value)| {
            let metadata = &object["metadata"];
            let annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
            json!([
                name,
                metadata["labels"],
                annotations,
                metadata["ownerReferences"],
                object["status"]
            ])
        };
        own.map(written).collect()
    }
}

fn with_metadata(object: Value, metadata: &Value) -> Value {
    merged(object, &json!({"metadata": metadata}))
}

fn pod(uid: &str) -> Value {
    with_metadata(objects::ready_pod("ns/db", "db", &json!({"cpu": "1"})), &json!({"uid": uid}))
}

fn metering_one_pod() -> Cluster {
    let mut cluster = Cluster::new();
    cluster.put(objects::monitor("ns/monitor", "db"));
    cluster.put(pod("first"));
    assert_eq!(cluster.settle(), ["create pod-db", "patch monitor"]);
    cluster
}

#[test]
fn nothing_is_deleted_on_the_word_of_a_watch_that_is_behind() {
    let mut cluster = metering_one_pod();
    cluster.change("WorkloadMonitor", Change::Stale);
    cluster.remove("WorkloadMonitor", "monitor");
    assert!(cluster.settle().is_empty());
    cluster.change("WorkloadMonitor", Change::Synced);
    assert_eq!(cluster.settle(), ["delete pod-db"]);
}

/// github.com/opencost/opencost/issues/991: two pods of one name were merged.
#[test]
fn a_new_pod_of_the_same_name_gets_a_new_record() {
    let mut cluster = metering_one_pod();
    cluster.put(pod("second"));
    assert_eq!(cluster.settle(), ["delete pod-db", "create pod-db"]);
}

#[test]
fn an_object_that_stops_decoding_keeps_its_workload() {
    let mut cluster = metering_one_pod();
    cluster.put(merged(objects::monitor("ns/monitor", "db"), &json!({"spec": {"selector": 7}})));
    assert!(cluster.settle().is_empty());
    cluster.put(objects::monitor("ns/monitor", "other"));
    assert!(cluster.settle().contains(&"delete pod-db".to_owned()));

    let mut cluster = metering_one_pod();
    cluster.put(merged(pod("first"), &json!({"spec": {"containers": "none"}})));
    assert_eq!(cluster.settle(), ["patch monitor"]);
}

#[test]
fn a_workload_that_no_meter_made_is_left_alone() {
    let mut cluster = Cluster::new();
    cluster.put(objects::new("cozystack.io/v1alpha1", "Workload", "ns/pod-by-hand"));
    assert!(cluster.settle().is_empty());
}

/// One change to a small namespace, in which selectors overlap and addresses are shared.
fn change() -> impl Strategy<Value = (Value, bool)> {
    let apps = prop::sample::select(&["a", "b"]);
    (0..5, 0..3u8, apps, 0..3i64, prop::bool::weighted(0.25)).prop_map(
        |(kind, n, app, lifetime, gone)| {
            let name = format!("ns/o{n}");
            let object = match kind {
                0 => objects::ready_pod(&name, app, &json!({"cpu": lifetime})),
                1 => objects::bound_volume(&name, app, None, "1Gi"),
                2 => objects::load_balancer(&name, app, &[&format!("192.0.2.{}", lifetime % 2)]),
                3 => objects::monitor(&name, app),
                _ => merged(
                    objects::monitor(&name, app),
                    &json!({"spec": {"selector": {"app": null}}}),
                ),
            };
            let identity =
                json!({"uid": format!("{n}-{lifetime}"), "creationTimestamp": minute(lifetime)});
            (with_metadata(object, &identity), gone)
        },
    )
}

proptest! {
    #![proptest_config(tenantry_testbed::seeded())]

    #[test]
    fn any_history_ends_where_a_fresh_start_would(
        history in prop::collection::vec((change(), any::<bool>()), 1..40),
    ) {
        let mut running = Cluster::new();
        for ((object, gone), keeps_up) in history {
            if gone {
                running.remove(object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
            } else {
                running.put(object);
            }
            if keeps_up {
                running.settle();
            }
        }
        running.settle();

        let (mut fresh, mut restarted) = (Cluster::new(), Cluster::new());
        for object in running.objects.values() {
            restarted.put(object.clone());
            if object["kind"] != "Workload" {
                fresh.put(object.clone());
            }
        }
        fresh.settle();
        prop_assert_eq!(running.outcome(), fresh.outcome());
        prop_assert_eq!(restarted.settle(), Vec::<String>::new());
    }
}
