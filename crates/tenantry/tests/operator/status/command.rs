//! The command, under an administrator's role and under a tenant's.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{ControlPlane, MetricsStore, Operator, databases, objects, sandbox, wait};

use super::{platform, rule, serve_with_usage, status, status_json, verdicts};
use crate::bed;

#[test]
fn the_worst_come_first_with_what_to_do_and_no_operator_has_to_run() -> Result<()> {
    let plane = platform()?;
    let (api, account) = (&plane.api, plane.account_with("check", &Operator::role("check")?)?);
    let overview = status_json(&account, "-A")?;
    assert_eq!(verdicts(&overview), ["bare failing NoPlan", "shut failing CutOff", "open ok"]);
    let shop = &overview["tenants"][2]["applications"][0];
    assert_eq!(
        (text(&shop["protection"]), &shop["last_drill"]["seconds"]),
        ("protected", &json!(41))
    );
    for (name, arguments, code) in
        [("all", "-A", 1), ("one", "-n shut", 1), ("healthy", "-n open", 0)]
    {
        let (exit, table) = status(&account, arguments)?;
        assert_eq!(exit, code, "{table}");
        insta::assert_snapshot!(name, table);
    }

    for (name, reason) in [("hidden-store", "NothingFound"), ("opne", "NoSuchNamespace")] {
        assert_eq!(
            verdicts(&status_json(&account, &format!("-n {name}"))?),
            [format!("{name} unknown {reason}")]
        );
    }
    api.create(&databases::plan("bare/orders"))?;
    assert_eq!(verdicts(&status_json(&account, "-n bare")?), ["bare unknown AwaitsBackup"]);
    api.create(&databases::backup("bare/orders", 2))?;
    assert_eq!(verdicts(&status_json(&account, "-n bare")?), ["bare failing BackupOverdue"]);
    api.create(&databases::backup("bare/orders", 0))?;
    api.delete("NetworkPolicy", "shut/isolate")?;
    let opted_out = json!({"metadata": {"annotations": {"tenantry.io/no-backup": "a cache"}}});
    api.create(&objects::merged(databases::database("bare/scratch"), &opted_out))?;
    assert_eq!(status(&account, "-A")?.0, 0);

    // Without the operator, no pod has tried.
    api.patch("SharedService", "store", &json!({"spec": {"probe": {"protocol": "tcp"}}}))?;
    assert_eq!(verdicts(&status_json(&account, "-n open")?), ["open unknown PathUntested"]);
    Ok(())
}

#[test]
fn what_cannot_be_read_is_unknown() -> Result<()> {
    let plane = platform()?;
    let own = status_json(&plane.kubeconfig_of("open/user")?, "-n open")?;
    let tenant = &own["tenants"][0];
    assert_eq!(tenant["state"], "unknown");
    assert!(items(&tenant["reasons"]).all(|reason| reason["reason"] == "Forbidden"), "{own}");
    assert_eq!(items(&tenant["applications"][0]["backups"]).count(), 3);

    plane.api.patch(
        "Plan",
        "open/shop",
        &json!({"metadata": {"annotations": {"tenantry.io/suspend": "true"}}}),
    )?;
    let own = status_json(&plane.kubeconfig_of("open/user")?, "-n open")?;
    assert!(verdicts(&own)[0].starts_with("open failing PlanSuspended"), "{own}");
    plane.api.patch(
        "Plan",
        "open/shop",
        &json!({"metadata": {"annotations": {"tenantry.io/suspend": null}}}),
    )?;
    for arguments in ["-A", "-n bare"] {
        let (code, printed) = status(&plane.kubeconfig_of("open/user")?, arguments)?;
        assert!(
            code == 1 && printed.contains("may not list backups") && !printed.contains("orders"),
            "{printed}"
        );
    }

    for (index, (without, reason)) in [
        (", plans]", "Forbidden"),
        ("backups, ", "Forbidden"),
        ("backupclasses, ", "Forbidden"),
        ("sharedservices", "Forbidden"),
        ("workloads", "Forbidden"),
        ("prometheusrules", "Forbidden"),
        ("apps.cozystack.io", "Forbidden"),
        ("pods, ", "PathUnknown"),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("less-{index}");
        let other = without.replace(|c: char| c.is_ascii_lowercase(), "x");
        let role =
            Operator::role("check")?.replace("tenantry-check", &name).replace(without, &other);
        let account = plane.account_with(&name, &role)?;
        wait::for_value([format!("open unknown {reason}")], || {
            Ok(verdicts(&status_json(&account, "-n open")?))
        })?;
    }
    let missing = status_json(&plane.kubeconfig, "-n open --ledger=/nowhere/usage.db")?;
    assert_eq!(verdicts(&missing), ["open unknown LedgerUnreadable"]);
    assert_eq!(status(&ControlPlane::unreachable_kubeconfig()?, "-A")?.0, 2);
    Ok(())
}

