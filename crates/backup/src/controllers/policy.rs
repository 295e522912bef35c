//! Keeps a Plan for each application that a BackupPolicy selects, and says which are not protected.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::{Value, json};
use tenantry_controller::kinds::{DRILL_OF, MANAGED_BY, NAMESPACES};
use tenantry_controller::{Key, Object, Write, duration, names};

use super::reconciler::{Reconciler, Requeue};
use crate::api::class::{self, ClassOptions};
use crate::api::fields::{Fields, merged, owner, without_nulls};
use crate::api::kinds::{CLASSES, PLANS, POLICIES};
use crate::api::plan::{Deadline, ERROR, MAX_AGE, SUSPEND, is_suspended};
use crate::api::policy::{
    BackupPolicySpec, POLICY, PROTECTED, PolicyProblem, PolicyStatus, plan_name,
};
use crate::api::schedule::Schedule;
use crate::api::writes::{create, delete, patch, set_status};
use crate::api::{Cause, Reader, Reason, Reference, Result, Stop};

/// No watch shows applications of every kind.
const PERIOD: Duration = Duration::from_secs(10);
const MAX_PROBLEMS: usize = 200;
/// On a Plan that is suspended because its policy is, so that one suspended by hand stays so.
const SUSPENDED_BY_POLICY: &str = "tenantry.io/suspended-by-policy";

/// An application, with its namespace.
pub(super) type Application = (Arc<str>, Reference);
/// When each application's newest good Backup was taken.
pub(super) type Newest = BTreeMap<Application, Timestamp>;

pub(super) async fn reconcile(cx: &Reconciler<'_>, name: &str, newest: &Newest) -> Result<Requeue> {
    let policy = cx.api.get(&POLICIES, "", name).await?;
    // Its Plans are deleted with it, as it owns them.
    let Some(policy) = policy.filter(|policy| policy.metadata.deletion_timestamp.is_none()) else {
        return Ok(None);
    };
    let before: PolicyStatus = policy.decode("status").unwrap_or_default();
    let mut status = PolicyStatus {
        observed_generation: policy.metadata.generation,
        conditions: before.conditions.clone(),
        ..PolicyStatus::default()
    };
    let (holds, cause) = match apply(cx, &policy, newest, &mut status).await {
        Ok(verdict) => verdict,
        Err(Stop::Fail(cause)) => (Some(false), cause),
        Err(Stop::Wait(cause)) => (None, cause),
        Err(other) => return Err(other),
    };
    status.conditions.set(PROTECTED, holds, &cause, cx.now);
    if status != before {
        cx.write(&set_status(&POLICIES, &policy, &json!(status), &cause.message)).await?;
    }
    Ok(Some(PERIOD))
}

