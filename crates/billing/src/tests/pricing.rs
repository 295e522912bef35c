//! Prices by date and by tenant, and included amounts.

use super::*;

const LIST: &str = "
currency: EUR
resources: {cpu: 1, memory: 7}
changes:
- {from: 2026-03-16, resources: {cpu: 2}}
tenants:
  own: {resources: {cpu: 0.5}}
  free: {included: {cpu: 400}}
";

fn three_tenants() -> Result<Ledger> {
    let mut ledger = Ledger::at(&Store::Sqlite.empty()?);
    ledger.list(-DAY, &[])?;
    for tenant in ["free", "list", "own"] {
        ledger.see(-DAY, ObjectState { tenant: tenant.into(), ..pod(tenant, -DAY, 1) })?;
    }
    ledger.watch_until(70 * DAY)?;
    Ok(ledger)
}

fn costs(ledger: &Ledger, request: Request) -> Result<Vec<String>> {
    let statement = ledger.json(Request { prices: Some(prices(LIST)), ..request })?;
    Ok(pick(&statement["rows"], &["tenant", "quantity", "included", "cost"]))
}

#[test]
fn a_change_counts_from_its_day_and_a_tenant_s_price_beats_it() -> Result<()> {
    let ledger = three_tenants()?;
    // 360 hours at 1, and 384 at 2. The first 400 are the free ones.
    assert_eq!(
        costs(&ledger, month("2026-03", None))?,
        ["free 744.00 400.00 688.00", "list 744.00 null 1128.00", "own 744.00 null 372.00"]
    );
    // The day begins an hour earlier there, as does the month, which loses an hour to summer time.
    assert_eq!(
        costs(&ledger, month("2026-03", Some("Europe/Berlin")))?[1],
        "list 743.00 null 1126.00"
    );
    Ok(())
}

#[test]
fn included_units_are_free_once_in_each_month_however_it_is_cut() -> Result<()> {
    let ledger = three_tenants()?;
    let of_free = |days: Range<i64>| {
        anyhow::Ok(costs(&ledger, request(days.start * DAY..days.end * DAY))?.remove(0))
    };
    assert_eq!(of_free(0..10)?, "free 240.00 240.00 0.00");
    assert_eq!(of_free(10..31)?, "free 504.00 160.00 688.00");
    assert_eq!(of_free(0..61)?, "free 1464.00 800.00 1328.00");
    Ok(())
}

#[test]
fn a_row_says_how_much_had_each_price_and_that_some_had_none() -> Result<()> {
    let ledger = three_tenants()?;
    let late = || prices("{currency: EUR, changes: [{from: 2026-03-31, resources: {cpu: 2}}]}");
    let text = |format| {
        render(
            &ledger.location(),
            Request { prices: Some(late()), format, ..month("2026-03", None) },
        )
    };
    let table = text(Format::Table)?;
    assert!(
        table.contains(
            "none for 720.00 from 2026-03-01, 2 for 24.00 from 2026-03-31  at least 48.00"
        ),
        "{table}"
    );
    let csv = text(Format::Csv)?;
    assert!(csv.contains(",at least 48.00,") && csv.contains(r#"""quantity"":""24.00"""#), "{csv}");
    assert_eq!(text(Format::Focus)?.lines().count(), 1, "FOCUS would call 720 hours free");
    Ok(())
}
