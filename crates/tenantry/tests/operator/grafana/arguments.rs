//! Flags and the admin login.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::grafana::{ADMIN_PASSWORD, Settings};
use tenantry_testbed::{sandbox, wait};

use super::{Site, api, expect, flag};

#[test]
fn bad_input_is_named_before_any_request() -> Result<()> {
    let (mut site, grafana) = Site::with_stand_in(Settings::default())?;
    let password_file = |content: &[u8]| {
        anyhow::Ok(flag("admin-password-file", &sandbox::file("password", content)?))
    };
    for (arguments, words) in [
        ("--role=Owner", "None, Viewer, Editor or Admin"),
        ("--key=a/b", "cannot be a Secret's key"),
        ("--org-id=0", "--org-id"),
        ("--token-lifetime=500ms", "at least 1s"),
        ("--token-lifetime=1h --renew-before=1h", "shorter than the token's lifetime"),
        ("--overlap=soon", "expected a duration"),
        ("--ca-file=absent", "cannot read the CA file absent"),
        ("--admin-user-file=absent", "--admin-user-file absent"),
        (&password_file(b"\n")?, "the admin password is empty"),
        (&password_file(b"one\ntwo")?, "one line"),
        (&password_file(b"caf\xe9")?, "line 1 is not UTF-8"),
        (&password_file(&[b'x'; 5000])?, "longer than 4096 bytes"),
    ] {
        site.expect(2, words, arguments)?;
    }
    expect(site.command("")?.env_remove("GRAFANA_ADMIN_USER"), 2, "set GRAFANA_ADMIN_USER")?;
    site.admin.url = grafana.url().replace("//", &format!("//admin:{ADMIN_PASSWORD}@"));
    site.expect(2, "--url: it must hold no user or password", "")?;
    assert!(grafana.requests().is_empty());
    Ok(())
}

#[test]
fn login_files_are_read_as_people_save_them() -> Result<()> {
    let (mut site, grafana) = Site::with_stand_in(Settings::default())?;
    "pä ss:wörd".clone_into(&mut grafana.database().admin_password);
    "what the environment says".clone_into(&mut site.admin.password);
    let marked = "\u{feff}pä ss:wörd\r\n";
    let utf_16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let user = flag("admin-user-file", &sandbox::file("user", "admin\n")?);
    for content in ["pä ss:wörd".as_bytes(), marked.as_bytes(), &utf_16] {
        let password = flag("admin-password-file", &sandbox::file("password", content)?);
        site.heal(&format!("{user} {password}"))?;
    }
    Ok(())
}

#[test]
fn a_role_for_one_existing_secret_is_enough() -> Result<()> {
    let (site, _grafana) = Site::with_stand_in(Settings::default())?;
    site.put(super::SECRET, &json!({}))?;
    let role = format!("{}/grafana-token", site.namespace);
    let first_rule = api().get("Role", &role)?["rules"][0].take();
    api().patch("Role", &role, &json!({"rules": [first_rule]}))?;
    wait::until("the Role is narrow", || {
        Ok(expect(&mut site.command("--dry-run")?, 1, "")?.contains("not allowed to get the"))
    })?;
    site.heal("")?;
    site.heal("--rotate-after=0 --overlap=0")?;
    assert_eq!(site.count_tokens()?, 1);
    Ok(())
}
