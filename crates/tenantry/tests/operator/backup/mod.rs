//! `--enable backup` and `tenantry backup`, with a real SeaweedFS.
//!
//! No kubelet runs here, and no database operator. The test runs a Job's command itself, with the
//! environment that the Job gives it, and sets the statuses that the operators would.

mod commands;
mod credentials;
mod encryption;
mod jobs;
mod operators;
mod upgrade;
mod upkeep;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tenantry_testbed::json::{items, name_of, text};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{
    Api, Authority, ControlPlane, Operator, Process, SeaweedFs, kubelet, sandbox, wait,
};

use crate::bed;

const VERSION: &str = "backups.cozystack.io/v1alpha1";
const BACKUP: &str = "Backup.backups.cozystack.io";
const BUCKET: &str = "cozy-backups";
const COPY: &str = "cozy-backups-creds";
const OWNER: &str = "backups.cozystack.io/owned-by.BackupJobName";
const FLAGS: [&str; 3] =
    ["--enable=backup", "--backup-credentials=platform/bucket", "--agent-image=tenantry"];
const CORE_CRDS: [&str; 5] = ["backupclasses", "plans", "backupjobs", "backups", "restorejobs"];

/// It backs up the file `data` of the folder that it is run in, with the real agent.
const AGENT_STRATEGY: &str = r#"
apiVersion: strategy.backups.cozystack.io/v1alpha1
kind: Job
metadata:
  name: agent
  annotations: {tenantry.io/agent-container: dump}
spec:
  template:
    spec:
      containers:
      - name: dump
        image: "{{ .Agent.Image }}"
        command:
        - sh
        - -c
        - >-
          "$TENANTRY" agent {{ .Mode }} --report report -- sh -c
          '{{ if .Backup }}cat >data{{ else }}cat data{{ end }}' {{ .Parameters.tail | default "" }}
"#;

struct Bed {
    api: Api,
    plane: ControlPlane,
    weed: SeaweedFs,
    authority: Authority,
    /// Where the pods' commands run.
    folder: PathBuf,
}

impl Bed {
    /// With our own CRDs, and the class `plain` for StatefulSets.
    fn start() -> Result<Self> {
        let bed = Self::with(&own_crds()?)?;
        bed.api.apply_yaml(AGENT_STRATEGY)?;
        bed.class("plain", "Job", "agent", &json!({}))?;
        Ok(bed)
    }

    fn with(crds: &[Value]) -> Result<Self> {
        let authority = Authority::new(&[])?;
        let (plane, weed) =
            (ControlPlane::start()?, SeaweedFs::start_tls(&authority, "127.0.0.1")?);
        let bed = Self {
            api: plane.api.clone(),
            plane,
            weed,
            authority,
            folder: sandbox::folder("pods")?,
        };
        crds.iter().try_for_each(|crd| bed.api.apply(crd).map(drop))?;
        bed.weed.create_bucket(BUCKET)?;
        bed.weed.write(&format!("{BUCKET}/first"), b"the volume server has joined")?;
        bed.tenant("platform")?;
        let source = json!({
            "accessKey": SeaweedFs::ACCESS_KEY,
            "secretKey": SeaweedFs::SECRET_KEY,
            "bucketName": BUCKET,
            "endpoint": bed.weed.tls_url,
            "ca.crt": std::fs::read_to_string(&bed.authority.ca)?,
        });
        bed.api.create(&secret("platform/bucket", &json!({}), &source))?;
        std::fs::write(bed.folder.join("data"), "the first state")?;
        Ok(bed)
    }

    fn operator(&self, arguments: &[&str]) -> Result<Operator> {
        let roles = format!("{}\n---\n{}", Operator::role("backup")?, Operator::role("paths")?);
        let has_paths = arguments.iter().any(|argument| argument.starts_with("--backup-service"));
        let account =
            if has_paths { ("both", roles) } else { ("backup", Operator::role("backup")?) };
        self.operator_as(account.0, &account.1, arguments)
    }

    fn operator_as(&self, account: &str, roles: &str, arguments: &[&str]) -> Result<Operator> {
        Operator::start(
            bed::binary(),
            &self.plane.account_with(account, roles)?,
            &[&FLAGS, arguments].concat(),
        )
    }

    /// A namespace with the StatefulSet `db`.
    fn tenant(&self, namespace: &str) -> Result<()> {
        self.api.apply(&objects::namespace(namespace, &json!({})))?;
        self.api.apply(&objects::new("v1", "ServiceAccount", &format!("{namespace}/default")))?;
        self.application(&format!("{namespace}/db"))
    }

