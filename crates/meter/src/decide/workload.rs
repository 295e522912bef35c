//! Whether a Workload is created, repaired, deleted or left alone.

use jiff::Timestamp;
use tenantry_controller::{Action, Event, Key, Write, names};

use super::content::{Metered, content};
use crate::api;
use crate::monitor::Monitor;
use crate::observed::{Observed, Slot, Task, Tenant};
use crate::reason::Reason;
use crate::source::SourceKind;
use crate::workload::Stored;

pub(super) fn decide(
    observed: &Observed,
    key: &Key,
    now: Timestamp,
    notices: &mut Vec<Event>,
) -> Option<Write> {
    SourceKind::of_workload(&key.name).filter(|&kind| observed.is_current(kind))?;
    let tenant = observed.tenant(&key.namespace)?;
    let Slot { source, stored } = tenant.slots.get(&key.name)?;
    let Some(source) = source else {
        return delete(key, stored.as_ref()?, "its source is gone");
    };
    // Putting the Workload back would keep the source's deletion from ever finishing.
    if source.being_collected {
        return None;
    }
    if let Some(stored) = stored
        && stored.source_uid.as_ref().is_some_and(|uid| **uid != *source.uid)
        && !stored.terminating
    {
        return delete(key, stored, "it is the record of an earlier object of this name");
    }

    let monitors = tenant.monitors.selecting(source);
    let Some(&monitor) = monitors.first() else {
        let stored = stored.as_ref().filter(|stored| !names_unreadable_monitor(tenant, stored))?;
        return delete(key, stored, "no monitor selects its source");
    };
    report_overlap(&monitors, notices);
    let mut report = |reason, message| {
        notices.push(Event::new(source.subject(&key.namespace), &reason, message));
    };
    let usage = match &source.usage {
        Ok(usage) => usage,
        Err(error) => {
            report(
                Reason::InvalidObject,
                format!("Cannot be metered; its Workload, if any, is left as it is: {error}"),
            );
            return None;
        }
    };
    if key.name.strip_prefix(source.kind.prefix()) != Some(&source.name) {
        report(
            Reason::NameShortened,
            format!("The name is too long, so its Workload is {}", key.name),
        );
    }
    let sizes = observed.buckets.get(key);
    for (reason, message) in sizes.iter().flat_map(|sizes| observed.buckets.warnings(sizes, now)) {
        notices.push(Event::new(monitor.subject(), &reason, message));
    }

    let rules = monitor.rules.as_ref().ok()?;
    let content =
        content(&Metered { tenant, source, usage, monitor, rules, sizes, pools: &observed.pools });
    if stored.as_ref().is_some_and(|stored| stored.digest == content.digest()) {
        return None;
    }
    let summary = content.status["resources"].to_string().replace('"', "");
    let object = content.into_object(key, stored.as_ref());
    let action = if stored.is_some() { Action::Replace(object) } else { Action::Create(object) };
    Some(Write { resource: &api::WORKLOADS, key: key.clone(), action, summary })
}

/// What to tell the owner of a pod whose annotation is not taken whole, whether or not it has a Workload.
pub(crate) fn refused_annotation(observed: &Observed, task: &Task) -> Option<Event> {
    let Task::Workload(key) = task else { return None };
    let source = observed.source(key)?;
    let message = format!("The requests are metered. {}", source.pod()?.annotation_fault.as_ref()?);
    Some(Event::new(source.subject(&key.namespace), &Reason::InvalidResourcesAnnotation, message))
}

/// What to tell a source's owner when the API server has refused its Workload. The server's own
/// words go to the log only: they may name the operator's account or a webhook's host.
pub(crate) fn refusal(observed: &Observed, task: &Task) -> Option<Event> {
    let Task::Workload(key) = task else { return None };
    let source = observed.source(key)?;
    let message = "The API server refused the change to its Workload; the operator's log says why.";
    Some(Event::new(source.subject(&key.namespace), &Reason::WorkloadRefused, message))
}

fn delete(key: &Key, stored: &Stored, why: &str) -> Option<Write> {
    (stored.is_metered() && !stored.terminating).then(|| Write {
        resource: &api::WORKLOADS,
        key: key.clone(),
        action: Action::Delete {
            uid: stored.uid.clone(),
            resource_version: stored.resource_version.clone(),
        },
        summary: why.to_owned(),
    })
}

/// A monitor that cannot be read may still select the source, for all that anyone can tell.
fn names_unreadable_monitor(tenant: &Tenant, stored: &Stored) -> bool {
    let mut unreadable = tenant.monitors.iter().filter(|monitor| monitor.rules.is_err());
    unreadable.any(|monitor| {
        stored.monitor_label.as_deref() == Some(&names::label_value(&monitor.key.name))
    })
}

/// The message names no object, so that a thousand shared pods make one Event on each monitor.
fn report_overlap(monitors: &[&Monitor], notices: &mut Vec<Event>) {
    let Some((&winner, losers)) = monitors.split_first() else { return };
    for &loser in losers {
        let (first, second) = (&winner.key.name, &loser.key.name);
        let message = format!(
            "{first} and {second} select the same object. It is metered once, under {first}."
        );
        for monitor in [winner, loser] {
            notices.push(Event::new(monitor.subject(), &Reason::MonitorsOverlap, message.as_str()));
        }
    }
}
