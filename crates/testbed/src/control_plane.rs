//! etcd and kube-apiserver, with RBAC, and the controller manager if it is asked for.
//!
//! Outside a node there is no kubelet or scheduler: a test gives pods their status itself.

use std::path::{Path, PathBuf};

use anyhow::Context;
use rcgen::KeyPair;
use serde_json::{Value, json};

use crate::http::Client;
use crate::{Api, Authority, Etcd, Process, objects, programs, sandbox, wait};

const CONTROLLERS: &str = "clusterrole-aggregation,garbagecollector,namespace,job,resourcequota,serviceaccount,ttl-after-finished";
/// Where [`ControlPlane::account_with`] puts the accounts that it makes.
const ACCOUNTS: &str = "kube-system";

pub struct ControlPlane {
    /// Acts as the cluster's administrator.
    pub api: Api,
    /// The administrator's.
    pub kubeconfig: PathBuf,
    url: String,
    authority: Authority,
    folder: PathBuf,
    clients: Vec<Process>,
    pub api_server: Process,
    etcd: Etcd,
}

impl ControlPlane {
    pub fn start() -> anyhow::Result<Self> {
        Self::start_with(
            &[
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                // These two wait for controllers that mostly do not run.
                "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection",
            ],
            &[],
        )
    }

    /// With every controller and the scheduler. It listens everywhere, so the calling thread must
    /// be in a node's network.
    pub(crate) fn start_for_node(address: &str) -> anyhow::Result<Self> {
        let mut plane = Self::start_with(
            &[
                &format!("--advertise-address={address}"),
                "--kubelet-preferred-address-types=InternalIP",
            ],
            &[address, "10.96.0.1"],
        )?;
        plane.start_client("kube-scheduler", &[])?;
        plane.start_controllers("*")?;
        Ok(plane)
    }

