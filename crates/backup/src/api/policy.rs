//! The BackupPolicy kind.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenantry_controller::names;
use tenantry_paths::LabelSelectorSchema;

use super::condition::Conditions;
use super::core::{ApplicationKind, Reference};

/// On a Plan, the policy that made it.
pub(crate) const POLICY: &str = "tenantry.io/policy";
pub(crate) const PROTECTED: &str = "Protected";

/// Which applications are backed up, how often, and for how long.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "tenantry.io",
    version = "v1alpha1",
    kind = "BackupPolicy",
    plural = "backuppolicies"
)]
#[kube(doc = "Makes a Plan for each application that it selects.", status = "PolicyStatus")]
#[kube(
    printcolumn = r#"{"name": "Protected", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Protected\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Applications", "type": "integer", "jsonPath": ".status.applications"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Unprotected", "type": "integer", "jsonPath": ".status.unprotected"}"#
)]
#[kube(printcolumn = r#"{"name": "Overdue", "type": "integer", "jsonPath": ".status.overdue"}"#)]
#[kube(printcolumn = r#"{"name": "Schedule", "type": "string", "jsonPath": ".spec.schedule"}"#)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackupPolicySpec {
    /// Selects namespaces by their labels. An empty selector takes all of them.
    #[schemars(with = "LabelSelectorSchema")]
    pub namespace_selector: LabelSelector,
    /// Selects applications by their labels. The default is all.
    #[schemars(with = "Option<LabelSelectorSchema>")]
    pub application_selector: Option<LabelSelector>,
    /// The default is every kind that the class has a strategy for.
    #[serde(default)]
    pub application_kinds: Vec<ApplicationKind>,
    pub backup_class_name: String,
    /// A cron expression, as in a Plan.
    pub schedule: String,
    /// Suspends its Plans.
    #[serde(default)]
    pub suspend: bool,
    /// In place of the class's retention.
    pub retention: Option<Keep>,
    /// How often the newest Backup of each application is drilled, such as 7d. The default is the class's.
    pub drill_every: Option<String>,
    /// An application whose newest good Backup is older than this, such as 26h, is overdue. The
    /// default is an hour after a slot of the schedule.
    pub max_backup_age: Option<String>,
}

/// As the class parameters of these names.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "they are the CRD's")]
pub(crate) struct Keep {
    keep_last: Option<i32>,
    keep_hourly: Option<i32>,
    keep_daily: Option<i32>,
    keep_weekly: Option<i32>,
    keep_monthly: Option<i32>,
    max_age: Option<String>,
}

impl BackupPolicySpec {
    pub(crate) fn override_parameters(&self, parameters: &mut BTreeMap<String, String>) {
        if let Some(keep) = &self.retention {
            let text = |count: Option<i32>| count.map(|count| count.to_string());
            for (name, value) in [
                ("keep-last", text(keep.keep_last)),
                ("keep-hourly", text(keep.keep_hourly)),
                ("keep-daily", text(keep.keep_daily)),
                ("keep-weekly", text(keep.keep_weekly)),
                ("keep-monthly", text(keep.keep_monthly)),
                ("max-age", keep.max_age.clone()),
            ] {
                let name = format!("tenantry.io/{name}");
                parameters.remove(&name);
                parameters.extend(value.map(|value| (name, value)));
            }
        }
        let every = self.drill_every.clone();
        parameters.extend(every.map(|every| ("tenantry.io/drill-every".to_owned(), every)));
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PolicyStatus {
    pub observed_generation: Option<i64>,
    /// How many it selects. The counts are absent while they are not known.
    pub applications: Option<i64>,
    /// How many have no Plan that can run.
    pub unprotected: Option<i64>,
    /// How many have no good Backup that is recent enough.
    pub overdue: Option<i64>,
    /// The first 200 of both.
    #[serde(default)]
    pub problems: Vec<PolicyProblem>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub(crate) struct PolicyProblem {
    pub namespace: String,
    /// KIND/NAME.
    pub application: String,
    /// Unprotected or Overdue.
    pub reason: String,
    pub message: String,
}

/// The name of the Plan that a policy makes for an application.
pub(crate) fn plan_name(policy: &str, application: &Reference) -> String {
    // Two policies, or two groups, may give the same words.
    let hash = names::hash(&format!("{policy} {}", application.qualified()));
    format!("{}-{hash:.6}", names::fit(&format!("{policy}-{}", application.name), 40))
}
