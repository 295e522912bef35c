//! For programs. One row to a line, written as it is read.

use std::io::{self, Write};

use serde_json::json;
use tenantry_ledger::{Workload, timestamp};

use crate::resource::Resource;
use crate::statement::{self, Figures, Total};
use crate::usage::Gap;
use crate::{Error, Statement};

#[derive(serde::Serialize)]
struct Row<'a> {
    tenant: &'a str,
    tenant_uid: Option<&'a str>,
    #[serde(flatten)]
    workload: Option<&'a Workload>,
    resource: &'a str,
    unit: &'a str,
    #[serde(flatten)]
    figures: &'a Figures,
    correction: Option<&'a str>,
}

pub(super) fn json(statement: &Statement, out: &mut dyn Write) -> Result<(), Error> {
    let Statement { request, coverage, bills, .. } = statement;
    let range = |during: &std::ops::Range<i64>| json!({"from": timestamp(during.start), "to": timestamp(during.end)});
    let gap = |gap: &Gap| {
        let mut value = range(&gap.during);
        value["seconds"] = gap.seconds().into();
        value["reason"] = gap.reason().into();
        value["sources"] = gap.sources.iter().map(|source| source.name()).collect();
        value
    };
    let caveats = statement.caveats();
    let mut fields = vec![
        ("period", range(&request.period.during)),
        ("recorded", coverage.recorded.as_ref().map(range).into()),
        ("complete", caveats.is_empty().into()),
        ("closed", statement.seal.is_some().into()),
        ("caveats", caveats.into()),
        ("gaps", coverage.gaps.iter().map(gap).collect()),
        ("decimals", request.decimals.into()),
    ];
    if let Some(seal) = &statement.seal {
        fields.extend([
            ("closed_at", json!(timestamp(seal.closed_at))),
            ("digest", json!(seal.digest)),
        ]);
    }
    if let Some(prices) = &request.prices {
        let total = |total: Total| json!({"cost": total.cost, "fully_priced": total.is_whole});
        let tenants = bills.iter().map(|bill| (bill.account(), total(Total::of(&bill.lines))));
        fields.extend([
            ("currency", json!(prices.currency)),
            ("rounding", json!({"decimals": prices.decimals, "mode": prices.rounding.to_string()})),
            ("unpriced", json!(statement.unpriced())),
            ("total", total(Total::of(statement.lines()))),
            ("tenants", tenants.collect()),
        ]);
    }

    writeln!(out, "{{")?;
    fields.iter().try_for_each(|(name, value)| writeln!(out, "  \"{name}\": {value},"))?;
    write!(out, "  \"rows\": [")?;
    let mut separator = "";
    for bill in bills {
        statement.each_row(
            bill,
            |statement::Row { workload, resource, figures, corrects, .. }| {
                write!(out, "{}\n    ", std::mem::replace(&mut separator, ","))?;
                let row = Row {
                    tenant: &bill.tenant.name,
                    tenant_uid: bill.tenant.uid.as_deref(),
                    correction: corrects.map(|(month, _)| &**month),
                    workload,
                    resource,
                    unit: Resource::of(resource).unit().name,
                    figures,
                };
                Ok(serde_json::to_writer(&mut *out, &row).map_err(io::Error::from)?)
            },
        )?;
    }
    Ok(writeln!(out, "\n  ]\n}}")?)
}
