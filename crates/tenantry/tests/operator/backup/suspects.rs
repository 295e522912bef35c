//! Backups that are too small, holds, and each Plan's own count.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::wait;

use super::{BACKUP, Bed, VERSION, db, name_of, state, with_spec};

#[test]
fn a_dump_that_failed_inside_a_pipe_expires_no_real_backup() -> Result<()> {
    let bed = Bed::start()?;
    bed.tenant("shop")?;
    bed.class("kept", "Job", "agent", &json!({"tenantry.io/keep-last": "2"}))?;
    let operator = bed.operator(&[])?;
    let take = |name: &str, plan: Option<&str>, bytes: usize| -> Result<String> {
        std::fs::write(bed.folder.join("data"), "x".repeat(bytes))?;
        let (job, plan) = (format!("shop/{name}"), plan.map(|name| json!({"name": name})));
        let spec = json!({"applicationRef": db(), "backupClassName": "kept", "planRef": plan});
        bed.api.create(&with_spec(VERSION, "BackupJob", &job, &spec))?;
        bed.run_pod(&bed.child("Job.batch", &job)?)?;
        bed.until("BackupJob", &job, "Succeeded BackupCompleted")
    };
    let names = || {
        Ok(bed
            .api
            .list(BACKUP, "shop")?
            .iter()
            .map(|backup| name_of(backup)[5..].to_owned())
            .collect::<Vec<_>>()
            .join(" "))
    };

    take("a-by-hand", None, 1000)?;
    take("b-weekly", Some("weekly"), 1000)?;
    take("c", Some("nightly"), 1000)?;
    assert_eq!(bed.run("hold c -n shop")?.0, Some(0));
    for name in ["d", "e"] {
        take(name, Some("nightly"), 1000)?;
    }
    for name in ["f", "g", "h"] {
        assert!(take(name, Some("nightly"), 20)?.contains("It is suspect: it has 20 bytes"));
    }
    assert_eq!(state(&bed.api.get(BACKUP, "shop/h")?, "Suspect"), "True TooSmall");
    wait::for_value(3.0, || {
        operator.metric("tenantry_backup_unhealthy", &[r#"reason="TooSmall""#])
    })?;
    let (_, listed) = bed.run("list -n shop")?;
    assert!(
        listed.matches("SUSPECT (TooSmall)").count() == 3 && listed.contains("held"),
        "{listed}"
    );
    assert_eq!(names()?, "a-by-hand b-weekly c d e f g h");

    take("i", Some("nightly"), 600)?;
    wait::for_value("a-by-hand b-weekly c e f g h i", names)?;
    assert_eq!(bed.run("accept h no-such -n shop")?.0, Some(2));
    for command in ["accept h -n shop", "release c -n shop"] {
        assert_eq!(bed.run(command)?.0, Some(0));
    }
    wait::for_value("a-by-hand b-weekly f g h i", names)?;
    assert_eq!(bed.stored()?.len(), 6);
    Ok(())
}
