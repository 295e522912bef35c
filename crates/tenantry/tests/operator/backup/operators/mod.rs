//! Cozystack's default class, unchanged, on its real CRDs and the database operators'.
//!
//! The operator writes with strict field validation, so a child that exists has had no field pruned.

mod barman;
mod cnpg;
mod etcd;
mod foundationdb;
mod mariadb;
mod mongodb;
mod scripts;
mod velero;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{kubelet, wait};

use super::{BACKUP, BUCKET, Bed, CORE_CRDS, application_crd, now, text, verdict, with_spec};
use crate::bed;

const CRDS: [&str; 24] = [
    "altinities.strategy.backups.cozystack.io",
    "cnpgs.strategy.backups.cozystack.io",
    "etcds.strategy.backups.cozystack.io",
    "foundationdbs.strategy.backups.cozystack.io",
    "mariadbs.strategy.backups.cozystack.io",
    "mongodbs.strategy.backups.cozystack.io",
    "veleroes.strategy.backups.cozystack.io",
    "etcdclusters.etcd-operator.cozystack.io",
    "etcdsnapshots.etcd-operator.cozystack.io",
    "clusters.postgresql.cnpg.io",
    "backups.postgresql.cnpg.io",
    "objectstores.barmancloud.cnpg.io",
    "mariadbs.k8s.mariadb.com",
    "backups.k8s.mariadb.com",
    "restores.k8s.mariadb.com",
    "foundationdbclusters.apps.foundationdb.org",
    "foundationdbbackups.apps.foundationdb.org",
    "foundationdbrestores.apps.foundationdb.org",
    "perconaservermongodbbackups.psmdb.percona.com",
    "perconaservermongodbrestores.psmdb.percona.com",
    "backups.velero.io",
    "restores.velero.io",
    "deletebackuprequests.velero.io",
    "backupstoragelocations.velero.io",
];
const APPLICATIONS: [(&str, &str); 9] = [
    ("Etcd", "etcds"),
    ("Postgres", "postgreses"),
    ("MariaDB", "mariadbs"),
    ("FoundationDB", "foundationdbs"),
    ("ClickHouse", "clickhouses"),
    ("MongoDB", "mongodbs"),
    ("VMDisk", "vmdisks"),
    ("VMInstance", "vminstances"),
    ("Redis", "redises"),
];

#[test]
fn cozystacks_default_class_backs_up_and_restores_each_database() -> Result<()> {
    let Some(reference) = tenantry_testbed::reference() else { return Ok(()) };
    let core = CORE_CRDS.map(|plural| format!("{plural}.backups.cozystack.io"));
    let real =
        core.iter().map(String::as_str).chain(CRDS).map(|name| bed::real_crd(&reference, name));
    let others = APPLICATIONS.map(|(kind, plural)| Ok(application_crd(kind, plural)));
    let crds = real
        .chain(others)
        .chain([bed::own_crd("sharedservices.tenantry.io"), Ok(mongodb::cluster_crd())])
        .chain([
            bed::own_crd("redis.strategy.backups.cozystack.io"),
            Ok(super::stand_in_crd("velero.io/v2alpha1", "DataUpload", "datauploads")),
        ])
        .collect::<Result<Vec<_>>>()?;
    let bed = Bed::with(&crds)?;
    bed.api.apply_yaml(&std::fs::read_to_string(
        reference.join("cozystack/default-backup-class.yaml"),
    )?)?;

    let namespaces = ["etcd", "pg", "maria", "fdb", "house", "mongo", "vm", "cache"];
    namespaces.into_iter().try_for_each(|namespace| bed.tenant(namespace))?;
    let spec = json!({"consumers": {"namespaces": namespaces}, "endpoints": bed.endpoints()});
    bed.api.create(&with_spec("tenantry.io/v1alpha1", "SharedService", "backups", &spec))?;
    let mut operator = bed.operator(&["--enable=paths", "--backup-service=backups"])?;

    let each: [fn(&Bed) -> Result<()>; 7] = [
        cnpg::without_flux,
        mariadb::run,
        foundationdb::run,
        mongodb::run,
        altinity,
        velero::run,
        scripts::run,
    ];
    std::thread::scope(|scope| {
        let threads = each.map(|run| {
            let bed = &bed;
            scope.spawn(move || run(bed))
        });
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })?;
    bed.api.apply(&bed::real_crd(&reference, "helmreleases.helm.toolkit.fluxcd.io")?)?;
    etcd::run(&bed, &mut operator)
}

#[test]
fn our_crds_take_cozystacks_default_class() -> Result<()> {
    let Some(reference) = tenantry_testbed::reference() else { return Ok(()) };
    let plane = tenantry_testbed::ControlPlane::start()?;
    super::own_crds()?.iter().try_for_each(|crd| plane.api.apply(crd).map(drop))?;
    let yaml = std::fs::read_to_string(reference.join("cozystack/default-backup-class.yaml"))?;
    for (written, stored) in objects::from_yaml(&yaml)?.iter().zip(plane.api.apply_yaml(&yaml)?) {
        assert_eq!(written["spec"], stored["spec"]);
    }
    Ok(())
}

