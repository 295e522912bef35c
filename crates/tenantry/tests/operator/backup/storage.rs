//! What tenants keep in the bucket, on their statements.

use anyhow::Result;
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{Operator, wait};

use super::{BUCKET, Bed};
use crate::ledger::Ledger;

#[test]
fn a_tenant_pays_for_all_under_its_prefixes_and_its_successor_does_not() -> Result<()> {
    let (bed, ledger) = (Bed::start()?, Ledger::file()?);
    let roles = [Operator::role("backup")?, Operator::role("meter")?].join("\n---\n");
    let _operator = bed.operator_as(
        "both",
        &roles,
        &["--enable=meter", "--bucket-poll-interval=1s", "--ledger", &ledger.0],
    )?;
    bed.tenant("shop")?;
    bed.back_up("shop/first", "plain")?;
    bed.weed.upload(&format!("{BUCKET}/data/shop/logs"), 5000)?;
    bed.weed.upload(&format!("{BUCKET}/nobody/else"), 7)?;
    let mut stored = 0;
    for key in bed.stored()?.iter().filter(|key| key.contains("shop/")) {
        stored += bed.weed.read(&format!("{BUCKET}/{key}"))?.len();
    }

    let last_second = || {
        let rows = ledger.last_second()?["rows"].take();
        anyhow::Ok(
            items(&rows)
                .map(|row| ["tenant", "resource", "exact"].map(|field| text(&row[field])).join(" "))
                .collect::<Vec<_>>(),
        )
    };
    wait::for_value([format!("shop backup-storage-bytes {stored}")], last_second)?;
    bed.remake("shop")?;
    wait::for_value(Vec::<String>::new(), last_second)
}
