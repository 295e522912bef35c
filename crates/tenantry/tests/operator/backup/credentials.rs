//! The copies of the bucket's key, and the endpoint that each tenant gets.

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::{Operator, S3Key, objects, wait};

use super::{
    Bed, COPY, VERSION, application_crd, db, items, object_of, secret, text, verdict, with_spec,
};
use crate::bed;

fn plan(bed: &Bed, namespace: &str) -> Result<()> {
    let spec = json!({"applicationRef": db(), "backupClassName": "plain", "schedule": {"cron": "0 0 29 2 *"}});
    bed.api.create(&with_spec(VERSION, "Plan", &format!("{namespace}/leap"), &spec)).map(drop)
}

#[track_caller]
fn until_copy(bed: &Bed, namespace: &str, key: &str, expected: &str) -> Result<()> {
    wait::for_value(expected, || bed.api.secret_value(&format!("{namespace}/{COPY}"), key))
}

#[test]
fn each_tenant_gets_its_key_and_an_endpoint_that_works_for_it() -> Result<()> {
    let bed = Bed::start()?;
    copies(&bed)?;
    paths(&bed)
}

fn copies(bed: &Bed) -> Result<()> {
    ["planned", "sidecar", "bystander", "squatter", "own", "system"]
        .into_iter()
        .try_for_each(|namespace| bed.tenant(namespace))?;
    let operator = bed.operator(&[
        "--backup-system-namespaces=system",
        "--backup-region=moon",
        "--backup-force-path-style=true",
    ])?;
    plan(bed, "planned")?;
    bed.api.apply(&application_crd("ClickHouse", "clickhouses"))?;
    for (namespace, wants) in [("bystander", false), ("sidecar", true)] {
        let spec = json!({"backup": {"useSystemBucket": wants}});
        bed.api.create(&with_spec(
            "apps.cozystack.io/v1alpha1",
            "ClickHouse",
            &format!("{namespace}/db"),
            &spec,
        ))?;
    }
    until_copy(bed, "system", "endpoint", bed.weed.tls_url.trim_start_matches("https://"))?;
    let host = bed.gateway.url.trim_start_matches("http://");
    ["planned", "sidecar"]
        .into_iter()
        .try_for_each(|namespace| until_copy(bed, namespace, "endpoint", host))?;
    let copy = format!("planned/{COPY}");
    assert_eq!(
        [bed.api.secret_value(&copy, "region")?, bed.api.secret_value(&copy, "forcePathStyle")?],
        ["moon", "true"]
    );
    let blob: Value = serde_json::from_str(&bed.api.secret_value(&copy, "blob_credentials.json")?)?;
    let key = S3Key::in_namespace(&bed.api, "planned")?;
    assert_eq!(blob["accounts"][host]["api_key"], key.access_key);

    bed.api.create(&secret(
        &format!("squatter/{COPY}"),
        &json!({}),
        &json!({"accessKey": "theirs"}),
    ))?;
    bed.ask("squatter/job", "plain", &db())?;
    bed.until("BackupJob", "squatter/job", "Failed TargetSecretNotOwned")?;

    bed.own_source("own")?;
    let source = bed.api.get("Secret", "platform/bucket")?;
    let backup = bed.back_up("own/job", "plain")?;
    assert!(object_of(&backup).starts_with("own/own/db/"));
    assert_eq!(verdict(&backup), "Ready True ChecksumMatches");

    let visible = "internal.cozystack.io/tenantresource";
    bed.api.patch(
        "Secret",
        &copy,
        &json!({"metadata": {"labels": {visible: "true"}}, "stringData": {"extra": "kept"}}),
    )?;
    let cosi =
        json!({"spec": {"secretS3": {"accessKeyID": "rotated", "accessSecretKey": "unused"}}})
            .to_string();
    let gone = json!({"accessKey": null, "bucketName": null});
    bed.api.patch("Secret", "platform/bucket", &json!({"data": gone, "stringData": {"BucketInfo": cosi, "secretKey": "\u{feff}saved\r\n"}}))?;
    let ini = "[default]\naws_access_key_id=rotated\naws_secret_access_key=saved\n";
    until_copy(bed, "system", "cloud", ini)?;
    wait::until("the copy follows", || {
        Ok(bed.api.get("Secret", &copy)?["data"]["bucketName"].is_null())
    })?;
    assert_eq!(S3Key::in_namespace(&bed.api, "planned")?, key, "it outlasts the platform's");
    let rotated = bed.api.get("Secret", &copy)?;
    assert!(
        rotated["data"]["bucketName"].is_null() && rotated["metadata"]["labels"][visible].is_null()
    );
    assert_eq!(bed.api.secret_value(&copy, "extra")?, "kept");

    bed.api.patch("Secret", "platform/bucket", &json!({"stringData": {"BucketInfo": "{"}}))?;
    bed.ask("planned/malformed", "plain", &db())?;
    bed.until("BackupJob", "planned/malformed", "Failed SourceSecretMalformed")?;
    bed.api.delete("Secret", "platform/bucket")?;
    bed.ask("planned/early", "plain", &db())?;
    bed.until("BackupJob", "planned/early", "Pending CredentialsProjectionPending")?;
    bed.api.create(&objects::merged(
        objects::new("v1", "Secret", "platform/bucket"),
        &json!({"data": source["data"]}),
    ))?;
    bed.until("BackupJob", "planned/early", "Running InProgress")?;

    for (namespace, key) in [("squatter", "theirs"), ("own", "testbed")] {
        assert_eq!(bed.api.secret_value(&format!("{namespace}/{COPY}"), "accessKey")?, key);
    }
    assert!(bed.api.find("Secret", &format!("bystander/{COPY}"))?.is_none());
    assert!(!operator.process.log().contains("rotated"));
    Ok(())
}

