//! A command's output to S3, and back.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::{Process, Reply, SeaweedFs, Signal, StandIn, sandbox, wait};

use super::{INTO_A_FILE, Job, PART_BYTES, assert_failed, checksum_of, server};

#[test]
fn bytes_come_back_as_they_went_on_both_sides_of_a_part_s_end() -> Result<()> {
    for size in [1, PART_BYTES, PART_BYTES + 1] {
        let (job, dump) =
            (Job::new(&format!("sizes/app/{size} + é%2F"))?, SeaweedFs::random_bytes(size));
        std::fs::write(job.folder.join("dump"), &dump)?;
        let checksum = checksum_of(&dump)?;
        let uri = format!("s3://backups/{}", job.key);
        let expected = json!({"uri": uri, "sizeBytes": size, "checksum": checksum});
        assert_eq!(job.run("backup", &["--", "cat", "dump"])?, json!({"stored": expected}));
        assert!(server().0.read(&format!("backups/sizes/app/{size}%20%2B%20%C3%A9%252F"))? == dump);

        assert_eq!(job.restore(&checksum, &INTO_A_FILE)?, json!({"restored": expected}));
        assert!(std::fs::read(job.folder.join("restored"))? == dump);
    }
    Ok(())
}

#[test]
fn a_command_that_fails_or_writes_nothing_leaves_no_object() -> Result<()> {
    let job = Job::new("failing/app/dump")?;
    for (script, words) in [
        ("true", "wrote nothing"),
        ("echo half; echo no such table >&2; exit 3", "(exit status: 3): no such table"),
        ("echo postgres://u:hunter2@db is down >&2; exit 1", "postgres://***@db is down"),
        ("head -c 9000000 /dev/zero; exit 1", "exit status: 1"),
        ("head -c 10485760 /dev/zero; kill -9 $$", "SIGKILL"),
    ] {
        assert_failed(&job.run("backup", &["--", "sh", "-c", script])?, words);
        job.assert_left_nothing()?;
    }
    assert_failed(&job.run("backup", &["--", "no-such-dump"])?, "cannot run no-such-dump");
    Ok(())
}

#[test]
fn a_pod_that_is_stopped_takes_its_parts_back() -> Result<()> {
    let job = Job::new("stopped/app/dump")?;
    let script = "head -c 9000000 /dev/zero; exec sleep 600";
    let mut agent = Process::start("agent", job.command("backup", &["--", "sh", "-c", script])?)?;
    wait::until("parts are sent", || Ok(server().0.unfinished("backups")?.contains(&job.key)))?;
    agent.signal(Signal::TERM)?;
    assert_eq!(agent.until_exit()?.code(), Some(1));
    assert_failed(&job.report()?, "stopped by a signal");
    job.assert_left_nothing()
}

#[test]
fn a_corrupted_or_missing_object_never_starts_the_command() -> Result<()> {
    let job = Job::new("corrupted/app/dump")?;
    assert_failed(&job.restore(&checksum_of(b"")?, &INTO_A_FILE)?, "does not exist");
    let checksum = job.back_up(&["--", "echo", "orders"])?;
    job.overwrite(b"orderz\n")?;
    assert_failed(&job.restore(&checksum, &INTO_A_FILE)?, "nothing was restored");
    assert!(!job.folder.join("restored").exists());
    Ok(())
}

#[test]
fn a_restore_command_that_fails_or_stops_reading_is_a_failure() -> Result<()> {
    let job = Job::new("unread/app/dump")?;
    let checksum = job.back_up(&["--", "head", "-c", "2000000", "/dev/zero"])?;
    assert_failed(&job.restore(&checksum, &["--", "true"])?, "before it had read the whole");
    let script = "cat >/dev/null; echo disk full >&2; exit 4";
    assert_failed(&job.restore(&checksum, &["--", "sh", "-c", script])?, "4): disk full");
    Ok(())
}

#[test]
fn an_object_that_changes_after_its_check_never_reaches_its_end() -> Result<()> {
    let reads = AtomicUsize::new(0);
    let s3 = StandIn::start(None, move |request| {
        let is_first = request.method == "GET" && reads.fetch_add(1, Ordering::SeqCst) == 0;
        // More than a pipe holds, so that the command is running by the end of it.
        Reply::new(200, if is_first { "good".to_owned() } else { "evil".repeat(100_000) })
            .with_header("etag", "\"1\"")
            .with_header("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")
    })?;
    let job = Job::at(&s3.url(), "changing/app/dump")?;
    let script = "cat >/dev/null; : >committed";
    let report = job.restore(&checksum_of(b"good")?, &["--", "sh", "-c", script])?;
    assert_failed(&report, "changed while");
    assert!(!job.folder.join("committed").exists());
    Ok(())
}

