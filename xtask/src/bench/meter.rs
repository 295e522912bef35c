//! The meter on one crowded namespace, and on a large cluster. docs/performance.md has the method.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{Api, ControlPlane, Operator, Process, cargo, sandbox, wait};

use crate::measure::{Targets, mebibytes, median};
use crate::progress::step;
use crate::setup;

const PODS: usize = 10_000;
const LARGE_PODS: usize = 100_000;
const LARGE_NAMESPACES: usize = 1_000;
const PODS_PER_MONITOR: usize = 20;
const CONNECTIONS: usize = 8;
const CHANGES: u32 = 500;
const CHANGES_IN_A_TURN: u32 = 20;
const IDLE: Duration = Duration::from_secs(10);
const WRITES: &str = "tenantry_api_writes_total";
const OWN_KINDS: [&str; 3] = ["workloads", "workloadmonitors", "events"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How often the first pass and its baseline are timed, each time on a new cluster
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,

    /// Give the pods a node, and the meter a ledger
    #[arg(long)]
    ledger: bool,

    /// Only the run with 100,000 pods
    #[arg(long)]
    large: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    setup::servers()?;
    let tenantry = cargo::build_tenantry("release")?;
    let mut targets = Targets::default();
    if !args.large {
        crowded_namespace(&tenantry, args, &mut targets)?;
    }
    targets.at_most(
        "peak memory with 100,000 pods and a ledger, MiB",
        mebibytes(large_cluster(&tenantry)?),
        256.0,
    );
    targets.verdict()
}

