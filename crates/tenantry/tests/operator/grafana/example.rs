//! The chain in `examples/grafana`. External Secrets and Reloader do not run here.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::grafana::{ADMIN_PASSWORD, ADMIN_USER, Grafana, Settings};
use tenantry_testbed::{Process, objects, programs, sandbox};

use super::{PLANE, Site, api, examples, expect, until_allowed};
use crate::bed;

/// What `kubectl kustomize` renders.
struct Chain(Vec<Value>);

impl Chain {
    fn render() -> Result<Self> {
        let mut kubectl =
            Process::command(programs::pinned("kubectl")?, &sandbox::folder("chain")?);
        Ok(Self(objects::from_yaml(&Process::output(kubectl.arg("kustomize").arg(examples()))?)?))
    }

    /// The one object of this kind, or what a JSON pointer names in it.
    #[track_caller]
    fn at(&self, kind: &str, pointer: &str) -> &Value {
        let object = self.0.iter().find(|object| object["kind"] == kind);
        object
            .and_then(|object| object.pointer(pointer))
            .unwrap_or_else(|| panic!("no {kind}{pointer}"))
    }

    #[track_caller]
    fn text(&self, kind: &str, pointer: &str) -> &str {
        self.at(kind, pointer).as_str().expect("text")
    }

    fn job(&self) -> &Value {
        self.at("CronJob", "/spec/jobTemplate/spec/template/spec")
    }

