//! Limits, deadlines, certificates and stopping.

use std::fs;
use std::io::Read;
use std::net::TcpStream;

use anyhow::Result;
use tenantry_net::server::MAX_CONNECTIONS;
use tenantry_testbed::{Authority, ControlPlane, Operator, Signal, http, wait};

use super::{Bed, HALF, SEAWEEDFS};
use crate::bed;

#[test]
fn an_upload_outlives_a_stop_and_a_crash_stores_none_of_it() -> Result<()> {
    let mut bed = Bed::start("stops", &SEAWEEDFS.s3_url, &[])?;
    let tenant = bed.tenant("stops")?;
    let upload = bed.half_upload(&tenant, "stops/crashed")?;
    bed.gateway.operator.restart()?;
    assert!(upload.answer().is_err());

    let upload = bed.half_upload(&tenant, "stops/whole")?;
    let _idle = TcpStream::connect(&tenant.address)?;
    bed.gateway.operator.process.signal(Signal::TERM)?;
    wait::until("it takes no connections", || Ok(TcpStream::connect(&tenant.address).is_err()))?;
    upload.write(HALF)?.answer()?.ok()?;
    assert!(bed.gateway.operator.process.until_exit()?.success());
    assert_eq!(bed.stored("stops/whole")?.map(|content| content.len()), Some(2 * HALF.len()));
    assert_eq!(bed.stored("stops/crashed")?, None);
    Ok(())
}

#[test]
fn a_tenant_that_holds_requests_and_connections_delays_no_other() -> Result<()> {
    let bed = Bed::start("limits", &SEAWEEDFS.s3_url, &["--gateway-tenant-requests=2"])?;
    let (greedy, modest) = (bed.tenant("greedy")?, bed.tenant("modest")?);
    let (first, second) =
        (bed.half_upload(&greedy, "greedy/1")?, bed.half_upload(&greedy, "greedy/2")?);
    let third = greedy.begin("PUT greedy/3", &[], HALF.len())?.write(HALF)?;
    modest.send("PUT modest/a", &[], "x")?.ok()?;
    assert_eq!(bed.stored("greedy/3")?, None);
    first.write(HALF)?.answer()?.ok()?;
    third.answer()?.ok()?;

    tenantry_net::server::raise_open_file_limit()?;
    let idle = (0..MAX_CONNECTIONS + 10).map(|_| TcpStream::connect(&greedy.address));
    let mut idle = idle.collect::<Result<Vec<_>, _>>()?;
    modest.send("PUT modest/b", &[], "x")?.ok()?;
    idle[0].set_nonblocking(true)?;
    wait::until("the oldest idle connection has made room", || Ok(idle[0].read(&mut [0])? == 0))?;
    second.write(HALF)?.answer()?.ok().map(drop)
}

#[test]
fn a_stalled_upload_gives_its_place_up() -> Result<()> {
    let arguments = ["--gateway-tenant-requests=1", "--gateway-stall-timeout=8s"];
    let bed = Bed::start("stalls", &SEAWEEDFS.s3_url, &arguments)?;
    let tenant = bed.tenant("stalls")?;
    let upload = bed.half_upload(&tenant, "stalls/a")?;
    assert_eq!(tenant.ask("GET stalls/a")?.outcome(), "503 SlowDown");
    assert_eq!(upload.answer()?.outcome(), "504 RequestTimeout");
    assert_eq!(tenant.ask("GET stalls/a")?.outcome(), "404 NoSuchKey");
    Ok(())
}

#[test]
fn a_renewed_certificate_is_served_once_its_key_is_there() -> Result<()> {
    let Bed { gateway, .. } = Bed::start("renewal", &SEAWEEDFS.s3_url, &[])?;
    let (old, new) = (&gateway.authority, Authority::new(&[])?);
    let connect = |authority: &Authority| {
        http::Client::trusting(&authority.ca)?.send("GET", &gateway.tls_url, &[], &[])
    };
    fs::copy(&new.certificate, &old.certificate)?;
    wait::until("it has seen half a renewal", || {
        assert!(connect(old).is_ok());
        Ok(gateway.operator.process.log().contains("is not the key of the certificate"))
    })?;
    fs::copy(&new.key, &old.key)?;
    wait::for_ok(|| connect(&new)).map(drop)
}

#[test]
fn flags_that_would_not_work_or_would_expose_plain_http_are_refused() -> Result<()> {
    let authority = Authority::new(&[])?;
    let (certificate, key) = (authority.certificate.display(), authority.key.display());
    let tls = format!(
        "--gateway-bind-address=127.0.0.1:0 --gateway-tls-cert={certificate} --gateway-tls-key"
    );
    for (flags, cause) in [
        ("--gateway-bind-address=0", "needs --gateway-bind-address"),
        ("--gateway-bind-address=:0", "unless --plain-http"),
        (&format!("{tls}={key} --gateway-plain-bind-address=0.0.0.0:0"), "unless --plain-http"),
        (&format!("{tls}={certificate}"), "holds no unencrypted PEM private key"),
        ("--gateway-store-url=http://a:hunter2@127.0.0.1:1", "the key belongs in"),
    ] {
        let flags =
            ["--enable=gateway", "--backup-credentials=a/b"].into_iter().chain(flags.split(' '));
        let nowhere = ControlPlane::unreachable_kubeconfig()?;
        let mut gateway =
            Operator::spawn(bed::binary(), &nowhere, &flags.collect::<Vec<_>>(), &[])?;
        assert_eq!(gateway.process.until_exit()?.code(), Some(2));
        let log = gateway.process.log();
        assert!(log.contains(cause) && !log.contains("hunter2"), "{log}");
    }
    Ok(())
}
