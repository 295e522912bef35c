//! `grafana-token` under the Role of `examples/grafana`, and `--enable grafana`.
//!
//! The API server is real. Grafana is the testbed's stand-in; the scenarios in `anywhere` also run
//! against a real one that `TENANTRY_TEST_GRAFANA` names.

mod anywhere;
mod arguments;
mod example;
mod faults;
mod interrupted;
mod operator;
mod settings;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::grafana::{Admin, Grafana, Settings};
use tenantry_testbed::{
    Api, ControlPlane, Process, Request, objects, sandbox, wait, workspace_root,
};

use crate::bed;

const SECRET: &str = "grafana-token";
/// How every token starts, and the same in base64.
const TOKEN_STARTS: [&str; 2] = ["glsa_", "Z2xzYV"];

static PLANE: LazyLock<ControlPlane> = LazyLock::new(|| ControlPlane::start().expect("a cluster"));

fn api() -> &'static Api {
    &PLANE.api
}

/// A namespace with the example's Role, and the name of a service account in some Grafana.
struct Site {
    namespace: String,
    account: String,
    admin: Admin,
    kubeconfig: PathBuf,
}

impl Site {
    fn new(admin: Admin) -> Result<Self> {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let namespace = format!("site-{}", MADE.fetch_add(1, Ordering::Relaxed));
        api().create(&objects::namespace(&namespace, &json!({})))?;
        let example = std::fs::read_to_string(examples().join("cronjob.yaml"))?;
        api().apply_yaml(&example.replace("monitoring", &namespace))?;
        until_allowed(&namespace)?;
        Ok(Self {
            kubeconfig: PLANE.kubeconfig_of(&format!("{namespace}/grafana-token"))?,
            // A real Grafana may serve several checkouts.
            account: format!("test {namespace} {}", UNIX_EPOCH.elapsed()?.as_micros()),
            namespace,
            admin,
        })
    }

    fn with_stand_in(settings: Settings) -> Result<(Self, Grafana)> {
        let grafana = Grafana::start(settings)?;
        Ok((Self::new(grafana.admin()?)?, grafana))
    }

    fn secret_name(&self) -> String {
        format!("{}/{SECRET}", self.namespace)
    }

    fn bare_command(&self) -> Result<Command> {
        let mut command = Process::command(bed::binary(), &sandbox::folder("grafana-token")?);
        command.env("KUBECONFIG", &self.kubeconfig).env("TENANTRY_LOG_LEVEL", "debug");
        Ok(command)
    }

    /// The further arguments are split at spaces.
    fn command(&self, arguments: &str) -> Result<Command> {
        let mut command = self.bare_command()?;
        command
            .args(["grafana-token", "--url", &self.admin.url, "--account", &self.account])
            .args(["--secret", &self.secret_name()])
            .args(arguments.split_whitespace())
            .env("GRAFANA_ADMIN_USER", &self.admin.user)
            .env("GRAFANA_ADMIN_PASSWORD", &self.admin.password);
        Ok(command)
    }

    fn start(&self, arguments: &str) -> Result<Process> {
        Process::start("tenantry", self.command(arguments)?)
    }

    /// Runs the command, which must leave a working token. Returns that.
    #[track_caller]
    fn heal(&self, arguments: &str) -> Result<String> {
        self.expect(0, "ok: ", arguments)?;
        let token = self.token()?;
        assert!(self.admin.accepts(&token)?, "the stored token does not work");
        Ok(token)
    }

    /// Runs the command, which must exit with `code`, say `words` and leave the Secret as it is.
    #[track_caller]
    fn leaves_secret(&self, code: i32, words: &str, arguments: &str) -> Result<()> {
        let before = self.secret()?;
        self.expect(code, words, arguments)?;
        assert_eq!(self.secret()?, before);
        Ok(())
    }

    #[track_caller]
    fn expect(&self, code: i32, words: &str, arguments: &str) -> Result<()> {
        let said = expect(&mut self.command(arguments)?, code, words)?;
        // A real Grafana's password may be a word that any message holds.
        assert!(self.admin.password.len() < 10 || !said.contains(&self.admin.password), "{said}");
        Ok(())
    }

    fn secret(&self) -> Result<Option<Value>> {
        api().find("Secret", &self.secret_name())
    }

    fn token(&self) -> Result<String> {
        self.value("token")
    }

    fn value(&self, key: &str) -> Result<String> {
        api().secret_value(&self.secret_name(), key)
    }

    /// Changes or makes a Secret, as a person would.
    fn put(&self, name: &str, values: &Value) -> Result<()> {
        let (name, patch) = (format!("{}/{name}", self.namespace), json!({"stringData": values}));
        match api().find("Secret", &name)? {
            Some(_) => api().patch("Secret", &name, &patch),
            None => api().create(&objects::merged(objects::new("v1", "Secret", &name), &patch)),
        }
        .map(drop)
    }

    fn count_tokens(&self) -> Result<usize> {
        Ok(self.admin.tokens(&self.account)?.len())
    }

    fn change_account(&self, change: &Value) -> Result<()> {
        self.admin.on_account(&self.account, "PATCH", "", change).map(drop)
    }

    fn role(&self) -> Result<Value> {
        Ok(self.admin.account(&self.account)?["role"].take())
    }
}

fn examples() -> PathBuf {
    workspace_root().join("examples/grafana")
}

/// The API server learns of a new binding through a watch.
fn until_allowed(namespace: &str) -> Result<()> {
    let review = json!({"spec": {
        "user": format!("system:serviceaccount:{namespace}:grafana-token"),
        "resourceAttributes":
            {"namespace": namespace, "verb": "get", "resource": "secrets", "name": SECRET},
    }});
    let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    wait::until("the Role is in force", || {
        let answer = api().send("POST", path, "application/json", &review)?.ok()?;
        Ok(serde_json::from_str::<Value>(&answer)?["status"]["allowed"] == true)
    })
}

/// Runs a command, which must exit with `code`, say `words` and show no token. Returns all it said.
#[track_caller]
fn expect(command: &mut Command, code: i32, words: &str) -> Result<String> {
    let output = command.output()?;
    let said = String::from_utf8([output.stdout, output.stderr].concat())?;
    assert!(output.status.code() == Some(code) && said.contains(words), "not {words:?}: {said}");
    assert_no_token(&said);
    Ok(said)
}

#[track_caller]
fn assert_no_token(text: &str) {
    assert!(!TOKEN_STARTS.iter().any(|start| text.contains(start)), "{text}");
}

fn is_mint(request: &Request) -> bool {
    request.method == "POST" && request.path.ends_with("/tokens")
}

fn is_with_token(request: &Request) -> bool {
    request.header("authorization").is_some_and(|header| header.starts_with("Bearer "))
}

fn flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}
