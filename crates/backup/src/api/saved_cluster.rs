//! The cluster that a restore will create, saved in the job's status before the old one is deleted.

use jiff::Timestamp;
use kube::core::ApiResource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenantry_controller::{Key, Object, Write, names};

use super::condition::Conditions;
use super::core::Phase;
use super::fields::{Fields, manifest};
use super::job::phase;
use super::reason::{Reason, Result};
use super::writes::create;

/// A condition's message holds 32 KiB.
const MAX_BYTES: usize = 24 << 10;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct SavedCluster {
    pub name: String,
    /// The HelmRelease that would create the cluster again, if there is one.
    pub release: String,
    pub metadata: Value,
    pub spec: Value,
    pub application: Option<ApplicationPatch>,
}

/// A merge patch that makes the chart of a Cozystack application agree with the new cluster.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct ApplicationPatch {
    pub kind: String,
    pub name: String,
    pub spec: Value,
    /// A second patch, for once the cluster is healthy.
    #[serde(default)]
    pub afterwards: Option<Value>,
}

impl SavedCluster {
    pub(crate) fn of(job: &Object, kind: &ApiResource) -> Option<Self> {
        let text = job.true_condition(&condition(kind))?.text("/message")?;
        let saved: Self = serde_json::from_str(text).ok()?;
        let is_legal = names::is_object_name(&saved.name)
            && saved.application.iter().all(|patch| names::is_object_name(&patch.name));
        is_legal.then_some(saved)
    }

    pub(crate) fn store(
        &self,
        kind: &ApiResource,
        conditions: &mut Conditions,
        now: Timestamp,
    ) -> Result<()> {
        let text = json!(self).to_string();
        if text.len() > MAX_BYTES {
            return Err(Reason::InvalidSpec
                .fail("the cluster's spec is too large to be saved, so it was not touched"));
        }
        conditions.set_as(&condition(kind), Some(true), "Captured", &text, now);
        Ok(())
    }

    pub(crate) fn create(&self, kind: &'static ApiResource, namespace: &str) -> Write {
        create(kind, &Key::new(namespace, &*self.name), &self.body(), "from the backup")
    }

    /// The cluster that the last of these RestoreJobs deleted and failed to create again.
    pub(crate) fn left_by_failed_job(
        jobs: &[Object],
        kind: &ApiResource,
        key: &Key,
    ) -> Option<Object> {
        let saved = jobs.iter().filter_map(|job| Some((job, Self::of(job, kind)?)));
        let of_cluster = saved.filter(|(_, saved)| saved.name == *key.name);
        let last = of_cluster.max_by_key(|(job, _)| job.time("/status/completedAt"));
        let (_, saved) = last.filter(|(job, _)| phase(job) == Some(Phase::Failed))?;
        saved.to_object(kind, key)
    }

    /// `None` if it is another cluster's.
    pub(crate) fn to_object(&self, kind: &ApiResource, key: &Key) -> Option<Object> {
        serde_json::from_value(manifest(kind, key, &self.body()))
            .ok()
            .filter(|_| self.name == *key.name)
    }

    fn body(&self) -> Value {
        json!({"metadata": self.metadata, "spec": self.spec})
    }
}

fn condition(kind: &ApiResource) -> String {
    format!("{}SpecCaptured", kind.kind)
}
