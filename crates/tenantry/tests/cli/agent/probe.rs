//! Each step of the probe fails under its own name.

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::{Authority, Reply, SeaweedFs, StandIn, sandbox};

use super::{Job, server};

fn target(url: &str, authority: &Authority) -> Result<Value> {
    Ok(json!({"url": url, "ca": std::fs::read_to_string(&authority.ca)?}))
}

/// For each target, the steps that passed and then the fault, if any.
fn probe(job: &Job, protocol: &str, targets: &[Value]) -> Result<Vec<String>> {
    let request = json!({"protocol": protocol, "targets": targets, "key": job.key});
    let report = job.run("probe", &["--request", &request.to_string()])?;
    let words = |finding: &Value| {
        let all = finding["passed"].as_array().into_iter().flatten().chain([&finding["fault"]]);
        all.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    };
    Ok(report.as_array().into_iter().flatten().map(words).collect())
}

#[test]
fn the_way_to_the_server() -> Result<()> {
    let ((s3, authority), job) = (server(), Job::new("way/.probe")?);
    let targets = [
        target(&s3.tls_url.replace("127.0.0.1", "localhost"), authority)?,
        target(&s3.s3_url, authority)?,
        target(&format!("https://127.0.0.1:{}", sandbox::port()?), authority)?,
        target(&s3.tls_url.replace("https:", "http:"), authority)?,
        target(&s3.s3_url.replace("http:", "https:"), authority)?,
        target(&s3.tls_url, &Authority::new(&[])?)?,
        json!({"url": s3.tls_url}),
    ];
    let expected = [
        "dns tcp tls http credentials write read delete",
        "tcp http credentials write read delete",
        "ConnectionRefused",
        "tcp PlainHttpToTlsPort",
        "tcp TlsToPlainPort",
        "tcp UnknownCa",
        "tcp UnknownCa",
    ];
    assert_eq!(probe(&job, "s3", &targets)?, expected);
    assert_eq!(probe(&job, "http", &targets[1..2])?, ["tcp http"]);
    assert_eq!(probe(&job, "tcp", &targets[2..4])?, ["ConnectionRefused", "tcp"]);
    job.assert_left_nothing()
}

#[test]
fn the_credentials() -> Result<()> {
    let targets = [target(&server().0.tls_url, &server().1)?];
    for (variable, value, expected) in [
        ("AWS_SECRET_ACCESS_KEY", "wrong", "tcp tls http CredentialsRefused"),
        ("AWS_ACCESS_KEY_ID", "unknown", "tcp tls http CredentialsRefused"),
        ("AWS_ACCESS_KEY_ID", SeaweedFs::READER, "tcp tls http WriteFailed"),
        // Not tried, so not passed.
        ("AWS_ACCESS_KEY_ID", "", "tcp tls http"),
    ] {
        let job = Job::new("credentials/.probe")?.with(variable, value);
        assert_eq!(probe(&job, "s3", &targets)?, [expected], "{variable}={value}");
    }
    Ok(())
}

#[test]
fn a_store_that_misbehaves() -> Result<()> {
    const KEY: &str = "faulty/.probe";
    for (method, status, expected) in [
        ("HEAD", 502, "tcp ServerError"),
        ("PUT", 404, "tcp http NoSuchBucket"),
        ("GET", 403, "tcp http credentials write ReadFailed"),
        ("GET", 200, "tcp http credentials write ReadDiffers"),
        ("DELETE", 403, "tcp http credentials write read DeleteFailed"),
    ] {
        let s3 = StandIn::start(None, move |request| {
            let reply = match request.method.as_str() {
                "PUT" if status == 404 => {
                    Reply::new(404, "<Error><Code>NoSuchBucket</Code></Error>")
                }
                own if own == method => Reply::new(status, ""),
                "GET" => Reply::new(200, format!("{KEY}-0")),
                _ => Reply::new(200, ""),
            };
            reply
                .with_header("etag", "\"1\"")
                .with_header("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        })?;
        let found = probe(&Job::at(&s3.url(), KEY)?, "s3", &[json!({"url": s3.url()})])?;
        assert_eq!(found, [expected]);
        let has_deleted = s3.requests().iter().any(|request| request.method == "DELETE");
        assert_eq!(has_deleted, expected.contains("write"));
    }
    Ok(())
}
