//! Refusals, and answers that are none.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::grafana::{ADMIN_PASSWORD, Settings};
use tenantry_testbed::{Reply, objects, wait};

use super::{SECRET, Site, api, is_with_token};

#[test]
fn a_refused_admin_login_is_tried_once() -> Result<()> {
    for anonymous in [false, true] {
        let (site, grafana) = Site::with_stand_in(Settings { anonymous, ..Settings::default() })?;
        grafana.database().admin_password = "changed in the browser".to_owned();
        site.leaves_secret(1, "the admin Secret no longer matches Grafana's database", "")?;
        assert_eq!((grafana.requests().len(), grafana.database().failed_logins.len()), (1, 1));
    }
    Ok(())
}

#[test]
fn no_answer_to_any_question_changes_nothing() -> Result<()> {
    let (site, grafana) = Site::with_stand_in(Settings::default())?;
    site.heal("")?;
    let (before, asked) = (grafana.database().clone(), grafana.requests().len());
    site.expect(0, "nothing was changed", "")?;
    let questions = grafana.requests().len() - asked;
    assert!(questions >= 4);

    let elsewhere = format!("{}/login", grafana.url());
    let echo = json!({"message": format!("no database for {ADMIN_PASSWORD}")}).to_string();
    for (reply, words) in [
        (Reply::new(500, echo), "HTTP 500"),
        (Reply::new(302, "").with_header("location", elsewhere), "a redirect"),
        (Reply::new(200, "<html>Sign in</html>"), "such as a login page"),
        (Reply::new(200, "{}"), "other than its API's JSON"),
        (Reply::Hang, "did not answer in time"),
    ] {
        let timeout = if matches!(reply, Reply::Hang) { "200ms" } else { "1m" };
        for question in 0..questions {
            let (reply, seen) = (reply.clone(), AtomicUsize::new(0));
            grafana.inject(move |_, serve| {
                if seen.fetch_add(1, Ordering::SeqCst) == question {
                    reply.clone()
                } else {
                    serve()
                }
            });
            // With so much to do, a wrong guess would show.
            let arguments = format!("--rotate-after=0 --role=Admin --timeout={timeout}");
            site.leaves_secret(1, words, &arguments)?;
            assert_eq!(*grafana.database(), before, "{words} to question {question}");
        }
    }
    assert!(!grafana.requests().iter().any(|request| request.path == "/login"));
    drop(grafana);
    site.leaves_secret(1, "unknown: asked to log in, Grafana was not reached", "")
}

#[test]
fn one_stray_401_rotates_nothing() -> Result<()> {
    let (site, grafana) = Site::with_stand_in(Settings::default())?;
    site.heal("")?;
    let has_failed = AtomicBool::new(false);
    grafana.inject(move |request, serve| {
        if is_with_token(request) && !has_failed.swap(true, Ordering::SeqCst) {
            Reply::new(401, r#"{"message": "Unauthorized"}"#)
        } else {
            serve()
        }
    });
    site.leaves_secret(0, "nothing was changed", "")
}

#[test]
fn a_token_that_grafana_has_revoked_as_leaked_is_replaced_and_pruned() -> Result<()> {
    let (site, grafana) = Site::with_stand_in(Settings::default())?;
    let old = site.heal("")?;
    grafana.database().tokens[0].is_revoked = true;
    assert_ne!(site.heal("")?, old);
    assert_eq!(site.count_tokens()?, 1);
    Ok(())
}

#[test]
fn a_new_token_that_is_not_seen_to_work_is_taken_back() -> Result<()> {
    let (site, grafana) = Site::with_stand_in(Settings::default())?;
    for (status, words) in [(401, "has just minted"), (503, "unknown: ")] {
        grafana.inject(move |request, serve| {
            if is_with_token(request) {
                let echo = json!({"message": request.header("authorization")});
                Reply::new(status, echo.to_string())
            } else {
                serve()
            }
        });
        site.leaves_secret(1, words, "")?;
        assert_eq!(site.count_tokens()?, 0);
    }
    Ok(())
}

const QUOTING_POLICY: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAMESPACE}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}
    resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [secrets], operations: ['*']}]
  validations: [{expression: 'false', messageExpression: \"'no to ' + object.data.token\"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAMESPACE}
spec: {policyName: NAMESPACE, validationActions: [Deny]}
";

#[test]
fn a_secret_that_cannot_be_written_leaves_no_token_behind() -> Result<()> {
    let (site, grafana) = Site::with_stand_in(Settings::default())?;
    let immutable = objects::new("v1", "Secret", &site.secret_name());
    api().create(&objects::merged(immutable, &json!({"immutable": true})))?;
    site.leaves_secret(1, "is immutable", "")?;
    assert_eq!(grafana.writes(), 0);

    api().delete("Secret", &site.secret_name())?;
    api().apply_yaml(&QUOTING_POLICY.replace("NAMESPACE", &site.namespace))?;
    let probe = format!("not-{SECRET}");
    wait::until("the policy holds", || Ok(site.put(&probe, &json!({"token": "x"})).is_err()))?;
    site.leaves_secret(1, "no to ***", "")?;
    assert_eq!(site.count_tokens()?, 0);
    Ok(())
}
