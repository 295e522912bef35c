//! A real etcd: back up, destroy, restore, compare.

use std::fmt::Write;
use std::fs::File;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::{Authority, Etcd, Process, Reply, SeaweedFs, StandIn, sandbox, wait};

use super::{Job, assert_failed, assert_reports, checksum_of};

/// Each key with its value and lease, as etcdctl sees them.
fn contents(etcd: &Etcd) -> Result<Vec<[Value; 3]>> {
    let all: Value = serde_json::from_str(&etcd.ask("get  --prefix --write-out=json")?)?;
    let entries = all["kvs"].as_array().into_iter().flatten();
    Ok(entries.map(|entry| ["key", "value", "lease"].map(|field| entry[field].clone())).collect())
}

fn feed(etcd: &Etcd, arguments: &[&str], input: impl AsRef<[u8]>) -> Result<()> {
    let input = File::open(sandbox::file("input", input)?)?;
    Process::output(etcd.etcdctl()?.args(arguments).stdin(input)).map(drop)
}

/// Enough for a tree of several levels, with history, a lease and a value of many pages.
fn fill(etcd: &Etcd) -> Result<()> {
    for batch in 0..6 {
        let mut transaction = String::from("\n");
        for number in 0..120 {
            writeln!(
                transaction,
                "put orders/{}/{number} {}",
                batch % 5,
                "x".repeat(batch + number + 1)
            )?;
        }
        feed(etcd, &["txn"], transaction + "\n\n")?;
    }
    feed(etcd, &["put", "large"], SeaweedFs::random_bytes(1_200_000))?;
    feed(etcd, &["put", "empty", ""], "")?;
    etcd.ask("del orders/2/ --prefix")?;
    let granted = etcd.ask("lease grant 3600")?;
    etcd.ask(&format!("put lock held --lease={}", granted.split(' ').nth(1).context("no id")?))?;
    Ok(())
}

#[test]
fn etcd_under_client_tls_comes_back_key_for_key() -> Result<()> {
    let authority = Authority::new(&[])?;
    let etcd = Etcd::start(Some(&authority))?;
    fill(&etcd)?;
    let before = contents(&etcd)?;
    assert_eq!(before.len(), 4 * 120 + 3);

    // As PowerShell would save it.
    let text =
        format!("\u{feff}{}", std::fs::read_to_string(&authority.key)?.replace('\n', "\r\n"));
    let key = sandbox::file(
        "tls.key",
        text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    )?;
    let [ca, certificate, key] =
        [&authority.ca, &authority.certificate, &key].map(|path| path.display().to_string());
    let flags =
        ["--etcd", &etcd.url, "--etcd-ca", &ca, "--etcd-cert", &certificate, "--etcd-key", &key];
    let job = Job::new("tls/etcd/snapshot.db")?;
    assert_failed(&job.run("backup", &flags[..4])?, "etcd: ");
    job.assert_left_nothing()?;
    let checksum = job.back_up(&flags)?;
    // It is etcd's own format, whose checksum this command checks.
    etcd.ask(&format!("snapshot restore {}", sandbox::file("db", job.object()?)?.display()))?;

    for damage in
        ["del orders/1/ --prefix", "put orders/0/7 wrong", "put ! a", "put m b", "put z c"]
    {
        etcd.ask(damage)?;
    }
    assert!(job.restore(&checksum, &flags)?["restored"].is_object());
    assert!(contents(&etcd)? == before);

    let fresh = Etcd::start(None)?;
    assert!(job.restore(&checksum, &["--etcd", &fresh.url])?["restored"].is_object());
    assert!(contents(&fresh)? == before);

    let drill = |check| job.drill(&checksum, &["--engine=etcd", "--check", check]);
    assert_eq!(drill("orders/1/")?, json!({"restorable": "483 keys"}));
    assert_eq!(drill("orders/2/")?, json!({"checkFailed": "no key starts with orders/2/"}));
    Ok(())
}

#[test]
fn etcd_is_untouched_by_what_is_not_a_whole_snapshot() -> Result<()> {
    let etcd = Etcd::start(None)?;
    etcd.ask("put order old")?;
    let (job, flags) = (Job::new("damaged/etcd/snapshot.db")?, ["--etcd", &etcd.url]);
    let checksum = job.back_up(&flags)?;
    let snapshot = job.object()?;
    etcd.ask("put order new")?;
    let before = contents(&etcd)?;

    let cut = &snapshot[..snapshot.len() - 4096];
    job.overwrite(cut)?;
    assert_failed(&job.restore(&checksum, &flags)?, "not the recorded one");
    assert_failed(&job.restore(&checksum_of(cut)?, &flags)?, "etcd's own checksum");
    assert_eq!(contents(&etcd)?, before);
    assert_reports(
        &job.drill(&checksum_of(cut)?, &["--engine=etcd"])?,
        "restoreFailed",
        "own checksum",
    );

    job.overwrite(&snapshot)?;
    job.restore(&checksum, &flags)?;
    assert_eq!(etcd.ask("get order --print-value-only")?, "old\n");
    Ok(())
}

