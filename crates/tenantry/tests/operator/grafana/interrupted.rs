//! Runs that are killed, and runs that meet.
//!
//! A write to the Secret always lies between two requests to Grafana, so a kill at each of those
//! leaves every state that a kill can.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::grafana::{Grafana, Settings};
use tenantry_testbed::{Process, Request};

use super::{SECRET, Site, api, is_mint, is_with_token};

fn kill_at(
    (site, grafana): (&Site, &Grafana),
    arguments: &str,
    is_wanted: impl Fn(&Request) -> bool + Send + Sync + 'static,
) -> Result<()> {
    let hold = grafana.hold(1, is_wanted);
    let mut run = site.start(arguments)?;
    hold.until_waiting(1)?;
    run.kill();
    Ok(())
}

/// `prepare` makes the state that the run starts from, on a blank Grafana and with no Secret.
fn kill_at_each_step(arguments: &str, prepare: fn(&Site, &Grafana) -> Result<()>) -> Result<()> {
    let (site, grafana) = Site::with_stand_in(Settings::default())?;
    let reset = || {
        grafana.wipe();
        if site.secret()?.is_some() {
            api().delete("Secret", &site.secret_name())?;
        }
        prepare(&site, &grafana)
    };
    reset()?;
    let before = grafana.requests().len();
    site.expect(0, "stored", arguments)?;
    let steps = grafana.requests().len() - before;
    assert!(steps >= 10, "{steps}");

    for step in 0..steps {
        eprintln!("killed at request {step} of {steps}");
        reset()?;
        let held = site.token().ok();
        let worked = held.as_ref().map_or(Ok(false), |token| site.admin.accepts(token))?;
        let assert_no_outage = || {
            if let Some(held) = held.as_ref().filter(|_| worked) {
                assert!(site.admin.accepts(held)?, "clients lost their token");
            }
            if let Some(new) = site.token().ok().filter(|token| Some(token) != held.as_ref()) {
                assert!(site.admin.accepts(&new)?, "a useless token was stored");
            }
            anyhow::Ok(())
        };
        let seen = AtomicUsize::new(0);
        kill_at((&site, &grafana), arguments, move |_| {
            seen.fetch_add(1, Ordering::SeqCst) == step
        })?;
        assert_no_outage()?;

        assert_ne!(Some(site.heal(arguments)?), held);
        assert_no_outage()?;
        assert_eq!(site.role()?, "Viewer");
        site.leaves_secret(0, "ok: ", "--overlap=0")?;
        let stored = site.token()?;
        let database = grafana.database();
        assert_eq!(database.tokens.iter().map(|token| &token.key).collect::<Vec<_>>(), [&stored]);
        assert_eq!(database.accounts.len(), 1);
    }
    Ok(())
}

#[test]
fn a_first_run_may_be_killed_at_each_step() -> Result<()> {
    kill_at_each_step("", |_, _| Ok(()))
}

#[test]
fn healing_a_wipe_may_be_killed_at_each_step() -> Result<()> {
    kill_at_each_step("", |site, grafana| site.heal("").map(|_| grafana.wipe()))
}

#[test]
fn a_rotation_with_a_role_to_set_and_a_token_to_revoke_may_be_killed_at_each_step() -> Result<()> {
    kill_at_each_step("--rotate-after=0", |site, grafana| {
        site.heal("")?;
        site.heal("--rotate-after=0")?;
        let mut database = grafana.database();
        database.tokens[0].is_revoked = true;
        "Admin".clone_into(&mut database.accounts[0].role);
        Ok(())
    })
}

#[test]
fn runs_that_keep_dying_make_no_pile() -> Result<()> {
    let (site, grafana) = Site::with_stand_in(Settings::default())?;
    let held = site.heal("")?;
    for _ in 0..15 {
        kill_at((&site, &grafana), "--rotate-after=0", is_mint)?;
    }
    assert!(site.count_tokens()? <= 12);
    site.heal("--rotate-after=0")?;
    assert!(site.count_tokens()? == 2 && site.admin.accepts(&held)?);
    Ok(())
}

#[track_caller]
fn assert_succeeds(mut run: Process) -> Result<()> {
    assert!(run.until_exit()?.success(), "{}", run.log());
    Ok(())
}

#[test]
fn runs_in_step_store_one_token() -> Result<()> {
    let is_search = |request: &Request| request.path.contains("/search");
    let meeting_points: [fn(&Request) -> bool; 2] = [is_search, is_mint];
    for is_wanted in meeting_points {
        let (site, grafana) = Site::with_stand_in(Settings::default())?;
        // Once with no Secret, and once with one.
        for _ in 0..2 {
            grafana.wipe();
            let hold = grafana.hold(3, is_wanted);
            let runs = [site.start("")?, site.start("")?, site.start("")?];
            hold.until_waiting(3)?;
            drop(hold);
            runs.into_iter().try_for_each(assert_succeeds)?;
            assert!(site.admin.accepts(&site.token()?)?);
            assert_eq!((site.admin.search("")?.len(), site.count_tokens()?), (1, 1));
        }
    }
    Ok(())
}

#[test]
fn a_run_that_is_overtaken_leaves_the_winner_s_token() -> Result<()> {
    // With no token stored, the first request with one is the check of the new one.
    let pauses: [fn(&Request) -> bool; 2] = [is_mint, is_with_token];
    for is_wanted in pauses {
        let (site, grafana) = Site::with_stand_in(Settings::default())?;
        site.put(SECRET, &json!({"url": "kept"}))?;
        let hold = grafana.hold(1, is_wanted);
        let slow = site.start("--timeout=1m")?;
        hold.until_waiting(1)?;
        let winners = site.heal("")?;
        drop(hold);
        assert_succeeds(slow)?;
        assert_eq!((site.token()?, site.count_tokens()?), (winners.clone(), 1));
        assert!(site.admin.accepts(&winners)?);
    }
    Ok(())
}
