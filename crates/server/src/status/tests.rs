use jiff::Timestamp;
use tenantry_backup::applications::{Application, Concern, Protection};
use tenantry_paths::{Outcome, Standing, State as Policy};

use super::reason::{Part, Reason, State};
use super::tenant::{Metering, Overview, Tenant};

fn tenant(paths: &[(Option<Policy>, Option<Outcome>)], reasons: Vec<Reason>) -> Tenant {
    let path = |&(policy, probe)| Standing {
        service: "s3".to_owned(),
        policy,
        reason: None,
        blocked_by: Vec::new(),
        probe,
        probe_fault: None,
        detail: Some("s3.platform.example".to_owned()),
    };
    let tenant = Tenant {
        tenant: "acme".to_owned(),
        state: State::Unknown,
        reasons,
        paths: paths.iter().map(path).collect(),
        applications: Vec::new(),
        metering: Metering::default(),
        alerts: None,
        usage: None,
    };
    tenant.judged()
}

#[test]
fn a_path_says_no_more_than_was_tried() {
    use {Outcome::*, Policy::*};
    for (policy, probe, state, text) in [
        (Some(Open), None, State::Ok, "1/1 allowed"),
        (Some(Opened), Some(Passed), State::Ok, "1/1 reached"),
        (Some(Depends), Some(Passed), State::Ok, "1/1 reached"),
        (Some(Open), Some(Untested), State::Unknown, "unknown"),
        (Some(Depends), None, State::Unknown, "unknown"),
        (None, None, State::Unknown, "unknown"),
        (None, Some(Passed), State::Unknown, "unknown"),
        (Some(Open), Some(Failed), State::Failing, "1/1 cut off"),
        (Some(Blocked), None, State::Failing, "1/1 cut off"),
    ] {
        let tenant = tenant(&[(policy, probe)], Vec::new());
        let [paths, ..] = tenant.cells(Timestamp::UNIX_EPOCH);
        assert_eq!((tenant.state, &*paths.text), (state, text), "{policy:?} {probe:?}");
    }
}

#[test]
fn a_failure_outranks_what_is_unknown_and_details_can_be_removed() {
    let unread = Part::Metering.unknown("NotListed", "", "");
    let tenant = tenant(&[(Some(Policy::Blocked), None)], vec![unread]);
    let reasons: Vec<_> = tenant.reasons.iter().map(|reason| reason.reason).collect();
    assert_eq!((tenant.state, reasons), (State::Failing, vec!["CutOff", "NotListed"]));

    let mut overview =
        Overview { at: Timestamp::UNIX_EPOCH, tenants: vec![tenant], unread: vec![] };
    let names_host =
        |overview: &Overview| serde_json::to_string(overview).unwrap().contains("platform");
    assert!(names_host(&overview));
    overview.remove_details();
    assert!(!names_host(&overview));
}

#[test]
fn an_overview_of_nobody_is_not_ok() {
    let overview = |tenants| Overview { at: Timestamp::UNIX_EPOCH, tenants, unread: vec![] };
    assert!(!overview(vec![]).is_ok());
    assert!(overview(vec![tenant(&[], vec![])]).is_ok());
}

#[test]
fn a_tenant_s_text_does_not_get_into_a_command() {
    let advice = |name: &str, class: &str| {
        let application = Application {
            application: name.to_owned(),
            api_group: String::new(),
            protection: Protection::Unknown,
            plans: Vec::new(),
            newest_good_backup: None,
            backup_due: None,
            last_drill: None,
            backups: Vec::new(),
            concerns: vec![Concern::AwaitsBackup],
            class: Some(class.to_owned()),
        };
        Tenant { applications: vec![application], ..tenant(&[], vec![]) }
            .judged()
            .reasons
            .remove(0)
            .advice
    };
    assert!(advice("Postgres/db", "gold").contains("now Postgres/db -n acme --class gold --wait"));
    assert!(
        advice("Postgres/$(id)", "--all").contains("now KIND/NAME -n acme --class CLASS --wait")
    );
}
