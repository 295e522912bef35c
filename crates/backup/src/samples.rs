//! What the unit tests share.

use jiff::Timestamp;
use serde_json::{Value, json};
use tenantry_controller::Object;

use crate::api::fields::merged;

pub(crate) fn object(value: &Value) -> Object {
    serde_json::from_value(value.clone()).unwrap()
}

/// A time in January 2026, from its day on: `01T02:00`.
pub(crate) fn january(time: &str) -> Timestamp {
    format!("2026-01-{time}:00Z").parse().unwrap()
}

/// Of the namespace `shop`, and made at the start of January.
pub(crate) fn named(name: &str, rest: &Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": name, "uid": name, "creationTimestamp": january("01T00:00")});
    merged(json!({"metadata": metadata}), rest)
}

pub(crate) fn plan(name: &str, cron: &str) -> Value {
    let application = json!({"kind": "MariaDB", "name": "db"});
    let spec = json!({"applicationRef": application, "backupClassName": "class", "schedule": {"cron": cron}});
    named(name, &json!({"spec": spec}))
}
