//! S3 servers that are down, slow, strict or behind a proxy.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use tenantry_testbed::{Reply, Request, SeaweedFs, StandIn};

use super::{INTO_A_FILE, Job, PART_BYTES, assert_failed, checksum_of, server};

fn error(status: u16, code: &str) -> Reply {
    Reply::new(status, format!("<Error><Code>{code}</Code></Error>"))
}

/// Takes any upload, and keeps nothing.
fn accept(request: &Request) -> Reply {
    match request.method.as_str() {
        "PUT" => Reply::new(200, "").with_header("etag", "\"1\""),
        "POST" => Reply::new(200, "<Result><UploadId>1</UploadId><ETag>1</ETag></Result>"),
        _ if request.path.contains("list-type") => Reply::new(200, "<ListBucketResult/>"),
        _ => error(404, "NoSuchKey"),
    }
}

/// Passes connections on to SeaweedFS. Returns its URL, and counts the connections.
fn proxy(pause_per_chunk: Duration, max_response_bytes: u64) -> Result<(String, Arc<AtomicUsize>)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (url, count) =
        (format!("http://{}", listener.local_addr()?), Arc::new(AtomicUsize::new(0)));
    let connections = count.clone();
    let serve = move |mut client: TcpStream| {
        let mut store = TcpStream::connect(server().0.s3_url.trim_start_matches("http://"))?;
        let (mut to_client, from_store) = (client.try_clone()?, store.try_clone()?);
        std::thread::spawn(move || {
            let _ = std::io::copy(&mut from_store.take(max_response_bytes), &mut to_client);
            to_client.shutdown(Shutdown::Both)
        });
        let mut chunk = vec![0; 64 << 10];
        while let length @ 1.. = client.read(&mut chunk)? {
            store.write_all(&chunk[..length])?;
            std::thread::sleep(pause_per_chunk);
        }
        store.shutdown(Shutdown::Both)
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            connections.fetch_add(1, Ordering::SeqCst);
            std::thread::spawn(move || serve(client));
        }
    });
    Ok((url, count))
}

#[test]
fn an_upload_outlasts_a_server_that_stalls_and_then_is_down_for_some_seconds() -> Result<()> {
    let (first_put, puts) = (OnceLock::new(), AtomicUsize::new(0));
    let s3 = StandIn::start(None, move |request| match request.method.as_str() {
        "PUT" if puts.fetch_add(1, Ordering::SeqCst) == 0 => Reply::Hang,
        "PUT" if first_put.get_or_init(Instant::now).elapsed() < Duration::from_secs(6) => {
            error(503, "SlowDown")
        }
        _ => accept(request),
    })?;
    Job::at(&s3.url(), "down/app/dump")?.back_up(&["--stall-seconds=2", "--", "echo", "orders"])?;
    Ok(())
}

/// The one request takes at least 12 seconds. The sockets' buffers hold far less than 8 seconds of it.
#[test]
fn a_slow_upload_goes_on_for_as_long_as_it_moves() -> Result<()> {
    let (url, connections) = proxy(Duration::from_millis(12), u64::MAX)?;
    let job = Job::at(&url, "slow/app/dump")?;
    let dump = ["--stall-seconds=8", "--part-mib=64", "--", "head", "-c", "67108864", "/dev/zero"];
    job.back_up(&dump)?;
    assert!(connections.load(Ordering::SeqCst) < 5, "it was sent again and again");
    Ok(())
}

#[test]
fn a_download_resumes_more_often_than_a_request_is_retried() -> Result<()> {
    let (url, connections) = proxy(Duration::ZERO, 100_000)?;
    let (job, dump) = (Job::at(&url, "cut/app/dump")?, SeaweedFs::random_bytes(1_500_000));
    let checksum = job.replace(&dump)?;
    assert!(job.restore(&checksum, &INTO_A_FILE)?["restored"].is_object());
    assert!(std::fs::read(job.folder.join("restored"))? == dump);
    assert!(connections.load(Ordering::SeqCst) >= 30);
    Ok(())
}

/// R2 wants equal parts, Object Lock a checksum, and temporary credentials their token.
#[test]
fn parts_are_equal_and_each_has_its_checksum_and_the_session_token() -> Result<()> {
    let s3 = StandIn::start(None, accept)?;
    let job = Job::at(&s3.url(), "strict/app/dump")?.with("AWS_SESSION_TOKEN", "temporary\n");
    let script = format!("printf \"$AWS_SESSION_TOKEN\"; head -c {} /dev/zero", 2 * PART_BYTES + 3);
    job.back_up(&["--", "sh", "-c", &script])?;

    let mut requests = s3.requests();
    assert!(
        requests.iter().all(|request| request.header("x-amz-security-token") == Some("temporary"))
    );
    requests.retain(|request| request.method == "PUT");
    requests.sort_by(|one, other| one.path.cmp(&other.path));
    let sizes: Vec<_> = requests.iter().map(|part| part.body.len()).collect();
    assert_eq!(sizes, [PART_BYTES, PART_BYTES, 3], "nor does the command get the token");
    let of_three_zero_bytes = "cJ6AyISHokEeHuTfufIqhhSS0gxHZRUMDHlKvXD4FHw=";
    assert_eq!(requests[2].header("x-amz-checksum-sha256"), Some(of_three_zero_bytes));
    Ok(())
}

#[test]
fn only_no_such_key_in_a_bucket_that_exists_means_that_the_object_is_missing() -> Result<()> {
    let (key, checksum) = ("absent/app/dump", checksum_of(b"")?);
    let restore = |job: Job| job.restore(&checksum, &INTO_A_FILE);
    assert_failed(&restore(Job::new(key)?)?, "the object does not exist");
    let elsewhere = Job::new(key)?.with("TENANTRY_S3_BUCKET", "absent");
    assert_failed(&restore(elsewhere)?, "the bucket does not exist");

    let proxy = StandIn::start(None, |_| Reply::new(404, "<html>default backend</html>"))?;
    assert_failed(&restore(Job::at(&proxy.url(), key)?)?, "an error (HTTP 404)");
    // A drill must not blame the backup.
    let drill = Job::at(&proxy.url(), key)?.drill(&checksum, &["--", "cat"])?;
    assert_failed(&drill, "an error (HTTP 404)");

    let careless = StandIn::start(None, |request| {
        error(404, if request.path.contains("list-type") { "NoSuchBucket" } else { "NoSuchKey" })
    })?;
    assert_failed(&restore(Job::at(&careless.url(), key)?)?, "the bucket does not exist");
    Ok(())
}