/// The greater peak of a first pass and of a restart.
fn large_cluster(tenantry: &Path) -> anyhow::Result<u64> {
    let plane = ControlPlane::start()?;
    let api = &plane.api;
    step(
        format!("start a cluster with {LARGE_PODS} pods in {LARGE_NAMESPACES} namespaces"),
        || {
            api.apply_yaml(&Operator::crds(tenantry)?)?;
            let namespace = |n| format!("tenant-{}", n / PODS_PER_MONITOR % LARGE_NAMESPACES);
            create_all(api, LARGE_NAMESPACES, |n| {
                objects::namespace(&format!("tenant-{n}"), &json!({}))
            })?;
            create_all(api, LARGE_PODS / PODS_PER_MONITOR, |n| {
                monitor(&namespace(n * PODS_PER_MONITOR), n)
            })?;
            create_all(api, LARGE_PODS, |n| pod(&namespace(n), n, true))
        },
    )?;
    let ledger = sandbox::folder("ledger")?.join("usage.db").display().to_string();
    let mut operator = Operator::spawn(
        tenantry,
        &plane.kubeconfig,
        &["--enable=meter", "--ledger", &ledger],
        &[],
    )?;
    let until = |what: &str, holds: &dyn Fn() -> anyhow::Result<bool>| {
        wait::for_ok_within(Duration::from_mins(20), || {
            holds()?.then_some(()).with_context(|| what.to_owned())
        })
    };
    let is_recorded = |since: Timestamp| {
        let mut usage = Command::new(tenantry);
        usage.args([
            "usage",
            "--format=json",
            "--ledger",
            &ledger,
            "--from",
            &format!("{since:.0}"),
        ]);
        std::thread::sleep(Duration::from_secs(2));
        let statement: Value = serde_json::from_str(&Process::output(&mut usage)?)?;
        Ok(items(&statement["rows"]).count() == 2 * LARGE_NAMESPACES)
    };
    let first = step("the meter's first pass", || {
        let due = f64::from(u32::try_from(LARGE_PODS + LARGE_PODS / PODS_PER_MONITOR)?);
        until("not all is written", &|| Ok(operator.metric(WRITES, &[r#"result="ok""#])? >= due))?;
        let now = Timestamp::now();
        until("not all is recorded", &|| is_recorded(now))?;
        operator.process.peak_memory()
    })?;
    let second = step("restart it", || {
        operator.process.restart()?;
        until("it is not ready", &|| Ok(operator.probe("/readyz")?.status == 200))?;
        let now = Timestamp::now();
        until("not all is recorded", &|| is_recorded(now))?;
        operator.process.peak_memory()
    })?;
    println!("first pass {:.0} MiB, restart {:.0} MiB", mebibytes(first), mebibytes(second));
    Ok(first.max(second))
}

fn crowded_namespace(tenantry: &Path, args: &Args, targets: &mut Targets) -> anyhow::Result<()> {
    let small = Cluster::gather(tenantry, PODS / 10, args.ledger)?;
    drop(small.first_pass()?);
    let sample = small.plane.api.get("Workload", "crowd/pod-app-999")?;

    let (mut ratios, mut peak_memory) = (Vec::new(), 0);
    let mut last = None;
    for round in 0..args.rounds {
        drop(last.take());
        let crowd = Cluster::gather(tenantry, PODS, args.ledger)?;
        // The second to run finds a fuller server, so the order alternates.
        let early_baseline = (round % 2 == 0).then(|| crowd.baseline(&sample)).transpose()?;
        let (operator, first_pass) = crowd.first_pass()?;
        peak_memory = peak_memory.max(operator.process.peak_memory()?);
        drop(operator);
        let baseline = early_baseline.map_or_else(|| crowd.baseline(&sample), Ok)?;
        println!("first pass {first_pass:.2?}, plain client {baseline:.2?}");
        ratios.push(first_pass.div_duration_f64(baseline));
        last = Some(crowd);
    }

    let crowd = last.context("no round")?;
    let before = crowd.plane.api.writes_to(&OWN_KINDS)?;
    let operator = step("restart, and stay idle", || {
        let mut operator = crowd.start_meter()?;
        operator.until_ready()?;
        std::thread::sleep(IDLE);
        Ok(operator)
    })?;
    let idle_writes = crowd.plane.api.writes_to(&OWN_KINDS)? - before;
    let mut small_operator = small.start_meter()?;
    small_operator.until_ready()?;
    let [small_change, change] =
        cost_of_a_change([(&small, &small_operator), (&crowd, &operator)])?;
    peak_memory = peak_memory.max(operator.process.peak_memory()?);

    for (pods, Change { time, writes }) in [(PODS / 10, &small_change), (PODS, &change)] {
        println!("one change among {pods} pods: {time:.2?} of processor time, {writes} writes");
    }
    targets.at_most("first pass / plain client, median", median(ratios), 1.3);
    targets.at_most("peak memory, MiB", mebibytes(peak_memory), 64.0);
    targets.at_most(
        "writes after a restart and when idle",
        u32::try_from(idle_writes)?.into(),
        0.0,
    );
    targets.at_most(
        "writes for a change, 10,000 / 1,000 pods",
        change.writes / small_change.writes,
        1.0,
    );
    // The margin is for noise: work in proportion to the pods would make it 10.
    targets.at_most(
        "time for a change, 10,000 / 1,000 pods",
        change.time.div_duration_f64(small_change.time),
        1.25,
    );
    Ok(())
}

/// A cluster whose namespace `crowd` is full of pods and monitors.
struct Cluster<'a> {
    tenantry: &'a Path,
    plane: ControlPlane,
    pods: usize,
    has_ledger: bool,
}

/// What one pod's change costs the meter.
#[derive(Default)]
struct Change {
    time: Duration,
    writes: f64,
}

impl<'a> Cluster<'a> {
    fn gather(tenantry: &'a Path, pods: usize, has_ledger: bool) -> anyhow::Result<Self> {
        step(format!("start a cluster with {pods} pods"), || {
            let plane = ControlPlane::start()?;
            let api = &plane.api;
            api.apply_yaml(&Operator::crds(tenantry)?)?;
            api.create(&objects::namespace("crowd", &json!({})))?;
            create_all(api, pods / PODS_PER_MONITOR, |n| monitor("crowd", n))?;
            create_all(api, pods, |n| pod("crowd", n, has_ledger))?;
            Ok(Self { tenantry, plane, pods, has_ledger })
        })
    }

    fn start_meter(&self) -> anyhow::Result<Operator> {
        // The file is in the operator's own folder.
        let ledger = self.has_ledger.then_some(("TENANTRY_LEDGER", "usage.db"));
        Operator::spawn(
            self.tenantry,
            &self.plane.kubeconfig,
            &["--enable=meter"],
            ledger.as_slice(),
        )
    }

    /// From the program's start until every Workload and every monitor's status is written.
    fn first_pass(&self) -> anyhow::Result<(Operator, Duration)> {
        step("the meter's first pass", || {
            let due = f64::from(u32::try_from(self.pods + self.pods / PODS_PER_MONITOR)?);
            let started = Instant::now();
            let operator = self.start_meter()?;
            wait::until("all is written", || {
                Ok(operator.metric(WRITES, &[r#"result="ok""#])? >= due)
            })?;
            let elapsed = started.elapsed();

            ensure!(
                self.plane.api.list("Workload", "crowd")?.len() == self.pods,
                "Workloads are missing"
            );
            let monitors = self.plane.api.list("WorkloadMonitor", "crowd")?;
            let is_counted =
                |monitor: &Value| monitor["status"]["observedReplicas"] == PODS_PER_MONITOR;
            ensure!(monitors.iter().all(is_counted), "a monitor's status is wrong");
            Ok((operator, elapsed))
        })
    }

    /// A plain client creates as many copies of a real Workload, which are then removed.
    fn baseline(&self, sample: &Value) -> anyhow::Result<Duration> {
        step("the plain client", || {
            let api = &self.plane.api;
            api.create(&objects::namespace("baseline", &json!({})))?;
            let started = Instant::now();
            create_all(api, self.pods, |n| {
                let metadata = json!({
                    "namespace": "baseline", "name": format!("pod-app-{n}"),
                    "uid": null, "resourceVersion": null, "managedFields": null,
                });
                merged(sample.clone(), &json!({"metadata": metadata}))
            })?;
            let elapsed = started.elapsed();
            let path = api.path("Workload", "baseline/")?;
            wait::for_ok(|| api.send("DELETE", &path, "application/json", &Value::Null)?.ok())?;
            Ok(elapsed)
        })
    }

    /// Returns once its Workload shows it.
    fn change_pod(&self, n: u32) -> anyhow::Result<()> {
        let api = &self.plane.api;
        let annotations = json!({"workload.cozystack.io/resources": r#"{"cpu": "2"}"#});
        let change = json!({"metadata": {"annotations": annotations}});
        api.patch("Pod", &format!("crowd/app-{n}"), &change)?;
        let workload = format!("crowd/pod-app-{n}");
        wait::for_value("2", || {
            Ok(api.get("Workload", &workload)?["status"]["resources"]["cpu"].take())
        })
    }
}

fn monitor(namespace: &str, n: usize) -> Value {
    objects::monitor(&format!("{namespace}/m{n}"), &format!("m{n}"))
}

fn pod(namespace: &str, n: usize, has_node: bool) -> Value {
    let app = format!("m{}", n / PODS_PER_MONITOR);
    let labels = json!({"app.kubernetes.io/name": "shop", "app.kubernetes.io/instance": app, "pod-template-hash": "7d9f8b6c5d"});
    let pod = objects::pending_pod(
        &format!("{namespace}/app-{n}"),
        &app,
        &json!({"cpu": "250m", "memory": "512Mi"}),
    );
    merged(
        pod,
        &json!({"metadata": {"labels": labels}, "spec": {"nodeName": has_node.then_some("node")}}),
    )
}

/// The two clusters take turns, as a machine's speed drifts.
fn cost_of_a_change(meters: [(&Cluster<'_>, &Operator); 2]) -> anyhow::Result<[Change; 2]> {
    step(format!("change {CHANGES} pods in each cluster, one after the other"), || {
        let mut costs = [Change::default(), Change::default()];
        let writes = |crowd: &Cluster<'_>| crowd.plane.api.writes_to(&OWN_KINDS);
        let before = [writes(meters[0].0)?, writes(meters[1].0)?];
        for first in (0..CHANGES).step_by(CHANGES_IN_A_TURN as usize) {
            for ((crowd, operator), cost) in meters.iter().zip(&mut costs) {
                let time = operator.process.processor_time()?;
                (first..first + CHANGES_IN_A_TURN).try_for_each(|n| crowd.change_pod(n))?;
                cost.time += operator.process.processor_time()?.saturating_sub(time) / CHANGES;
            }
        }
        for (((crowd, _), cost), before) in meters.iter().zip(&mut costs).zip(before) {
            cost.writes = f64::from(u32::try_from(writes(crowd)? - before)?) / f64::from(CHANGES);
        }
        Ok(costs)
    })
}

/// Nothing but one POST for each object, over connections that stay open.
fn create_all(
    api: &Api,
    count: usize,
    object: impl Fn(usize) -> Value + Sync,
) -> anyhow::Result<()> {
    let post = |n| {
        let object = object(n);
        let path = api
            .path(text(&object["kind"]), &format!("{}/", text(&object["metadata"]["namespace"])))?;
        api.send("POST", &path, "application/json", &object)?.ok().map(drop)
    };
    std::thread::scope(|scope| {
        let share =
            |start| scope.spawn(move || (start..count).step_by(CONNECTIONS).try_for_each(post));
        let clients: Vec<_> = (0..CONNECTIONS).map(share).collect();
        clients.into_iter().try_for_each(|client| client.join().expect("a client does not panic"))
    })
}
