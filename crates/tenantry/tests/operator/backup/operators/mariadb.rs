use anyhow::Result;
use serde_json::json;

use super::{application, conditions};
use crate::backup::{
    BACKUP, BUCKET, Bed, COPY, name_of, object_of, secret, text, verdict, with_spec,
};

const CHILD: &str = "Backup.k8s.mariadb.com";

pub(super) fn run(bed: &Bed) -> Result<()> {
    let maria = application(bed, "maria", "MariaDB", &json!({}))?;
    bed.api.create(&with_spec(
        "k8s.mariadb.com/v1alpha1",
        "MariaDB",
        "maria/mariadb-db",
        &json!({}),
    ))?;
    let failed = || conditions("Complete", "True", "JobFailed", "Failed");
    let complete = || conditions("Complete", "True", "JobComplete", "Success");

    bed.ask("maria/failed", "cozy-default", &maria)?;
    bed.api.set_status(CHILD, &name_of(&bed.child(CHILD, "maria/failed")?), &failed())?;
    bed.until("BackupJob", "maria/failed", "Failed ChildFailed")?;
    bed.ask("maria/empty", "cozy-default", &maria)?;
    bed.api.set_status(CHILD, &name_of(&bed.child(CHILD, "maria/empty")?), &complete())?;
    bed.until("BackupJob", "maria/empty", "Failed NothingStored")?;
    assert!(bed.api.list(BACKUP, "maria")?.is_empty());

    bed.ask("maria/good", "cozy-default", &maria)?;
    let child = bed.child(CHILD, "maria/good")?;
    assert_eq!(child["spec"]["ignoreGlobalPriv"], true);
    let s3 = &child["spec"]["storage"]["s3"];
    assert_eq!(
        [text(&s3["endpoint"]), text(&s3["prefix"])],
        [bed.gateway.tls_url.trim_start_matches("https://"), "maria/db/"]
    );
    assert_eq!(
        s3["tls"],
        json!({"enabled": true, "caSecretKeyRef": {"name": COPY, "key": "ca.crt"}})
    );
    let time = text(&child["metadata"]["creationTimestamp"]);
    let dump = |time: &str| format!("{BUCKET}/maria/db/backup.{time}.gzip.sql");
    ["2020-01-01T00:00:00Z", time, "2099-01-01T00:00:00Z"]
        .into_iter()
        .try_for_each(|time| bed.weed.write(&dump(time), b"dump"))?;
    bed.api.set_status(CHILD, &name_of(&child), &complete())?;
    bed.until("BackupJob", "maria/good", "Succeeded BackupCompleted")?;
    let backup = bed.api.get(BACKUP, "maria/good")?;
    assert_eq!([&verdict(&backup), object_of(&backup)], ["Ready True ObjectExists", &dump(time)]);

    bed.ask_restore("maria/fails", "good", &json!({}))?;
    let restore = bed.child("Restore", "maria/fails")?;
    assert_eq!(
        [&restore["spec"]["targetRecoveryTime"], &restore["spec"]["backupRef"]["name"]],
        [&json!(time), &child["metadata"]["name"]]
    );
    bed.api.set_status("Restore", &name_of(&restore), &failed())?;
    bed.until("RestoreJob", "maria/fails", "Failed ChildFailed")?;

    // As Cozystack would have left it: Ready, though the dump failed.
    bed.api.set_status(CHILD, &name_of(&child), &failed())?;
    bed.ask_restore("maria/untrue", "good", &json!({}))?;
    bed.until("RestoreJob", "maria/untrue", "Failed BackupNotReady")?;

    bed.api.delete(CHILD, &name_of(&child))?;
    bed.ask_restore("maria/back", "good", &json!({}))?;
    let restore = bed.child("Restore", "maria/back")?;
    assert_eq!(restore["spec"]["s3"], *s3);
    bed.api.set_status("Restore", &name_of(&restore), &complete())?;
    bed.until("RestoreJob", "maria/back", "Succeeded RestoreCompleted")?;

    // Cozystack's Backups record no dump, and with this key the bucket does not say which it is.
    bed.api.patch(BACKUP, "maria/good", &json!({"status": {"artifact": null}}))?;
    let wrong = json!({"accessKey": "wrong", "secretKey": "wrong", "bucketName": BUCKET});
    let labels = json!({"tenantry.io/backup-credentials-for": "maria"});
    bed.api.create(&secret("platform/maria", &labels, &wrong))?;
    bed.ask_restore("maria/blind", "good", &json!({}))?;
    assert!(
        bed.until("RestoreJob", "maria/blind", "Failed NothingRecorded")?.contains("not touched")
    );
    Ok(())
}