    fn arguments(&self) -> impl Iterator<Item = &str> {
        self.job()["containers"][0]["args"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    }

    fn flag(&self, name: &str) -> &str {
        self.arguments()
            .find_map(|argument| argument.strip_prefix(name)?.strip_prefix('='))
            .expect(name)
    }

    /// Applies the objects of these kinds. An unknown field is an error.
    fn apply(&self, kinds: &[&str]) -> Result<()> {
        for kind in kinds {
            let namespace = self.text(kind, "/metadata/namespace");
            api().apply(&objects::namespace(namespace, &json!({})))?;
            api().apply(self.at(kind, ""))?;
        }
        Ok(())
    }
}

#[test]
fn names_and_keys_agree_from_end_to_end() -> Result<()> {
    let chain = Chain::render()?;
    let push = |pointer| chain.text("PushSecret", pointer);
    let pull = |pointer| chain.text("ExternalSecret", pointer);
    let client = |pointer| chain.text("Deployment", pointer);
    let pushed = format!("{}/{}", push("/metadata/namespace"), push("/spec/selector/secret/name"));
    let used = chain.at("Deployment", "/spec/template/spec/containers/0/env/0/valueFrom");
    let used = |field: &str| used["secretKeyRef"][field].as_str().expect("a Secret's key");
    let links = [
        (chain.flag("--secret"), &*pushed),
        (chain.flag("--key"), push("/spec/data/0/match/secretKey")),
        (push("/spec/secretStoreRefs/0/kind"), pull("/spec/secretStoreRef/kind")),
        (push("/spec/secretStoreRefs/0/name"), pull("/spec/secretStoreRef/name")),
        (push("/spec/data/0/match/remoteRef/remoteKey"), pull("/spec/data/0/remoteRef/key")),
        (push("/spec/data/0/match/remoteRef/property"), pull("/spec/data/0/remoteRef/property")),
        (pull("/metadata/namespace"), client("/metadata/namespace")),
        (pull("/spec/target/name"), used("name")),
        (pull("/spec/data/0/secretKey"), used("key")),
        (used("name"), client("/metadata/annotations/secret.reloader.stakater.com~1reload")),
    ];
    for (number, (from, to)) in links.into_iter().enumerate() {
        assert_eq!(from, to, "link {number}");
    }

    let period = |text| tenantry_controller::duration::parse(text).map_err(anyhow::Error::msg);
    let on_the_way =
        period(push("/spec/refreshInterval"))? + period(pull("/spec/refreshInterval"))?;
    assert!(period(chain.flag("--overlap"))? > on_the_way * 2);

    let [namespace, name] =
        ["/metadata/namespace", "/metadata/name"].map(|pointer| chain.text("CronJob", pointer));
    let m = format!(
        "kube_cronjob_status_last_successful_time{{namespace={namespace:?}, cronjob={name:?}}}"
    );
    let rule = chain.text("PrometheusRule", "/spec/groups/0/rules/0/expr").replace('\n', " ");
    assert_eq!(rule.trim(), format!("absent({m}) or (time() - {m} > 3600)"));
    Ok(())
}

#[test]
fn the_cron_job_s_own_command_works_under_its_own_account() -> Result<()> {
    let (chain, grafana) = (Chain::render()?, Grafana::start(Settings::default())?);
    chain.apply(&["ServiceAccount", "Role", "RoleBinding", "CronJob", "Deployment"])?;
    let namespace = chain.text("CronJob", "/metadata/namespace");
    let account = chain.job()["serviceAccountName"].as_str().context("no account")?;
    until_allowed(namespace)?;
    let site = Site {
        namespace: namespace.to_owned(),
        account: chain.flag("--account").to_owned(),
        admin: grafana.admin()?,
        kubeconfig: PLANE.kubeconfig_of(&format!("{namespace}/{account}"))?,
    };

    let mut command = site.bare_command()?;
    command.args(chain.arguments().filter(|argument| !argument.starts_with("--url=")));
    command.args(["--url", &grafana.url()]);
    // The keys of the Secret that Grafana's Helm chart makes.
    let admin_secret = json!({"admin-user": ADMIN_USER, "admin-password": ADMIN_PASSWORD});
    for variable in chain.job()["containers"][0]["env"].as_array().context("no env")? {
        let key = variable["valueFrom"]["secretKeyRef"]["key"].as_str().context("no key")?;
        let name = variable["name"].as_str().context("no name")?;
        command.env(name, admin_secret[key].as_str().context("another key")?);
    }
    let said = expect(&mut command, 0, "stored")?;
    assert!(!said.contains("WARN"), "{said}");
    assert!(site.admin.accepts(&site.value(chain.flag("--key"))?)?);
    Ok(())
}

#[test]
fn the_real_crds_accept_it() -> Result<()> {
    let Some(reference) = tenantry_testbed::reference() else { return Ok(()) };
    for name in ["pushsecrets.external-secrets.io", "prometheusrules.monitoring.coreos.com"] {
        api().apply(&bed::real_crd(&reference, name)?)?;
    }
    let chain = Chain::render()?;
    chain.apply(&["PushSecret", "PrometheusRule"])?;
    let mistyped = json!({"spec": {"refreshIntervall": "1m"}});
    assert!(api().apply(&objects::merged(chain.at("PushSecret", "").clone(), &mistyped)).is_err());
    Ok(())
}

#[test]
fn the_alert_passes_its_promtool_tests_and_the_incident_s_rule_does_not() -> Result<()> {
    programs::promtools_or_skip()
        .iter()
        .flatten()
        .try_for_each(|promtool| test_the_alert_with(promtool))
}

fn test_the_alert_with(promtool: &std::path::Path) -> Result<()> {
    let folder = sandbox::folder("promtool")?;
    std::fs::copy(examples().join("alert.test.yaml"), folder.join("test.yaml"))?;
    let test = |rules: &Value| {
        std::fs::write(folder.join("rules.yaml"), rules.to_string())?;
        Process::output(Process::command(promtool, &folder).args(["test", "rules", "test.yaml"]))
    };
    let mut rules = Chain::render()?.at("PrometheusRule", "/spec").clone();
    test(&rules)?;
    rules["groups"][0]["rules"][0]["expr"] =
        json!("time() - (kube_cronjob_status_last_successful_time or vector(0)) > 3600");
    assert!(test(&rules).is_err_and(|error| error.to_string().contains("healthy")));
    Ok(())
}
