//! Scenarios that need nothing but Grafana's own API.

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::grafana::{Admin, Settings};
use tenantry_testbed::wait;

use super::{SECRET, Site, api};

/// Makes a test of each named `fn(&Site) -> Result<()>`.
macro_rules! on_every_grafana {
    ($($scenario:ident),+ $(,)?) => {
        mod run {$(
            #[test]
            fn $scenario() -> anyhow::Result<()> {
                super::on_every_grafana(super::$scenario)
            }
        )+}
    };
}

on_every_grafana!(
    a_first_run_stores_a_viewer_s_token_and_a_second_changes_nothing,
    an_account_is_adopted_by_its_exact_name,
    a_deleted_account_is_made_again,
    a_useless_token_is_replaced_and_other_keys_stay,
    a_replaced_token_works_until_the_overlap_ends,
    a_token_is_replaced_near_its_expiry,
    clients_of_a_deleted_secret_get_the_overlap,
    only_this_secret_s_tokens_are_revoked,
    a_drifted_role_is_set_back,
    a_disabled_account_is_left_disabled,
    a_taken_login_is_explained,
    a_dry_run_changes_nothing,
);

fn on_every_grafana(scenario: fn(&Site) -> Result<()>) -> Result<()> {
    let (site, _grafana) = Site::with_stand_in(Settings::default())?;
    scenario(&site)?;
    let Some(admin) = Admin::of_real_grafana()? else { return Ok(()) };
    eprintln!("The stand-in passed. Now against {}", admin.url);
    scenario(&Tidied(Site::new(admin)?).0)
}

/// Removes a scenario's accounts from a real Grafana, after a failure too.
struct Tidied(Site);

impl Drop for Tidied {
    fn drop(&mut self) {
        let Site { admin, account, .. } = &self.0;
        for found in admin.search(account).unwrap_or_default() {
            let _ = admin.call("DELETE", &format!("/{}", found["id"]), &Value::Null);
        }
    }
}

fn a_first_run_stores_a_viewer_s_token_and_a_second_changes_nothing(site: &Site) -> Result<()> {
    let token = site.heal("")?;
    assert_eq!(site.role()?, "Viewer");
    assert_eq!(site.admin.status_with(&token, "GET", "/api/org")?, 200);
    assert_eq!(site.admin.status_with(&token, "POST", "/api/folders")?, 403);
    site.leaves_secret(0, "nothing was changed", "")?;
    assert_eq!(site.count_tokens()?, 1);
    Ok(())
}

fn an_account_is_adopted_by_its_exact_name(site: &Site) -> Result<()> {
    let Site { admin, account, .. } = site;
    let lookalike = format!("a {account}");
    admin.create_account(&lookalike, "Admin")?;
    admin.create_account(account, "Editor")?;
    site.heal("--role=Editor")?;
    assert_eq!((admin.search(account)?.len(), site.count_tokens()?), (2, 1));
    assert_eq!(admin.account(&lookalike)?["role"], "Admin");
    assert!(admin.tokens(&lookalike)?.is_empty());
    Ok(())
}

fn a_deleted_account_is_made_again(site: &Site) -> Result<()> {
    let old = site.heal("")?;
    site.admin.on_account(&site.account, "DELETE", "", &Value::Null)?;
    assert_ne!(site.heal("")?, old);
    Ok(())
}

fn a_useless_token_is_replaced_and_other_keys_stay(site: &Site) -> Result<()> {
    let Site { admin, account, .. } = site;
    let other = format!("{account} other");
    admin.create_account(&other, "Viewer")?;
    let others_token = admin.create_token(&other, &other)?;
    for useless in ["nonsense", "", &others_token, "two\nlines"] {
        site.put(SECRET, &json!({"token": useless, "url": "kept"}))?;
        assert_ne!(site.heal("--overlap=0")?, useless);
        assert_eq!((site.value("url")?.as_str(), site.count_tokens()?), ("kept", 1));
    }
    assert!(admin.accepts(&others_token)?);

    let (revoked, id) = (site.token()?, admin.tokens(account)?[0]["id"].clone());
    admin.on_account(account, "DELETE", &format!("/tokens/{id}"), &Value::Null)?;
    assert_ne!(site.heal("")?, revoked);
    Ok(())
}

