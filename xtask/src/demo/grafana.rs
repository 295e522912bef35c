//! A Grafana forgets its service accounts, and its clients get a working token again.

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tenantry_testbed::grafana::{ADMIN_PASSWORD, ADMIN_USER, Grafana, Settings};
use tenantry_testbed::{Process, objects, sandbox, wait};

use super::platform::{Platform, TENANTS};
use super::print::heading;
use crate::progress::step;

const NAMESPACE: &str = TENANTS[0];
const ACCOUNT: &str = "reports";
const SECRET: &str = "grafana-token";

pub(super) fn run(demo: &Platform) -> anyhow::Result<()> {
    heading("Grafana (a stand-in for its API, not a real Grafana)");
    let grafana = Grafana::start(Settings::default())?;
    let client = || client_status(demo, &grafana);
    let wipe = || {
        grafana.wipe();
        println!(
            "Grafana restarts with an empty database. A client now gets HTTP {}.\n",
            client()?
        );
        anyhow::Ok(())
    };
    run_once(demo, &grafana)?;
    run_once(demo, &grafana)?;
    wipe()?;
    run_once(demo, &grafana)?;
    println!("The client gets HTTP {} again.\n", client()?);

    wipe()?;
    let _operator = demo.operator("grafana", &[])?;
    step("declare a GrafanaToken, and wait for the operator to do the same", || {
        declare(demo, &grafana)?;
        wait::for_value(200, client)
    })?;
    println!("\nThe client gets HTTP {} again.", client()?);
    // The stand-in ends with this function.
    demo.plane.api.delete("GrafanaToken", ACCOUNT)
}

fn run_once(demo: &Platform, grafana: &Grafana) -> anyhow::Result<()> {
    let arguments = format!(
        "grafana-token --url {} --account {ACCOUNT} --secret {NAMESPACE}/{SECRET}",
        grafana.url()
    );
    let said = Process::output(
        Process::command(&demo.tenantry, &sandbox::folder("grafana-token")?)
            .args(arguments.split(' '))
            .env("KUBECONFIG", &demo.plane.kubeconfig)
            .envs([("GRAFANA_ADMIN_USER", ADMIN_USER), ("GRAFANA_ADMIN_PASSWORD", ADMIN_PASSWORD)]),
    )?;
    ensure!(client_status(demo, grafana)? == 200, "the token does not work:\n{said}");
    println!("  $ tenantry {arguments}\n  {}\n", said.trim_end().replace('\n', "\n  "));
    Ok(())
}

fn declare(demo: &Platform, grafana: &Grafana) -> anyhow::Result<()> {
    let login = json!({"stringData": {"admin-user": ADMIN_USER, "admin-password": ADMIN_PASSWORD}});
    let secret = objects::new("v1", "Secret", &format!("{NAMESPACE}/grafana"));
    demo.plane.api.create(&objects::merged(secret, &login))?;
    let spec = json!({"spec": {
        "url": grafana.url(),
        "account": ACCOUNT,
        "adminSecretRef": {"namespace": NAMESPACE, "name": "grafana"},
        "secretRef": {"namespace": NAMESPACE, "name": SECRET},
    }});
    let object = objects::new("tenantry.io/v1alpha1", "GrafanaToken", ACCOUNT);
    demo.plane.api.create(&objects::merged(object, &spec)).map(drop)
}

/// What Grafana answers to a client that reads the Secret now.
fn client_status(demo: &Platform, grafana: &Grafana) -> anyhow::Result<u16> {
    let secret = demo.plane.api.get("Secret", &format!("{NAMESPACE}/{SECRET}"))?;
    let token = BASE64_STANDARD.decode(secret["data"]["token"].as_str().context("no token")?)?;
    grafana.admin()?.status_with(str::from_utf8(&token)?, "GET", "/api/org")
}