/// Nothing is deleted unless every application could be listed.
async fn apply(
    cx: &Reconciler<'_>,
    policy: &Object,
    newest: &Newest,
    status: &mut PolicyStatus,
) -> Result<(Option<bool>, Cause)> {
    let spec = validated(policy)?;
    let (applications, served) = select(cx.api, &spec).await?;
    let selector = format!("{POLICY}={}", names::label_value(&policy.metadata.name));
    let plans = cx.api.list(&PLANS, "", &selector).await?.into_iter();
    let mut plans: BTreeMap<_, _> = plans.map(|plan| (plan.metadata.key(), plan)).collect();

    let (mut problems, mut waiting) = (Vec::new(), 0);
    for application in &applications {
        let (namespace, reference) = application;
        let key = Key::new(namespace.clone(), plan_name(&policy.metadata.name, reference));
        let plan = plans.remove(&key);
        let unprotected = if served
            .contains(&(reference.group().to_owned(), reference.kind.clone()))
        {
            match cx.write_all(plan_write(policy, &spec, &key, reference, plan.as_ref())).await {
                Err(Stop::Write(error)) => Some(error.cause.message),
                other => other.map(|()| plan.as_ref().and_then(obstacle))?,
            }
        } else {
            Some(format!("the BackupClass {} has no strategy for its kind", spec.backup_class_name))
        };
        let last = newest.get(application).copied();
        let due = plan.as_ref().and_then(Deadline::of).and_then(|deadline| deadline.due(last));
        let (reason, message) = match (unprotected, last) {
            (Some(message), _) => (Reason::Unprotected, message),
            _ if due.is_none_or(|due| cx.now <= due) => {
                waiting += usize::from(last.is_none());
                continue;
            }
            (None, Some(time)) => (Reason::Overdue, format!("its newest good Backup is of {time}")),
            (None, None) => (Reason::Overdue, "it has no good Backup".to_owned()),
        };
        let (namespace, application) = (namespace.to_string(), reference.to_string());
        problems.push(PolicyProblem {
            namespace,
            application,
            reason: reason.name().to_owned(),
            message,
        });
    }
    let is_own = |plan: &&Object| {
        plan.metadata.owner_references.iter().any(|owner| *owner.uid == *policy.metadata.uid)
    };
    let surplus = plans.values().filter(is_own);
    cx.try_write(
        surplus.map(|plan| delete(&PLANS, plan, "its policy no longer selects the application")),
    )
    .await?;
    Ok(summarise(applications.len(), waiting, problems, status))
}

fn validated(policy: &Object) -> Result<BackupPolicySpec> {
    let spec: BackupPolicySpec =
        policy.decode("spec").map_err(|error| Reason::InvalidSpec.fail(error.to_string()))?;
    Schedule::parse(&spec.schedule)
        .map_err(|cause| Reason::InvalidSchedule.fail(format!("spec.schedule: {cause}")))?;
    let max_age = spec.max_backup_age.as_deref().map(duration::parse_positive).transpose();
    max_age.map_err(|cause| Reason::InvalidSpec.fail(format!("spec.maxBackupAge: {cause}")))?;
    let mut parameters = BTreeMap::new();
    spec.override_parameters(&mut parameters);
    ClassOptions::of(&parameters).map_err(|stop| {
        let cause =
            stop.into_cause().message.replace("the BackupClass's parameter tenantry.io/", "");
        Reason::InvalidSpec.fail(format!("spec.retention or spec.drillEvery: {cause}"))
    })?;
    Ok(spec)
}

/// The applications, and the groups and kinds that the class has a strategy for.
async fn select(
    api: Reader<'_>,
    spec: &BackupPolicySpec,
) -> Result<(BTreeSet<Application>, BTreeSet<(String, String)>)> {
    let class = api.get(&CLASSES, "", &spec.backup_class_name).await?.ok_or_else(|| {
        Reason::BackupClassNotFound
            .fail(format!("there is no BackupClass {:?}", spec.backup_class_name))
    })?;
    let served = class::entries(&class).into_iter();
    let served: BTreeSet<_> = served
        .map(|entry| (entry.application.group().to_owned(), entry.application.kind))
        .collect();
    let named: BTreeSet<_> = spec
        .application_kinds
        .iter()
        .map(|kind| (kind.group().to_owned(), kind.kind.clone()))
        .collect();

    let live = |object: Object| {
        Some(object.metadata).filter(|metadata| metadata.deletion_timestamp.is_none())
    };
    let tenant = |namespace| {
        live(namespace).filter(|found| found.labels.get(DRILL_OF).is_none()).map(|found| found.name)
    };
    let namespaces = api
        .list_some(
            &NAMESPACES,
            "",
            &selector("namespaceSelector", &spec.namespace_selector)?,
            tenant,
        )
        .await?;
    let namespaces = BTreeSet::from_iter(namespaces);
    let labels =
        selector("applicationSelector", &spec.application_selector.clone().unwrap_or_default())?;
    let mut applications = BTreeSet::new();
    for (group, kind) in if named.is_empty() { &served } else { &named } {
        let Some(resource) = api.resource(group, kind).await? else { continue };
        let selected = |object| {
            let found = live(object).filter(|found| namespaces.contains(&found.namespace))?;
            let (api_group, name) = (Some(group.clone()), found.name.to_string());
            Some((found.namespace, Reference { api_group, kind: kind.clone(), name }))
        };
        applications.extend(api.list_some(resource, "", &labels, selected).await?);
    }
    Ok((applications, served))
}

