//! What `tenantry run` does before it has a cluster.

use std::process::Output;

use anyhow::Result;
use tenantry_testbed::{Process, sandbox};

use crate::bed::binary;

fn tenantry(arguments: &str, environment: &[(&str, &str)]) -> Result<(Option<i32>, String)> {
    let mut command = Process::command(binary(), &sandbox::folder("run")?);
    let Output { status, stdout, stderr } =
        command.args(arguments.split(' ')).envs(environment.iter().copied()).output()?;
    Ok((status.code(), String::from_utf8([stdout, stderr].concat())?))
}

#[test]
fn a_bad_setting_stops_the_start_and_is_named_without_its_password() -> Result<()> {
    let endpoint = "--seaweedfs-metrics-endpoint";
    for (arguments, named) in [
        (format!("{endpoint}=ftp://u:hunter2@127.0.0.1"), "must start with http"),
        (format!("{endpoint}=http://u:hunter2@127.0.0.1?x=1"), "no query or fragment"),
        (format!("{endpoint}=http://u:hunter2@"), endpoint),
        (format!("{endpoint}=http://u:12/hunter2@127.0.0.1"), "percent-encode"),
        (format!("{endpoint}s=http://u:hunter2@127.0.0.1"), "unexpected argument"),
        ("http://u:hunter2@127.0.0.1".to_owned(), "unexpected argument"),
        (format!("{endpoint}=http://127.0.0.1 --seaweedfs-metrics-header=hunter2"), "header 1"),
        (format!("{endpoint}=http://127.0.0.1 --seaweedfs-metrics-token-file=absent"), "absent"),
        (format!("{endpoint}=https://127.0.0.1 --seaweedfs-metrics-ca-file=absent"), "absent"),
        ("--seaweedfs-metrics-header=Key:hunter2".to_owned(), "which is not set"),
        ("--seaweedfs-metrics-url-pattern=http://u:hunter2@{namespace}".to_owned(), "no user"),
        ("--seaweedfs-metrics-matcher=job".to_owned(), "expected ="),
        ("--bucket-poll-interval=0s".to_owned(), "longer than 0"),
        ("--kubeconfig=absent".to_owned(), "absent"),
        (format!("{endpoint}=http://u:hunter2@127.0.0.1"), "no cluster to connect to"),
    ] {
        let (code, said) = tenantry(&format!("run --enable meter {arguments}"), &[])?;
        assert_eq!(code, Some(2), "{arguments}");
        assert!(said.contains(named) && !said.contains("hunter2"), "{arguments}: {said}");
    }
    Ok(())
}

#[test]
fn help_does_not_show_a_secret_from_the_environment() -> Result<()> {
    let environment = [
        ("TENANTRY_SEAWEEDFS_METRICS_ENDPOINT", "http://u:hunter2@127.0.0.1"),
        ("TENANTRY_SEAWEEDFS_METRICS_HEADER", "Key: hunter2"),
    ];
    let (code, help) = tenantry("run --help", &environment)?;
    assert_eq!(code, Some(0));
    assert!(help.contains(environment[0].0) && !help.contains("hunter2"), "{help}");
    Ok(())
}
