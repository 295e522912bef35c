//! Closed months, and what is corrected after them.

use super::*;
use crate::{Error, Viewer, close};

on_both!(
    a_closed_month_stays_as_it_was_sent_and_the_next_corrects_it,
    a_month_that_is_not_over_or_not_complete_stays_open,
    a_ledger_of_version_1_is_closed_without_a_migration,
    a_changed_month_is_refused,
    a_month_of_version_1_belongs_to_the_namespace_that_was_made_in_it,
);

const LIST: &str = "{currency: EUR, resources: {cpu: 0.5, s3-storage-bytes: 1}}";

pub(super) fn close_month(
    ledger: &Ledger,
    name: &str,
    zone: Option<&str>,
    accepts_incomplete: bool,
) -> Result<String, Error> {
    let Request { period, now, .. } = month(name, zone);
    close(&ledger.location(), period, prices(LIST), accepts_incomplete, now)
        .map(|closed| closed.digest)
}

/// In every format and grouping.
pub(super) fn printed(ledger: &Ledger, name: &str) -> Result<Vec<String>> {
    let formats = [Format::Table, Format::Json, Format::Csv, Format::Focus, Format::Html];
    let requests = [Grouping::Tenant, Grouping::Workload].into_iter().flat_map(|grouping| {
        formats.map(|format| Request { grouping, format, ..month(name, None) })
    });
    requests.map(|request| render(&ledger.location(), request)).collect()
}

/// March is closed with ten hours held at 1 GiB. Then samples show that it was `gibibytes`.
pub(super) fn corrected(store: Store, gibibytes: u64) -> Result<(Ledger, Vec<String>)> {
    let mut ledger = store.ledger()?;
    ledger.tell(0, namespace("shop", "uid", 0, ""))?;
    ledger.see(0, pod("web", 0, 1))?;
    ledger.see(0, bucket(Reading::Measured(GIB)))?;
    ledger.see(30 * DAY, bucket(Reading::Held(GIB)))?;
    ledger.see(30 * DAY + 10 * HOUR, bucket(Reading::Measured(GIB)))?;
    ledger.watch_until(32 * DAY)?;
    close_month(&ledger, "2026-03", None, true)?;
    let sent = printed(&ledger, "2026-03")?;

    fill_back(&mut ledger, gibibytes)?;
    ledger.tell(33 * DAY, namespace("shop", "uid", 0, "another"))?;
    ledger.watch_until(100 * DAY)?;
    Ok((ledger, sent))
}

/// Samples show what a held size was.
fn fill_back(ledger: &mut Ledger, gibibytes: u64) -> Result<()> {
    let range = ledger.writer.backfills(MARCH + 32 * DAY)?.pop().unwrap();
    let span = SizeSpan {
        during: range.during.clone(),
        bytes: gibibytes << 30,
        provenance: Provenance::Measured,
    };
    Ok(ledger.tell(32 * DAY, Event::Samples(range.into(), Some(vec![span])))?)
}

fn a_closed_month_stays_as_it_was_sent_and_the_next_corrects_it(store: Store) -> Result<()> {
    let (ledger, sent) = corrected(store, 4)?;
    assert_eq!(printed(&ledger, "2026-03")?, sent);
    let dearer = || Some(prices(&LIST.replace(": 1}", ": 2}")));
    let march = ledger.json(Request { prices: dearer(), ..month("2026-03", None) })?;
    assert_eq!((&march["closed"], &march["total"]["cost"]), (&true.into(), &"1116.00".into()));

    let rows = |name| {
        let statement = ledger.json(Request { prices: dearer(), ..month(name, None) })?;
        anyhow::Ok(pick(&statement["rows"], &["resource", "quantity", "cost", "correction"]))
    };
    assert_eq!(
        rows("2026-04")?,
        [
            "cpu 720.00 360.00 null",
            "s3-storage-bytes 720.00 1440.00 null",
            "s3-storage-bytes 30.00 30.00 2026-03"
        ]
    );
    let focus = render(
        &ledger.location(),
        Request { prices: dearer(), format: Format::Focus, ..month("2026-04", None) },
    )?;
    assert_eq!(focus.matches(",Correction,").count(), 1, "{focus}");

    close_month(&ledger, "2026-04", None, true)?;
    assert_eq!(rows("2026-04")?[2], "s3-storage-bytes 30.00 30.00 2026-03");
    assert_eq!(rows("2026-05")?.len(), 2, "it is corrected once");
    assert!(matches!(
        close_month(&ledger, "2026-03", None, true),
        Err(Error::AlreadyClosed { .. })
    ));
    Ok(())
}

fn a_month_that_is_not_over_or_not_complete_stays_open(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    ledger.see(0, pod("web", 0, 1))?;
    ledger.watch_until(35 * DAY)?;
    ledger.restart(36 * DAY, &[pod("web", 0, 1)])?;
    ledger.watch_until(150 * DAY)?;
    assert!(matches!(close_month(&ledger, "2026-07", None, true), Err(Error::NotOver(_))));
    assert!(matches!(close_month(&ledger, "2026-04", None, false), Err(Error::Incomplete { .. })));
    assert_eq!(ledger.json(month("2026-04", None))?["closed"], false);

    close_month(&ledger, "2026-05", Some("Asia/Tokyo"), false)?;
    let may = ledger.json(month("2026-05", None))?;
    assert_eq!(
        (&may["period"]["from"], &may["complete"]),
        (&"2026-04-30T15:00:00Z".into(), &true.into())
    );
    // The writer has kept the ledger.
    Ok(ledger.watch_until(151 * DAY)?)
}

