//! `tenantry backup`.

use std::process::Child;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::{kubelet, objects, wait};

use super::{BACKUP, Bed, items, object_of, text};

/// Its exit code, stdout and stderr.
fn ended(command: Child) -> Result<(Option<i32>, String, String)> {
    let output = command.wait_with_output()?;
    Ok((output.status.code(), String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?))
}

/// Waits for a batch Job in a namespace that has not been run.
fn next_job(bed: &Bed, namespace: &str) -> Result<Value> {
    wait::for_ok(|| {
        let mut all = bed.api.list("Job.batch", namespace)?.into_iter();
        all.find(|job| job["status"]["startTime"].is_null()).context("no new Job")
    })
}

/// Each result as `namespace state reason`.
fn results(json: &str) -> Result<Vec<String>> {
    let line = |row: &Value| [&row["namespace"], &row["state"], &row["reason"]].map(text).join(" ");
    Ok(items(&serde_json::from_str::<Value>(json)?["results"]).map(line).collect())
}

pub(super) fn a_safety_snapshot_passes_only_if_every_backup_is_verified(bed: &Bed) -> Result<()> {
    ["east", "west"].into_iter().try_for_each(|namespace| bed.tenant(namespace))?;
    bed.api.apply(&objects::namespace("empty", &json!({})))?;
    let run = |arguments: &str| ended(bed.command(arguments).spawn()?);
    std::fs::write(bed.folder.join("data"), "worth keeping")?;

    let now =
        bed.command("now -n east,west -n empty --class plain --wait --format json").spawn()?;
    bed.run_pod(&next_job(bed, "east")?)?;
    kubelet::end_job(&bed.api, &next_job(bed, "west")?, false)?;
    let (code, out, progress) = ended(now)?;
    let expected =
        ["east verified ChecksumMatches", "empty failed NoApplications", "west failed ChildFailed"];
    assert_eq!((code, results(&out)?), (Some(1), expected.map(String::from).to_vec()));
    assert!(progress.contains("east StatefulSet/db: "), "{progress}");

    let now = bed.command("now statefulset/db -n west --class script --wait").spawn()?;
    bed.run_pod(&next_job(bed, "west")?)?;
    let (code, out, _) = ended(now)?;
    assert!(
        code == Some(1)
            && out.contains("UNVERIFIED (NothingRecorded)")
            && out.contains("1 of 1 did not pass"),
        "{out}"
    );
    let now = bed.command("now -n west --class plain --wait").spawn()?;
    bed.run_pod(&next_job(bed, "west")?)?;
    assert_eq!(ended(now)?.0, Some(0));

    let backup = bed.api.list(BACKUP, "east")?.remove(0);
    let name = text(&backup["metadata"]["name"]);
    std::fs::write(bed.folder.join("data"), "ruined")?;
    let restore = bed.command(&format!("restore {name} -n east --wait")).spawn()?;
    bed.run_pod(&next_job(bed, "east")?)?;
    assert_eq!(ended(restore)?.0, Some(0));
    assert_eq!(std::fs::read_to_string(bed.folder.join("data"))?, "worth keeping");

    assert_eq!(run("verify -n east")?.0, Some(0));
    bed.weed.write(object_of(&backup), b"worth nothing")?;
    let (code, out, _) = run(&format!("verify {name} -n east --format json"))?;
    assert_eq!((code, results(&out)?), (Some(1), vec!["east failed ChecksumDiffers".to_owned()]));
    let (_, out, _) = run("list -n east")?;
    assert!(
        out.starts_with("NAMESPACE")
            && out.ends_with("13 B  Failed  NO (ChecksumDiffers)  unknown\n"),
        "{out}"
    );

    let (code, out, _) = run("now -n east --class plain --wait --timeout 1s")?;
    assert!(code == Some(1) && out.contains("FAILED (TimedOut)"), "{out}");
    for (arguments, said) in [
        ("now -n east", "no BackupClass \"cozy-default\"; --class may be case-0, "),
        ("now sts/db -n east --class plain", "backs up only StatefulSet.apps"),
        ("now db -n east --class plain", "expected KIND/NAME"),
        ("verify -n empty", "no Backup to verify"),
        ("restore absent -n east", "no Backup east/absent"),
        ("list -n ../east", "lower-case"),
    ] {
        let (code, _, error) = run(arguments)?;
        assert!(code == Some(2) && error.contains(said), "{arguments}: {error}");
    }
    Ok(())
}
