//! The load that tenantry puts on the API server.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::{Api, ControlPlane, Operator, Process, Reply, StandIn, sandbox, wait};

use crate::bed;

/// How many watches of each resource the server has open, by its own count.
fn open_watches(api: &Api) -> Result<BTreeMap<String, i64>> {
    let metrics = api.send("GET", "/metrics", "text/plain", &Value::Null)?.ok()?;
    let mut watches = BTreeMap::new();
    for line in metrics.lines().filter(|line| line.starts_with("apiserver_longrunning_requests{")) {
        if let Some((_, rest)) = line.split_once(",resource=\"")
            && let Some((resource, _)) = rest.split_once('"')
            && let Some((_, count)) = rest.rsplit_once(' ')
        {
            *watches.entry(resource.to_owned()).or_default() += count.parse::<i64>()?;
        }
    }
    Ok(watches)
}

#[test]
fn parts_that_read_the_same_kind_share_one_watch() -> Result<()> {
    let plane = ControlPlane::start()?;
    plane.api.apply_yaml(&Operator::crds(bed::binary())?)?;
    let before = open_watches(&plane.api)?;
    let parts = ["--enable=meter,paths,backup,grafana", "--cni=kubernetes"];
    let _operator = Operator::start(bed::binary(), &plane.kubeconfig, &parts)?;
    let shared = ["pods", "services", "namespaces"];
    wait::for_value([1; 3], || {
        let now = open_watches(&plane.api)?;
        let count = |watches: &BTreeMap<_, _>, kind| watches.get(kind).copied().unwrap_or(0);
        Ok(shared.map(|kind| count(&now, kind) - count(&before, kind)))
    })
}

/// The server is a stand-in, to inject the 429.
#[test]
fn a_throttled_request_is_sent_again_after_the_time_that_the_server_asks() -> Result<()> {
    let first_request = Mutex::new(None);
    let server = StandIn::start(None, move |_| {
        let since = *first_request.lock().expect("no panic").get_or_insert_with(Instant::now);
        if since.elapsed() < Duration::from_secs(2) {
            Reply::new(429, "Too many requests").with_header("retry-after", "2")
        } else {
            Reply::new(200, json!({"metadata": {}, "items": []}).to_string())
        }
    })?;
    let kubeconfig = json!({
        "clusters": [{"name": "busy", "cluster": {"server": server.url()}}],
        "contexts": [{"name": "busy", "context": {"cluster": "busy"}}],
        "current-context": "busy",
    });
    let mut command = Process::command(bed::binary(), &sandbox::folder("throttled")?);
    command.env("KUBECONFIG", sandbox::file("kubeconfig", kubeconfig.to_string())?);
    Process::output(command.args(["backup", "list", "-A"]))?;

    let requests = server.requests();
    let attempts = requests.iter().filter(|request| request.path == requests[0].path);
    assert_eq!(attempts.count(), 2, "one is refused, and the next waits long enough");
    Ok(())
}
