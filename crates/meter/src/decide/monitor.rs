//! A monitor's health. It follows from the selected objects, not from whether their Workloads
//! could be written.

use serde_json::{Map, json};
use tenantry_controller::{Action, Event, Key, Write, names};

use crate::api::{self, MonitorStatus};
use crate::monitor::READINESS_ANNOTATIONS;
use crate::observed::Observed;
use crate::reason::Reason;
use crate::source::SourceKind;

pub(super) fn decide(observed: &Observed, key: &Key, notices: &mut Vec<Event>) -> Option<Write> {
    let entry = observed.tenant(&key.namespace)?.monitors.get(&key.name)?;
    let monitor = &entry.monitor;
    let rules = match &monitor.rules {
        Ok(rules) => rules,
        Err(error) => {
            let message = format!("Cannot be read, so its Workloads are left as they are: {error}");
            notices.push(Event::new(monitor.subject(), &Reason::InvalidObject, message));
            return None;
        }
    };
    let label = names::label_value(&key.name);
    if label != *key.name {
        let message =
            format!("Too long for a label: its Workloads have {}={label}", api::MONITOR_LABEL);
        notices.push(Event::new(monitor.subject(), &Reason::NameShortened, message));
    }
    let write =
        |action, summary| Write { resource: &api::MONITORS, key: key.clone(), action, summary };

    let pods = entry.tally(SourceKind::Pod);
    let status = MonitorStatus {
        observed_replicas: Some(pods.all),
        available_replicas: Some(pods.ready),
        operational: Some(pods.ready >= rules.min_replicas.unwrap_or(0)),
    };
    if observed.is_current(SourceKind::Pod) && status != monitor.status {
        let patch =
            json!({"metadata": {"resourceVersion": monitor.resource_version}, "status": status});
        return Some(write(
            Action::MergeStatus(patch),
            format!("{}/{} pods ready", pods.ready, pods.all),
        ));
    }

    let mut annotations = Map::new();
    for (&(kind, annotation), present) in READINESS_ANNOTATIONS.iter().zip(&monitor.readiness) {
        let tally = entry.tally(kind);
        let wanted = (tally.all > 0).then(|| format!("{}/{}", tally.ready, tally.all));
        if observed.is_current(kind) && wanted != *present {
            annotations.insert(annotation.to_owned(), json!(wanted));
        }
    }
    (!annotations.is_empty()).then(|| {
        let metadata =
            json!({"resourceVersion": monitor.resource_version, "annotations": annotations});
        write(Action::Merge(json!({"metadata": metadata})), json!(annotations).to_string())
    })
}
