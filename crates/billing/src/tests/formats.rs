//! The formats, before the programs that read them.

use anyhow::Context;
use tenantry_testbed::{Browser, Process, programs, workspace_root};

use super::*;

const MARKUP: &str = r#""><img id=injected src=x><script>document.title="injected"</script>"#;

/// The example, with a tenant whose names try to be more than text.
fn hostile(format: Format, grouping: Grouping) -> Result<String> {
    let mut ledger = Store::Sqlite.version_1()?;
    let description = Description {
        monitor: "\t@SUM(1)".into(),
        kind: MARKUP.into(),
        r#type: "=1+1;-1\u{1b}[2J\n+1".into(),
        labels: vec![("plan".into(), "gold".into())],
    };
    let volume = volume("v", 0, &format!("={MARKUP}"), 1);
    let volume =
        ObjectState { description: Some(description.into()), started: Some(MARCH), ..volume };
    ledger.list(40 * DAY, &[volume])?;
    let list = std::fs::read_to_string(workspace_root().join("examples/usage/prices.yaml"))?;
    let prices = Some(prices(&list.replace("replicated:", "'*':")));
    render(
        &ledger.location(),
        Request { format, grouping, prices, decimals: 6, ..request(0..31 * DAY) },
    )
}

#[test]
fn no_cell_is_a_formula_and_no_name_moves_the_cursor() -> Result<()> {
    for format in [Format::Csv, Format::Focus] {
        let text = hostile(format, Grouping::Workload)?;
        assert!(text.contains("'=1+1;'-1") && text.contains("2026-03-19T"), "{text}");
        for record in csv::Reader::from_reader(text.as_bytes()).records() {
            let record = record?;
            let mut cells = record.iter().flat_map(|cell| cell.split(';'));
            assert!(!cells.any(|cell| cell.trim().starts_with(['=', '+', '-', '@'])), "{record:?}");
        }
    }
    let table = hostile(Format::Table, Grouping::Workload)?;
    assert!(table.contains("=1+1;-1\u{fffd}[2J\u{fffd}+1"), "{table}");
    Ok(())
}

on_both!(an_interval_is_charted_on_each_of_its_days, a_large_amount_is_charted_whole);

fn a_large_amount_is_charted_whole(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    ledger.see(0, volume("large", 0, "fast", 1 << 20))?;
    ledger.tell(HOUR, Event::Deleted("large".into()))?;
    let page =
        render(&ledger.location(), Request { format: Format::Html, ..month("2026-03", None) })?;
    assert!(page.contains("2026-03-01: 1,048,576") && page.contains(">1,048,576.00<"), "{page}");
    Ok(())
}

fn an_interval_is_charted_on_each_of_its_days(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    ledger.see(2 * DAY, bucket(Reading::Held(GIB)))?;
    ledger.see(2 * DAY + HOUR, bucket(Reading::Measured(GIB)))?;
    ledger.watch_until(3 * DAY + 6 * HOUR)?;
    let page =
        render(&ledger.location(), Request { format: Format::Html, ..request(DAY..4 * DAY) })?;
    let days: Vec<_> =
        page.split("<div title=\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
    let expected = [
        "2026-03-02: no amount, with unknown time",
        "2026-03-03: 24, of it 1 held",
        "2026-03-04: 6, with a gap",
    ];
    assert_eq!(days, expected);
    Ok(())
}

#[test]
fn the_page_loads_in_a_browser_and_names_stay_text() -> Result<()> {
    let Some(browser) = Browser::find_or_skip() else { return Ok(()) };
    let page = hostile(Format::Html, Grouping::Workload)?;
    assert!(!page.contains("url(") && !page.contains("href") && !page.contains("<script"));
    let policy =
        page.lines().find(|line| line.contains("Content-Security-Policy")).context("no policy")?;
    // Without the policy, which would stop this script and hide one that was injected.
    let probe = "<script>
        const all = selector => [...document.querySelectorAll(selector)];
        const held = all('.days .held');
        document.title = [all('section').length, all('img, script').length, all('.days').at(0).children.length,
            held.length > 0 && held.every(bar => bar.offsetHeight > 5 && bar.offsetWidth > 3),
            all('.days .gap').length > 0, document.body.innerText.includes('<img id=injected'),
            getComputedStyle(document.body).backgroundColor].join(' ');
    </script>";
    let probed = sandbox::file("statement.html", page.replace(policy, "") + probe)?;
    for (is_dark, background) in [(false, "rgb(246, 247, 249)"), (true, "rgb(18, 21, 27)")] {
        assert_eq!(browser.title(&probed, is_dark)?, format!("4 1 31 true true true {background}"));
    }
    Ok(())
}

#[test]
fn focus_validator_accepts_the_file() -> Result<()> {
    let validator = programs::focus_validator()?;
    let folder = sandbox::folder("focus")?;
    // It looks for its rules below the working folder.
    let package = programs::python_prefix().join("lib/python3.12/site-packages/focus_validator");
    std::os::unix::fs::symlink(package, folder.join("focus_validator"))?;
    let failures = |text: String| -> Result<Vec<String>> {
        std::fs::write(folder.join("usage.csv"), text)?;
        let arguments =
            ["--data-file", "usage.csv", "--validate-version", "1.2", "--block-download"];
        // It exits with 0 whatever it finds.
        let report = Process::output(Process::command(&validator, &folder).args(arguments))?;
        let total =
            report.lines().find(|line| line.starts_with("Total:")).context(report.clone())?;
        let failed = report.lines().filter(|line| line.contains(": FAIL"));
        let failed: Vec<_> =
            failed.filter_map(|line| line.split([' ', ':']).nth(1)).map(str::to_owned).collect();
        assert!(total.contains(&format!("Fail: {} ", failed.len())), "{report}");
        Ok(failed)
    };
    // Two of its rules for an InvoiceId contradict each other, so one always fails.
    for grouping in [Grouping::Tenant, Grouping::Workload] {
        assert_eq!(failures(hostile(Format::Focus, grouping)?)?, ["InvoiceId-C-005-C"]);
    }
    let (ledger, _) = super::closing::corrected(Store::Sqlite, 0)?;
    let prices = Some(prices(
        "{currency: EUR, resources: {cpu: 1, s3-storage-bytes: 1}, included: {cpu: 5}}",
    ));
    let with_a_credit = render(
        &ledger.location(),
        Request { format: Format::Focus, prices, ..month("2026-04", None) },
    )?;
    assert!(with_a_credit.contains("-10.00,"), "{with_a_credit}");
    assert_eq!(failures(with_a_credit)?, ["InvoiceId-C-005-C"]);
    Ok(())
}
