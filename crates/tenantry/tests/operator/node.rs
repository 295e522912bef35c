//! The chart and backups with real pods. One test tells the whole story, since a node takes long to start.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{
    Application, BackupPlatform, Node, Process, chart, programs, sandbox, skip, wait,
};

use crate::bed;

const ETCD: Application = BackupPlatform::ETCD;
const POSTGRES: Application = BackupPlatform::POSTGRES;
const FIRST: &str = "https://s3.tenant-root.svc:8333";
const KEYS: &str = "get  --prefix";
const ROWS: &str = "SELECT count(*), md5(string_agg(item, '' ORDER BY id)) FROM orders";

#[test]
fn real_pods_back_up_restore_fall_back_and_fail_with_the_cause() -> Result<()> {
    if let Some(reason) = Node::skip_reason() {
        return skip::because(reason).unwrap_or(Ok(()));
    }
    let platform = BackupPlatform::start(bed::binary())?;
    let dead_end = json!({"spec": {
        "consumers": {"namespaces": [ETCD.namespace]},
        "endpoints": [{"url": "redis://gone.tenant-root.svc:6379"}],
        "probe": {"protocol": "tcp"},
    }});
    platform.api().create(&merged(
        objects::new("tenantry.io/v1alpha1", "SharedService", "gone"),
        &dead_end,
    ))?;

    destroyed_data_comes_back(&platform)?;
    a_corrupted_object_is_refused(&platform)?;
    a_tenant_whose_packets_are_dropped_falls_back(&platform)?;
    with_no_endpoint_left_its_job_fails_and_root_s_succeeds(&platform)?;

    let gone = platform.api().get("SharedService", "gone")?;
    assert_eq!(gone["status"]["probes"][0]["reason"], "NameNotResolved", "{gone:#}");
    the_chart_s_pod_meters_and_its_uninstall_keeps_the_backups(&platform)
}

fn the_chart_s_pod_meters_and_its_uninstall_keeps_the_backups(
    platform: &BackupPlatform,
) -> Result<()> {
    let (api, admin) = (platform.api(), &platform.node.plane.kubeconfig);
    let monitor = objects::new("cozystack.io/v1alpha1", "WorkloadMonitor", "platform/own");
    let selector = json!({"app.kubernetes.io/name": "tenantry"});
    api.create(&merged(monitor, &json!({"spec": {"selector": selector}})))?;
    wait::until("it has metered its own pod", || {
        let requests = json!({"cpu": "50m", "memory": "128Mi"});
        Ok(api.list("Workload", "platform")?.iter().any(|it| it["status"]["resources"] == requests))
    })?;

    let mut kubectl = Process::command(programs::pinned("kubectl")?, &sandbox::folder("kubectl")?);
    kubectl.env("KUBECONFIG", admin).args("-n platform exec deploy/tenantry --".split(' '));
    let usage = Process::output(kubectl.args([
        "tenantry",
        "usage",
        "--from=2020-01-01",
        "--zone=Asia/Tokyo",
    ]))?;
    assert!(usage.contains("platform") && usage.contains("core-hours"), "{usage}");

    chart::helm(Some(admin), "uninstall tenantry --wait", &Value::Null)?;
    assert_eq!(api.list("Backup.backups.cozystack.io", "")?.len(), 4);
    api.delete("Backup.backups.cozystack.io", "tenant-root/first")?;
    assert_eq!(api.find("Backup.backups.cozystack.io", "tenant-root/first")?, None, "it is stuck");
    Ok(())
}

fn destroyed_data_comes_back(platform: &BackupPlatform) -> Result<()> {
    for number in 0..5 {
        platform.etcdctl(&format!("put orders/{number} item-{number}"))?;
    }
    platform.psql(
        "CREATE TABLE orders AS SELECT id, md5(id::text) AS item FROM generate_series(1, 5000) id",
    )?;
    let before = (platform.etcdctl(KEYS)?, platform.psql(ROWS)?);
    assert!(before.0.contains("item-4") && before.1.starts_with("5000|"));

    for job in [platform.back_up(ETCD, "first")?, platform.back_up(POSTGRES, "first")?] {
        platform.until_ended(&job, "Succeeded")?;
    }
    for application @ Application { namespace, name, .. } in [ETCD, POSTGRES] {
        let artifact = platform.artifact(application, "first")?;
        assert!(text(&artifact["uri"]).starts_with(&format!("s3://backups/{namespace}/{name}/")));
        assert_eq!(endpoint_of(platform, namespace, "first-backup")?, FIRST);
        let all = ["dns", "tcp", "tls", "http", "credentials", "write", "read", "delete"];
        wait::for_value(json!(all), || Ok(probe_of(platform, namespace, FIRST)?["passed"].take()))?;
    }

    platform.etcdctl("del orders/ --prefix")?;
    platform.etcdctl("put intruder 1")?;
    platform.psql("DROP TABLE orders")?;
    for job in
        [platform.restore(ETCD, "first", "back")?, platform.restore(POSTGRES, "first", "back")?]
    {
        platform.until_ended(&job, "Succeeded")?;
    }
    assert_eq!((platform.etcdctl(KEYS)?, platform.psql(ROWS)?), before);
    Ok(())
}

