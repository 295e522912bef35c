//! When a key begins and ends, and what does not end it.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::{Gateway, GatewaySecrets, S3Key, SeaweedFs, objects, wait};

use super::client::Client;
use super::{Bed, CLUSTER, HALF, SEAWEEDFS, start_cluster};

const ENDED: &str = "403 InvalidAccessKeyId";

#[track_caller]
fn until_listing_gives(outcome: &str, client: &Client, tenant: &str) -> Result<()> {
    wait::for_value(outcome, || Ok(client.ask(&format!("GET ?prefix={tenant}/"))?.outcome()))
}

#[test]
fn a_key_ends_alone_with_its_entry_or_its_namespace() -> Result<()> {
    let (bed, api) = (Bed::start("endings", &SEAWEEDFS.s3_url, &[])?, &CLUSTER.0.api);
    let (stays, old) = (bed.tenant("stays")?, bed.tenant("goes")?);
    let rotated = bed.tenant("goes")?;
    until_listing_gives(ENDED, &old, "goes")?;

    let upload = bed.half_upload(&rotated, "goes/a")?;
    bed.secrets.remove_key("goes")?;
    until_listing_gives(ENDED, &rotated, "goes")?;
    assert_eq!(upload.write(HALF)?.answer()?.outcome(), ENDED);
    assert_eq!(bed.stored("goes/a")?, None);
    assert!(!bed.gateway.operator.metrics()?.contains(r#""goes""#));

    let deleted = bed.tenant("goes")?;
    api.delete("Namespace", "goes")?;
    until_listing_gives(ENDED, &deleted, "goes")?;
    // No controller runs that would finish the deletion.
    let finished =
        objects::merged(api.get("Namespace", "goes")?, &json!({"spec": {"finalizers": []}}));
    api.send("PUT", "/api/v1/namespaces/goes/finalize", "application/json", &finished)?.ok()?;
    api.create(&objects::new("v1", "Namespace", "goes"))?;
    // By the time that the gateway knows a later namespace, it knows that one.
    bed.tenant("later")?;
    until_listing_gives(ENDED, &deleted, "goes")?;

    let reserved = bed.client(bed.secrets.add_tenant("data")?);
    wait::for_value(1.0, || bed.metric("keys", &[r#"state="unusable""#]))?;
    until_listing_gives(ENDED, &reserved, "data")?;
    until_listing_gives("200", &stays, "stays")
}

#[test]
fn the_platforms_secret_is_followed_and_its_faults_name_nothing_to_tenants() -> Result<()> {
    let bed = Bed::start("rotation", &SEAWEEDFS.s3_url, &[])?;
    let tenant = bed.tenant("rotates")?;
    let working = json!({"accessKey": SeaweedFs::ACCESS_KEY, "endpoint": SEAWEEDFS.s3_url});
    for (fault, outcome, logged) in [
        (json!({"accessKey": "revoked"}), "503 ServiceUnavailable", "InvalidAccessKeyId"),
        (json!({"accessKey": SeaweedFs::READER}), "403 AccessDenied", "AccessDenied"),
        (json!({"accessKey": ""}), "503 ServiceUnavailable", "has no accessKey"),
        (
            json!({"endpoint": "http://127.0.0.1:1"}),
            "503 ServiceUnavailable",
            "cannot reach the store",
        ),
    ] {
        let put = || tenant.send("PUT rotates/a", &[], "x");
        bed.secrets.set_platform(&fault)?;
        wait::for_value(outcome, || Ok(put()?.outcome()))?;
        let answer = format!("{:?}", put()?);
        assert!(
            !["127.0.0.1", "revoked", "reader"].iter().any(|name| answer.contains(name)),
            "{answer}"
        );
        assert!(bed.gateway.operator.process.log().contains(logged), "{logged}");
        bed.secrets.set_platform(&working)?;
        wait::for_ok(|| put()?.ok())?;
    }
    assert!(bed.metric("requests_total", &[r#"tenant="rotates""#, r#"result="failed""#])? >= 6.0);
    assert!(!bed.gateway.operator.process.log().contains(SeaweedFs::SECRET_KEY));
    Ok(())
}

#[test]
fn it_serves_without_the_lease_and_without_the_api_server() -> Result<()> {
    let mut cluster = start_cluster()?;
    // Its role allows no Lease, so the meter beside it never leads.
    let beside_meter = ["--enable=meter", "--leader-elect"];
    let secrets = GatewaySecrets::create(&cluster.0.api, "standby", &SEAWEEDFS.s3_url)?;
    let standby =
        Gateway::spawn(crate::bed::binary(), &cluster.1, &secrets.credentials(), &beside_meter)?;
    wait::for_ok(|| standby.operator.metrics())?;
    until_listing_gives(
        "200",
        &Client::new(&standby.url, secrets.add_tenant("outage")?),
        "outage",
    )?;
    wait::for_value(0.0, || standby.operator.metric("tenantry_leader", &[]))?;

    let bed = Bed::start_in(&cluster, "alone", &SEAWEEDFS.s3_url, &["--leader-elect"])?;
    let tenant = bed.tenant("outage")?;
    cluster.0.api_server.kill();
    wait::for_value(0.0, || bed.gateway.operator.metric("tenantry_watch_up", &[]))?;
    tenant.send("PUT outage/a", &[], "x")?.ok()?;
    bed.gateway.operator.probe("/readyz")?.ok()?;
    // It cannot know that this key has not just been made.
    let unknown = bed.client(S3Key::of_platform());
    until_listing_gives("503 ServiceUnavailable", &unknown, "outage")
}
