//! The page, in a real browser.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::json::text;
use tenantry_testbed::{Browser, Tab, databases, objects, sandbox, wait};

use super::{platform, rule, serve_with_usage, status};

const MARKUP: &str = "<img src=//other.example/x id=injected>";
/// Whether nothing is wider than the window.
const FITS: &str = "[...document.querySelectorAll('body *:not(thead, thead *)')].every(it => it.getBoundingClientRect().right <= screen.width)";

fn words(tab: &mut Tab) -> Result<String> {
    Ok(text(&tab.evaluate("document.body.innerText")?).to_owned())
}

/// Presses Tab until the focus is on these words, which must then be marked, and Enter.
fn follow(tab: &mut Tab, words: &str) -> Result<()> {
    for _ in 0..10 {
        tab.press_tab()?;
        if tab.evaluate("document.activeElement.innerText")? == words {
            assert_eq!(
                tab.evaluate("getComputedStyle(document.activeElement).outlineWidth")?,
                "3px"
            );
            return tab.press_enter();
        }
    }
    anyhow::bail!("the keyboard does not reach {words}")
}

#[test]
fn by_keyboard_at_both_sizes_in_light_and_dark() -> Result<()> {
    let Some(browser) = Browser::find_or_skip() else { return Ok(()) };
    let plane = platform()?;
    plane.api.create(&rule("shut/alerts", MARKUP, "up > 1 < 0"))?;
    let marked = json!({"spec": {"applicationRef": {"name": MARKUP.repeat(4)}}});
    plane.api.create(&objects::merged(databases::backup("shut/shop", 9), &marked))?;
    let (_operator, url, ledger) = serve_with_usage(&plane)?;

    for (size, is_dark, background) in
        [((1280, 800), false, "rgb(246, 247, 249)"), ((360, 740), true, "rgb(18, 21, 27)")]
    {
        let tab = &mut browser.tab(size, is_dark)?;
        tab.open(&url)?;
        for (token, expected) in
            [("wrong", "does not accept"), (&plane.token_of("shut/user")?, "1 failing")]
        {
            wait::for_value("token", || tab.evaluate("document.activeElement.id"))?;
            tab.type_text(token)?;
            tab.press_enter()?;
            assert!(words(tab)?.contains(expected), "{}", words(tab)?);
        }
        assert_eq!(tab.evaluate("[document.cookie, location.search]")?, json!(["", ""]));
        assert_eq!(tab.evaluate("getComputedStyle(document.body).backgroundColor")?, background);
        assert_eq!(tab.evaluate(FITS)?, true);

        follow(tab, "shut")?;
        let page = words(tab)?;
        assert!(page.contains("cuts it off from store") && page.contains(MARKUP), "{page}");
        let drawn = "['.timeline circle', '.days .measured', 'img, script'].map(it => [...document.querySelectorAll(it)].some(it => it.getBoundingClientRect().width > 2))";
        assert_eq!(tab.evaluate(drawn)?, json!([true, true, false]));
        assert_eq!(tab.evaluate(FITS)?, true);

        follow(tab, "The statement")?;
        assert!(words(tab)?.contains("core-hours"));
        tab.open(&url)?;
        follow(tab, "Sign out")?;
        assert!(words(tab)?.contains("Sign in"));
        assert_eq!(tab.complaints(), [""; 0]);
        assert!(
            tab.requests().iter().all(|it| it.starts_with(&url) || *it == "data:,"),
            "{:?}",
            tab.requests()
        );

        let file = sandbox::file(
            "status.html",
            status(&plane.kubeconfig, &format!("-A --format=html --ledger={ledger}"))?.1,
        )?;
        let tab = &mut browser.tab(size, is_dark)?;
        tab.open(&format!("file://{}", file.display()))?;
        let sections = "[...document.querySelectorAll('table a')].map(it => document.querySelector(it.hash).id)";
        assert_eq!(tab.evaluate(sections)?, json!(["bare", "shut", "open"]));
        assert_eq!(tab.evaluate("getComputedStyle(document.body).backgroundColor")?, background);
        assert_eq!(tab.evaluate(FITS)?, true);
        assert_eq!(
            (tab.complaints().len(), tab.requests().iter().filter(|it| **it != "data:,").count()),
            (0, 1)
        );
    }
    Ok(())
}
