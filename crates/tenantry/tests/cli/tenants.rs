//! `reach --isolation`, `reach --diff`, and what `check` finds in policies.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::workspace_root;

use crate::checkout::{Checkout, admit, fence, workload};
use crate::run_in;

fn pairs(list: &Value) -> Vec<String> {
    let pair = |item: &Value| format!("{} {}", item["from"], item["to"]).replace('"', "");
    list.as_array().into_iter().flatten().map(pair).collect()
}

fn tenant(name: &str, labels: &str, ingress: Option<&str>) -> String {
    let policy = ingress.map_or(String::new(), |ingress| fence(name, ingress));
    format!(
        "=== {name}.yaml\nkind: Namespace\nmetadata: {{name: {name}, labels: {{{labels}}}}}\n{}\n{policy}\n",
        workload(&format!("{name}/web"))
    )
}

#[test]
fn each_faulty_policy_is_blamed_and_no_healthy_one() -> Result<()> {
    let folder = workspace_root().join("crates/tenantry/tests/cases/policies");
    let (index, mut shown) = (fs::read_to_string(folder.join("index.tsv"))?, String::new());
    for row in index.lines().skip(1) {
        let [file, subject, want, _] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("a short row: {row}")
        };
        let run = run_in(&folder, &format!("check {file} --format json"), "");
        let report: Value = serde_json::from_str(&run.stdout)?;
        let findings = report["findings"].as_array().expect("a list");
        assert_eq!(
            (run.code, findings.is_empty()),
            (Some(0), want == "none"),
            "{file}: {report:#}"
        );
        for finding in findings {
            assert_eq!([&finding["class"], &finding["subject"]], [want, subject], "{file}");
            shown += &format!(
                "{file}:{} {}: {}\n",
                finding["line"], finding["check"], finding["message"]
            )
            .replace('"', "");
        }
    }
    insta::assert_snapshot!(shown);
    Ok(())
}

#[test]
fn siblings_and_cousins_leak_and_ancestors_do_not() -> Result<()> {
    let below = |parent: &str| format!("tenant.cozystack.io/{parent}: ''");
    let checkout = Checkout::plain(
        &[
            tenant("root", "", None),
            tenant("a", &below("root"), Some(&admit("b", "80"))),
            tenant(
                "a-dev",
                &below("a"),
                Some(&format!("{}, {}", admit("root", "22"), admit("b", "443"))),
            ),
            tenant("b", &below("root"), Some("")),
            tenant("kube-system", "", None),
        ]
        .concat(),
    )?;
    let answer = checkout.json("reach --isolation -f .");
    assert_eq!(pairs(&answer["open"]), ["b a", "b a-dev"]);
    assert_eq!(answer["open"][0]["through"][0]["ingress"][0]["file"], "a.yaml");
    let run = |format| checkout.run(&format!("reach --isolation -f . --format {format}"));
    assert_eq!(["text", "json", "mermaid"].map(|format| run(format).code), [Some(1); 3]);
    insta::assert_snapshot!(["text", "mermaid"].map(|format| run(format).stdout).join("\n"));
    assert_eq!(
        checkout
            .run("reach --isolation -f . --tenants !tenant.cozystack.io/a,tenant.cozystack.io/root")
            .code,
        Some(1)
    );
    assert_eq!(
        checkout.run("reach --isolation -f . --tenants tenant.cozystack.io/a").code,
        Some(0)
    );
    assert_eq!(checkout.run("reach --isolation -f . --tenants nobody").code, Some(2));
    Ok(())
}

#[test]
fn check_enforces_isolation_but_for_shared_services_and_exceptions() -> Result<()> {
    let store = fence("store", "{ports: [{port: 9000}, {port: 9100}]}");
    let checkout = Checkout::plain(
        &[
            tenant("a", "", Some("")),
            tenant("b", "", Some("")),
            tenant("store", "", None),
            format!("=== fence.yaml\n{store}"),
        ]
        .concat(),
    )?;
    let leaks = |arguments: &str| {
        let report = checkout.json(arguments);
        report["findings"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|finding| finding["subject"].clone())
            .collect::<Value>()
    };
    assert_eq!(leaks("check"), json!([]));
    assert_eq!(
        leaks("check --isolation"),
        json!(["a -> store TCP 9000,9100", "b -> store TCP 9000,9100"])
    );

    checkout.write(
        "=== shared.yaml
{kind: Service, metadata: {name: s3, namespace: store}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 9000}]}}
---
{kind: SharedService, metadata: {name: s3}, spec: {consumers: {namespaces: [a]}, endpoints: [{url: 'http://s3.store.svc'}]}}
=== .tenantry.yaml\nisolation: {allow: [{from: '*', to: store, ports: [9100]}]}",
    )?;
    assert_eq!(leaks("check"), json!(["b -> store TCP 9000"]));
    assert_eq!(pairs(&checkout.json("reach --isolation -f .")["open"]), ["b store"]);

    checkout.write("=== .tenantry.yaml\nisolation: {allow: [{from: b, to: store}, {from: a, to: store, ports: [9001-9100]}]}")?;
    assert_eq!(
        ["check", "reach --isolation -f ."].map(|command| checkout.run(command).code),
        [Some(0); 2]
    );
    checkout.write("=== calico.yaml\n{apiVersion: projectcalico.org/v3, kind: NetworkPolicy, metadata: {name: p, namespace: b}}")?;
    assert_eq!(checkout.run("reach --isolation -f .").code, Some(3));

    checkout
        .write("=== .tenantry.yaml\nisolation:\n  allow:\n  - {from: a, to: b, ports: [http]}")?;
    assert!(checkout.run("check").stderr.contains(".tenantry.yaml:3: \"http\" is not a port"));
    Ok(())
}

