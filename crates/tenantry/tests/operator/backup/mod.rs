//! `--enable backup` and `tenantry backup`, with a real SeaweedFS and the gateway.
//!
//! No kubelet runs here, and no database operator. The test runs a Job's command itself, with the
//! environment that the Job gives it, and sets the statuses that the operators would.

mod commands;
mod credentials;
mod drills;
mod encryption;
mod fleet;
mod jobs;
mod keys;
mod operators;
mod recovery;
mod storage;
mod suspects;
mod upgrade;
mod upkeep;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tenantry_testbed::json::{items, name_of, text};
use tenantry_testbed::objects::{self, merged, stand_in_crd};
use tenantry_testbed::{
    Api, Authority, ControlPlane, Gateway, Operator, Process, S3Key, SeaweedFs, kubelet, sandbox,
    wait,
};

use crate::bed;
use crate::gateway::client::Client;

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
    gateway: Gateway,
    /// Where the pods' commands run.
    folder: PathBuf,
}

impl Bed {
    /// With our own CRDs, and the class `plain` for StatefulSets.
    fn start() -> Result<Self> {
        Self::with(&own_crds()?)?.with_class()
    }

    fn with_class(self) -> Result<Self> {
        self.api.apply_yaml(AGENT_STRATEGY)?;
        self.class("plain", "Job", "agent", &json!({})).map(|()| self)
    }

    fn with(crds: &[Value]) -> Result<Self> {
        let authority = Authority::new(&[])?;
        let weed = SeaweedFs::start_tls(&authority, "127.0.0.1")?;
        weed.create_bucket(BUCKET)?;
        weed.write(&format!("{BUCKET}/first"), b"the volume server has joined")?;
        Self::around(weed, authority, crds)
    }

    /// A new cluster, and the same bucket.
    fn lose_cluster(self) -> Result<Self> {
        let Self { weed, authority, plane, gateway, .. } = self;
        drop((plane, gateway));
        Self::around(weed, authority, &own_crds()?)
    }

    fn around(weed: SeaweedFs, authority: Authority, crds: &[Value]) -> Result<Self> {
        let plane = ControlPlane::start()?;
        let gateway = Gateway::start(bed::binary(), &plane.kubeconfig, "platform/bucket", &[])?;
        let (api, folder) = (plane.api.clone(), sandbox::folder("pods")?);
        let bed = Self { api, plane, weed, authority, gateway, folder };
        crds.iter().try_for_each(|crd| bed.api.apply(crd).map(drop))?;
        bed.tenant("platform")?;
        bed.api.create(&secret("platform/bucket", &json!({}), &bed.source(BUCKET)?))?;
        let ca = json!({"ca.crt": std::fs::read_to_string(&bed.gateway.authority.ca)?});
        bed.api.create(&secret("platform/gateway", &json!({}), &ca))?;
        std::fs::write(bed.folder.join("data"), "the first state")?;
        Ok(bed)
    }

    /// What a source Secret holds.
    fn source(&self, bucket: &str) -> Result<Value> {
        Ok(json!({
            "accessKey": SeaweedFs::ACCESS_KEY,
            "secretKey": SeaweedFs::SECRET_KEY,
            "bucketName": bucket,
            "endpoint": self.weed.tls_url,
            "ca.crt": std::fs::read_to_string(&self.authority.ca)?,
        }))
    }

    /// Gives a tenant a source of its own, with a bucket of the tenant's name.
    fn own_source(&self, namespace: &str) -> Result<()> {
        self.weed.create_bucket(namespace)?;
        let labels = json!({"tenantry.io/backup-credentials-for": namespace});
        self.api
            .create(&secret(&format!("platform/{namespace}"), &labels, &self.source(namespace)?))
            .map(drop)
    }

    /// The gateway as a SharedService's endpoints. The first has a private CA.
    fn endpoints(&self) -> Value {
        let Gateway { tls_url, url, .. } = &self.gateway;
        json!([{"url": tls_url, "ca": {"namespace": "platform", "name": "gateway"}}, {"url": url}])
    }

