//! Drills. The test runs the pod's command; `node.rs` has real pods.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::objects;
use tenantry_testbed::{Process, S3Key, kubelet, programs, wait};

use super::{BACKUP, Bed, condition, name_of, object_of, state};
use crate::bed;

const IDENTITY: &str = "TENANTRY_AGE_IDENTITY";
/// It passes a dump that has its last line.
const SCRIPT: &str = "cat >drilled; tail -n1 drilled | grep -q END; echo $(wc -l <drilled) lines";

/// Waits for the Job of the one drill that this tenant has.
#[track_caller]
pub(super) fn drill_job(bed: &Bed, tenant: &str) -> Result<Value> {
    wait::for_ok(|| {
        let live = live_namespaces(bed, tenant)?;
        ensure!(live.len() == 1, "{live:?}");
        bed.api.get("Job.batch", &format!("{}/drill", live[0]))
    })
}

fn live_namespaces(bed: &Bed, tenant: &str) -> Result<Vec<String>> {
    let mut all = bed.api.list("Namespace", "")?;
    all.retain(|found| {
        found["metadata"]["labels"]["tenantry.io/drill-of"] == tenant
            && found["metadata"]["deletionTimestamp"].is_null()
    });
    Ok(all.iter().map(|found| text(&found["metadata"]["name"]).to_owned()).collect())
}

fn key_of(bed: &Bed, job: &Value) -> Result<S3Key> {
    let value = |name| bed.api.secret_value(&name_of(job), name);
    Ok(S3Key {
        access_key: value("AWS_ACCESS_KEY_ID")?,
        secret_key: value("AWS_SECRET_ACCESS_KEY")?,
    })
}

/// Runs the drill's agent with the installed database programs, and waits for the clean-up.
pub(super) fn run(bed: &Bed, job: &Value, tenant: &str) -> Result<()> {
    let (container, key) = (&job["spec"]["template"]["spec"]["containers"][0], key_of(bed, job)?);
    let variable = |name: &str| {
        items(&container["env"])
            .find(|found| found["name"] == name)
            .map(|found| text(&found["value"]))
    };
    let object = ["TENANTRY_S3_BUCKET", "TENANTRY_S3_KEY"]
        .map(|name| variable(name).unwrap_or_default())
        .join("/");
    wait::for_value(200, || bed.status_for(&key, "HEAD", &object))?;
    let report = tenantry_testbed::sandbox::file("report", "")?;
    // Database servers refuse to run as root.
    let mut command = Process::command("unshare", &tenantry_testbed::sandbox::folder("drill")?);
    command.args(["--map-user=65534", "--map-group=65534"]).arg(bed::binary());
    programs::add_to_path(&mut command)?;
    let path = command
        .get_envs()
        .find(|(name, _)| *name == "PATH")
        .and_then(|(_, path)| path?.to_str())
        .unwrap_or_default();
    let barman = programs::from_pypi("barman-cloud-restore")?;
    command.env("PATH", format!("{path}:{}", barman.parent().context("no folder")?.display()));
    // As the kubelet does, when no variable is named.
    let expanded = |value: &Value| text(value).replace("$$", "$");
    command
        .args(["agent", "drill", "--report"])
        .arg(&report)
        .args(items(&container["args"]).map(expanded));
    let own =
        items(&container["env"]).filter(|found| text(&found["name"]).starts_with("TENANTRY_"));
    command.envs(own.map(|found| (text(&found["name"]), expanded(&found["value"]))));
    command
        .envs([("AWS_ACCESS_KEY_ID", key.access_key), ("AWS_SECRET_ACCESS_KEY", key.secret_key)]);
    command.envs(bed.api.secret_value(&name_of(job), IDENTITY).ok().map(|key| (IDENTITY, key)));
    let status = command.output()?.status;
    kubelet::store_pod(&bed.api, job, status, &std::fs::read_to_string(report)?)?;
    wait::for_value(0, || Ok(live_namespaces(bed, tenant)?.len()))
}