/// A namespace whose pods may connect to these ports only.
fn isolated(bed: &Bed, namespace: &str, ports: &[&str]) -> Result<()> {
    bed.tenant(namespace)?;
    let rule = |url: &&str| json!({"ports": [{"port": url.rsplit(':').next().and_then(|port| port.parse::<u16>().ok())}]});
    let spec = json!({"podSelector": {}, "policyTypes": ["Egress"], "egress": ports.iter().map(rule).collect::<Vec<_>>()});
    bed.api
        .create(&with_spec(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            &format!("{namespace}/isolate"),
            &spec,
        ))
        .map(drop)
}

fn variable<'a>(job: &'a Value, name: &str) -> &'a str {
    let mut env = items(&job["spec"]["template"]["spec"]["containers"][0]["env"]);
    env.find(|variable| variable["name"] == name).map_or("", |variable| text(&variable["value"]))
}

/// The first endpoint has a private CA, and the second needs none.
fn paths(bed: &Bed) -> Result<()> {
    let (private, public) = (bed.gateway.tls_url.as_str(), bed.gateway.url.as_str());
    for (namespace, ports) in [
        ("both", &[private, public][..]),
        ("private", &[private]),
        ("public", &[public]),
        ("cut", &[]),
    ] {
        isolated(bed, namespace, ports)?;
        plan(bed, namespace)?;
    }
    // As before Cozystack 1.6, the grandchild's labels name only its parent.
    for (namespace, parent) in [("child", "root"), ("grandchild", "child")] {
        bed.tenant(namespace)?;
        let labels = json!({format!("tenant.cozystack.io/{parent}"): ""});
        bed.api.patch("Namespace", namespace, &json!({"metadata": {"labels": labels}}))?;
    }
    let selector =
        json!({"matchExpressions": [{"key": "tenant.cozystack.io/root", "operator": "Exists"}]});
    let consumers =
        json!({"namespaces": ["both", "private", "public", "cut"], "namespaceSelector": selector});
    bed.api.create(&with_spec(
        "tenantry.io/v1alpha1",
        "SharedService",
        "backups",
        &json!({"consumers": consumers, "endpoints": bed.endpoints()}),
    ))?;
    bed.etcd_strategy("http://127.0.0.1:1")?;
    bed.class("etcd", "Etcd", "etcd", &json!({}))?;
    bed.class("elsewhere", "Job", "script", &json!({"tenantry.io/system-bucket": "false"}))?;
    bed.api.apply(&super::jobs::script("script", "true"))?;

    let mut alone = Operator::spawn(
        bed::binary(),
        &bed.plane.kubeconfig,
        &["--enable=backup", "--backup-service=backups"],
        &[],
    )?;
    assert_eq!(alone.process.until_exit()?.code(), Some(2));
    let operator = bed.operator(&["--enable=paths", "--backup-service=backups"])?;
    for (job, class) in [
        ("cut/job", "plain"),
        ("bystander/job", "plain"),
        ("private/etcd", "etcd"),
        ("cut/elsewhere", "elsewhere"),
    ] {
        bed.ask(job, class, &db())?;
    }
    for (namespace, for_job, for_sidecar) in
        [("both", private, public), ("private", private, private), ("public", public, public)]
    {
        until_copy(bed, namespace, "endpoint", for_sidecar.rsplit('/').next().unwrap_or_default())?;
        let job = format!("{namespace}/job");
        assert_eq!(verdict(&bed.back_up(&job, "plain")?), "Ready True ChecksumMatches");
        let child = bed.child("Job.batch", &job)?;
        assert_eq!(variable(&child, "TENANTRY_S3_ENDPOINT"), for_job);
        assert_eq!(variable(&child, "TENANTRY_S3_CA").is_empty(), for_job == public);
    }

    let message = bed.until("BackupJob", "cut/job", "Failed PathBlocked")?;
    assert!(message.contains("on egress") && !message.contains("127.0.0.1"), "{message}");
    assert!(bed.children("Job.batch", "cut/job")?.is_empty());
    wait::until("the administrator has the fix", || {
        Ok(operator.process.log().contains("kind: NetworkPolicy"))
    })?;
    assert!(
        bed.until("BackupJob", "bystander/job", "Failed NotAConsumer")?.contains("not a consumer")
    );
    assert!(bed.api.find("Secret", &format!("bystander/{COPY}"))?.is_none());
    bed.until("BackupJob", "private/etcd", "Failed NoUsableEndpoint")?;
    bed.until("BackupJob", "cut/elsewhere", "Running InProgress")?;

    bed.api.patch("SharedService", "backups", &json!({"spec": {"open": true}}))?;
    assert_eq!(verdict(&bed.back_up("cut/opened", "plain")?), "Ready True ChecksumMatches");
    until_copy(bed, "cut", "endpoint", private.trim_start_matches("https://"))?;

    let backup = bed.back_up("grandchild/job", "plain")?;
    let key = S3Key::in_namespace(&bed.api, "grandchild")?;
    assert_eq!(bed.status_for(&key, "GET", object_of(&backup))?, 200);
    bed.api.patch("Namespace", "child", &json!({"metadata": {"labels": null}}))?;
    wait::for_value(403, || bed.status_for(&key, "GET", object_of(&backup)))?;
    wait::for_value(None, || bed.api.find("Secret", &format!("grandchild/{COPY}")))
}
