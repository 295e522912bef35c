//! The record that a restore has touched an application, and has not succeeded.
//!
//! It is a ConfigMap in the platform's namespace, so it outlives the RestoreJob and no tenant can
//! write it. It is deleted with the tenant's namespace, which owns it.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tenantry_controller::kinds::{CONFIG_MAPS, MANAGED_BY, NAMESPACES};
use tenantry_controller::{Key, Object, names};

use super::job::Job;
use crate::api::fields::{Fields, owner};
use crate::api::job::ACCEPT_STATE;
use crate::api::saved_cluster::SavedCluster;
use crate::api::writes::{create, delete, patch};
use crate::api::{Cause, Reason, Result};
use crate::controllers::reconciler::Reconciler;

const VERSION: u32 = 1;
/// A label for finding the records. Its value is the tenant's namespace.
const TENANT: &str = "tenantry.io/half-restored-in";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Content {
    version: u32,
    application: String,
    /// The first RestoreJob that did not succeed.
    job: String,
    job_uid: String,
    cluster: Option<SavedCluster>,
}

pub(super) struct HalfRestored {
    key: Key,
    application: String,
    namespace: Object,
    stored: Option<Object>,
}

impl HalfRestored {
    /// `application` is in the job's namespace, as `Reference::qualified` gives it.
    pub(super) async fn read(
        cx: &Reconciler<'_>,
        job: &Job<'_>,
        application: &str,
    ) -> Result<Self> {
        let namespace = cx.api.get(&NAMESPACES, "", job.namespace()).await?.unwrap_or_default();
        let credentials = cx.platform.settings.credentials.as_ref();
        let home = credentials.map_or(cx.api.own_namespace(), |secret| &secret.namespace);
        let hash = names::hash(&format!("{} {application}", namespace.metadata.uid));
        let key = Key::new(home, format!("tenantry-restore-{hash}"));
        let stored = cx.api.get(&CONFIG_MAPS, home, &key.name).await?;
        Ok(Self { key, application: application.to_owned(), namespace, stored })
    }

    /// Why the application must not be backed up, if it must not.
    pub(super) fn cause(&self) -> Option<Cause> {
        self.stored.as_ref()?;
        let job = self.content().map(|content| content.job).unwrap_or_default();
        Some(Reason::HalfRestored.because(format!(
            "the RestoreJob {job} began to replace the application's data and did not succeed. \
             Restore it again, or back it up as it is with the annotation {ACCEPT_STATE} on the \
             BackupJob (tenantry backup now --accept-current-state)"
        )))
    }

    pub(super) fn cluster(&self) -> Option<SavedCluster> {
        self.content()?.cluster
    }

    pub(super) fn is_of(&self, job: &Job<'_>) -> bool {
        self.content().is_some_and(|content| *content.job_uid == *job.object.metadata.uid)
    }

    /// To be called before the application is touched.
    pub(super) async fn set(
        &self,
        cx: &Reconciler<'_>,
        job: &Job<'_>,
        cluster: Option<&SavedCluster>,
    ) -> Result<()> {
        let mut content = self.content().unwrap_or_else(|| Content {
            version: VERSION,
            application: self.application.clone(),
            job: job.name().to_owned(),
            job_uid: job.object.metadata.uid.to_string(),
            cluster: None,
        });
        content.cluster = cluster.cloned().or(content.cluster);
        let mut body = json!({"data": {"restore": json!(content).to_string()}});
        let summary = format!("{} is being restored", self.application);
        match &self.stored {
            Some(stored) if *stored.at("/data") == body["data"] => Ok(()),
            Some(stored) => cx.write(&patch(&CONFIG_MAPS, stored, body, &summary)).await,
            None => {
                body["metadata"] = json!({
                    "labels": {MANAGED_BY.0: MANAGED_BY.1, TENANT: job.namespace()},
                    "ownerReferences": owner(&NAMESPACES, &self.namespace.metadata),
                });
                cx.write(&create(&CONFIG_MAPS, &self.key, &body, &summary)).await
            }
        }
    }

    pub(super) async fn clear(&self, cx: &Reconciler<'_>) -> Result<()> {
        let removal = |stored| delete(&CONFIG_MAPS, stored, "the application is not half restored");
        cx.write_all(self.stored.as_ref().map(removal)).await
    }

    fn content(&self) -> Option<Content> {
        serde_json::from_str(self.stored.as_ref()?.text("/data/restore")?).ok()
    }
}
