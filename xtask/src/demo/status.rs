//! One tenant is cut off, one has an unprotected database, and one is healthy.

use anyhow::ensure;
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{
    Browser, Operator, Process, databases, http, sandbox, wait, workspace_root,
};

use super::platform::{Platform, TENANTS};
use super::print::heading;
use crate::progress::step;

const PAGE: &str = "target/status.html";
/// docs/status.png is a copy of it.
const PICTURE: &str = "target/status.png";

/// Returns the API, and its URL.
pub(super) fn run(demo: &Platform) -> anyhow::Result<(Operator, String)> {
    let [_, unprotected, cut_off] = TENANTS;
    heading("Status");
    step("give each tenant a database, forget one Plan, and close one path again", || set(demo))?;
    let prices = workspace_root().join("examples/usage/prices.yaml");
    let files =
        [format!("--ledger={}", demo.ledger.display()), format!("--prices={}", prices.display())];
    let status = |arguments: &str| {
        let mut command = Process::command(&demo.tenantry, &sandbox::folder("status")?);
        command
            .arg("status")
            .args(arguments.split(' '))
            .args(&files)
            .env("KUBECONFIG", &demo.plane.kubeconfig);
        anyhow::Ok(String::from_utf8(command.output()?.stdout)?)
    };
    let reasons = || {
        let overview: Value = serde_json::from_str(&status("-A --format json")?)?;
        let own = items(&overview["tenants"]).map(|tenant| {
            items(&tenant["reasons"]).map(|it| text(&it["reason"])).collect::<String>()
        });
        Ok(own.collect::<Vec<_>>())
    };
    wait::for_value(["NoPlan", "CutOff", ""], reasons)?;
    println!(
        "\nThe databases and their Backups are made up. The rest is what the parts above have left.\n"
    );
    println!("$ tenantry status -A\n{}", status("-A")?);

    let address = format!("127.0.0.1:{}", sandbox::port()?);
    demo.plane.account_with("api", &Operator::role("check")?)?;
    let api = demo.operator("api", &["--api-bind-address", &address, &files[0], &files[1]])?;
    demo.plane.tenant_account(&format!("{cut_off}/portal"), &["tenantry-tenant-view"])?;
    let bearer = format!("Bearer {}", demo.plane.token_of(&format!("{cut_off}/portal"))?);
    println!("\nWith a token of {cut_off}:\n");
    for (tenant, code, pointer) in
        [(cut_off, 200, "/reasons/0/message"), (unprotected, 403, "/message")]
    {
        let route = format!("/api/v1/tenants/{tenant}/status");
        let answer = wait::for_ok(|| {
            let answer = http::Client::plain().send(
                "GET",
                &format!("http://{address}{route}"),
                &[("Authorization", &bearer)],
                &[],
            )?;
            ensure!(answer.status == code, "{route}: {}", answer.body);
            Ok(serde_json::from_str::<Value>(&answer.body)?)
        })?;
        println!(
            "  GET {route}\n  {code} {}\n",
            answer.pointer(pointer).map(text).unwrap_or_default()
        );
    }

    std::fs::write(workspace_root().join(PAGE), status("-A --format html")?)?;
    println!("The page is in {PAGE}.");
    if let Some(browser) = Browser::find() {
        let mut tab = browser.tab((1200, 900), false)?;
        tab.open(&format!("file://{}", workspace_root().join(PAGE).display()))?;
        std::fs::write(workspace_root().join(PICTURE), tab.screenshot()?)?;
        println!("A picture of it is in {PICTURE}.");
    }
    Ok((api, format!("http://{address}")))
}

fn set(demo: &Platform) -> anyhow::Result<()> {
    let ([_, unprotected, _], api) = (TENANTS, &demo.plane.api);
    api.apply_yaml(&Operator::role("tenant-view")?)?;
    databases::install(api)?;
    for tenant in TENANTS {
        databases::protect(api, &format!("{tenant}/shop"), 14)?;
    }
    api.create(&databases::database(&format!("{unprotected}/invoices")))?;
    api.delete("NetworkPolicy", &format!("{unprotected}/isolate"))?;
    api.patch("SharedService", "store", &json!({"spec": {"open": false}}))?;
    wait::for_value(1, || Ok(api.get("SharedService", "store")?["status"]["blocked"].take()))
}
