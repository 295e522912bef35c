//! Grafanas that are set up in other ways.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::grafana::Settings;
use tenantry_testbed::{Authority, sandbox};

use super::{SECRET, Site, flag};

#[test]
fn a_working_token_costs_no_write_whoever_stored_it() -> Result<()> {
    let (site, grafana) = Site::with_stand_in(Settings::default())?;
    site.heal("")?;
    for token in [site.token()?, site.admin.create_token(&site.account, "by hand")?] {
        site.put(SECRET, &json!({"token": token}))?;
        let writes = grafana.writes();
        site.leaves_secret(0, "nothing was changed", "--overlap=0")?;
        assert_eq!(grafana.writes(), writes);
    }
    Ok(())
}

#[test]
fn a_wipe_is_healed_though_a_stranger_has_the_old_ids() -> Result<()> {
    for (anonymous, has_no_account_profiles) in [(false, false), (true, false), (true, true)] {
        let settings = Settings { anonymous, has_no_account_profiles, ..Settings::default() };
        let (site, grafana) = Site::with_stand_in(settings)?;
        let old = site.heal("")?;
        site.leaves_secret(0, "nothing was changed", "")?;
        grafana.wipe();
        site.admin.create_account("stranger", "Admin")?;
        let strangers = site.admin.create_token("stranger", "first")?;
        let status = site.admin.status_with(&old, "GET", "/api/org")?;
        assert_eq!(status, if anonymous { 200 } else { 401 });

        assert_ne!(site.heal("--overlap=0")?, old);
        assert!(site.admin.accepts(&strangers)?);
        assert_eq!(site.admin.account("stranger")?["role"], "Admin");
        site.put(SECRET, &json!({"token": strangers}))?;
        assert_ne!(site.heal("")?, strangers);
    }
    Ok(())
}

#[test]
fn another_organisation_s_account_of_the_same_name_is_left_alone() -> Result<()> {
    let (site, grafana) = Site::with_stand_in(Settings::default())?;
    site.admin.create_account(&site.account, "Admin")?;
    site.leaves_secret(1, "must be an Admin of the organisation", "--org-id=7")?;
    grafana.database().organisations.push(7);
    site.heal("--org-id=7")?;
    let database = grafana.database();
    let accounts: Vec<_> =
        database.accounts.iter().map(|account| (account.org_id, &*account.role)).collect();
    assert_eq!(accounts, [(1, "Admin"), (7, "Viewer")]);
    assert_eq!(database.tokens[0].account, database.accounts[1].id);
    Ok(())
}

#[test]
fn a_sub_path_is_kept_and_a_private_ca_must_be_named() -> Result<()> {
    let authority = Authority::new(&[])?;
    let settings =
        Settings { tls: Some(authority.clone()), sub_path: "/grafana", ..Settings::default() };
    let (mut site, grafana) = Site::with_stand_in(settings)?;
    site.leaves_secret(1, "certificate", &flag("ca-file", &Authority::new(&[])?.ca))?;
    assert!(grafana.requests().is_empty(), "the password went to a server that is not trusted");

    let pem = format!("\u{feff}{}", std::fs::read_to_string(&authority.ca)?.replace('\n', "\r\n"));
    let utf_16: Vec<u8> = pem.encode_utf16().flat_map(u16::to_le_bytes).collect();
    site.heal(&flag("ca-file", &sandbox::file("ca.crt", utf_16)?))?;

    site.admin.url = site.admin.url.replace("/grafana", "");
    site.leaves_secret(1, "check the scheme and sub-path", &flag("ca-file", &authority.ca))
}

#[test]
fn a_required_lifetime_is_explained() -> Result<()> {
    let settings = Settings { max_token_lifetime: Some(86_400), ..Settings::default() };
    let (site, grafana) = Site::with_stand_in(settings)?;
    site.leaves_secret(1, "it may require a lifetime (--token-lifetime", "")?;
    site.leaves_secret(1, "above its limit", "--token-lifetime=25h")?;
    site.heal("--token-lifetime=1d")?;
    let token = grafana.database().tokens[0].clone();
    assert_eq!(token.expiration.map(|end| end.duration_since(token.created).as_hours()), Some(24));
    Ok(())
}

#[test]
fn an_account_with_any_name_is_found_on_the_last_page() -> Result<()> {
    let (mut site, grafana) =
        Site::with_stand_in(Settings { page_size: Some(2), ..Settings::default() })?;
    site.account = "räp&page=1 #100%_\"x\"".to_owned();
    for number in 0..6 {
        site.admin.create_account(&format!("{number} {}", site.account), "Viewer")?;
    }
    let id = site.admin.create_account(&site.account, "Viewer")?;
    site.heal("")?;
    let database = grafana.database();
    assert_eq!((database.accounts.len(), database.tokens[0].account), (7, id));
    Ok(())
}

#[test]
fn the_account_s_name_is_sent_with_its_role() -> Result<()> {
    let (site, grafana) = Site::with_stand_in(Settings::default())?;
    site.heal("")?;
    site.heal("--role=Editor")?;
    let updates = grafana.requests().into_iter().filter(|request| request.method == "PATCH");
    let bodies = updates.map(|request| serde_json::from_slice(&request.body));
    let bodies: Vec<serde_json::Value> = bodies.collect::<Result<_, _>>()?;
    assert_eq!(bodies, [json!({"name": site.account, "role": "Editor"})]);
    Ok(())
}
