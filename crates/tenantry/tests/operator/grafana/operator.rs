//! GrafanaToken objects.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tenantry_testbed::grafana::{ADMIN_PASSWORD, ADMIN_USER, Settings};
use tenantry_testbed::{Authority, Operator, Reply, Signal, objects, wait};

use super::{PLANE, Site, api, assert_no_token, examples, is_mint};
use crate::bed;

const KIND: &str = "GrafanaToken";
const CYCLES: &str = "tenantry_grafana_cycles_total";
const READY: &str = "tenantry_grafana_token_ready";
const LAST_SUCCESS: &str = "tenantry_grafana_token_last_success_timestamp_seconds";

/// Every operator sees every GrafanaToken, so these tests take turns with the cluster.
struct Turn {
    kubeconfig: PathBuf,
    _guard: MutexGuard<'static, ()>,
}

impl Turn {
    fn take(roles: &[&str]) -> Result<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let guard = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        api().apply(&bed::own_crd("grafanatokens.tenantry.io")?)?;
        api().delete(KIND, "")?;
        let yaml = roles
            .iter()
            .map(|part| Operator::role(part))
            .collect::<Result<Vec<_>>>()?
            .join("---\n");
        Ok(Self { kubeconfig: PLANE.account_with(&roles.join("-"), &yaml)?, _guard: guard })
    }

    fn operator(&self, arguments: &[&str]) -> Result<Operator> {
        let arguments = [&["--enable=grafana", "--log-level=debug"], arguments].concat();
        Operator::start(bed::binary(), &self.kubeconfig, &arguments)
    }
}

/// The example's GrafanaToken, pointed at a site, with these further fields in its spec.
fn declare(name: &str, site: &Site, spec: &Value) -> Result<()> {
    site.put("grafana", &json!({"admin-user": ADMIN_USER, "admin-password": site.admin.password}))?;
    let example = std::fs::read_to_string(examples().join("grafanatoken.yaml"))?;
    let object = objects::from_yaml(&example.replace("monitoring", &site.namespace))?.remove(0);
    let own = json!({"url": site.admin.url, "account": site.account, "interval": "1s"});
    let patch = json!({"metadata": {"name": name}, "spec": objects::merged(own, spec)});
    api().apply(&objects::merged(object, &patch)).map(drop)
}

/// Waits until the condition is `expected`, as `status reason`. Returns its message.
#[track_caller]
fn until(name: &str, expected: &str) -> Result<String> {
    wait::for_ok(|| {
        let object = api().get(KIND, name)?;
        let ready = &object["status"]["conditions"][0];
        let [status, reason, message] =
            ["status", "reason", "message"].map(|field| ready[field].as_str().unwrap_or_default());
        ensure!(format!("{status} {reason}") == expected, "{name} is not {expected}: {ready}");
        ensure!(ready["observedGeneration"] == object["metadata"]["generation"], "it is outdated");
        Ok(message.to_owned())
    })
}

fn is_ready(operator: &Operator, name: &str) -> Result<bool> {
    Ok(operator.metric(READY, &[&format!("name={name:?}")])? > 0.0)
}

fn assert_nothing_leaked(operator: &Operator) -> Result<()> {
    let readable = json!([api().list(KIND, "")?, api().list("Event", "default")?]).to_string();
    assert!(!readable.contains("HTTP 500: "), "Grafana's own words are for the log");
    for text in [readable, operator.process.log(), operator.metrics()?] {
        assert_no_token(&text);
        assert!(!text.contains(ADMIN_PASSWORD), "{text}");
    }
    Ok(())
}

