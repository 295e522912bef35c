//! The chart and backups with real pods. Each test does much, since a node takes long to start.

mod drills;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{
    Application, BackupPlatform, Image, Node, Process, SeaweedFs, cargo, chart, programs, sandbox,
    skip, wait,
};

const ETCD: Application = BackupPlatform::ETCD;
const POSTGRES: Application = BackupPlatform::POSTGRES;
const STORE: &str = "https://s3.tenant-root.svc:8333";
const FIRST: &str = BackupPlatform::GATEWAY[0];
const KEYS: &str = "get  --prefix";
const ROWS: &str = "SELECT count(*), md5(string_agg(item, '' ORDER BY id)) FROM orders";

#[test]
fn real_pods_back_up_restore_fall_back_and_fail_with_the_cause() -> Result<()> {
    if let Some(reason) = Node::skip_reason() {
        return skip::because(reason).unwrap_or(Ok(()));
    }
    let binary = cargo::static_tenantry()?;
    let platform = BackupPlatform::start(&binary)?;
    let dead_end = json!({"spec": {
        "consumers": {"namespaces": [ETCD.namespace]},
        "endpoints": [{"url": "redis://gone.tenant-root.svc:6379"}],
        "probe": {"protocol": "tcp"},
    }});
    platform.api().create(&merged(
        objects::new("tenantry.io/v1alpha1", "SharedService", "gone"),
        &dead_end,
    ))?;

    the_static_binary_resolves_a_name_and_uploads_from_any_image(&platform, &binary)?;
    destroyed_data_comes_back(&platform)?;
    a_tenants_key_opens_no_other_tenants_backup(&platform)?;
    a_corrupted_object_is_refused(&platform)?;
    a_tenant_whose_packets_are_dropped_falls_back(&platform)?;
    with_no_endpoint_left_its_job_fails_and_root_s_succeeds(&platform)?;

    let gone = platform.api().get("SharedService", "gone")?;
    assert_eq!(gone["status"]["probes"][0]["reason"], "NameNotResolved", "{gone:#}");
    the_chart_s_pod_meters_and_its_uninstall_keeps_the_backups(&platform)?;
    the_data_comes_back_from_the_bucket_alone(platform)
}

fn a_tenants_key_opens_no_other_tenants_backup(platform: &BackupPlatform) -> Result<()> {
    let [own, other] = [POSTGRES, ETCD].map(|application| platform.artifact(application, "first"));
    let (own, other) = (own?, other?);
    let ask = |method, artifact: &Value| {
        platform.request_as(POSTGRES.namespace, method, text(&artifact["uri"]))
    };
    assert!(ask("GET", &own)?.starts_with("PGDMP"));
    assert!(
        ask("GET", &other)?.contains("AccessDenied")
            && ask("DELETE", &other)?.contains("AccessDenied")
    );
    Ok(())
}

fn the_data_comes_back_from_the_bucket_alone(platform: BackupPlatform) -> Result<()> {
    let before = (platform.etcdctl(KEYS)?, platform.psql(ROWS)?);
    let platform = platform.lose_cluster()?;
    assert!(platform.etcdctl(KEYS)?.is_empty() && platform.psql(ROWS).is_err());

    let import = platform.command("import -A --format json").output()?;
    let rows: Value =
        serde_json::from_slice(&import.stdout).with_context(|| format!("{import:?}"))?;
    let line =
        |row: &Value| ["namespace", "name", "reason"].map(|field| text(&row[field])).join(" ");
    let expected = [
        "tenant-acme second ChecksumMatches",
        "tenant-acme first ChecksumMatches",
        "tenant-root third ChecksumMatches",
        "tenant-root first ChecksumDiffers",
    ];
    assert_eq!(items(&rows["results"]).map(line).collect::<Vec<_>>(), expected);
    for job in
        [platform.restore(ETCD, "third", "back")?, platform.restore(POSTGRES, "second", "back")?]
    {
        platform.until_ended(&job, "Succeeded")?;
    }
    assert_eq!((platform.etcdctl(KEYS)?, platform.psql(ROWS)?), before);
    Ok(())
}