fn a_ledger_of_version_1_is_closed_without_a_migration(store: Store) -> Result<()> {
    let mut ledger = store.version_1()?;
    let open = ledger.json(Request {
        prices: Some(prices(LIST)),
        grouping: Grouping::Workload,
        ..month("2026-03", None)
    })?;
    close_month(&ledger, "2026-03", None, true)?;
    assert_eq!(ledger.count("SELECT version FROM tenantry_ledger")?, 1);
    assert_eq!(
        ledger.json(Request { grouping: Grouping::Workload, ..month("2026-03", None) })?["rows"],
        open["rows"]
    );

    let sent = printed(&ledger, "2026-03")?;
    ledger.list(40 * DAY, &[])?;
    ledger.tell(40 * DAY, namespace("tenant-acme", "uid", -99 * DAY, "tenant-root"))?;
    assert_eq!(printed(&ledger, "2026-03")?, sent);
    let april = ledger.json(Request { prices: Some(prices(LIST)), ..month("2026-04", None) })?;
    assert!(pick(&april["rows"], &["correction"]).iter().all(|month| month == "null"), "{april}");
    Ok(())
}

fn a_changed_month_is_refused(store: Store) -> Result<()> {
    for change in [
        "statement = REPLACE(statement, 'cpu: 0.5', 'cpu: 0.4')",
        "started = started + 1",
        "zone = 'Asia/Tokyo'",
    ] {
        let (ledger, _) = corrected(store, 1)?;
        ledger.count(&format!("UPDATE closed_months SET {change} RETURNING 1"))?;
        let error = ledger.json(month("2026-03", None)).unwrap_err().to_string();
        assert!(error.contains("does not match its digest"), "{error}");
    }
    Ok(())
}

fn a_month_of_version_1_belongs_to_the_namespace_that_was_made_in_it(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    ledger.count("INSERT INTO namespaces VALUES ('shop', 0, '', '') RETURNING 1")?;
    let photos = |reading| ObjectState { created: MARCH + DAY, ..bucket(reading) };
    ledger.see(DAY, photos(Reading::Measured(GIB)))?;
    ledger.see(30 * DAY, photos(Reading::Held(GIB)))?;
    ledger.see(30 * DAY + HOUR, photos(Reading::Measured(GIB)))?;
    ledger.watch_until(32 * DAY)?;
    close_month(&ledger, "2026-03", None, true)?;
    ledger.tell(32 * DAY, namespace("shop", "uid", DAY, ""))?;
    fill_back(&mut ledger, 2)?;

    let april = ledger.json(Request { prices: Some(prices(LIST)), ..month("2026-04", None) })?;
    assert_eq!(pick(&april["rows"], &["tenant_uid", "correction"]), ["uid null", "uid 2026-03"]);
    let viewer = Some(Viewer { uid: "uid".to_owned(), created: MARCH + DAY });
    let own = Request { viewer, tenants: vec!["shop".to_owned()], ..month("2026-03", None) };
    assert_eq!(pick(&ledger.json(own)?["rows"], &["quantity"]), ["720.00"]);
    Ok(())
}

#[test]
fn a_correction_has_the_price_of_the_time_that_it_corrects() -> Result<()> {
    let list = || {
        prices(
            "{currency: EUR, resources: {s3-storage-bytes: 1}, changes: [{from: 2026-03-16, resources: {s3-storage-bytes: 9}}]}",
        )
    };
    let mut ledger = Store::Sqlite.ledger()?;
    ledger.see(0, bucket(Reading::Measured(GIB)))?;
    ledger.see(10 * DAY, bucket(Reading::Held(GIB)))?;
    ledger.see(10 * DAY + 10 * HOUR, bucket(Reading::Measured(GIB)))?;
    ledger.watch_until(32 * DAY)?;
    let Request { period, now, .. } = month("2026-03", None);
    close(&ledger.location(), period, list(), true, now)?;
    fill_back(&mut ledger, 4)?;
    let april = Request { prices: Some(list()), format: Format::Table, ..month("2026-04", None) };
    let table = render(&ledger.location(), april)?;
    let correction = table.lines().find_map(|line| line.split_once("correction of 2026-03"));
    let cells: Vec<_> = correction.unwrap().1.split_whitespace().collect();
    assert_eq!(cells, ["30.00", "GiB-hours", "-10.00", "1", "30.00"]);
    Ok(())
}

#[test]
fn a_month_is_not_closed_with_terms_that_miss_their_tenant() -> Result<()> {
    let mut ledger = Store::Sqlite.ledger()?;
    ledger.see(0, ObjectState { tenant: "tenant-acme".into(), ..pod("web", 0, 1) })?;
    ledger.watch_until(32 * DAY)?;
    let close_for = |tenant: &str| {
        let list = format!(
            "{{currency: EUR, resources: {{cpu: 1}}, tenants: {{{tenant}: {{included: {{cpu: 9}}}}}}}}"
        );
        let Request { period, now, .. } = month("2026-03", None);
        close(&ledger.location(), period, prices(&list), false, now)
    };
    let error = close_for("acme").unwrap_err().to_string();
    assert!(error.contains("did you mean `tenant-acme`?"), "{error}");
    assert_eq!(close_for("tenant-to-come")?.total, "744.00 EUR");
    Ok(())
}
