//! Applications that get no backups, now or after a hand-over from Cozystack.

use tenantry_controller::Object;

use super::{Fault, Problem};
use crate::api::class::{self, ClassOptions};
use crate::api::fields::Fields;
use crate::api::plan::{ERROR, is_suspended};
use crate::api::policy::{PROTECTED, PolicyStatus};
use crate::api::{PlanSpec, Reason, Record};
use crate::drivers;

fn problem(object: &Object, fault: Fault, message: String) -> Problem {
    Problem { object: object.metadata.key(), fault, message }
}

/// The Plans that are suspended, or lack their class or application. Only an operator's condition
/// tells of the application, whose kind the checker may not read.
pub fn broken_plans(plans: &[Object], classes: &[Object]) -> Vec<Problem> {
    let judge = |plan: &Object| {
        if is_suspended(plan) {
            return Some(problem(plan, Fault::SuspendedPlan, "it is suspended".to_owned()));
        }
        let PlanSpec { backup_class_name: name, application_ref, .. } = plan.decode("spec").ok()?;
        let error = plan
            .true_condition(ERROR)
            .filter(|error| error["reason"] != Reason::InvalidSchedule.name());
        let message = match classes.iter().find(|class| *class.metadata.name == *name) {
            None if !classes.is_empty() => format!("there is no BackupClass {name:?}"),
            Some(class) if class::entry_in(class, &application_ref).is_none() => {
                format!("the BackupClass {name} has no strategy for {application_ref}")
            }
            _ => error?.text("/message")?.to_owned(),
        };
        Some(problem(plan, Fault::BrokenPlan, message))
    };
    plans.iter().filter_map(judge).collect()
}

/// What a BackupPolicy's status says is wrong. An error says why the status tells nothing.
pub fn unprotected(policy: &Object) -> Result<Vec<Problem>, String> {
    let status: PolicyStatus = policy.decode("status").unwrap_or_default();
    let is_current = status.observed_generation == policy.metadata.generation;
    let verdict = status.conditions.get(PROTECTED).filter(|_| is_current);
    let verdict = verdict.ok_or("no operator has reported on it as it is now")?;
    let mut messages: Vec<_> = (status.problems.iter())
        .map(|found| {
            format!(
                "{} in {} is {}: {}",
                found.application,
                found.namespace,
                found.reason.to_lowercase(),
                found.message
            )
        })
        .collect();
    let counted =
        status.unprotected.zip(status.overdue).map(|(unprotected, overdue)| unprotected + overdue);
    match verdict.holds() {
        None if counted.is_none() => return Err(verdict.message.clone()),
        Some(false) if counted != messages.len().try_into().ok() => {
            messages.push(verdict.message.clone());
        }
        _ => {}
    }
    Ok(messages.into_iter().map(|message| problem(policy, Fault::Unprotected, message)).collect())
}

/// The entries of classes that tenantry would not serve, and the Ready Backups that it would not restore.
pub fn lost_at_hand_over(classes: &[Object], backups: &[Object]) -> Vec<Problem> {
    let of_class = |class: &Object| {
        let unserved = class::entries(class).into_iter().filter_map(|entry| {
            let cause = drivers::of(&entry.strategy_ref)
                .and(ClassOptions::of(&entry.parameters))
                .err()?
                .into_cause();
            let message = format!(
                "with tenantry, each {} gets no backup: {}",
                entry.application.kind, cause.message
            );
            Some(problem(class, Fault::UnservedClass, message))
        });
        unserved.collect::<Vec<_>>()
    };
    let of_backup = |stored: &Object| {
        let backup = Record::of(stored).ok().filter(Record::is_ready)?;
        let located = drivers::of(&backup.spec.strategy_ref)
            .transpose()?
            .and_then(|driver| driver.location(&backup));
        let message =
            format!("tenantry cannot restore it: {}", located.err()?.into_cause().message);
        Some(problem(stored, Fault::UnusableBackup, message))
    };
    classes.iter().flat_map(of_class).chain(backups.iter().filter_map(of_backup)).collect()
}
