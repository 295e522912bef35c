//! Who gets which key, and for how long.

use anyhow::{Context, Result};
use serde_json::json;
use tenantry_testbed::{Operator, S3Key, SeaweedFs, wait};

use super::{BUCKET, Bed, COPY, FLAGS, db, object_of, secret, stand_in_crd, text, with_spec};
use crate::bed;
use crate::gateway::client::Client;

const EXPOSED: &str = "tenantry_backup_platform_key_exposed";

#[test]
fn a_key_opens_one_tenants_backups_for_as_long_as_that_tenant_exists() -> Result<()> {
    let bed = Bed::start()?;
    ["east", "west", "own", "data"].into_iter().try_for_each(|namespace| bed.tenant(namespace))?;
    without_a_gateway_no_tenant_gets_a_key(&bed)?;

    let operator = bed.operator(&[])?;
    let (east, west) = (bed.back_up("east/one", "plain")?, bed.back_up("west/one", "plain")?);
    let key = S3Key::in_namespace(&bed.api, "east")?;
    assert_eq!(bed.status_for(&key, "GET", object_of(&east))?, 200);
    for object in [object_of(&west), &format!("{BUCKET}/.tenantry/owners/east.json")] {
        for method in ["GET", "PUT", "DELETE"] {
            assert_eq!(bed.status_for(&key, method, object)?, 403, "{method} {object}");
        }
    }
    let direct =
        Client::new(&bed.weed.s3_url, key.clone()).ask(&format!("GET /{}", object_of(&east)))?;
    assert_eq!(direct.status, 403, "the store itself does not know the key");
    let copy = bed.api.get("Secret", &format!("east/{COPY}"))?;
    for entry in copy["data"].as_object().context("no data")?.keys() {
        assert!(
            !bed.api.secret_value(&format!("east/{COPY}"), entry)?.contains(SeaweedFs::SECRET_KEY)
        );
    }
    bed.ask("data/one", "plain", &db())?;
    assert!(
        bed.until("BackupJob", "data/one", "Failed ReservedNamespace")?.contains("under data/")
    );

    let of_west = S3Key::in_namespace(&bed.api, "west")?;
    assert_eq!(bed.run("rotate-key -n east")?.0, Some(0));
    wait::for_value(403, || bed.status_for(&key, "GET", object_of(&east)))?;
    wait::for_value(200, || {
        bed.status_for(&S3Key::in_namespace(&bed.api, "east")?, "GET", object_of(&east))
    })?;
    assert_eq!(S3Key::in_namespace(&bed.api, "west")?, of_west);

    a_namespace_that_is_made_again_is_another_tenant(
        &bed,
        &operator,
        [object_of(&east), object_of(&west)],
    )?;
    an_own_source_is_one_tenants(&bed)
}

fn without_a_gateway_no_tenant_gets_a_key(bed: &Bed) -> Result<()> {
    let _operator = Operator::start(bed::binary(), &bed.plane.kubeconfig, &FLAGS)?;
    bed.ask("east/closed", "plain", &db())?;
    assert!(bed.until("BackupJob", "east/closed", "Failed NoGateway")?.contains("--gateway-url"));
    assert_eq!(bed.api.find("Secret", &format!("east/{COPY}"))?, None);
    bed.own_source("own")?;
    assert!(object_of(&bed.back_up("own/one", "plain")?).starts_with("own/own/db/"));
    Ok(())
}

fn a_namespace_that_is_made_again_is_another_tenant(
    bed: &Bed,
    operator: &Operator,
    [east, west]: [&str; 2],
) -> Result<()> {
    let (code, printed) = bed.run("clear -n west")?;
    assert!(code == Some(2) && printed.contains("the namespace that exists now"), "{printed}");
    for (namespace, object) in [("east", east), ("west", west)] {
        let key = S3Key::in_namespace(&bed.api, namespace)?;
        bed.remake(namespace)?;
        wait::for_value(403, || bed.status_for(&key, "GET", object))?;
        bed.ask(&format!("{namespace}/new"), "plain", &db())?;
        bed.until("BackupJob", &format!("{namespace}/new"), "Failed EarlierTenant")?;
        assert_eq!(bed.api.find("Secret", &format!("{namespace}/{COPY}"))?, None);
    }
    wait::for_value(2.0, || operator.metric("tenantry_backup_earlier_tenant", &[]))?;
    wait::until("the administrator has both commands", || {
        let events = json!(bed.api.events("default", "EarlierTenant")?).to_string();
        Ok(["hand-over", "clear"].iter().all(|verb| {
            events.contains(&format!(
                "tenantry backup {verb} -n east --backup-credentials platform/bucket"
            ))
        }))
    })?;

    assert_eq!(bed.run("hand-over -n east")?.0, Some(0));
    bed.back_up("east/two", "plain")?;
    assert_eq!(bed.status_for(&S3Key::in_namespace(&bed.api, "east")?, "GET", east)?, 200);

    assert!(bed.run("clear -n west --dry-run")?.1.starts_with("Would delete 2 objects"));
    bed.weed.read(west)?;
    assert_eq!(bed.run("clear -n west")?.0, Some(0));
    assert!(bed.weed.keys(BUCKET)?.iter().all(|key| !key.contains("west")));
    bed.back_up("west/two", "plain")?;
    wait::for_value(0.0, || operator.metric("tenantry_backup_earlier_tenant", &[]))
}

