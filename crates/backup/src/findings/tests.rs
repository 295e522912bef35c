use serde_json::Value;

use super::*;
use crate::api::fields::merged;
use crate::samples::{self, january, named, object};

fn backup(name: &str, time: &str, phase: &str) -> Object {
    let spec = json!({
        "applicationRef": {"apiGroup": "apps.cozystack.io", "kind": "MariaDB", "name": "db"},
        "strategyRef": {"kind": "MariaDB", "name": "default"},
        "takenAt": january(time),
        "driverMetadata": {"k8s.mariadb.com/backup-name": format!("{name}-x")},
    });
    object(&named(name, &json!({"spec": spec, "status": {"phase": phase}})))
}

fn faults(plan: &Value, jobs: &[&str], backups: &[Object], now: &str) -> Vec<Fault> {
    let job = |time: &&str| {
        object(&named(
            &plan::job_name("p", january(time)),
            &json!({"spec": {"planRef": {"name": "p"}}}),
        ))
    };
    let jobs: Vec<_> = jobs.iter().map(job).collect();
    neglected_plans(&[object(plan)], &jobs, backups, january(now))
        .iter()
        .map(|it| it.fault)
        .collect()
}

#[test]
fn a_plan_needs_a_ready_backup_for_its_last_slot() {
    let plan = samples::plan("p", "0 2 * * *");
    let [ready, failed] = [backup("a", "01T02:05", "Ready"), backup("b", "02T02:05", "Failed")];
    assert_eq!(faults(&plan, &[], &[], "01T02:30"), []);
    assert_eq!(faults(&plan, &[], &[], "01T03:30"), [Fault::NoRecentBackup]);
    assert_eq!(faults(&plan, &[], std::slice::from_ref(&ready), "02T02:30"), []);
    assert_eq!(faults(&plan, &[], &[ready, failed], "02T03:30"), [Fault::NoRecentBackup]);
    assert_eq!(
        faults(&samples::plan("p", "nightly"), &[], &[], "01T00:00"),
        [Fault::InvalidSchedule]
    );
}

#[test]
fn missed_runs_are_counted_by_us_or_told_from_cozystacks_jobs() {
    let (plan, fresh) = (samples::plan("p", "0 2 * * *"), [backup("a", "03T02:05", "Ready")]);
    let gap = ["01T02:00", "03T02:00"];
    assert_eq!(faults(&plan, &["02T02:00", "03T02:00"], &fresh, "03T12:00"), []);
    assert_eq!(faults(&plan, &gap, &fresh, "03T12:00"), [Fault::MissedRuns]);
    for (status, expected) in [("True", &[Fault::MissedRuns][..]), ("False", &[])] {
        let conditions = json!([{"type": "MissedSlots", "status": status, "message": "missed 1"}]);
        let counted = merged(plan.clone(), &json!({"status": {"conditions": conditions}}));
        assert_eq!(faults(&counted, &gap, &fresh, "03T12:00"), expected);
    }
}

#[test]
fn a_ready_backup_whose_dump_failed_is_found() {
    let child = |name: &str, job: &str, reason: &str| {
        let conditions = json!([{"type": "Complete", "status": "True", "reason": reason}]);
        let head = json!({"apiVersion": "k8s.mariadb.com/v1alpha1", "kind": "Backup", "metadata": {"labels": {OWNER_NAME: job}}});
        object(&merged(named(name, &head), &json!({"status": {"conditions": conditions}})))
    };
    let backups = ["bad", "good"].map(|name| backup(name, "01T00:00", "Ready"));
    let children = [
        child("bad-x", "bad", "JobFailed"),
        child("good-x", "good", "JobComplete"),
        child("good-earlier", "good", "JobFailed"),
    ];
    let found: Vec<_> =
        failed_but_ready(&backups, &children).iter().map(|it| it.object.to_string()).collect();
    assert_eq!(found, ["shop/bad"]);
}

#[test]
fn an_endpoint_is_rendered_for_the_tenant_or_is_unknown() {
    let entry = |name: &str| {
        let strategy =
            json!({"apiGroup": "strategy.backups.cozystack.io", "kind": "MariaDB", "name": name});
        json!({"application": {"kind": name}, "strategyRef": strategy})
    };
    let strategy = |name: &str, endpoint: &str| {
        let head =
            json!({"apiVersion": "strategy.backups.cozystack.io/v1alpha1", "kind": "MariaDB"});
        object(&merged(
            named(name, &head),
            &json!({"spec": {"template": {"storage": {"s3": {"endpoint": endpoint}}}}}),
        ))
    };
    let class = object(&named("class", &json!({"spec": {"strategies": [entry("a"), entry("b")]}})));
    let all = [
        strategy("a", "s3.{{ .Application.metadata.namespace }}.svc:8333"),
        strategy("b", "{{ .Application.spec.s3 }}"),
    ];
    let urls: Vec<_> = destinations(&class, &all, "shop").into_iter().map(|it| it.url).collect();
    assert_eq!(urls, [Some("http://s3.shop.svc:8333".to_owned()), None]);
}
