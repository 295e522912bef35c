//! A small platform on a real node, for the backup tests and the demo.
//!
//! The operator and the gateway (from the chart), etcd (under client TLS) and PostgreSQL are pods,
//! and the strategies are those in `examples/backups/`. SeaweedFS runs beside the node, under a
//! private CA. Tenants' first way to the gateway has TLS, and their second is plain HTTP.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::objects::{self, merged};
use crate::{
    Api, Authority, Image, MariaDb, NetworkGuard, Node, Postgres, Process, S3Key, SeaweedFs, chart,
    etcd, mariadb, mongodb, postgres, sandbox, wait, workspace_root,
};

const VERSION: &str = "backups.cozystack.io/v1alpha1";
const IMAGE: &str = "testbed.invalid/tenantry";
/// A certificate must name the address that `etcdctl` dials, so it is fixed.
const ETCD_ADDRESS: &str = "10.96.0.20";

/// A StatefulSet, and the BackupClass for it.
#[derive(Clone, Copy)]
pub struct Application {
    pub namespace: &'static str,
    pub name: &'static str,
    pub class: &'static str,
}

/// While it lasts, the thread that started it is in the node's network.
pub struct BackupPlatform {
    pub s3: SeaweedFs,
    pub node: Node,
    /// Signed the certificates of SeaweedFS and etcd.
    pub authority: Authority,
    tenantry: PathBuf,
    folder: PathBuf,
    network: NetworkGuard,
}

impl BackupPlatform {
    pub const ETCD: Application =
        Application { namespace: "tenant-root", name: "etcd", class: "etcd" };
    pub const POSTGRES: Application =
        Application { namespace: "tenant-acme", name: "db", class: "postgresql" };

    /// These two are there after [`Self::add_further_databases`].
    pub const MARIADB: Application =
        Application { namespace: "tenant-root", name: "mariadb", class: "mariadb" };
    pub const MONGODB: Application =
        Application { namespace: "tenant-root", name: "mongodb", class: "mongodb" };

    /// The gateway's endpoints, in order of preference.
    pub const GATEWAY: [&str; 2] =
        ["https://tenantry-gateway.platform.svc:8443", "http://tenantry-gateway.platform.svc:8333"];

    /// The binary must be static, such as [`crate::cargo::static_tenantry`].
    pub fn start(tenantry: &Path) -> anyhow::Result<Self> {
        let names = ["s3.tenant-root.svc", "etcd-0.etcd.tenant-root.svc", ETCD_ADDRESS];
        Self::start_with(tenantry, Authority::new(&names)?, |authority| {
            let s3 = SeaweedFs::start_tls(authority, Node::ADDRESS)?;
            s3.create_bucket("backups")?;
            Ok(s3)
        })
    }

    /// Destroys the control plane and the node, and starts others with empty databases. Only the
    /// bucket is as it was.
    pub fn lose_cluster(self) -> anyhow::Result<Self> {
        let Self { mut s3, node, authority, tenantry, network, .. } = self;
        // Its address is in the node's network.
        s3.process.kill();
        drop((node, network));
        Self::start_with(&tenantry, authority, |_| s3.process.restart().map(|()| s3))
    }

    fn start_with(
        tenantry: &Path,
        authority: Authority,
        start_s3: impl FnOnce(&Authority) -> anyhow::Result<SeaweedFs> + Send,
    ) -> anyhow::Result<Self> {
        let (node, network) = Node::start()?;
        let s3 = std::thread::scope(|scope| {
            let s3 = scope.spawn(|| start_s3(&authority));
            node.load(&Image::tenantry(tenantry)?, &format!("{IMAGE}:1"))?;
            node.load(&Image::etcd()?, "testbed.invalid/etcd:1")?;
            node.load(&Image::postgres()?, "testbed.invalid/postgres:1")?;
            s3.join().ok().context("SeaweedFS' thread panicked")?
        })?;
        s3.write("backups/first", b"waits for the volume server")?;

        let (folder, tenantry) = (sandbox::folder("clients")?, tenantry.to_owned());
        let platform = Self { s3, node, authority, tenantry, folder, network };
        platform.add_tenants()?;
        platform.install_chart()?;
        wait::for_ok(|| platform.etcdctl("endpoint health")).with_context(|| platform.logs())?;
        wait::for_ok(|| platform.psql("SELECT 1")).with_context(|| platform.logs())?;
        Ok(platform)
    }

