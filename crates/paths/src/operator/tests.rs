//! The operator's decisions, without a cluster.

use jiff::Timestamp;
use serde_json::{Value, json};
use tenantry_controller::{Action, Change, Key, Object};
use tenantry_reach::Settings;

use super::observed::{Input, Observed, RawObject, Task};
use super::plan::Plan;
use super::plan::Results;
use super::{Config, Unavailable, policies, status};
use crate::kinds::NETWORK;
use crate::samples::{INSIDE, PLATFORM, input, isolate, spec};

pub(super) fn apply(observed: &mut Observed, object: &Value) {
    let raw: Object = serde_json::from_value(object.clone()).unwrap();
    let change = Change::Applied(raw.metadata.key(), RawObject(raw));
    observed.apply(match NETWORK.iter().position(|resource| object["kind"] == resource.kind) {
        Some(kind) => Input::Network(kind, change),
        None => Input::Service(change),
    });
}

pub(super) fn backups(generation: i64, spec: &Value) -> Value {
    json!({"metadata": {"name": "backups", "uid": "1", "generation": generation}, "spec": spec})
}

/// The platform with these further objects and an open SharedService, all watches current.
pub(super) fn cluster(more: &str) -> Observed {
    let mut observed = Observed::default();
    for document in input(&format!("{PLATFORM}{more}")).documents() {
        apply(&mut observed, &document.deserialize().unwrap());
    }
    apply(&mut observed, &backups(1, &spec(&[INSIDE], true)));
    for kind in 0..NETWORK.len() {
        assert!(observed.inputs_if_changed().is_none(), "no survey of a part of the cluster");
        observed.apply(Input::Network(kind, Change::Synced));
    }
    observed.apply(Input::Service(Change::Synced));
    observed
}

fn plan(observed: &mut Observed) -> Plan {
    Plan::new(observed.inputs_if_changed().unwrap(), &Results::new(), Settings::default())
}

pub(super) fn writes(observed: &Observed, plan: &Plan) -> Vec<Action> {
    let own = observed
        .tasks()
        .filter_map(|task| if let Task::Policy(id) = task { Some(id) } else { None });
    let ids: std::collections::BTreeSet<_> = own.chain(plan.wanted.keys().cloned()).collect();
    ids.iter().filter_map(|id| Some(policies::decide(observed, plan, id)?.action)).collect()
}

/// A cluster in which tenant `a` has been opened, and that policy.
fn opened() -> (Observed, Value) {
    let mut observed = cluster(&isolate("a", ""));
    let first = plan(&mut observed);
    let [Action::Create(policy)] = &writes(&observed, &first)[..] else {
        panic!("one policy is made")
    };
    apply(&mut observed, policy);
    (observed, policy.clone())
}

pub(super) fn status_of(observed: &Observed, plan: Option<&Plan>) -> Option<Value> {
    match status::decide(observed, plan, &Key::new("", "backups"), Timestamp::UNIX_EPOCH)?.action {
        Action::MergeStatus(patch) => Some(patch["status"].clone()),
        _ => panic!("a status is patched"),
    }
}

#[test]
fn drift_is_undone_and_others_metadata_is_kept() {
    let (mut observed, mut policy) = opened();
    let plan = plan(&mut observed);
    assert!(writes(&observed, &plan).is_empty());

    let spec = std::mem::replace(&mut policy["spec"], json!({"egress": [{}]}));
    policy["metadata"]["annotations"] = json!({"reviewed": "yes"});
    apply(&mut observed, &policy);
    let [Action::Replace(restored)] = &writes(&observed, &plan)[..] else {
        panic!("it is replaced")
    };
    assert_eq!(
        (&restored["spec"], &restored["metadata"]["annotations"]),
        (&spec, &json!({"reviewed": "yes"}))
    );
}

#[test]
fn a_policy_that_loses_its_label_is_left_alone_even_under_an_older_plan() {
    let (mut observed, mut policy) = opened();
    let plan = plan(&mut observed);
    policy["metadata"]["labels"] = json!({});
    policy["spec"] = json!({});
    apply(&mut observed, &policy);
    assert!(writes(&observed, &plan).is_empty());
}

#[test]
fn an_invalid_spec_costs_no_tenant_its_policy() {
    let (mut observed, _) = opened();
    apply(&mut observed, &backups(2, &spec(&["s3.example.org"], true)));
    let plan = plan(&mut observed);
    assert!(writes(&observed, &plan).is_empty());
    let status = status_of(&observed, Some(&plan)).unwrap();
    assert_eq!(
        (&status["conditions"][0]["reason"], &status["blocked"]),
        (&json!("InvalidSpec"), &Value::Null)
    );
}