fn the_static_binary_resolves_a_name_and_uploads_from_any_image(
    platform: &BackupPlatform,
    binary: &Path,
) -> Result<()> {
    // Stands in for another distribution: its C libraries cannot be loaded, and a program that
    // obeyed its nsswitch.conf would load a module and never ask DNS.
    let foreign = Image::only(binary)?;
    for folder in ["etc", "lib"] {
        fs::create_dir(foreign.root.join(folder))?;
    }
    fs::write(foreign.root.join("etc/nsswitch.conf"), "hosts: files resolve\n")?;
    for library in ["libc.so.6", "libnss_resolve.so.2", "ld-musl-x86_64.so.1"] {
        fs::write(foreign.root.join("lib").join(library), "another C library")?;
    }

    let version = Process::output(std::process::Command::new(binary).arg("--version"))?;
    for (name, image) in [("bare", Image::only(binary)?), ("foreign", foreign)] {
        let tag = format!("testbed.invalid/{name}:1");
        platform.node.load(&image, &tag)?;
        let container = json!({
            "name": "agent",
            "image": tag,
            "args": [
                "agent", "backup", "--endpoint", STORE, "--bucket=backups", "--key", name,
                "--", "/tenantry", "--version",
            ],
            "env": [
                {"name": "TENANTRY_S3_CA", "value": fs::read_to_string(&platform.authority.ca)?},
                {"name": "AWS_ACCESS_KEY_ID", "value": SeaweedFs::ACCESS_KEY},
                {"name": "AWS_SECRET_ACCESS_KEY", "value": SeaweedFs::SECRET_KEY},
            ],
        });
        let pod = format!("default/{name}");
        let spec = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
        platform.api().create(&merged(objects::new("v1", "Pod", &pod), &spec))?;
        let phase = || Ok(platform.api().get("Pod", &pod)?["status"]["phase"].take());
        wait::until("the pod has ended", || {
            phase().map(|phase| phase == "Succeeded" || phase == "Failed")
        })?;
        assert_eq!(phase()?, "Succeeded", "{}", platform.logs());
        assert_eq!(platform.s3.read(&format!("backups/{name}"))?, version.as_bytes());
    }
    Ok(())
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
        Ok(api
            .list("Workload", "platform")?
            .iter()
            .any(|workload| workload["status"]["resources"] == requests))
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
    assert_eq!(
        endpoint_of(platform, POSTGRES.namespace, "second-backup")?,
        BackupPlatform::GATEWAY[1]
    );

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
    assert!(!text(&status["message"]).contains("platform.svc"), "{status}");
    assert_eq!(platform.api().find("Job.batch", "tenant-acme/third-backup")?, None);
    platform.until_ended(&root, "Succeeded")?;

    let conditions = &platform.api().get("SharedService", "backups")?["status"]["conditions"];
    let conditions =
        [0, 1].map(|index| ["type", "status"].map(|field| text(&conditions[index][field])));
    assert_eq!(conditions, [["Allowed", "True"], ["Reached", "False"]]);
    let keys = platform.s3.keys("backups")?;
    assert_eq!(keys.iter().filter(|key| key.starts_with("tenant-")).count(), 4, "{keys:?}");
    Ok(())
}

/// The group in the SharedService's status that has this tenant at this endpoint.
fn probe_of(platform: &BackupPlatform, namespace: &str, endpoint: &str) -> Result<Value> {
    let service = platform.api().get("SharedService", "backups")?;
    let is_wanted = |group: &&Value| {
        group["endpoint"] == endpoint
            && items(&group["namespaces"]).any(|member| member == namespace)
    };
    items(&service["status"]["probes"])
        .find(is_wanted)
        .cloned()
        .with_context(|| format!("{service:#}"))
}

/// The endpoint that a Job's agent was given.
fn endpoint_of(platform: &BackupPlatform, namespace: &str, job: &str) -> Result<String> {
    let job = platform.api().get("Job.batch", &format!("{namespace}/{job}"))?;
    let mut variables = items(&job["spec"]["template"]["spec"]["containers"][0]["env"]);
    let endpoint = variables.find(|variable| variable["name"] == "TENANTRY_S3_ENDPOINT");
    Ok(text(&endpoint.context("no endpoint")?["value"]).to_owned())
}