#[test]
fn etcd_with_a_password() -> Result<()> {
    let etcd = Etcd::start(None)?;
    for step in ["put order 7", "user add root:hunter2", "user grant-role root root", "auth enable"]
    {
        etcd.ask(step)?;
    }
    let flags = ["--etcd", &etcd.url, "--etcd-ca=", "--etcd-cert=", "--etcd-key="];
    let job = Job::new("password/etcd/snapshot.db")?.with("ETCDCTL_USER", "root:wrong");
    assert_failed(&job.run("backup", &flags)?, "authentication failed");
    let job = job.with("ETCDCTL_USER", "root:hunter2");
    let checksum = job.back_up(&flags)?;
    etcd.ask("--user=root:hunter2 del order")?;
    job.restore(&checksum, &flags)?;
    assert_eq!(etcd.ask("--user=root:hunter2 get order --print-value-only")?, "7\n");
    Ok(())
}

#[test]
fn a_snapshot_that_breaks_off_after_http_200_leaves_no_object() -> Result<()> {
    let blob = json!({"result": {"blob": "QUJD".repeat(100)}});
    for (answer, words) in [
        (
            format!("{blob}\n{}\n", json!({"error": {"message": "leader changed"}})),
            "leader changed",
        ),
        (format!("{blob}\n"), "etcd's own checksum"),
        (String::new(), "etcd's own checksum"),
    ] {
        let etcd = StandIn::start(None, move |_| Reply::new(200, answer.clone()))?;
        let job = Job::new("broken/etcd/snapshot.db")?;
        assert_failed(&job.run("backup", &["--etcd", &etcd.url()])?, words);
        job.assert_left_nothing()?;
    }
    Ok(())
}

#[test]
fn a_restore_writes_only_what_differs_and_nothing_if_that_would_not_fit() -> Result<()> {
    let etcd = Etcd::start_with(None, &["--quota-backend-bytes=10000000"])?;
    let put_all = |etcd: &Etcd, prefix: &str| {
        (0..6).try_for_each(|batch| {
            let put = |number| format!("put {prefix}{batch}/{number:02} {}", "x".repeat(40_000));
            let puts: Vec<_> = (0..24).map(put).collect();
            feed(etcd, &["txn"], format!("\n{}\n\n\n", puts.join("\n")))
        })
    };
    put_all(&etcd, "large/")?;
    etcd.ask("put small old")?;
    let (job, before) = (Job::new("quota/etcd/snapshot.db")?, contents(&etcd)?);
    let checksum = job.back_up(&["--etcd", &etcd.url])?;
    etcd.ask("put small new")?;
    assert!(job.restore(&checksum, &["--etcd", &etcd.url])?["restored"].is_object());
    assert!(contents(&etcd)? == before);

    let full = Etcd::start_with(None, &["--quota-backend-bytes=10000000"])?;
    put_all(&full, "other/")?;
    let before = contents(&full)?;
    assert_failed(&job.restore(&checksum, &["--etcd", &full.url])?, "nothing was restored");
    assert!(contents(&full)? == before);
    full.ask("put still writable").map(drop)
}

#[test]
fn a_short_lease_lasts_until_its_key_is_written() -> Result<()> {
    let etcd = Etcd::start(None)?;
    let job = Job::new("lease/etcd/snapshot.db")?;
    let checksum = wait::for_ok(|| {
        let granted = etcd.ask("lease grant 4")?;
        etcd.ask(&format!(
            "put lock held --lease={}",
            granted.split(' ').nth(1).context("no id")?
        ))?;
        let checksum = job.back_up(&["--etcd", &etcd.url])?;
        anyhow::ensure!(!contents(&etcd)?.is_empty(), "it expired before the backup");
        Ok(checksum)
    })?;

    let fresh = Etcd::start(None)?;
    let url = fresh.url.clone();
    let slow = StandIn::start(None, move |request| {
        if String::from_utf8_lossy(&request.body).contains("request_put") {
            std::thread::sleep(std::time::Duration::from_secs(6));
        }
        request.forward(&url, &request.path)
    })?;
    let report = job.restore(&checksum, &["--etcd", &slow.url()])?;
    assert!(report["restored"].is_object(), "{report}");
    Ok(())
}