    fn start_with(arguments: &[&str], addresses: &[&str]) -> anyhow::Result<Self> {
        let folder = sandbox::folder("control-plane")?;
        let etcd = Etcd::start(None)?;
        let (authority, port) = (Authority::new(addresses)?, sandbox::port()?);
        // Anyone on this machine can reach the port, so the token must not be guessable.
        let token: String = (KeyPair::generate()?.public_key_pem().chars().rev())
            .filter(char::is_ascii_alphanumeric)
            .take(64)
            .collect();
        let signing_key = KeyPair::generate()?;
        std::fs::write(folder.join("accounts.key"), signing_key.serialize_pem())?;
        std::fs::write(folder.join("accounts.pub"), signing_key.public_key_pem())?;
        std::fs::write(folder.join("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;

        let mut command = Process::command(programs::pinned("kube-apiserver")?, &folder);
        command
            .args([format!("--etcd-servers={}", etcd.url), format!("--secure-port={port}")])
            .args(arguments)
            .arg("--service-cluster-ip-range=10.96.0.0/16")
            .args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
            .arg("--service-account-issuer=https://kubernetes.default.svc")
            .arg("--service-account-key-file=accounts.pub")
            .arg("--service-account-signing-key-file=accounts.key")
            .arg("--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
            .arg("--tls-cert-file")
            .arg(&authority.certificate)
            .arg("--tls-private-key-file")
            .arg(&authority.key)
            .arg("--kubelet-client-certificate")
            .arg(&authority.certificate)
            .arg("--kubelet-client-key")
            .arg(&authority.key);
        let url = format!("https://127.0.0.1:{port}");
        let mut plane = Self {
            api: Api::new(Client::trusting(&authority.ca)?, &url, &token),
            kubeconfig: kubeconfig(&url, &authority.ca, &token)?,
            api_server: Process::start("kube-apiserver", command)?,
            clients: Vec::new(),
            etcd,
            url,
            authority,
            folder,
        };
        plane.until_ready()?;
        Ok(plane)
    }

    /// Adds garbage collection, namespace deletion, quotas and Jobs' pods. The collector learns of a
    /// later CRD only after half a minute, so install those first.
    pub fn start_controller_manager(&mut self) -> anyhow::Result<()> {
        self.start_controllers(CONTROLLERS)
    }

    fn start_controllers(&mut self, controllers: &str) -> anyhow::Result<()> {
        let (api, ca) = (self.api.clone(), format!("--root-ca-file={}", self.ca().display()));
        let limits = ["--kube-api-qps=500", "--kube-api-burst=1000"];
        let arguments = ["--controllers", controllers, &ca, "--flex-volume-plugin-dir=flex"];
        let process =
            self.start_client("kube-controller-manager", &[&arguments[..], &limits].concat())?;
        process.until_ready(|| api.get("ServiceAccount", "default/default")).map(drop)
    }

    fn start_client(&mut self, program: &str, arguments: &[&str]) -> anyhow::Result<&mut Process> {
        let mut command = Process::command(programs::pinned(program)?, &self.folder);
        command.args(["--secure-port=0", "--leader-elect=false"]).args(arguments);
        command.arg("--kubeconfig").arg(&self.kubeconfig);
        Ok(self.clients.push_mut(Process::start(program, command)?))
    }

    /// The CA of the API server's certificate.
    pub fn ca(&self) -> &Path {
        &self.authority.ca
    }

    /// Kills the API server and starts it again. What is stored stays.
    pub fn restart_api_server(&mut self) -> anyhow::Result<()> {
        self.api_server.restart()?;
        self.until_ready()
    }

    /// Makes the API server lose the history of every kind that has been quiet, so that it tells
    /// their watchers that their version is too old.
    pub fn expire_watches(&mut self) -> anyhow::Result<()> {
        let ask = |arguments: &str| wait::for_ok(|| self.etcd.ask(arguments));
        // A watch may resume at the revision that was compacted to, so that must be two ahead.
        ask("put unrelated 1")?;
        let response: Value = serde_json::from_str(&ask("put unrelated 2 --write-out=json")?)?;
        ask(&format!("compaction --physical {}", response["header"]["revision"]))?;
        // The API server's own watches end, and cannot be resumed.
        self.etcd.process.restart()?;
        self.until_ready()
    }

    /// Makes an account that has the ClusterRoles in this YAML and nothing else, and returns its
    /// kubeconfig.
    pub fn account_with(&self, name: &str, cluster_roles: &str) -> anyhow::Result<PathBuf> {
        self.api.apply(&objects::new("v1", "ServiceAccount", &format!("{ACCOUNTS}/{name}")))?;
        for role in self
            .api
            .apply_yaml(cluster_roles)?
            .iter()
            .filter(|object| object["kind"] == "ClusterRole")
        {
            let role = role["metadata"]["name"].as_str().context("a role has no name")?;
            let mut binding = objects::new(
                "rbac.authorization.k8s.io/v1",
                "ClusterRoleBinding",
                &format!("{name}-{role}"),
            );
            binding["roleRef"] = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
            binding["subjects"] =
                json!([{"kind": "ServiceAccount", "namespace": ACCOUNTS, "name": name}]);
            self.api.apply(&binding)?;
        }
        self.kubeconfig_of(&format!("{ACCOUNTS}/{name}"))
    }

    /// Makes the ServiceAccount `namespace/name`, with these ClusterRoles in its namespace alone.
    pub fn tenant_account(&self, account: &str, cluster_roles: &[&str]) -> anyhow::Result<()> {
        let (namespace, name) = account.split_once('/').context("no namespace")?;
        self.api.apply(&objects::new("v1", "ServiceAccount", account))?;
        for role in cluster_roles {
            let mut binding = objects::new(
                "rbac.authorization.k8s.io/v1",
                "RoleBinding",
                &format!("{account}-{role}"),
            );
            binding["roleRef"] = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
            binding["subjects"] =
                json!([{"kind": "ServiceAccount", "namespace": namespace, "name": name}]);
            self.api.apply(&binding)?;
        }
        Ok(())
    }

    /// A kubeconfig for the ServiceAccount `namespace/name`.
    pub fn kubeconfig_of(&self, account: &str) -> anyhow::Result<PathBuf> {
        kubeconfig(&self.url, &self.authority.ca, &self.token_of(account)?)
    }

    /// A client that has the rights of the ServiceAccount `namespace/name`.
    pub fn api_of(&self, account: &str) -> anyhow::Result<Api> {
        Ok(Api::new(Client::trusting(&self.authority.ca)?, &self.url, &self.token_of(account)?))
    }

    pub fn token_of(&self, account: &str) -> anyhow::Result<String> {
        let path = self.api.path("ServiceAccount", &format!("{account}/token"))?;
        let request = json!({"spec": {"expirationSeconds": 7 * 24 * 3600}});
        let response =
            wait::for_ok(|| self.api.send("POST", &path, "application/json", &request)?.ok())?;
        let response: Value = serde_json::from_str(&response)?;
        Ok(response["status"]["token"].as_str().context("no token")?.to_owned())
    }

    /// A kubeconfig whose server refuses every connection.
    pub fn unreachable_kubeconfig() -> anyhow::Result<PathBuf> {
        kubeconfig("https://127.0.0.1:1", &Authority::new(&[])?.ca, "none")
    }

    fn until_ready(&mut self) -> anyhow::Result<()> {
        let probe = || self.api.send("GET", "/readyz", "*/*", &Value::Null)?.ok();
        self.api_server.until_ready(probe).map(drop)
    }
}

fn kubeconfig(url: &str, ca: &Path, token: &str) -> anyhow::Result<PathBuf> {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "testbed", "cluster": {"server": url, "certificate-authority": ca}}],
        "users": [{"name": "testbed", "user": {"token": token}}],
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
        "current-context": "testbed",
    });
    sandbox::file("kubeconfig", config.to_string())
}