#[test]
fn no_application_is_passed_over_for_its_kind() -> Result<()> {
    let plane = platform()?;
    let (api, open) = (&plane.api, || Ok(verdicts(&status_json(&plane.kubeconfig, "-n open")?)));
    for (kind, verdict) in [
        ("Qdrant", "open failing NoPlan"),
        ("Ledgerbase", "open unknown UnknownKind"),
        ("TCPBalancer", "open ok"),
    ] {
        let (version, plural) = ("apps.cozystack.io/v1alpha1", kind.to_lowercase() + "s");
        api.apply(&objects::stand_in_crd(version, kind, &plural))?;
        wait::for_ok(|| api.create(&objects::new(version, kind, "open/own")))?;
        wait::for_value([verdict], open)?;
        api.delete(kind, "open/own")?;
    }
    let of_set = json!({"apiGroup": "apps", "kind": "StatefulSet", "name": "old"});
    let backup = databases::backup("open/old", 80);
    api.create(&objects::merged(backup, &json!({"spec": {"applicationRef": of_set}})))?;
    assert_eq!(open()?, ["open unknown NoClass"]);
    Ok(())
}

#[test]
fn a_status_that_no_operator_keeps_settles_no_path() -> Result<()> {
    let plane = platform()?;
    let role =
        Operator::role("check")?.replace("ingressclasses, networkpolicies", "ingressclasses");
    let blind = plane.account_with("blind", &role)?;
    let group = |state, namespace| json!({"state": state, "reason": "Allowed", "count": 1, "namespaces": [namespace]});
    let status = json!({"tenants": [group("open", "shut"), group("blocked", "open")]});
    plane.api.set_status("SharedService", "store", &status)?;
    assert_eq!(verdicts(&status_json(&blind, "-n shut")?), ["shut unknown PathUnknown"]);
    assert_eq!(verdicts(&status_json(&plane.kubeconfig, "-n open")?), ["open unknown PathUnsure"]);
    Ok(())
}

#[test]
fn with_only_the_meter_usage_makes_a_tenant() -> Result<()> {
    let plane = ControlPlane::start()?;
    assert_eq!(status(&plane.kubeconfig, "-A")?.0, 1);
    for name in ["open", "bare", "shut"] {
        plane.api.create(&objects::namespace(name, &json!({})))?;
    }
    let (mut operator, _, ledger) = serve_with_usage(&plane)?;
    let arguments = format!("-A --ledger={ledger} --prices=prices.yaml");
    wait::for_value(["bare ok", "open ok", "shut ok"], || {
        Ok(verdicts(&status_json(&plane.kubeconfig, &arguments)?))
    })?;
    assert_eq!(
        status_json(&plane.kubeconfig, &arguments)?["tenants"][0]["usage"]["currency"],
        "EUR"
    );

    // A bucket whose size nobody knows, and then a ledger that nobody writes.
    plane.api.apply_yaml(objects::BUCKET_CLAIM_CRD)?;
    wait::for_ok(|| plane.api.create(&objects::bucket_claim("open/photos", "web", "photos")))?;
    operator.restart()?;
    let open = || {
        anyhow::Ok(
            verdicts(&status_json(&plane.kubeconfig, &format!("-n open --ledger={ledger}"))?)
                .remove(0),
        )
    };
    wait::until("the bucket is unknown", || Ok(open()?.starts_with("open unknown Unmeasured")))?;
    let stopped = status_json(&plane.kubeconfig, "-n open --ledger=march.db")?;
    assert_eq!(verdicts(&stopped), ["open unknown NothingFound LedgerStopped"]);
    Ok(())
}

#[test]
fn rules_are_judged_by_their_text_and_by_what_the_operator_found() -> Result<()> {
    let plane = platform()?;
    let (api, open) =
        (&plane.api, || anyhow::Ok(verdicts(&status_json(&plane.kubeconfig, "-n open")?)));
    api.create(&rule(
        "open/alerts",
        "Overdue",
        r#"time() - (last_run{job="a"} or vector(0)) > 60"#,
    ))?;
    assert_eq!(open()?, ["open failing BrokenRule"]);

    // Only the operator's settings find fault with this one.
    api.apply(&rule("open/alerts", "Busy", "queue_length > 10"))?;
    assert_eq!(open()?, ["open ok"]);
    let late = json!({
        "reason": "BrokenRule", "lastTimestamp": "9999-12-30T21:59:00Z", "message": "Busy: error[a]: b",
        "involvedObject": {"namespace": "open", "uid": api.get("PrometheusRule", "open/alerts")?["metadata"]["uid"]},
    });
    api.create(&objects::merged(objects::new("v1", "Event", "open/late"), &late))?;
    assert_eq!(open()?, ["open ok"]);
    let prometheus = MetricsStore::prometheus(&[])?;
    let account = plane.account_with("alerts", &Operator::role("alerts")?)?;
    let config = sandbox::file("config.yaml", "require: {labels: {team: {}}}")?;
    let arguments = [
        "--enable=alerts",
        "--prometheus",
        &prometheus.url,
        &format!("--alerts-config={}", config.display()),
    ];
    let _operator = Operator::start(bed::binary(), &account, &arguments)?;
    bed::warning(api, "open/alerts", "BrokenRule")?;
    let found =
        status_json(&plane.kubeconfig, "-n open")?["tenants"][0]["alerts"]["findings"].take();
    assert_eq!((text(&found[0]["rule"]), text(&found[0]["check"])), ("Busy", "broken-convention"));
    Ok(())
}