    /// The status with which the gateway answers a request for `bucket/key`.
    fn status_for(&self, key: &S3Key, method: &str, object: &str) -> Result<u16> {
        Ok(Client::new(&self.gateway.url, key.clone()).ask(&format!("{method} /{object}"))?.status)
    }

    /// Deletes a namespace, as its controller would, and makes it again.
    fn remake(&self, namespace: &str) -> Result<()> {
        self.api.delete("Namespace", namespace)?;
        for kind in ["Plan", "BackupJob", "RestoreJob", BACKUP, "Job.batch", "Secret"] {
            for object in self.api.list(kind, namespace)? {
                self.api.delete(kind, &name_of(&object))?;
            }
        }
        self.api.remove_namespace(namespace)?;
        self.tenant(namespace)
    }

    fn operator(&self, arguments: &[&str]) -> Result<Operator> {
        let roles = format!("{}\n---\n{}", Operator::role("backup")?, Operator::role("paths")?);
        let has_paths = arguments.iter().any(|argument| argument.starts_with("--backup-service"));
        let account =
            if has_paths { ("both", roles) } else { ("backup", Operator::role("backup")?) };
        self.operator_as(account.0, &account.1, arguments)
    }

    fn operator_as(&self, account: &str, roles: &str, arguments: &[&str]) -> Result<Operator> {
        let gateway = [
            &format!("--gateway-url={}", self.gateway.tls_url),
            "--gateway-ca-secret=platform/gateway",
            &format!("--gateway-public-url={}", self.gateway.url),
        ];
        let account = self.plane.account_with(account, roles)?;
        Operator::start(bed::binary(), &account, &[&FLAGS, &gateway, arguments].concat())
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

    /// The tenants' objects in the bucket.
    fn stored(&self) -> Result<Vec<String>> {
        Ok(self
            .weed
            .keys(BUCKET)?
            .into_iter()
            .filter(|key| key != "first" && !key.starts_with('.'))
            .collect())
    }

    /// `tenantry backup`, as an administrator. The arguments are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Process::command(bed::binary(), &self.folder);
        command.arg("backup").args(arguments.split(' ')).env("KUBECONFIG", &self.plane.kubeconfig);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env("TENANTRY_BACKUP_CREDENTIALS", "platform/bucket");
        command
    }

    /// Runs [`Self::command`], and returns its exit code and all that it printed.
    fn run(&self, arguments: &str) -> Result<(Option<i32>, String)> {
        let output = self.command(arguments).output()?;
        Ok((output.status.code(), String::from_utf8([output.stdout, output.stderr].concat())?))
    }

    /// Restores a Backup of the StatefulSet `db`, and returns the data.
    fn restored(&self, backup: &str) -> Result<String> {
        let (job, name) =
            (format!("{backup}-back"), backup.split_once('/').context("no namespace")?.1);
        std::fs::write(self.folder.join("data"), "damaged")?;
        self.ask_restore(&job, name, &json!({}))?;
        self.run_pod(&self.child("Job.batch", &job)?)?;
        self.until("RestoreJob", &job, "Succeeded RestoreCompleted")?;
        Ok(std::fs::read_to_string(self.folder.join("data"))?)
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
    stand_in_crd("apps.cozystack.io/v1alpha1", kind, plural)
}

fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == name)
}

/// A Backup's phase, and the status and reason of its `Verified`.
fn verdict(backup: &Value) -> String {
    let verified = condition(backup, "Verified").unwrap_or(&Value::Null);
    [&backup["status"]["phase"], &verified["status"], &verified["reason"]].map(text).join(" ")
}

/// A condition's status and reason.
fn state(object: &Value, name: &str) -> String {
    let found = condition(object, name).unwrap_or(&Value::Null);
    [&found["status"], &found["reason"]].map(text).join(" ")
}

/// The object that a Backup records, as `bucket/key`.
fn object_of(backup: &Value) -> &str {
    text(&backup["status"]["artifact"]["uri"]).trim_start_matches("s3://")
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
