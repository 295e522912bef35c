//! What one pod's change costs the paths operator, on a real API server.

use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};
use tenantry_testbed::{Api, ControlPlane, Operator, wait};

use super::cluster::{self, PODS_PER_TENANT};
use crate::measure::Targets;
use crate::progress::step;

const CONNECTIONS: usize = 8;
const TURNS: u32 = 25;
const CHANGES_IN_A_TURN: u32 = 20;
const SPARED: &str = "tenantry_paths_irrelevant_pod_changes_total";
const SURVEYS: &str = "tenantry_paths_surveys_total";

const STORE: &str = "
{apiVersion: v1, kind: Service, metadata: {name: s3, namespace: t0}, spec: {selector: {app: p0}, ports: [{port: 8333}]}}
---
apiVersion: tenantry.io/v1alpha1
kind: SharedService
metadata: {name: store}
spec:
  consumers: {namespaceSelector: {matchExpressions: [{key: tenant, operator: Exists}]}}
  endpoints: [{url: 'http://s3.t0.svc:8333'}]
";

struct Watched {
    operator: Operator,
    plane: ControlPlane,
    tenants: usize,
}

pub(super) fn run(tenantry: &Path, targets: &mut Targets) -> anyhow::Result<()> {
    let clusters = [Watched::start(tenantry, 100)?, Watched::start(tenantry, 1000)?];
    let mut times = [Duration::ZERO; 2];
    step("add and relabel pods in both, in turns", || {
        for turn in 0..TURNS {
            for (cluster, time) in clusters.iter().zip(&mut times) {
                *time += cluster.change_pods(turn)? / (TURNS * CHANGES_IN_A_TURN);
            }
        }
        Ok(())
    })?;
    println!(
        "the operator's processor time for one change: {:.2?} among 1,000 pods, {:.2?} among 10,000",
        times[0], times[1]
    );
    targets.at_most(
        "one pod's change, 10,000 / 1,000 pods",
        times[1].div_duration_f64(times[0]),
        1.25,
    );
    Ok(())
}

impl Watched {
    fn start(tenantry: &Path, tenants: usize) -> anyhow::Result<Self> {
        step(format!("watch a cluster of {} pods", tenants * PODS_PER_TENANT), || {
            let plane = ControlPlane::start()?;
            let api = &plane.api;
            api.apply_yaml(&Operator::crds(tenantry)?)?;
            let (namespaces, others): (Vec<_>, Vec<_>) = cluster::tenants(tenants)
                .into_iter()
                .partition(|object| object["kind"] == "Namespace");
            create_all(api, &namespaces)?;
            create_all(api, &others)?;
            api.apply_yaml(STORE)?;
            let operator = Operator::start(tenantry, &plane.kubeconfig, &["--enable=paths"])?;
            wait::until("every tenant is judged", || {
                Ok(api.get("SharedService", "store")?["status"]["blocked"] == tenants)
            })?;
            // Its Events about them must be out of the way.
            wait::for_ok_within(Duration::from_mins(5), || {
                let before = operator.process.processor_time()?;
                std::thread::sleep(Duration::from_secs(1));
                ensure!(
                    operator.process.processor_time()?.saturating_sub(before)
                        < Duration::from_millis(5),
                    "the operator is busy"
                );
                Ok(())
            })?;
            Ok(Self { operator, plane, tenants })
        })
    }

    /// The operator's processor time until it has dealt with them, by a survey or without one.
    fn change_pods(&self, turn: u32) -> anyhow::Result<Duration> {
        let (api, operator) = (&self.plane.api, &self.operator);
        let (spared, surveys) = (operator.metric(SPARED, &[])?, operator.metric(SURVEYS, &[])?);
        let mut before = operator.process.processor_time()?;
        for number in 0..CHANGES_IN_A_TURN / 2 {
            let tenant = format!(
                "t{}",
                1 + (turn * CHANGES_IN_A_TURN + number) as usize % (self.tenants - 1)
            );
            api.create(&cluster::pod(&tenant, &format!("new-{turn}"), "p1"))?;
            let labels = json!({"app": format!("app-{turn}")});
            api.patch("Pod", &format!("{tenant}/p1"), &json!({"metadata": {"labels": labels}}))?;
        }
        // Its metrics have a series for each tenant, so the time that it takes to serve them is left out.
        let mut time = Duration::ZERO;
        wait::until("the operator has dealt with the changes", || {
            std::thread::sleep(Duration::from_millis(200));
            time += operator.process.processor_time()?.saturating_sub(before);
            let is_done = operator.metric(SPARED, &[])? >= spared + f64::from(CHANGES_IN_A_TURN)
                || operator.metric(SURVEYS, &[])? > surveys;
            before = operator.process.processor_time()?;
            Ok(is_done)
        })?;
        Ok(time)
    }
}

fn create_all(api: &Api, objects: &[Value]) -> anyhow::Result<()> {
    std::thread::scope(|scope| {
        let shares = objects.chunks(objects.len().div_ceil(CONNECTIONS));
        let clients: Vec<_> = shares
            .map(|share| {
                scope.spawn(|| share.iter().try_for_each(|object| api.create(object).map(drop)))
            })
            .collect();
        clients.into_iter().try_for_each(|client| client.join().expect("a client does not panic"))
    })
}
