//! Grafana's surprising behaviours, which the stand-in must have for other tests to mean anything.

use super::*;

#[test]
fn search_finds_parts_and_duplicates_are_bad_requests() -> anyhow::Result<()> {
    let grafana = Grafana::start(Settings::default())?;
    let admin = grafana.admin()?;
    admin.create_account("A b", "Viewer")?;
    admin.create_account("a-b-c", "Viewer")?;
    assert_eq!(admin.search("a-b")?.len(), 2);
    assert!(admin.create_account("a-b", "Viewer").unwrap_err().to_string().contains("HTTP 400"));
    admin.create_token("A b", "one")?;
    assert!(admin.create_token("a-b-c", "one").unwrap_err().to_string().contains("HTTP 400"));
    Ok(())
}

#[test]
fn five_wrong_passwords_lock_out_the_right_one() -> anyhow::Result<()> {
    let grafana = Grafana::start(Settings::default())?;
    let (right, mut wrong) = (grafana.admin()?, grafana.admin()?);
    wrong.password = "wrong".to_owned();
    for tries in 1..=6 {
        assert!(wrong.search("").is_err());
        assert_eq!(right.search("").is_ok(), tries < 5);
    }
    assert_eq!(grafana.database().failed_logins.len(), 5);
    Ok(())
}

#[test]
fn anonymous_access_answers_200_to_a_bad_token() -> anyhow::Result<()> {
    let grafana = Grafana::start(Settings { anonymous: true, ..Settings::default() })?;
    assert_eq!(grafana.admin()?.status_with("bad", "GET", "/api/org")?, 200);
    assert!(!grafana.admin()?.accepts("bad")?);
    Ok(())
}
