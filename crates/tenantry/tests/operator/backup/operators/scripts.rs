use anyhow::Result;
use serde_json::json;
use tenantry_testbed::kubelet;

use super::application;
use crate::backup::{BACKUP, BUCKET, Bed, db, verdict, with_spec};

/// The values that Cozystack's strategy reads.
const STRATEGY: &str = r#"
apiVersion: strategy.backups.cozystack.io/v1alpha1
kind: Redis
metadata: {name: redis}
spec:
  template:
    spec:
      containers:
      - name: dump
        image: redis
        args: ["{{ .Mode }} {{ .Release.Prefix }}{{ .Release.Name }} {{ .ObjectKey }}"]
        env: [{name: S3_ENDPOINT, valueFrom: {secretKeyRef: {name: cozy-backups-creds, key: endpoint}}}]
---
apiVersion: backups.cozystack.io/v1alpha1
kind: BackupClass
metadata: {name: redis}
spec:
  strategies:
  - application: {kind: Redis}
    strategyRef: {apiGroup: strategy.backups.cozystack.io, kind: Redis, name: redis}
"#;

pub(super) fn run(bed: &Bed) -> Result<()> {
    bed.api.apply_yaml(STRATEGY)?;
    let redis = application(bed, "cache", "Redis", &json!({}))?;
    for (name, expected) in
        [("empty", "Failed ObjectMissing"), ("good", "Succeeded BackupCompleted")]
    {
        let job = format!("cache/{name}");
        bed.ask(&job, "redis", &redis)?;
        let child = bed.child("Job.batch", &job)?;
        let container = &child["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["args"][0], format!("backup redis-db cache/db/{name}.rdb"));
        assert_eq!(container["env"][0]["value"], bed.gateway.url);
        if name == "good" {
            bed.weed.write(&format!("{BUCKET}/cache/db/good.rdb"), b"REDIS0011")?;
        }
        kubelet::end_job(&bed.api, &child, true)?;
        bed.until("BackupJob", &job, expected)?;
    }
    assert_eq!(verdict(&bed.api.get(BACKUP, "cache/good")?), "Ready True ObjectExists");
    bed.ask_restore("cache/back", "good", &json!({}))?;
    let child = bed.child("Job.batch", "cache/back")?;
    assert_eq!(
        child["spec"]["template"]["spec"]["containers"][0]["args"][0],
        "restore redis-db cache/db/good.rdb"
    );
    kubelet::end_job(&bed.api, &child, true)?;
    bed.until("RestoreJob", "cache/back", "Succeeded RestoreCompleted")?;

    for (kind, plural) in [("Kafka", "kafkas"), ("Rabbitmq", "rabbitmqs")] {
        bed.api.apply(&crate::bed::own_crd(&format!("{plural}.strategy.backups.cozystack.io"))?)?;
        let uri =
            "s3://any/{{ .Release.Namespace }}/{{ .Release.Name }}/{{ .BackupName }}/definitions";
        let pod = json!({"spec": {"containers": [{"name": "dump", "image": "curl", "args": ["{{ .ArtifactURI }}"]}]}});
        let spec = json!({"artifactURITemplate": uri, "template": pod});
        bed.api.create(&with_spec(
            "strategy.backups.cozystack.io/v1alpha1",
            kind,
            plural,
            &spec,
        ))?;
        bed.class(plural, kind, plural, &json!({}))?;
        bed.ask(&format!("cache/{plural}"), plural, &db())?;
        let child = bed.child("Job.batch", &format!("cache/{plural}"))?;
        let given = &child["spec"]["template"]["spec"]["containers"][0]["args"][0];
        assert_eq!(*given, format!("s3://{BUCKET}/cache/db/{plural}/definitions"));
    }
    Ok(())
}