fn an_own_source_is_one_tenants(bed: &Bed) -> Result<()> {
    bed.remake("own")?;
    bed.ask("own/new", "plain", &db())?;
    assert!(bed.until("BackupJob", "own/new", "Failed EarlierTenant")?.contains("its own source"));
    assert_eq!(bed.run("hand-over -n own")?.0, Some(0));
    assert!(object_of(&bed.back_up("own/two", "plain")?).starts_with("own/own/db/"));

    bed.api.delete("Secret", "platform/own")?;
    assert!(
        object_of(&bed.back_up("own/three", "plain")?).starts_with(&format!("{BUCKET}/own/db/"))
    );
    assert_ne!(S3Key::in_namespace(&bed.api, "own")?, S3Key::of_platform());
    Ok(())
}

/// A copy as tenantry 0.1 and Cozystack write it, and as Cozystack's migration 50 does by force.
fn copy_the_platforms_key(bed: &Bed, namespace: &str) -> Result<()> {
    let labels = json!({"apps.cozystack.io/managed-by": "cozystack-backups"});
    let keys = json!({"AWS_ACCESS_KEY_ID": SeaweedFs::ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SeaweedFs::SECRET_KEY});
    let data = tenantry_testbed::objects::merged(bed.source(BUCKET)?, &keys);
    let copy = format!("{namespace}/{COPY}");
    if bed.api.find("Secret", &copy)?.is_some() {
        return bed.api.patch("Secret", &copy, &json!({"stringData": data})).map(drop);
    }
    bed.api.create(&secret(&copy, &labels, &data)).map(drop)
}

#[test]
fn an_upgrade_takes_the_platforms_key_away_and_wal_archiving_goes_on() -> Result<()> {
    let bed = Bed::start()?;
    ["shop", "stray", "velero"].into_iter().try_for_each(|namespace| bed.tenant(namespace))?;
    let (stores, clusters) = ("barmancloud.cnpg.io/v1", "postgresql.cnpg.io/v1");
    bed.api.apply(&stand_in_crd(stores, "ObjectStore", "objectstores"))?;
    bed.api.apply(&stand_in_crd(clusters, "Cluster", "clusters"))?;
    for (name, secret) in [("db", COPY), ("elsewhere", "their-own")] {
        let configuration = json!({
            "destinationPath": format!("s3://{BUCKET}/shop/{name}/"),
            "endpointURL": bed.weed.s3_url,
            "s3Credentials": {"accessKeyId": {"name": secret, "key": "AWS_ACCESS_KEY_ID"}},
        });
        let (object, plugin) = (format!("shop/{name}"), "barman-cloud.cloudnative-pg.io");
        bed.api.create(&with_spec(
            stores,
            "ObjectStore",
            &object,
            &json!({"configuration": configuration}),
        ))?;
        let plugins =
            json!({"plugins": [{"name": plugin, "parameters": {"barmanObjectName": name}}]});
        bed.api.create(&with_spec(clusters, "Cluster", &object, &plugins))?;
    }
    let wal = format!("{BUCKET}/shop/db/db/wals/first");
    bed.weed.write(&wal, b"archived before the upgrade")?;
    copy_the_platforms_key(&bed, "shop")?;
    bed.api.create(&secret(&format!("stray/{COPY}"), &json!({}), &bed.source(BUCKET)?))?;
    let untouched =
        [bed.api.get("ObjectStore", "shop/elsewhere")?, bed.api.get("Cluster", "shop/elsewhere")?];

    let start = || bed.operator(&["--backup-system-namespaces=velero"]);
    let operator = start()?;
    let restarted = |cluster| {
        let mut cluster = bed.api.get("Cluster", cluster)?;
        anyhow::Ok(cluster["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].take())
    };
    wait::until("the sidecars are restarted", || Ok(restarted("shop/db")?.is_string()))?;
    let store = bed.api.get("ObjectStore", "shop/db")?["spec"]["configuration"].take();
    assert_eq!(
        [text(&store["endpointURL"]), text(&store["endpointCA"]["name"])],
        [&*bed.gateway.tls_url, COPY]
    );
    let key = S3Key::in_namespace(&bed.api, "shop")?;
    assert_eq!(
        [bed.status_for(&key, "GET", &wal)?, bed.status_for(&key, "PUT", &(wal.clone() + "2"))?],
        [200, 200]
    );
    assert_eq!(
        [bed.api.get("ObjectStore", "shop/elsewhere")?, bed.api.get("Cluster", "shop/elsewhere")?],
        untouched
    );
    wait::for_value(S3Key::of_platform(), || S3Key::in_namespace(&bed.api, "velero"))?;
    wait::for_value(2.0, || operator.metric(EXPOSED, &[]))?;
    wait::until("the Secret that is not ours is reported", || {
        Ok(json!(bed.api.events("default", "PlatformKeyFound")?).to_string().contains("stray/"))
    })?;

    // Migration 50, with the documented step: the operator is stopped while the snapshot is taken.
    drop(operator);
    copy_the_platforms_key(&bed, "shop")?;
    let migration = Client::new(&bed.weed.s3_url, S3Key::in_namespace(&bed.api, "shop")?);
    migration
        .send(&format!("PUT /{BUCKET}/cozy-system/etcd-adoption/shop.db"), &[], "snapshot")?
        .ok()?;
    let operator = start()?;
    wait::for_value(key, || S3Key::in_namespace(&bed.api, "shop"))?;
    wait::for_value(1.0, || operator.metric(EXPOSED, &[r#"tenant="shop""#]))?;

    bed.api.patch("Secret", "platform/bucket", &json!({"stringData": {"secretKey": "rotated"}}))?;
    wait::for_value(0.0, || operator.metric(EXPOSED, &[]))
}