fn selector(field: &str, selector: &LabelSelector) -> Result<String> {
    let parsed = Selector::try_from(selector.clone());
    parsed
        .map(|selector| selector.to_string())
        .map_err(|error| Reason::InvalidSpec.fail(format!("spec.{field}: {error}")))
}

fn plan_write(
    policy: &Object,
    spec: &BackupPolicySpec,
    key: &Key,
    application: &Reference,
    plan: Option<&Object>,
) -> Option<Write> {
    let mut annotations = json!({MAX_AGE: spec.max_backup_age});
    let was_suspended =
        plan.is_some_and(|plan| plan.metadata.annotation(SUSPENDED_BY_POLICY).is_some());
    if (spec.suspend && !plan.is_some_and(is_suspended)) || (!spec.suspend && was_suspended) {
        for name in [SUSPEND, SUSPENDED_BY_POLICY] {
            annotations[name] = json!(spec.suspend.then_some("true"));
        }
    }
    let body = json!({
        "metadata": {"annotations": annotations},
        "spec": {
            "applicationRef": application,
            "backupClassName": spec.backup_class_name,
            "schedule": {"type": "cron", "cron": spec.schedule},
        },
    });
    let summary = format!("the BackupPolicy {} selects {application}", policy.metadata.name);
    let Some(plan) = plan else {
        let labels =
            json!({POLICY: names::label_value(&policy.metadata.name), MANAGED_BY.0: MANAGED_BY.1});
        let marks = json!({"metadata": {"labels": labels, "ownerReferences": owner(&POLICIES, &policy.metadata)}});
        return Some(create(&PLANS, key, &merged(without_nulls(&body), &marks), &summary));
    };
    let differs =
        |(name, value): (&String, &Value)| plan.metadata.annotation(name) != value.as_str();
    let is_changed = *plan.at("/spec") != body["spec"]
        || annotations.as_object().into_iter().flatten().any(differs);
    is_changed.then(|| patch(&PLANS, plan, body, &summary))
}

/// Why a Plan gives no Backups.
fn obstacle(plan: &Object) -> Option<String> {
    let name = &plan.metadata.name;
    let error = plan.true_condition(ERROR).and_then(|error| error.text("/message"));
    let error = error.map(|message| format!("the Plan {name}: {message}"));
    error.or(is_suspended(plan).then(|| format!("the Plan {name} is suspended")))
}

fn summarise(
    selected: usize,
    waiting: usize,
    mut problems: Vec<PolicyProblem>,
    status: &mut PolicyStatus,
) -> (Option<bool>, Cause) {
    let unprotected =
        problems.iter().filter(|problem| problem.reason == Reason::Unprotected.name()).count();
    let overdue = problems.len() - unprotected;
    [status.applications, status.unprotected, status.overdue] =
        [selected, unprotected, overdue].map(|count| count.try_into().ok());
    problems.truncate(MAX_PROBLEMS);
    status.problems = problems;
    let counts =
        format!("of {selected} applications, {unprotected} are unprotected and {overdue} overdue");
    match (selected, unprotected, overdue, waiting) {
        (0, ..) => (None, Reason::NoApplications.because("it selects no application")),
        (_, 1.., ..) => (Some(false), Reason::Unprotected.because(counts)),
        (_, _, 1.., _) => (Some(false), Reason::Overdue.because(counts)),
        (.., 1..) => (
            None,
            Reason::InProgress
                .because(format!("{waiting} of {selected} applications await their first Backup")),
        ),
        _ => (
            Some(true),
            Reason::AllProtected
                .because(format!("all {selected} applications have a recent good Backup")),
        ),
    }
}