#[test]
fn three_hundred_open_tenants_fit_on_a_screen() -> Result<()> {
    let checkout = Checkout::plain(
        &(0..300).map(|number| tenant(&format!("t{number}"), "", None)).collect::<String>(),
    )?;
    for format in ["text", "mermaid"] {
        let run = checkout.run(&format!("reach --isolation -f . --format {format}"));
        assert!(
            run.stdout.contains("89700 pairs") && run.stdout.lines().count() < 12,
            "{}",
            run.stdout
        );
    }
    Ok(())
}

#[test]
fn a_diff_lists_what_opens_and_closes_and_says_what_it_cannot_see() -> Result<()> {
    let side = |name: &str, rule: &str| {
        [tenant("a", "", Some("")), tenant("b", "", Some(rule))]
            .concat()
            .replace("=== ", &format!("=== {name}/"))
    };
    let checkout =
        Checkout::plain(&(side("old", &admit("a", "80")) + &side("new", &admit("a", "443"))))?;
    let changes = checkout.json("reach --diff old -f new");
    assert_eq!(
        [pairs(&changes["opened"]), pairs(&changes["closed"])],
        [["a/web[Deployment] b/web[Deployment]"]; 2]
    );
    assert_eq!(
        [&changes["opened"][0]["allow"][0]["first"], &changes["closed"][0]["allow"][0]["first"]],
        [443, 80]
    );
    let run = |format| checkout.run(&format!("reach --diff old -f new --format {format}"));
    assert_eq!(["text", "json", "markdown"].map(|format| run(format).code), [Some(1); 3]);
    insta::assert_snapshot!(["text", "markdown"].map(|format| run(format).stdout).join("\n"));

    let release = |side: &str, port: u16| {
        format!(
            "=== {side}/release.yaml\n{{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {{name: r, namespace: b}}, spec: {{values: {{port: {port}}}}}}}\n"
        )
    };
    checkout
        .write(&[side("new", &admit("a", "80")), release("old", 1), release("new", 1)].concat())?;
    assert_eq!(run("text").code, Some(0));
    checkout.write(&release("new", 2))?;
    assert_eq!(["text", "json"].map(|format| run(format).code), [Some(3); 2]);
    Ok(())
}

#[test]
fn check_with_a_base_shows_the_new_findings_and_the_connections_of_each_overlay() -> Result<()> {
    let base = [workload("a/web"), workload("b/db"), fence("a", "{form: []}")].join("\n");
    let overlay = |name: &str, rule: &str| {
        format!(
            "=== overlays/{name}/kustomization.yaml\nresources: [../../base, b.yaml]\n=== overlays/{name}/b.yaml\n{}\n",
            fence("b", rule)
        )
    };
    let checkout = Checkout::of(&format!(
        "{}{}=== base/kustomization.yaml\nresources: [all.yaml]\n=== base/all.yaml\n{base}",
        overlay("dev", &admit("a", "80")),
        overlay("prod", &admit("a", "80")),
    ))?;
    checkout.commit()?;
    checkout.write(&overlay("prod", &format!("{}, {}", admit("a", "443"), admit("a", "sql"))))?;
    let report = checkout.json("check --base HEAD");
    assert_eq!(
        (report["findings"].as_array().map(Vec::len), &report["findings"][0]["check"]),
        (Some(1), &json!("unknown-named-port"))
    );
    assert_eq!(
        [pairs(&report["opened"]), pairs(&report["closed"])],
        [["a/web[Deployment] b/db[Deployment]"]; 2]
    );
    assert_eq!(report["opened"][0]["overlay"], "overlays/prod");
    let shown = |format| checkout.run(&format!("check --base HEAD --format {format}")).stdout;
    insta::assert_snapshot!(["text", "markdown"].map(shown).join("\n"));

    // With the last policy gone there is still something to say.
    checkout.git("rm -qrf overlays base/kustomization.yaml")?;
    checkout.write(&format!("=== base/all.yaml\n{}\n{}", workload("a/web"), workload("b/db")))?;
    let run = checkout.run("check --base HEAD");
    assert!(run.code == Some(0) && run.stdout.contains("Opened:"), "{}{}", run.stdout, run.stderr);
    Ok(())
}

#[test]
fn a_baseline_that_names_a_flawed_policy_by_its_file_still_excuses_it() -> Result<()> {
    let checkout = Checkout::plain(&format!("=== a.yaml\n{}", fence("a", "{form: []}")))?;
    checkout.run("check --write-baseline baseline.json");
    let stored = fs::read_to_string(checkout.root.join("baseline.json"))?;
    assert!(stored.contains(r#""subject": "a/fence""#), "{stored}");
    fs::write(checkout.root.join("baseline.json"), stored.replace("a/fence", "a.yaml"))?;
    assert_eq!(checkout.json("check --baseline baseline.json")["coverage"]["baselined"], 1);
    Ok(())
}

#[test]
fn either_end_can_be_a_whole_namespace_or_a_new_pod_with_labels() -> Result<()> {
    let rule = "{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: web}}}]}";
    let policy =
        fence("b", rule).replace("podSelector: {}", "podSelector: {matchLabels: {app: web}}");
    let checkout = Checkout::plain(&format!(
        "{}{}=== more.yaml\n{}\n{policy}",
        tenant("a", "", None),
        tenant("b", "", None),
        workload("a/job")
    ))?;
    for (question, verdict) in [
        ("a/* b/web:80", "depends"),
        ("b/* a/*:80", "allow"),
        ("a/app=web,tier=x b/*:80", "allow"),
        ("a/job b/app=web:80", "deny"),
        ("a/job b/app=new:80", "allow"),
    ] {
        assert_eq!(checkout.verdict(question), verdict, "{question}");
    }
    Ok(())
}
