//! Ledgers of schema 1, as the release's operator wrote them.

use std::fs;

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{ControlPlane, Operator, Postgres, objects, sandbox, wait};

use crate::{Facts, Run, binary, ensure_kept, json_fields, leaves, released, text_of};

/// Both ledgers were being written from before its start until after its end.
pub(crate) const PERIOD: &str = "--from 2026-12-29T16:56:46Z --to 2026-12-29T16:57:11Z";

fn usage(ledger: &str, arguments: &str) -> Result<Run> {
    Run::new(&format!("usage {arguments}"), &[("TENANTRY_LEDGER", ledger)])
}

/// Every figure of the period's statements, and the shape of each format.
fn statements(ledger: &str) -> Result<Facts> {
    let priced = format!("{PERIOD} --prices prices.yaml --decimals 9");
    let mut facts = Facts::new();
    for grouping in ["--by tenant", "--by workload", "--roll-up tenant-acme"] {
        let statement =
            usage(ledger, &format!("{priced} {grouping} --format json"))?.ok()?.json()?;
        facts.insert(format!("{grouping} has {} rows", items(&statement["rows"]).count()));
        for row in items(&statement["rows"]) {
            let key = ["tenant", "workload", "resource"].map(|field| text(&row[field])).join("/");
            let figures = ["exact", "quantity", "measured", "held", "unknown_seconds", "cost"];
            let figures = figures.map(|field| format!("{field}={}", row[field])).join(" ");
            facts.insert(format!("{grouping} {key} {figures}"));
        }
        for field in ["gaps", "period", "tenants", "total", "complete"] {
            let found = leaves(&format!("{grouping} {field}"), &statement[field]).into_iter();
            facts.extend(found.map(|(path, value)| format!("{path} = {value}")));
        }
        if grouping == "--by workload" {
            facts.extend(json_fields("json", &statement));
        }
    }
    for format in ["csv", "focus"] {
        let sheet = usage(ledger, &format!("{priced} --format {format}"))?.stdout;
        let header = sheet.lines().next().unwrap_or_default();
        facts.extend(header.split(',').map(|column| format!("{format} has the column {column}")));
    }
    for format in ["table", "html", "focus"] {
        let run = usage(ledger, &format!("{PERIOD} --prices cpu-price.yaml --format {format}"))?;
        facts.insert(format!("{format} with unpriced rows exits {}", run.code));
    }
    Ok(facts)
}

#[test]
fn statements_keep_their_figures_before_and_after_an_upgrade() -> Result<()> {
    let written = fs::read(released("stored/ledger.db"))?;
    let file = sandbox::file("ledger.db", &written)?;
    let postgres = Postgres::start()?;
    let url = postgres.create_database("ledger")?;
    postgres.sql("ledger", &fs::read_to_string(released("stored/ledger.sql"))?)?;
    let ledgers = [("ledger-sqlite", text_of(&file)?), ("ledger-postgresql", &url)];

    for (list, ledger) in ledgers {
        ensure_kept(list, &statements(ledger)?)?;
    }
    assert!(fs::read(&file)? == written, "`usage` wrote to the ledger");

    let plane = ControlPlane::start()?;
    plane.api.create(&objects::namespace("tenant-new", &json!({})))?;
    plane.api.create(&objects::ready_pod("tenant-new/web", "web", &json!({"cpu": "1"})))?;
    let account = plane.account_with("meter", &Operator::role("meter")?)?;
    for (list, ledger) in ledgers {
        let arguments = ["--enable=meter", "--write-workloads=false", "--ledger", ledger];
        let mut operator = Operator::spawn(&binary(), &account, &arguments, &[])?;
        wait::for_ok(|| usage(ledger, "--tenant tenant-new")?.ok())?;
        assert_eq!(operator.terminate()?.code(), Some(0));
        ensure_kept(list, &statements(ledger)?)?;
    }
    Ok(())
}