/// Some stores take `aws-chunked` framing for content.
#[test]
fn a_request_is_signed_has_no_framing_and_is_sent_again_after_a_5xx() -> Result<()> {
    let puts = AtomicUsize::new(0);
    let s3 = StandIn::start(None, move |request| match request.method.as_str() {
        "PUT" if puts.fetch_add(1, Ordering::SeqCst) == 0 => Reply::new(503, ""),
        "PUT" => Reply::new(200, "").with_header("etag", "\"1\""),
        _ => Reply::new(404, ""),
    })?;
    let script = "echo orders$AWS_SECRET_ACCESS_KEY";
    Job::at(&s3.url(), "plain/app/dump")?.back_up(&["--", "sh", "-c", script])?;
    let puts: Vec<_> =
        s3.requests().into_iter().filter(|request| request.method == "PUT").collect();
    assert_eq!(puts.len(), 2);
    assert_eq!(puts[1].body, b"orders\n", "nor does the command get the key");
    assert_eq!(puts[1].header("content-encoding"), None);
    assert!(
        puts[1]
            .header("authorization")
            .is_some_and(|header| header.starts_with("AWS4-HMAC-SHA256"))
    );
    Ok(())
}

#[test]
fn a_broken_path_is_named_before_the_dump_begins_and_without_its_host() -> Result<()> {
    let (key, tls_url) = ("broken/app/dump", &server().0.tls_url);
    for (endpoint, words) in [
        (tls_url.clone(), "unknown CA"),
        (tls_url.replace("https:", "http:"), "the URL says http://, but the port speaks TLS"),
        (format!("http://127.0.0.1:{}", sandbox::port()?), "TCP: the connection is refused"),
    ] {
        let other = tenantry_testbed::Authority::new(&[])?.ca;
        let job = Job::at(&endpoint, key)?.with("TENANTRY_S3_CA", &std::fs::read_to_string(other)?);
        let report = job.run("backup", &["--", "touch", "begun"])?;
        assert_failed(&report, words);
        assert!(!report.to_string().contains("127.0.0.1") && !job.folder.join("begun").exists());
    }
    Ok(())
}

#[test]
fn bad_settings_are_named() -> Result<()> {
    for (variable, value, words) in [
        ("AWS_SECRET_ACCESS_KEY", "wrong", "refused the credentials"),
        ("TENANTRY_S3_KEY", "a/../b", "`..` segment"),
        ("TENANTRY_S3_BUCKET", "a/b", "bucket: use letters"),
        ("TENANTRY_S3_CA", "not PEM", "no PEM certificate"),
        ("TENANTRY_S3_ENDPOINT", "127.0.0.1:1", "must start with http://"),
    ] {
        let job = Job::new("settings/app/dump")?.with(variable, value);
        assert_failed(&job.run("backup", &["--", "echo", "orders"])?, words);
    }
    let job = Job::new("settings/app/dump")?.with("AWS_ACCESS_KEY_ID", "");
    assert_eq!(job.command("backup", &["--", "true"])?.output()?.status.code(), Some(2));
    assert_failed(&job.report()?, "set AWS_ACCESS_KEY_ID");
    job.assert_left_nothing()
}

#[test]
fn a_secret_made_from_files_saved_on_windows_works() -> Result<()> {
    let ca = std::fs::read_to_string(&server().1.ca)?.replace('\n', "\r\n");
    let job = Job::new("windows/app/dump")?
        .with("TENANTRY_S3_CA", &format!("\u{feff}{ca}"))
        .with("AWS_ACCESS_KEY_ID", &format!("\u{feff}{}\r\n", SeaweedFs::ACCESS_KEY))
        .with("AWS_SECRET_ACCESS_KEY", &format!("{}\r\n", SeaweedFs::SECRET_KEY));
    job.back_up(&["--", "echo", "orders"])?;
    assert_eq!(job.object()?, b"orders\n");
    Ok(())
}
