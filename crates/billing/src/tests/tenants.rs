//! Whose usage it is, when namespaces are relabelled or made again.

use super::*;
use crate::Viewer;

on_both!(a_new_parent_gets_only_what_follows, a_namespace_that_is_made_again_is_another_tenant);

fn a_new_parent_gets_only_what_follows(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    for (name, parent) in [("old", ""), ("new", ""), ("team", "old"), ("shop", "team")] {
        ledger.tell(0, namespace(name, name, 0, parent))?;
    }
    ledger.see(0, pod("web", 0, 1))?;
    ledger.tell(40 * DAY, namespace("team", "team", 0, "new"))?;
    ledger.watch_until(61 * DAY)?;
    for grouping in [Grouping::Tenant, Grouping::Workload] {
        let rows = |name| {
            let request = Request {
                roll_up: vec!["old".into(), "new".into()],
                grouping,
                ..month(name, None)
            };
            anyhow::Ok(pick(&ledger.json(request)?["rows"], &["tenant", "quantity"]))
        };
        assert_eq!(rows("2026-03")?, ["old 744.00"]);
        assert_eq!(rows("2026-04")?, ["new 504.00", "old 216.00"]);
    }
    Ok(())
}

fn a_namespace_that_is_made_again_is_another_tenant(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    ledger.tell(0, namespace("shop", "first", 0, ""))?;
    ledger.see(0, pod("earlier", 0, 1))?;
    ledger.tell(HOUR, namespace("shop", "second", HOUR, ""))?;
    // The pods' watch is a moment behind that of the namespaces.
    ledger.tell(HOUR + 2, Event::Deleted("earlier".into()))?;
    ledger.see(2 * HOUR, pod("later", 2 * HOUR, 4))?;
    ledger.watch_until(3 * HOUR)?;

    let priced =
        Request { prices: Some(prices("{currency: EUR, resources: {cpu: 1}}")), ..request(0..DAY) };
    let statement = ledger.json(priced.clone())?;
    assert_eq!(
        pick(&statement["rows"], &["tenant", "tenant_uid", "exact"]),
        ["shop first 3600", "shop second 14400"]
    );
    assert_eq!(
        [&statement["tenants"]["shop"]["cost"], &statement["tenants"]["shop/first"]["cost"]],
        ["4.00", "1.00"]
    );

    let viewer = Some(Viewer { uid: "second".into(), created: MARCH + HOUR });
    let own = render(
        &ledger.location(),
        Request { tenants: vec!["shop".into()], viewer, grouping: Grouping::Workload, ..priced },
    )?;
    assert!(own.contains("later") && !own.contains("earlier") && !own.contains("first"), "{own}");
    Ok(())
}
