//! Creates a job's child exactly once, and follows it.

use futures::future::OptionFuture;
use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_agent::Report;
use tenantry_controller::{Key, Object};

use super::job::Job;
use crate::api::fields::{merged, without_nulls};
use crate::api::job::{JOB_UID, Mode};
use crate::api::job_state::Step;
use crate::api::kinds::BATCH_JOBS;
use crate::api::writes::{create, delete, patch};
use crate::api::{Reader, Reason, Result, Stop, redact};
use crate::controllers::pods;
use crate::controllers::reconciler::Reconciler;
use crate::drivers::{Child, Driver, Progress};

/// A job's child of one kind, as the API server has it.
pub(super) struct Children {
    kind: &'static ApiResource,
    namespace: String,
    pub own: Option<Object>,
    /// One that Cozystack made for the job before the hand-over.
    pub to_adopt: Option<Object>,
}

impl Children {
    pub(super) async fn read(
        api: Reader<'_>,
        job: &Job<'_>,
        driver: &dyn Driver,
        kind: &'static ApiResource,
    ) -> Result<Self> {
        let (namespace, selector) = driver.info().children_of(job.namespace(), job.name());
        let named = api.list(kind, namespace, &selector).await?;
        let made = named.into_iter().filter(|child| job.as_parent().has_made(child));
        let (own, unlabelled): (Vec<_>, Vec<_>) =
            made.partition(|child| child.metadata.labels.get(JOB_UID).is_some());
        // A BackupJob and a RestoreJob may share a name, and both make batch Jobs.
        let has_no_other_owner = |child: &Object| {
            child
                .metadata
                .owner_references
                .iter()
                .all(|owner| *owner.uid == *job.object.metadata.uid)
        };
        let to_adopt = unlabelled.into_iter().find(has_no_other_owner);
        Ok(Self { kind, namespace: namespace.to_owned(), own: own.into_iter().next(), to_adopt })
    }

    pub(super) fn require_own(&self) -> Result<&Object> {
        self.own.as_ref().ok_or_else(|| {
            let kind = &self.kind.kind;
            Reason::ChildLost
                .fail(format!("the job's {kind} was deleted before its result had been read"))
        })
    }

    /// Creates or adopts the child. The status is written later, so a Running job has had a child.
    pub(super) async fn launch(
        &self,
        cx: &Reconciler<'_>,
        job: &mut Job<'_>,
        driver: &dyn Driver,
        child: Child,
        annotations: &Value,
    ) -> Result<Stop> {
        let (kind, labels) = (self.kind, job.as_parent().labels());
        let marks = json!({"metadata": {"labels": labels, "annotations": annotations}});
        let write = if let Some(adopted) = &self.to_adopt {
            patch(kind, adopted, without_nulls(&marks), "it was started before the hand-over")
        } else {
            let summary = format!("the {} of {}", job.mode.name(), job.name());
            create(
                kind,
                &Key::new(&*self.namespace, child.name),
                &merged(child.body, &marks),
                &summary,
            )
        };
        cx.write(&write).await?;
        job.start(Step::Working, driver, kind, &write.key.name);
        // Not a wait that may time out: only the next reconcile can stop the child.
        Ok(Reason::InProgress.busy(format!("the {} {} has been made", kind.kind, write.key.name)))
    }

    /// Once the child is done, returns what the agent in its pods reported.
    pub(super) async fn follow(
        &self,
        api: Reader<'_>,
        job: &mut Job<'_>,
        driver: &dyn Driver,
        progress: Progress,
    ) -> Result<Vec<Report>> {
        let (child, info) = (self.require_own()?, driver.info());
        job.start(Step::Working, driver, self.kind, &child.metadata.name);
        if let Progress::Running(_) = progress {
            job.stop_child = match info.stop {
                Some(stop) if job.mode == Mode::Backup => stop(child),
                _ => Some(delete(self.kind, child, "its job ran out of time")),
            };
        }
        let pods = pods::read(api, info, child).await?;
        let subject = format!("the {} {}", self.kind.kind, child.metadata.name);
        let problem = pods::problem(&pods).map(|problem| format!("; {problem}"));
        match progress {
            Progress::Done => Ok(pods::reports(&pods)),
            Progress::Failed(cause) => {
                let found =
                    OptionFuture::from(driver.finder().map(|finder| finder.failure(api, child)))
                        .await;
                let problem = problem.or(found.flatten().map(|found| format!("; {found}")));
                let (cause, problem) = (redact(&cause), problem.unwrap_or_default());
                Err(Reason::ChildFailed.fail(format!("{subject} failed: {cause}{problem}")))
            }
            Progress::Running(state) => {
                if pods.is_empty()
                    && self.kind == &*BATCH_JOBS
                    && let Some(refusal) = pods::refusal(api, child, job.now).await
                {
                    return Err(Reason::PodRefused.wait(format!("{subject} has no pod: {refusal}")));
                }
                let uploader = info.uploader.name;
                let advice =
                    format!(". Check that the network lets {uploader} reach the backup store");
                let hint = problem.or(job.is_late().then_some(advice)).unwrap_or_default();
                Err(Reason::InProgress.wait(format!("{subject} {}{hint}", redact(&state))))
            }
        }
    }
}