fn a_corrupted_object_is_refused(platform: &BackupPlatform) -> Result<()> {
    platform.etcdctl("put orders/5 item-5")?;
    let before = platform.etcdctl("get  --prefix --write-out=json")?;
    platform.corrupt(ETCD, "first")?;
    let status = platform.until_ended(&platform.restore(ETCD, "first", "corrupted")?, "Failed")?;
    assert!(text(&status["message"]).contains("checksum"), "{status}");
    assert_eq!(platform.api().find("Job.batch", "tenant-root/corrupted-restore")?, None);
    assert_eq!(platform.etcdctl("get  --prefix --write-out=json")?, before, "even the revision");
    Ok(())
}

fn a_tenant_whose_packets_are_dropped_falls_back(platform: &BackupPlatform) -> Result<()> {
    platform.cut_off(POSTGRES.namespace, 0)?;
    platform.until_ended(&platform.back_up(POSTGRES, "second")?, "Succeeded")?;
    assert_eq!(endpoint_of(platform, POSTGRES.namespace, "second-backup")?, platform.s3.s3_url);

    let probe = probe_of(platform, POSTGRES.namespace, FIRST)?;
    assert_eq!(
        [&probe["passed"], &probe["failed"], &probe["reason"], &probe["namespaces"]],
        [
            &json!(["dns"]),
            &json!("tcp"),
            &json!("ConnectionTimedOut"),
            &json!([POSTGRES.namespace])
        ]
    );
    Ok(())
}

fn with_no_endpoint_left_its_job_fails_and_root_s_succeeds(
    platform: &BackupPlatform,
) -> Result<()> {
    platform.cut_off(POSTGRES.namespace, 1)?;
    let (cut_off, root) = (platform.back_up(POSTGRES, "third")?, platform.back_up(ETCD, "third")?);
    let status = platform.until_ended(&cut_off, "Failed")?;
    assert!(text(&status["message"]).contains("TCP: no answer"), "{status}");
    assert!(!text(&status["message"]).contains(Node::ADDRESS), "{status}");
    assert_eq!(platform.api().find("Job.batch", "tenant-acme/third-backup")?, None);
    platform.until_ended(&root, "Succeeded")?;

    let conditions = &platform.api().get("SharedService", "backups")?["status"]["conditions"];
    let conditions = [0, 1].map(|index| ["type", "status"].map(|it| text(&conditions[index][it])));
    assert_eq!(conditions, [["Allowed", "True"], ["Reached", "False"]]);
    let keys = platform.s3.keys("backups")?;
    assert_eq!(keys.iter().filter(|it| it.starts_with("tenant-")).count(), 4, "{keys:?}");
    Ok(())
}

/// The group in the SharedService's status that has this tenant at this endpoint.
fn probe_of(platform: &BackupPlatform, namespace: &str, endpoint: &str) -> Result<Value> {
    let service = platform.api().get("SharedService", "backups")?;
    let is_it = |group: &&Value| {
        group["endpoint"] == endpoint && items(&group["namespaces"]).any(|it| it == namespace)
    };
    items(&service["status"]["probes"]).find(is_it).cloned().with_context(|| format!("{service:#}"))
}

/// The endpoint that a Job's agent was given.
fn endpoint_of(platform: &BackupPlatform, namespace: &str, job: &str) -> Result<String> {
    let job = platform.api().get("Job.batch", &format!("{namespace}/{job}"))?;
    let mut variables = items(&job["spec"]["template"]["spec"]["containers"][0]["env"]);
    let endpoint = variables.find(|it| it["name"] == "TENANTRY_S3_ENDPOINT");
    Ok(text(&endpoint.context("no endpoint")?["value"]).to_owned())
}