#[test]
fn a_drill_is_confined_judges_the_backup_and_is_cleaned_up() -> Result<()> {
    let bed = Bed::start()?;
    ["shop", "bank"].into_iter().try_for_each(|name| bed.tenant(name))?;
    let mut operator = bed.operator(&[])?;
    std::fs::write(bed.folder.join("data"), "one\ntwo\nEND\n")?;
    let (whole, theirs) =
        (bed.back_up("shop/whole", "plain")?, bed.back_up("bank/whole", "plain")?);
    assert_eq!(state(&whole, "Restorable"), "Unknown NoDrill");
    let (code, printed) = bed.run("drill -n shop --wait")?;
    assert!(code == Some(1) && printed.contains("tenantry.io/drill-script"), "{printed}");

    let annotations =
        json!({"tenantry.io/drill-script": SCRIPT, "tenantry.io/drill-image": "shell"});
    bed.api.patch(
        "Job.strategy.backups.cozystack.io",
        "agent",
        &json!({"metadata": {"annotations": annotations}}),
    )?;
    let command = bed.command("drill whole -n shop --wait").spawn()?;
    let job = drill_job(&bed, "shop")?;
    let key = key_of(&bed, &job)?;
    wait::for_value(200, || bed.status_for(&key, "GET", object_of(&whole)))?;
    for (method, backup) in [("DELETE", &whole), ("PUT", &whole), ("GET", &theirs)] {
        assert_eq!(bed.status_for(&key, method, object_of(backup))?, 403);
    }
    it_reaches_the_gateway_alone(&bed, &job)?;
    operator.restart()?;
    run(&bed, &job, "shop")?;
    let output = command.wait_with_output()?;
    assert!(output.status.success() && String::from_utf8(output.stdout)?.contains(": 3 lines"));
    wait::for_value(403, || bed.status_for(&key, "GET", object_of(&whole)))?;

    // Its checksum is right, and so nearly is its size.
    std::fs::write(bed.folder.join("data"), "one\ntwo\n")?;
    assert_eq!(state(&bed.back_up("shop/withered", "plain")?, "Restorable"), "Unknown NotDrilled");
    bed.class(
        "plain",
        "Job",
        "agent",
        &json!({"tenantry.io/drill-every": "1d", "tenantry.io/keep-last": "5"}),
    )?;
    run(&bed, &drill_job(&bed, "shop")?, "shop")?;
    let cut = bed.api.get(BACKUP, "shop/withered")?;
    assert_eq!(
        ["Restorable", "Suspect"].map(|name| state(&cut, name)),
        ["False DrillFailed", "True DrillFailed"]
    );

    drill_job(&bed, "bank")?;
    operator.process.kill();
    bed.api.delete(BACKUP, "bank/whole")?;
    operator.restart()?;
    wait::for_value(0, || Ok(live_namespaces(&bed, "bank")?.len()))?;

    // A drill that could not run takes nothing from an earlier one.
    let command = bed.command("drill whole -n shop --wait").spawn()?;
    kubelet::end_job(&bed.api, &drill_job(&bed, "shop")?, false)?;
    assert_eq!(command.wait_with_output()?.status.code(), Some(1));
    let whole = bed.api.get(BACKUP, "shop/whole")?;
    assert!(condition(&whole, "Restorable").is_some_and(|found| found["reason"] == "DrillPassed"));
    Ok(())
}

/// With the gateway's address here, which is no Service's. `node.rs` has one that is.
fn it_reaches_the_gateway_alone(bed: &Bed, job: &Value) -> Result<()> {
    let (namespace, pod) = (text(&job["metadata"]["namespace"]), &job["spec"]["template"]["spec"]);
    assert_eq!(pod["automountServiceAccountToken"], false);
    assert!(items(&pod["volumes"]).all(|volume| volume["emptyDir"].is_object()));
    let unrestricted = objects::pending_pod(&format!("{namespace}/root"), "db", &json!({}));
    assert!(
        bed.api.create(&unrestricted).is_err_and(|error| error.to_string().contains("restricted"))
    );
    let policy = bed.api.get("NetworkPolicy", &name_of(job))?;
    let port: u16 = bed.gateway.tls_url.rsplit(':').next().unwrap_or_default().parse()?;
    let rule = json!({"to": [{"ipBlock": {"cidr": "127.0.0.1/32"}}], "ports": [{"port": port, "protocol": "TCP"}]});
    assert_eq!(
        policy["spec"],
        json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"], "egress": [rule]})
    );
    Ok(())
}
