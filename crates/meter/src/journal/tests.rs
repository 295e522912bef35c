//! What the ledger is told, for orders of events that a real cluster rarely has.

use serde::Deserialize;
use serde_json::{Value, json};
use tenantry_controller::{Change, IfServed, Key, Object, Ping, Reduce};
use tenantry_ledger::{Event, timestamp};
use tenantry_testbed::objects::{self, merged};

use super::clock::Moment;
use super::inventory::{Inventory, Namespace};
use super::tracker::Tracker;
use crate::fixtures::{minute, observed};
use crate::observed::{Input, Observed};
use crate::source::{Source, SourceKind};

struct Meter(Observed, Tracker);

impl Meter {
    /// With nothing but its pods and monitors listed.
    fn new(selector: Option<&str>) -> Self {
        let inventory = Inventory::new(selector.map(|text| text.parse().unwrap()), None);
        let mut meter = Self(observed(), Tracker::new(inventory, Moment { wall: 0, uptime: 0 }));
        meter.ping(0, Some(0));
        meter.1.see_claim(&meter.0, IfServed::NotServed);
        meter.observe(Input::Monitor(Change::Synced));
        meter.pods(Change::Synced);
        meter
    }

    /// Without the server's time, it was not answered.
    fn ping(&mut self, sent: i64, server_time: Option<i64>) {
        self.1.record_ping(Ping {
            sent: timestamp(sent),
            is_answered: server_time.is_some(),
            server_time: server_time.map(timestamp),
        });
    }

    fn observe(&mut self, input: Input) {
        let touched = self.0.apply(input, minute(0));
        self.1.see(&self.0, &touched.affected);
    }

    fn pods(&mut self, change: Change<Option<Source>>) {
        self.observe(Input::Source(SourceKind::Pod, change));
    }

    fn put_pod(&mut self, uid: &str, patch: &Value) {
        let pod = merged(
            objects::ready_pod("ns/p", "db", &json!({"cpu": "1"})),
            &json!({"metadata": {"uid": uid}}),
        );
        let pod = Object::deserialize(merged(pod, patch)).unwrap();
        self.pods(Change::Applied(Key::new("ns", "p"), Source::of(SourceKind::Pod, pod)));
    }

    fn label_namespace(&mut self, labels: &Value) {
        let namespace =
            Namespace::reduce(Object::deserialize(objects::namespace("ns", labels)).unwrap());
        self.1.see_namespace(&self.0, Change::Applied(Key::new("", "ns"), namespace));
    }

    fn tick(&mut self, now: i64) {
        self.1.set_time(Moment { wall: now, uptime: now });
        self.1.tick(&self.0);
    }

    fn told(&mut self) -> Vec<String> {
        let brief = |event| match event {
            Event::Applied(object) => format!("applied {}", object.uid),
            Event::Deleted(uid) => format!("deleted {uid}"),
            Event::Listed { after, objects, .. } => format!("{} after {after:?}", objects.len()),
            Event::Watching(sources) => format!("watching {sources:?}"),
            Event::Namespace(namespace) => format!("under {}", namespace.ancestors.join(" ")),
            _ => unreachable!(),
        };
        self.1.events.drain(..).map(brief).collect()
    }
}

#[test]
fn only_a_change_in_what_is_held_is_told() {
    let mut meter = Meter::new(None);
    meter.put_pod("a", &json!({"spec": {"nodeName": null}}));
    assert_eq!(meter.told(), ["0 after OperatorDown"]);
    meter.put_pod("a", &json!({}));
    meter.put_pod(
        "a",
        &json!({"metadata": {"labels": {"new": "label"}}, "status": {"conditions": []}}),
    );
    meter.put_pod("b", &json!({}));
    meter.pods(Change::Deleted(Key::new("ns", "p")));
    assert_eq!(meter.told(), ["applied a", "deleted a", "applied b", "deleted b"]);
}

#[test]
fn time_that_was_not_watched_is_a_gap() {
    let mut meter = Meter::new(None);
    meter.pods(Change::Stale);
    meter.put_pod("a", &json!({}));
    meter.tick(1);
    meter.pods(Change::Synced);
    meter.tick(2);
    assert_eq!(meter.told()[1..], ["watching []", "1 after WatchLost", "watching [Pods]"]);

    meter.tick(60);
    meter.pods(Change::Deleted(Key::new("ns", "p")));
    meter.ping(60, Some(60));
    meter.tick(63);
    assert_eq!(meter.told(), ["watching []", "0 after OperatorStalled", "watching [Pods]"]);
}

#[test]
fn a_namespace_is_recorded_while_it_is_selected() {
    let mut meter = Meter::new(Some("billed"));
    meter.put_pod("a", &json!({}));
    meter.tick(1);
    meter.1.see_namespace(&meter.0, Change::Synced);
    meter.1.see(&meter.0, &[]);
    assert_eq!(meter.told(), ["watching []", "0 after OperatorDown"]);
    meter.label_namespace(
        &json!({"billed": "", "tenant.cozystack.io/ns": "", "tenant.cozystack.io/root": ""}),
    );
    meter.label_namespace(&json!({"org.tree.hnc.x-k8s.io/depth": "1"}));
    assert_eq!(meter.told(), ["under root", "applied a", "under org", "deleted a"]);
}

#[test]
fn a_silent_api_server_is_not_an_idle_cluster() {
    let mut meter = Meter::new(None);
    for (now, answered) in [(1, false), (2, true), (4, true)] {
        meter.ping(now - 1, answered.then_some(now - 1));
        meter.tick(now);
    }
    assert_eq!(
        meter.told()[1..],
        ["watching []", "watching []", "0 after WatchLost", "watching [Pods]"]
    );
}

#[test]
fn a_jump_of_the_clock_is_a_gap_and_the_api_server_s_time_goes_on() {
    const DAY: i64 = 86_400;
    // A clock that is set; and both that and the steady clock, as in a machine that was moved.
    for (jump, uptime_jump) in [(DAY, 0), (DAY, DAY), (-DAY, 0)] {
        let mut meter = Meter::new(None);
        meter.1.set_time(Moment { wall: 2 * DAY, uptime: 2 * DAY });
        meter.ping(2 * DAY, Some(2 * DAY));
        meter.tick(2 * DAY + 3);
        meter.told();
        let mut told = Vec::new();
        for second in 2 * DAY + 4..2 * DAY + 9 {
            meter.1.set_time(Moment { wall: second + jump, uptime: second + uptime_jump });
            // The first answer is to a ping from before the jump.
            meter.ping(second + if second > 2 * DAY + 4 { jump } else { 0 }, Some(second));
            meter.1.tick(&meter.0);
            told.extend(
                meter
                    .told()
                    .into_iter()
                    .filter(|event| event != "watching []")
                    .map(|event| (event, meter.1.clock.now() - second)),
            );
        }
        assert_eq!(
            told[..2],
            [("0 after ClockJumped".to_owned(), 0), ("watching [Pods]".to_owned(), 0)]
        );
    }
}