    fn add_tenants(&self) -> anyhow::Result<()> {
        let words = [
            ("ACCESS_KEY", SeaweedFs::ACCESS_KEY),
            ("SECRET_KEY", SeaweedFs::SECRET_KEY),
            ("NODE_ADDRESS", Node::ADDRESS),
            ("ETCD_ADDRESS", ETCD_ADDRESS),
            ("TLS_PORT", port(&self.s3.tls_url)),
            ("LEDGER_FOLDER", &sandbox::folder("ledger")?.display().to_string()),
            ("THE_PASSWORD", Postgres::PASSWORD),
        ];
        let fill = |yaml: String, (word, value): &(&str, &str)| yaml.replace(word, value);
        let all =
            objects::from_yaml(&words.iter().fold(include_str!("platform.yaml").into(), fill))?;
        let (namespaces, rest) = all.split_at(2);

        let Authority { ca, certificate, key } = &self.authority;
        let [ca, certificate, key] = [ca, certificate, key].map(fs::read_to_string);
        let files =
            json!({"stringData": {"ca.crt": ca?, "tls.crt": certificate?, "tls.key": key?}});
        let tls = merged(objects::new("v1", "Secret", "tenant-root/tls"), &files);
        for object in namespaces.iter().chain([&tls]).chain(rest) {
            self.api().apply(object)?;
        }
        Ok(())
    }

    fn install_chart(&self) -> anyhow::Result<()> {
        let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        self.api().create(&objects::namespace(chart::NAMESPACE, &restricted))?;
        let values = json!({
            "image": {"repository": IMAGE, "tag": "1"},
            "ledger": {"volume": {"enabled": true}},
            "paths": {"enabled": true},
            "backup": {"enabled": true},
            "backupStorage": {
                "systemSecretName": "bucket",
                "endpoint": "https://s3.tenant-root.svc:8333",
                "endpointCASecretName": "tls",
                "consumers": {"namespaces": [Self::ETCD.namespace, Self::POSTGRES.namespace]},
            },
        });
        let install = "install tenantry CHART --wait --timeout=3m";
        chart::helm(Some(&self.node.plane.kubeconfig), install, &values)
            .with_context(|| self.logs())?;
        for class in [Self::ETCD.class, Self::POSTGRES.class] {
            self.api().apply_yaml(&read(&format!("examples/backups/{class}.yaml"))?)?;
        }
        Ok(())
    }

    pub fn add_further_databases(&self) -> anyhow::Result<()> {
        self.node.load(&Image::mariadb()?, "testbed.invalid/mariadb:1")?;
        self.node.load(&Image::mongodb()?, "testbed.invalid/mongodb:1")?;
        self.api()
            .apply_yaml(&include_str!("further.yaml").replace("THE_PASSWORD", MariaDb::PASSWORD))?;
        for class in [Self::MARIADB.class, Self::MONGODB.class] {
            self.api().apply_yaml(&read(&format!("examples/backups/{class}.yaml"))?)?;
        }
        wait::for_ok(|| self.mariadb("SELECT 1")).with_context(|| self.logs())?;
        wait::for_ok(|| Ok(TcpStream::connect((self.address(Self::MONGODB)?, 27017))?))
            .with_context(|| self.logs())
            .map(drop)
    }

    pub fn mariadb(&self, statements: &str) -> anyhow::Result<String> {
        mariadb::sql(&self.folder, &self.address(Self::MARIADB)?, 3306, statements)
    }

    /// MongoDB's collection `shop.orders`, after these documents, if any, have replaced it.
    pub fn mongodb_orders(&self, documents: Option<&str>) -> anyhow::Result<String> {
        let uri = format!("mongodb://{}/", self.address(Self::MONGODB)?);
        if let Some(documents) = documents {
            mongodb::import(
                mongodb::tool("mongoimport", &self.folder, &uri)?,
                "orders",
                documents,
            )?;
        }
        mongodb::export(mongodb::tool("mongoexport", &self.folder, &uri)?, "orders")
    }

    fn address(&self, Application { namespace, name, .. }: Application) -> anyhow::Result<String> {
        let pod = self.api().get("Pod", &format!("{namespace}/{name}-0"))?;
        Ok(pod["status"]["podIP"].as_str().context("the pod has no address")?.to_owned())
    }

    pub fn api(&self) -> &Api {
        &self.node.plane.api
    }

    /// The arguments are split at spaces.
    pub fn etcdctl(&self, arguments: &str) -> anyhow::Result<String> {
        let url = format!("https://{ETCD_ADDRESS}:2379");
        let mut command = etcd::etcdctl(&self.folder, &url, Some(&self.authority))?;
        Process::output(command.arg("--command-timeout=5s").args(arguments.split(' ')))
    }

    pub fn psql(&self, statements: &str) -> anyhow::Result<String> {
        let address = self.address(Self::POSTGRES)?;
        let url = format!("postgres://{}:{}@{address}/shop", Postgres::USER, Postgres::PASSWORD);
        postgres::psql(&self.folder, &url, statements)
    }