#[test]
fn a_token_is_kept_alive_and_each_state_is_reported() -> Result<()> {
    let authority = Authority::new(&[])?;
    let settings = Settings { tls: Some(authority.clone()), ..Settings::default() };
    let ((site, grafana), turn) = (Site::with_stand_in(settings)?, Turn::take(&["grafana"])?);
    site.put("ca", &json!({"ca.crt": std::fs::read_to_string(&authority.ca)?}))?;
    declare("kept", &site, &json!({"caSecretRef": {"namespace": site.namespace, "name": "ca"}}))?;

    let dry_run = turn.operator(&["--dry-run"])?;
    wait::until("it has planned", || Ok(dry_run.process.log().contains("would create the")))?;
    assert_eq!((grafana.writes(), site.secret()?), (0, None));
    drop(dry_run);

    let operator = turn.operator(&[])?;
    until("kept", "True TokenWorks")?;
    let state = || anyhow::Ok((api().get(KIND, "kept")?, site.secret()?, grafana.writes()));
    let (first, before) = (site.token()?, state()?);
    operator.until_counted(CYCLES, &[r#"result="Unchanged""#], 2)?;
    assert_eq!(state()?, before);
    assert_eq!(before.0["status"]["tokenName"], grafana.database().tokens[0].name);
    assert!(before.0["status"]["expiresAt"].is_string() && is_ready(&operator, "kept")?);

    grafana.wipe();
    wait::until("it is healed", || site.admin.accepts(&site.token()?))?;
    assert_ne!(site.token()?, first);
    wait::for_value(2, || {
        let stored = api().events("default", "TokenStored")?;
        Ok(stored.iter().filter(|event| event["involvedObject"]["name"] == "kept").count())
    })?;

    let echo = json!({"message": format!("no database for {ADMIN_PASSWORD}")}).to_string();
    grafana.inject(move |_, _| Reply::new(500, &echo));
    until("kept", "Unknown GrafanaUnknown")?;
    let last_success = operator.metric(LAST_SUCCESS, &[])?;
    grafana.database().accounts[0].is_disabled = true;
    grafana.clear_fault();
    until("kept", "False AccountDisabled")?;
    assert!(bed::warning(api(), "kept", "AccountDisabled")?.contains("enable the account"));
    assert!(last_success > 0.0 && operator.metric(LAST_SUCCESS, &[])? <= last_success);
    assert!(!is_ready(&operator, "kept")?);
    assert_nothing_leaked(&operator)?;

    api().delete(KIND, "kept")?;
    wait::until("its series are gone", || Ok(!operator.metrics()?.contains("\"kept\"")))?;
    assert!(site.secret()?.is_some(), "clients keep their token");
    Ok(())
}

#[test]
fn a_password_in_a_secret_is_read_as_one_in_a_file() -> Result<()> {
    let ((site, _grafana), turn) =
        (Site::with_stand_in(Settings::default())?, Turn::take(&["grafana"])?);
    let _operator = turn.operator(&[])?;
    let marked = format!("\u{feff}{ADMIN_PASSWORD}\r\n");
    let utf_16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes, expected) in [
        ("marked", marked.as_bytes(), "True TokenWorks"),
        ("utf-16", &utf_16, "True TokenWorks"),
        ("latin-1", b"caf\xe9", "False SecretUnusable"),
    ] {
        site.put("grafana", &json!({}))?;
        let data = json!({"data": {name: BASE64_STANDARD.encode(bytes)}});
        api().patch("Secret", &format!("{}/grafana", site.namespace), &data)?;
        let spec = json!({"secretRef": {"key": name}, "adminSecretRef": {"passwordKey": name}});
        declare(name, &site, &spec)?;
        until(name, expected)?;
    }
    Ok(())
}

#[test]
fn the_admin_is_never_locked_out() -> Result<()> {
    let (mut site, grafana) = Site::with_stand_in(Settings::default())?;
    let turn = Turn::take(&["grafana"])?;
    "outdated".clone_into(&mut site.admin.password);
    let names = ["a", "b", "c", "d", "e", "f"];
    for name in names {
        declare(name, &site, &json!({"secretRef": {"key": name}}))?;
    }
    let mut operator = turn.operator(&[])?;
    for name in names {
        assert!(until(name, "False AdminLoginRefused")?.contains("no longer matches"));
    }
    operator.restart()?;
    operator.until_counted(CYCLES, &[r#"result="AdminLoginRefused""#], 7)?;
    assert_eq!(grafana.requests().len(), 1);
    assert!(!operator.metrics()?.contains(&format!("{LAST_SUCCESS}{{")), "never is not zero");

    site.put("grafana", &json!({"admin-password": ADMIN_PASSWORD}))?;
    for name in names {
        until(name, "True TokenWorks")?;
        assert!(site.admin.accepts(&site.value(name)?)?);
    }
    assert_nothing_leaked(&operator)
}

#[test]
fn a_bad_object_or_a_silent_grafana_delays_no_other() -> Result<()> {
    let (site, grafana) = Site::with_stand_in(Settings::default())?;
    let (unheard, silent) = Site::with_stand_in(Settings::default())?;
    let turn = Turn::take(&["grafana"])?;
    silent.inject(|_, _| Reply::Hang);
    declare("a-silent", &unheard, &json!({"timeout": "10m"}))?;
    // Only its own deadlines can wake it within the test.
    declare("b-sound", &site, &json!({"interval": "1h", "rotateAfter": "2s", "overlap": "1s"}))?;
    let with_login = site.admin.url.replace("//", "//admin:hunter2@");
    let other_key = json!({"key": "other"});
    let lost = json!({"secretRef": {"key": "lost"}, "adminSecretRef": {"passwordKey": "absent"}});
    let bad = [
        ("same-key", json!({}), "SecretClaimed", "b-sound"),
        ("role", json!({"role": "Admin", "secretRef": other_key}), "AccountClaimed", "b-sound"),
        ("lost", lost, "SecretUnusable", "no key `absent`"),
        ("login", json!({"url": with_login}), "InvalidSpec", "spec.url"),
        ("period", json!({"interval": "often"}), "InvalidSpec", "spec.interval"),
    ];
    for (name, spec, ..) in &bad {
        declare(name, &site, spec)?;
    }

    let operator = turn.operator(&[])?;
    for (name, _, reason, words) in bad {
        let message = until(name, &format!("False {reason}"))?;
        assert!(message.contains(words) && !message.contains("hunter2"), "{message}");
    }
    let first = wait::for_ok(|| site.token())?;
    wait::until("it is rotated and revoked", || Ok(!site.admin.accepts(&first)?))?;
    assert_eq!(grafana.database().accounts[0].role, "Viewer");
    assert!(is_ready(&operator, "b-sound")? && !is_ready(&operator, "a-silent")?);
    assert!(!operator.process.log().contains("hunter2"));
    Ok(())
}

#[test]
fn a_deposed_leader_sends_nothing_more() -> Result<()> {
    let (site, grafana) = Site::with_stand_in(Settings::default())?;
    let turn = Turn::take(&["grafana", "leader-election"])?;
    let replica = || turn.operator(&["--leader-elect", "--leader-elect-duration=3s"]);
    let mut paused = replica()?;
    // On waking it has a new token to check, then to store or to take back.
    let hold = grafana.hold(1, is_mint);
    declare("led", &site, &json!({"timeout": "2m", "interval": "1h"}))?;
    hold.until_waiting(1)?;
    paused.process.signal(Signal::STOP)?;
    drop(hold);

    let _successor = replica()?;
    until("led", "True TokenWorks")?;
    let before = (grafana.requests().len(), site.secret()?);
    paused.process.signal(Signal::CONT)?;
    assert_eq!(paused.process.until_exit()?.code(), Some(1));
    assert_eq!((grafana.requests().len(), site.secret()?), before);
    assert!(site.admin.accepts(&site.token()?)?);
    Ok(())
}