/// Makes one of Cozystack's applications, named `db`, and returns a reference to it.
fn application(bed: &Bed, namespace: &str, kind: &str, spec: &Value) -> Result<Value> {
    bed.api.create(&with_spec(
        "apps.cozystack.io/v1alpha1",
        kind,
        &format!("{namespace}/db"),
        spec,
    ))?;
    Ok(json!({"kind": kind, "name": "db"}))
}

fn conditions(name: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"conditions": [{"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": now()}]})
}

/// Waits until an object has been deleted and made again.
#[track_caller]
fn remade(bed: &Bed, kind: &str, before: &Value) -> Result<Value> {
    wait::for_ok(|| {
        let found = bed.api.get(kind, &super::name_of(before))?;
        Some(found)
            .filter(|object| object["metadata"]["uid"] != before["metadata"]["uid"])
            .context("it is the old one")
    })
}

fn volume(bed: &Bed, object: &str, labels: &Value) -> Result<()> {
    let metadata = json!({"labels": labels, "finalizers": ["kubernetes.io/pvc-protection"]});
    let (claim, name) =
        (objects::bound_volume(object, "db", None, "1Gi"), object.replace('/', "-"));
    let claim = merged(claim, &json!({"metadata": metadata, "spec": {"volumeName": name}}));
    let claim = bed.api.create(&claim)?["metadata"].take();
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "csi.example.org", "volumeHandle": name},
        "claimRef": {"namespace": claim["namespace"], "name": claim["name"], "uid": claim["uid"]},
        "persistentVolumeReclaimPolicy": "Delete",
    });
    bed.api.create(&with_spec("v1", "PersistentVolume", &name, &spec)).map(drop)
}

/// Whether the volume that [`volume`] made for this claim would outlive the claim.
fn is_retained(bed: &Bed, claim: &str) -> Result<bool> {
    let volume = bed.api.get("PersistentVolume", &claim.replace('/', "-"))?;
    Ok(volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain")
}

/// As the controller that protects a volume would, once no pod uses it.
fn release_volume(bed: &Bed, object: &str) -> Result<()> {
    bed.api
        .patch("PersistentVolumeClaim", object, &json!({"metadata": {"finalizers": null}}))
        .map(drop)
}

fn altinity(bed: &Bed) -> Result<()> {
    let house = application(bed, "house", "ClickHouse", &json!({}))?;
    for (job, is_uploaded, expected) in [
        ("house/old", false, "Ready Unknown NothingRecorded"),
        ("house/new", true, "Ready True ObjectExists"),
    ] {
        bed.ask(job, "cozy-default", &house)?;
        let child = bed.child("Job.batch", job)?;
        let script = text(&child["spec"]["template"]["spec"]["containers"][0]["args"][0]);
        assert!(
            script.contains("chi-clickhouse-db-clickhouse-0-0.house.svc") && !script.contains("{{")
        );
        if is_uploaded {
            let name = format!("clickhouse-db-{}", now().replace(['-', ':'], ""));
            bed.weed.write(&format!("{BUCKET}/house/clickhouse-db/{name}/metadata.json"), b"{}")?;
        }
        kubelet::end_job(&bed.api, &child, true)?;
        bed.until("BackupJob", job, "Succeeded BackupCompleted")?;
        assert_eq!(verdict(&bed.api.get(BACKUP, job)?), expected);
    }
    bed.api.patch("ClickHouse", "house/db", &json!({"spec": {"shards": 2}}))?;
    bed.ask("house/sharded", "cozy-default", &house)?;
    assert!(bed.until("BackupJob", "house/sharded", "Failed InvalidSpec")?.contains("2 shards"));
    bed.api.patch(BACKUP, "house/old", &json!({"spec": {"takenAt": "2020-01-01T00:00:00Z"}}))?;
    bed.ask_restore("house/to-old", "old", &json!({}))?;
    bed.until("RestoreJob", "house/to-old", "Failed NotNewest")?;
    bed.ask_restore("house/to-new", "new", &json!({}))?;
    let child = bed.child("Job.batch", "house/to-new")?;
    assert_eq!(
        child["metadata"]["labels"]["altinity.strategy.backups.cozystack.io/mode"],
        "restore"
    );
    kubelet::end_job(&bed.api, &child, true)?;
    bed.until("RestoreJob", "house/to-new", "Succeeded RestoreCompleted")?;

    // A copy whose Backup has been deleted.
    let orphan = "clickhouse-db-20990101T000000Z";
    bed.weed.write(&format!("{BUCKET}/house/clickhouse-db/{orphan}/metadata.json"), b"{}")?;
    bed.ask_restore("house/again", "new", &json!({}))?;
    assert!(bed.until("RestoreJob", "house/again", "Failed NotNewest")?.ends_with(orphan));
    Ok(())
}