    /// Drops the packets from a namespace's pods to the first endpoint (0) or the second (1).
    pub fn cut_off(&self, namespace: &str, endpoint: usize) -> anyhow::Result<()> {
        self.node.drop_packets(namespace, port(Self::GATEWAY[endpoint]).parse()?)
    }

    /// `tenantry backup`, as an administrator. The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Process::command(&self.tenantry, &self.folder);
        command.arg("backup").args(arguments.split(' '));
        command.env("KUBECONFIG", &self.node.plane.kubeconfig);
        command.env("TENANTRY_BACKUP_CREDENTIALS", "tenant-root/bucket");
        command.env("TENANTRY_BACKUP_ENDPOINT", &self.s3.s3_url);
        command
    }

    /// What the gateway answers when a tenant asks for `s3://bucket/key` with the key in its namespace.
    pub fn request_as(&self, namespace: &str, method: &str, uri: &str) -> anyhow::Result<String> {
        let service =
            self.api().get("Service", &format!("{}/tenantry-gateway", chart::NAMESPACE))?;
        let address = service["spec"]["clusterIP"].as_str().context("it has no address")?;
        let S3Key { access_key, secret_key } = S3Key::in_namespace(self.api(), namespace)?;
        let mut curl = Process::command("curl", &self.folder);
        curl.args([
            "--silent",
            "--show-error",
            "--request",
            method,
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
        ]);
        curl.args(["--user", &format!("{access_key}:{secret_key}")]);
        Process::output(curl.arg(uri.replace("s3://", &format!("http://{address}:8333/"))))
    }

    /// Creates a BackupJob, and returns it for [`Self::until_ended`].
    pub fn back_up(&self, application: Application, name: &str) -> anyhow::Result<Value> {
        let reference =
            json!({"apiGroup": "apps", "kind": "StatefulSet", "name": application.name});
        let spec = json!({"applicationRef": reference, "backupClassName": application.class});
        let job = objects::new(VERSION, "BackupJob", &format!("{}/{name}", application.namespace));
        self.api().create(&merged(job, &json!({"spec": spec})))
    }

    /// Creates a RestoreJob, and returns it for [`Self::until_ended`].
    pub fn restore(
        &self,
        application: Application,
        backup: &str,
        name: &str,
    ) -> anyhow::Result<Value> {
        let job = objects::new(VERSION, "RestoreJob", &format!("{}/{name}", application.namespace));
        self.api().create(&merged(job, &json!({"spec": {"backupRef": {"name": backup}}})))
    }

    /// The job's status once it has ended, which must be in this phase.
    pub fn until_ended(&self, job: &Value, phase: &str) -> anyhow::Result<Value> {
        let text = |pointer| job.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let name = format!("{}/{}", text("/metadata/namespace"), text("/metadata/name"));
        let status = wait::for_ok(|| {
            let status = self.api().get(text("/kind"), &name)?["status"].take();
            ensure!(
                status["phase"] == "Succeeded" || status["phase"] == "Failed",
                "{name}: {status}"
            );
            Ok(status)
        });
        let status = status.with_context(|| self.logs())?;
        ensure!(status["phase"] == phase, "{name}: {status}\n{}", self.logs());
        Ok(status)
    }

    /// What a Backup says that it stored.
    pub fn artifact(&self, application: Application, backup: &str) -> anyhow::Result<Value> {
        let name = format!("{}/{backup}", application.namespace);
        Ok(self.api().get("Backup.backups.cozystack.io", &name)?["status"]["artifact"].take())
    }

    /// Changes one byte of a Backup's object.
    pub fn corrupt(&self, application: Application, backup: &str) -> anyhow::Result<()> {
        let artifact = self.artifact(application, backup)?;
        let object =
            artifact["uri"].as_str().and_then(|uri| uri.strip_prefix("s3://")).context("no URI")?;
        let mut content = self.s3.read(object)?;
        *content.last_mut().context("it is empty")? ^= 1;
        self.s3.write(object, &content)
    }

    /// The end of every pod's log, to explain a failure.
    pub fn logs(&self) -> String {
        let describe = |pod: &Value| {
            let name = format!(
                "{}/{}",
                pod["metadata"]["namespace"].as_str()?,
                pod["metadata"]["name"].as_str()?
            );
            let log = self.node.log(&name).unwrap_or_else(|error| error.to_string());
            let lines: Vec<_> = log.lines().collect();
            Some(format!("--- {name}\n{}\n", lines[lines.len().saturating_sub(12)..].join("\n")))
        };
        self.api().list("Pod", "").unwrap_or_default().iter().filter_map(describe).collect()
    }
}

fn port(url: &str) -> &str {
    url.rsplit(':').next().unwrap_or_default()
}

fn read(path: &str) -> anyhow::Result<String> {
    fs::read_to_string(workspace_root().join(path)).with_context(|| format!("cannot read {path}"))
}
