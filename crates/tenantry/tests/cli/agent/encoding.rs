//! Compression and encryption, against the stock `zstd` and `age` programs.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::{Process, SeaweedFs, programs};

use super::{INTO_A_FILE, Job, assert_failed, assert_reports, checksum_of};

fn shell(job: &Job, script: &str) -> Result<String> {
    let mut shell = Process::command("bash", &job.folder);
    programs::add_to_path(&mut shell)?;
    Process::output(shell.args(["-e", "-o", "pipefail", "-c", script]))
}

#[test]
fn the_stock_programs_open_an_object_with_any_of_its_keys_and_with_no_other() -> Result<()> {
    if programs::from_debian_or_skip("age").is_none() {
        return Ok(());
    }
    let job = Job::new("sealed/app/dump")?.with("TENANTRY_COMPRESSION", "zstd");
    // Several parts, even when compressed.
    let dump = [SeaweedFs::random_bytes(5_500_000), vec![b'x'; 4_000_000]].concat();
    std::fs::write(job.folder.join("dump"), &dump)?;
    shell(&job, "for key in tenant platform other; do age-keygen -o $key; done")?;
    let recipients = shell(&job, "printf %s,%s $(age-keygen -y tenant) $(age-keygen -y platform)")?;
    let job = job.with("TENANTRY_AGE_RECIPIENTS", &recipients);
    let checksum = job.back_up(&["--", "cat", "dump"])?;

    let object = job.object()?;
    assert_eq!(checksum, checksum_of(&object)?, "the operator verifies it without a key");
    assert!(object.len() < 5_600_000);
    std::fs::write(job.folder.join("object"), &object)?;
    shell(
        &job,
        "for key in tenant platform; do age -d -i $key object | zstd -d | cmp - dump; done",
    )?;
    assert!(shell(&job, "age -d -i other object").is_err());

    let key = |job: &Job, name| std::fs::read_to_string(job.folder.join(name));
    let (other, tenant) = (key(&job, "other")?, key(&job, "tenant")?);
    let job = job.with("TENANTRY_AGE_IDENTITY", &other);
    assert_failed(&job.restore(&checksum, &INTO_A_FILE)?, "encrypted for another key");
    let job =
        job.with("TENANTRY_AGE_IDENTITY", &format!("\u{feff}{}", tenant.replace('\n', "\r\n")));
    let cut = job.replace(&object[..object.len() - 70_000])?;
    assert_failed(&job.restore(&cut, &INTO_A_FILE)?, "cannot decrypt or decompress");
    assert_failed(&job.restore(&checksum, &INTO_A_FILE)?, "not the recorded one");
    assert!(!job.folder.join("restored").exists());

    job.overwrite(&object)?;
    let script = "printf \"$TENANTRY_AGE_IDENTITY\" >restored; cat >>restored";
    assert!(job.restore(&checksum, &["--", "sh", "-c", script])?["restored"].is_object());
    assert!(std::fs::read(job.folder.join("restored"))? == dump, "nor does it get the key");
    Ok(())
}

#[test]
fn the_encoding_is_never_guessed_and_hides_no_empty_dump() -> Result<()> {
    let job = Job::new("compressed/app/dump")?;
    assert_failed(&job.run("backup", &["--compression=zstd", "--", "true"])?, "wrote nothing");
    let checksum = job.back_up(&["--", "sh", "-c", "echo orders | zstd"])?;
    job.restore(&checksum, &INTO_A_FILE)?;
    assert_eq!(std::fs::read(job.folder.join("restored"))?, job.object()?);

    let drill = |script| job.drill(&checksum, &["--compression=zstd", "--", "sh", "-c", script]);
    assert_eq!(drill("echo $(grep -c orders) line")?, json!({"restorable": "1 line"}));
    assert_reports(&drill("cat >&2; exit 1")?, "restoreFailed", "orders");
    assert_failed(&drill("cat; kill -9 $$")?, "SIGKILL");
    Ok(())
}
