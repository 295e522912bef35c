//! Compression and encryption by class parameter, with the real agent and the stock programs.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::json::{items, name_of, text};
use tenantry_testbed::{Process, programs};

use super::{AGENT_STRATEGY, Bed, db, object_of, secret};

const KEYS: &str = "platform/tenantry-backup-encryption";

fn shell(bed: &Bed, script: &str) -> Result<String> {
    let mut shell = Process::command("bash", &bed.folder);
    programs::add_to_path(&mut shell)?;
    Process::output(shell.args(["-e", "-o", "pipefail", "-c", script]))
}

/// What the stock programs make of a Backup's object with this key.
fn open(bed: &Bed, backup: &Value, key: &str) -> Result<String> {
    std::fs::write(bed.folder.join("object"), bed.weed.read(object_of(backup))?)?;
    std::fs::write(bed.folder.join("key"), key)?;
    shell(bed, "age --decrypt --identity key object | zstd --decompress")
}

fn tenant_key(bed: &Bed, namespace: &str) -> Result<String> {
    let is_key = |secret: &Value| name_of(secret).contains("/tenantry-backup-key-");
    let secret = bed.api.list("Secret", namespace)?.into_iter().find(is_key).context("no key")?;
    bed.api.secret_value(&name_of(&secret), "identity")
}

#[test]
fn each_tenant_opens_its_own_objects_and_the_platform_s_key_opens_all() -> Result<()> {
    if programs::from_debian_or_skip("age").is_none() {
        return Ok(());
    }
    let bed = Bed::start()?;
    let sealed = json!({"tenantry.io/compression": "zstd", "tenantry.io/encryption": "age"});
    bed.class("sealed", "Job", "agent", &sealed)?;
    ["east", "west"].into_iter().try_for_each(|namespace| bed.tenant(namespace))?;
    let _operator = bed.operator(&[])?;
    bed.ask("east/keyless", "sealed", &db())?;
    assert!(
        bed.until("BackupJob", "east/keyless", "Failed EncryptionKeyMissing")?
            .contains("age-keygen")
    );

    let set_keys =
        |keys: &str| bed.api.apply(&secret(KEYS, &json!({}), &json!({"identity": keys})));
    let (platform, next) = (shell(&bed, "age-keygen")?, shell(&bed, "age-keygen")?);
    set_keys(&platform)?;
    let script =
        AGENT_STRATEGY.replace("name: agent", "name: script").replace("agent-container", "other");
    bed.api.apply_yaml(&script)?;
    bed.class("script", "Job", "script", &sealed)?;
    bed.ask("east/clear", "script", &db())?;
    bed.until("BackupJob", "east/clear", "Failed InvalidParameter")?;

    let (east, west) = (bed.back_up("east/one", "sealed")?, bed.back_up("west/one", "sealed")?);
    let (east_key, west_key) = (tenant_key(&bed, "east")?, tenant_key(&bed, "west")?);
    for (backup, key) in
        [(&east, &east_key), (&west, &west_key), (&east, &platform), (&west, &platform)]
    {
        assert_eq!(open(&bed, backup, key)?, "the first state");
    }
    assert!(open(&bed, &east, &west_key).is_err() && open(&bed, &west, &east_key).is_err());
    let second = bed.back_up("east/two", "sealed")?;

    // A restore needs the platform's key alone: neither the class's parameters nor the tenant's Secret.
    bed.class("sealed", "Job", "agent", &json!({}))?;
    set_keys(&next)?;
    bed.ask_restore("east/early", "one", &json!({}))?;
    bed.until("RestoreJob", "east/early", "Failed EncryptionKeyMissing")?;
    set_keys(&format!("{next}{platform}").replace('\n', "\r\n"))?;
    std::fs::write(bed.folder.join("data"), "damaged")?;
    bed.ask_restore("east/back", "one", &json!({}))?;
    let job = bed.child("Job.batch", "east/back")?;
    bed.run_pod(&job)?;
    bed.until("RestoreJob", "east/back", "Succeeded RestoreCompleted")?;
    assert_eq!(std::fs::read_to_string(bed.folder.join("data"))?, "the first state");

    let mut env = items(&job["spec"]["template"]["spec"]["containers"][0]["env"]);
    let identity =
        env.find(|variable| variable["name"] == "TENANTRY_AGE_IDENTITY").context("no key")?;
    let secret = format!("east/{}", text(&identity["valueFrom"]["secretKeyRef"]["name"]));
    let object_key = bed.api.secret_value(&secret, "identity")?;
    assert!(open(&bed, &east, &object_key).is_ok() && open(&bed, &second, &object_key).is_err());

    let drill = json!({"tenantry.io/drill-script": "cat", "tenantry.io/drill-image": "shell"});
    bed.api.patch(
        "Job.strategy.backups.cozystack.io",
        "agent",
        &json!({"metadata": {"annotations": drill}}),
    )?;
    let command = bed.command("drill -n west --wait").spawn()?;
    super::drills::run(&bed, &super::drills::drill_job(&bed, "west")?, "west")?;
    assert!(String::from_utf8(command.wait_with_output()?.stdout)?.contains("the first state"));
    Ok(())
}