    fn application(&self, object: &str) -> Result<()> {
        let labels = json!({"app": "db"});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "db"}]}});
        let spec = json!({"selector": {"matchLabels": labels}, "template": pod});
        self.api.apply(&with_spec("apps/v1", "StatefulSet", object, &spec)).map(drop)
    }

    fn class(&self, name: &str, kind: &str, strategy: &str, parameters: &Value) -> Result<()> {
        let entry = json!({
            "application": {"apiGroup": "apps", "kind": "StatefulSet"},
            "strategyRef": {"apiGroup": "strategy.backups.cozystack.io", "kind": kind, "name": strategy},
            "parameters": parameters,
        });
        self.api
            .apply(&with_spec(VERSION, "BackupClass", name, &json!({"strategies": [entry]})))
            .map(drop)
    }

    /// The Etcd strategy `etcd`, which uses the platform's bucket.
    fn etcd_strategy(&self, endpoint: &str) -> Result<()> {
        let s3 =
            json!({"endpoint": endpoint, "bucket": BUCKET, "credentialsSecretRef": {"name": COPY}});
        let spec = json!({"template": {"destination": {"s3": s3}}});
        self.api
            .apply(&with_spec("strategy.backups.cozystack.io/v1alpha1", "Etcd", "etcd", &spec))
            .map(drop)
    }

    fn ask(&self, job: &str, class: &str, application: &Value) -> Result<()> {
        let spec = json!({"applicationRef": application, "backupClassName": class});
        self.api.create(&with_spec(VERSION, "BackupJob", job, &spec)).map(drop)
    }

    fn ask_restore(&self, job: &str, backup: &str, further: &Value) -> Result<()> {
        let spec = merged(json!({"backupRef": {"name": backup}}), further);
        self.api.create(&with_spec(VERSION, "RestoreJob", job, &spec)).map(drop)
    }

    /// A whole backup of the StatefulSet `db`.
    fn back_up(&self, job: &str, class: &str) -> Result<Value> {
        self.ask(job, class, &db())?;
        self.run_pod(&self.child("Job.batch", job)?)?;
        self.until("BackupJob", job, "Succeeded BackupCompleted")?;
        self.api.get(BACKUP, job)
    }

    fn children(&self, kind: &str, job: &str) -> Result<Vec<Value>> {
        let (namespace, name) = job.split_once('/').context("no namespace")?;
        let mut all = self.api.list(kind, namespace)?;
        all.retain(|child| child["metadata"]["labels"][OWNER] == name);
        Ok(all)
    }

    /// Waits for a job's one child.
    #[track_caller]
    fn child(&self, kind: &str, job: &str) -> Result<Value> {
        let mut all = wait::for_ok(|| {
            Some(self.children(kind, job)?)
                .filter(|children| !children.is_empty())
                .context("no child")
        })?;
        ensure!(all.len() == 1, "{job} has {} children", all.len());
        Ok(all.remove(0))
    }

    /// Waits for a job's phase and reason, as in `Failed PathBlocked`, and returns its message.
    #[track_caller]
    fn until(&self, kind: &str, job: &str, expected: &str) -> Result<String> {
        let (found, message) = wait::for_ok(|| {
            let object = self.api.get(kind, job)?;
            let cause = condition(&object, "Failed")
                .or(condition(&object, "Ready"))
                .context("no condition")?;
            let found = format!("{} {}", text(&object["status"]["phase"]), text(&cause["reason"]));
            let is_final = !object["status"]["completedAt"].is_null();
            ensure!(found == expected || is_final, "{job} is {found}: {}", cause["message"]);
            Ok((found, text(&cause["message"]).to_owned()))
        })?;
        ensure!(found == expected, "{job} ended as {found}, not as {expected}: {message}");
        Ok(message)
    }

    /// Does what a kubelet and the Job controller would.
    fn run_pod(&self, job: &Value) -> Result<()> {
        let has_succeeded = kubelet::run_pod(&self.api, job, bed::binary(), &self.folder)?;
        kubelet::end_job(&self.api, job, has_succeeded)
    }

    /// The objects in the bucket.
    fn stored(&self) -> Result<Vec<String>> {
        Ok(self.weed.keys(BUCKET)?.into_iter().filter(|key| key != "first").collect())
    }

    /// `tenantry backup`, as an administrator. The arguments are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Process::command(bed::binary(), &self.folder);
        command.arg("backup").args(arguments.split(' ')).env("KUBECONFIG", &self.plane.kubeconfig);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

fn own_crds() -> Result<Vec<Value>> {
    let mut crds = objects::from_yaml(&Operator::crds(bed::binary())?)?;
    crds.retain(|crd| {
        let name = text(&crd["metadata"]["name"]);
        name.ends_with(".backups.cozystack.io") || name.starts_with("sharedservices.")
    });
    Ok(crds)
}

fn db() -> Value {
    json!({"apiGroup": "apps", "kind": "StatefulSet", "name": "db"})
}

fn with_spec(api_version: &str, kind: &str, object: &str, spec: &Value) -> Value {
    merged(objects::new(api_version, kind, object), &json!({"spec": spec}))
}

fn secret(object: &str, labels: &Value, data: &Value) -> Value {
    merged(
        objects::new("v1", "Secret", object),
        &json!({"metadata": {"labels": labels}, "stringData": data}),
    )
}

/// Stands in for one of Cozystack's applications, which its own API server serves.
fn application_crd(kind: &str, plural: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "apps.cozystack.io",
        "names": {"kind": kind, "plural": plural},
        "scope": "Namespaced",
        "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
    });
    with_spec(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.apps.cozystack.io"),
        &spec,
    )
}

fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == name)
}

/// A Backup's phase, and the status and reason of its `Verified`.
fn verdict(backup: &Value) -> String {
    let verified = condition(backup, "Verified").unwrap_or(&Value::Null);
    [&backup["status"]["phase"], &verified["status"], &verified["reason"]].map(text).join(" ")
}

/// The object that a Backup records, as `bucket/key`.
fn object_of(backup: &Value) -> &str {
    text(&backup["status"]["artifact"]["uri"]).trim_start_matches("s3://")
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