#[test]
fn a_plan_for_an_earlier_spec_writes_nothing() {
    let mut observed = cluster(&isolate("a", ""));
    let plan = plan(&mut observed);
    apply(&mut observed, &backups(2, &spec(&[INSIDE], false)));
    assert!(writes(&observed, &plan).is_empty() && status_of(&observed, Some(&plan)).is_none());
}

#[test]
fn a_change_that_bears_on_nothing_starts_no_survey() {
    let mut observed = cluster("");
    let mut pod = json!({"kind": "Pod", "metadata": {"name": "x", "namespace": "a"}});
    apply(&mut observed, &pod);
    assert!(observed.inputs_if_changed().is_some());
    pod["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    apply(&mut observed, &pod);
    assert!(observed.inputs_if_changed().is_none());
}

#[test]
fn the_status_of_a_thousand_tenants_is_small_and_puts_the_blocked_first() {
    let tenant = |number: usize| {
        let isolation = if number.is_multiple_of(2) {
            isolate(&format!("tenant-{number}"), "")
        } else {
            String::new()
        };
        format!(
            "\n{{kind: Namespace, metadata: {{name: tenant-{number}, labels: {{tenant: x}}}}}}{isolation}"
        )
    };
    let mut observed = cluster(&(0..998).map(tenant).collect::<String>());
    apply(&mut observed, &backups(2, &spec(&[INSIDE], false)));
    let plan = plan(&mut observed);
    let status = status_of(&observed, Some(&plan)).unwrap();
    assert_eq!((&status["blocked"], &status["open"]), (&json!(499), &json!(501)));
    assert_eq!(
        (&status["tenants"][0]["state"], &status["tenants"][0]["count"]),
        (&json!("blocked"), &json!(499))
    );
    assert!(status.to_string().len() < 2000, "{status:#}");
}

#[test]
fn other_parts_get_a_tenant_s_paths_or_the_reason_why_not() {
    let config = Config::new(Settings::default(), None);
    let surveys = config.surveys();
    assert_eq!(surveys.tenant("backups", "a"), Err(Unavailable::NotSurveyed));

    config.published.send_replace(Some(plan(&mut opened().0).into()));
    assert_eq!(
        surveys.tenant("backups", "a").unwrap().working().next().unwrap().endpoint.url,
        INSIDE
    );
    assert_eq!(surveys.tenant("backups", "root"), Err(Unavailable::NotAConsumer));
    assert_eq!(surveys.tenant("logs", "a"), Err(Unavailable::NoSuchService));
}

/// Each change is first shown to the last plan, and then surveyed in full to see if that was right.
#[test]
fn a_pod_s_change_is_surveyed_only_if_it_changes_a_result() {
    let quarantine = "\n{kind: NetworkPolicy, metadata: {name: q, namespace: b}, spec: {podSelector: {matchLabels: {app: bad}}, policyTypes: [Egress]}}";
    // Its pods lack only the DNS, which is less than a new pod lacks.
    let half_open = "
{kind: Namespace, metadata: {name: c, labels: {tenant: x}}}
{kind: NetworkPolicy, metadata: {name: shut, namespace: c}, spec: {podSelector: {}, policyTypes: [Egress]}}
{kind: NetworkPolicy, metadata: {name: out, namespace: c}, spec: {podSelector: {matchLabels: {app: web}}, egress: [{ports: [{port: 9000}]}]}}";
    let mut observed = cluster(&(isolate("a", "") + quarantine + half_open));
    let mut last = plan(&mut observed);
    let results = |plan: &Plan| (plan.services["backups"].survey.clone(), plan.wanted.clone());
    for (pod, app, matters) in [
        ("a/new", Some("web"), false),
        ("b/new", Some("web"), false),
        ("c/new", Some("web"), false),
        ("root/bystander", Some("web"), false),
        ("b/new", Some("bad"), true),
        ("a/new", None, false),
        ("b/new", None, true),
        ("root/s3", None, true),
    ] {
        let (namespace, name) = pod.split_once('/').unwrap();
        if let Some(app) = app {
            apply(
                &mut observed,
                &json!({"kind": "Pod", "metadata": {"name": name, "namespace": namespace, "labels": {"app": app}}}),
            );
        } else {
            let pods = NETWORK.iter().position(|resource| resource.kind == "Pod").unwrap();
            observed.apply(Input::Network(pods, Change::Deleted(Key::new(namespace, name))));
        }
        let spared = observed.sift_pod_changes(|change| last.is_changed_by(change));
        assert_eq!(
            (observed.has_changed, spared),
            (matters, usize::from(!matters)),
            "{pod} {app:?}"
        );
        observed.has_changed = true;
        let full = plan(&mut observed);
        assert_eq!(results(&full) != results(&last), matters, "{pod} {app:?}");
        if matters {
            last = full;
        }
    }
}
