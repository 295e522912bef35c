use serde_json::Value;
use tenantry_controller::Action;

use super::*;
use crate::samples::january;

fn object(fields: Value) -> Object {
    serde_json::from_value(fields).unwrap()
}

#[test]
fn only_the_agents_report_judges_a_backup() {
    let job = |condition: &str| {
        object(json!({
            "metadata": {"name": "drill", "creationTimestamp": january("01T00:00")},
            "spec": {"activeDeadlineSeconds": 600},
            "status": {"conditions": [{"type": condition, "status": "True"}]},
        }))
    };
    let text = || "3 tables".to_owned();
    for (condition, report, now, expected) in [
        ("", None, "01T00:09", None),
        ("", None, "01T00:10", Some((None, Reason::DrillNotRun))),
        ("Complete", None, "01T00:01", Some((None, Reason::DrillNotRun))),
        (
            "Failed",
            Some(DrillReport::Failed(text())),
            "01T00:01",
            Some((None, Reason::DrillNotRun)),
        ),
        (
            "",
            Some(DrillReport::Restorable(text())),
            "01T00:01",
            Some((Some(true), Reason::DrillPassed)),
        ),
        (
            "Failed",
            Some(DrillReport::RestoreFailed(text())),
            "01T00:01",
            Some((Some(false), Reason::DrillFailed)),
        ),
        (
            "Failed",
            Some(DrillReport::CheckFailed(text())),
            "01T00:01",
            Some((Some(false), Reason::DrillCheckFailed)),
        ),
    ] {
        let verdict = conclude(&job(condition), report.as_ref(), None, january(now));
        assert_eq!(verdict.map(|(holds, cause)| (holds, cause.reason)), expected, "{report:?}");
    }
}

#[test]
fn the_newest_backup_is_drilled_once_in_each_period() {
    let backup = |name: &str, asked: Option<&str>| {
        let asked = asked.map(|time| january(time).to_string());
        let annotations = json!({"tenantry.io/drill": asked, "tenantry.io/drilled": asked});
        let annotations = crate::api::fields::without_nulls(&annotations);
        let mut record = Record::default();
        record.status.phase = Some("Ready".to_owned());
        (object(json!({"metadata": {"name": name, "annotations": annotations}})), record)
    };
    let series = [backup("new", None), backup("old", Some("01T00:00"))];
    let day = Duration::from_hours(24);
    let at = |now, every| {
        schedule(series.iter().map(|(stored, backup)| (stored, backup)), every, january(now))
    };
    assert!(matches!(at("01T23:00", Some(day)), (None, Some(rest)) if rest == day / 24));
    assert!(matches!(at("09T00:00", None), (None, None)));
    let write = at("02T00:00", Some(day)).0.unwrap();
    assert_eq!(&*write.key.name, "new");
    assert!(
        matches!(write.action, Action::Merge(change) if change == DRILL.ask("2026-01-02T00:00:00Z"))
    );
}