fn a_replaced_token_works_until_the_overlap_ends(site: &Site) -> Result<()> {
    let old = site.heal("--rotate-after=1h")?;
    site.leaves_secret(0, "nothing was changed", "--rotate-after=1h")?;
    assert_ne!(site.heal("--rotate-after=1ms")?, old);
    site.leaves_secret(0, "nothing was changed", "")?;
    assert!(site.admin.accepts(&old)?);
    // Nor does revoking touch the Secret, which would restart its clients again.
    site.leaves_secret(0, "revoked", "--overlap=1ms")?;
    assert!(!site.admin.accepts(&old)? && site.admin.accepts(&site.token()?)?);
    Ok(())
}

fn a_token_is_replaced_near_its_expiry(site: &Site) -> Result<()> {
    let old = site.heal("--token-lifetime=1h")?;
    site.leaves_secret(0, "nothing was changed", "--token-lifetime=1h")?;
    site.expect(0, "near its expiry", "--token-lifetime=9h --renew-before=2h")?;
    assert!(site.token()? != old && site.admin.accepts(&old)?);

    site.expect(
        0,
        "stored",
        "--token-lifetime=5s --renew-before=1ms --rotate-after=0 --overlap=0",
    )?;
    let expired = site.token()?;
    wait::until("it has expired", || Ok(!site.admin.accepts(&expired)?))?;
    assert_ne!(site.heal("")?, expired);
    assert_eq!(site.count_tokens()?, 1);
    Ok(())
}

fn clients_of_a_deleted_secret_get_the_overlap(site: &Site) -> Result<()> {
    let old = site.heal("")?;
    api().delete("Secret", &site.secret_name())?;
    assert!(site.heal("")? != old && site.admin.accepts(&old)?);
    site.heal("--overlap=0")?;
    assert!(!site.admin.accepts(&old)?);
    Ok(())
}

fn only_this_secret_s_tokens_are_revoked(site: &Site) -> Result<()> {
    let mut neighbour = Site::new(site.admin.clone())?;
    neighbour.account.clone_from(&site.account);
    let neighbours = neighbour.heal("")?;
    let by_hand = site.admin.create_token(&site.account, &site.account)?;
    site.put(SECRET, &json!({"token": by_hand}))?;
    site.expect(0, "stored", "--key=second")?;
    assert_ne!(site.heal("--rotate-after=0 --overlap=0")?, by_hand);
    site.heal("--rotate-after=0 --overlap=0")?;
    for spared in [neighbours, by_hand, site.value("second")?] {
        assert!(site.admin.accepts(&spared)?);
    }
    assert_eq!(site.count_tokens()?, 4);
    Ok(())
}

fn a_drifted_role_is_set_back(site: &Site) -> Result<()> {
    site.heal("")?;
    site.change_account(&json!({"name": site.account, "role": "Admin"}))?;
    site.leaves_secret(0, "from Admin to Viewer", "")?;
    assert_eq!(site.role()?, "Viewer");
    Ok(())
}

fn a_disabled_account_is_left_disabled(site: &Site) -> Result<()> {
    site.heal("")?;
    site.change_account(&json!({"name": site.account, "isDisabled": true}))?;
    site.leaves_secret(1, "failed: the service account is disabled", "--rotate-after=0")?;
    assert_eq!(site.admin.account(&site.account)?["isDisabled"], true);
    assert_eq!(site.count_tokens()?, 1);
    Ok(())
}

fn a_taken_login_is_explained(site: &Site) -> Result<()> {
    site.admin.create_account(&site.account.to_uppercase(), "Viewer")?;
    site.leaves_secret(1, "differs only in case", "")
}

fn a_dry_run_changes_nothing(site: &Site) -> Result<()> {
    site.leaves_secret(1, "would create the account", "--dry-run")?;
    assert!(site.admin.search(&site.account)?.is_empty());
    site.heal("")?;
    site.leaves_secret(0, "nothing was changed", "--dry-run")?;
    site.leaves_secret(1, "would store a new token", "--dry-run --rotate-after=0 --role=Admin")?;
    assert_eq!((site.role()?, site.count_tokens()?), (json!("Viewer"), 1));
    Ok(())
}
