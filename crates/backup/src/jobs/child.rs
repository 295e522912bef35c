//! Making a job's child once, and following it.

use std::rc::Rc;

use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_controller::{Key, Object, names};

use super::{JOB_UID, Job, OWNER_NAME, STARTED, pods};
use crate::drivers::{Child, Driver, Progress};
use crate::fields::{manifest, merged};
use crate::pass::{Flow, Halt, Pass, create, patch};
use crate::reason::{Reason, quoted};

impl Job {
    /// Its child, or one that Cozystack made for it.
    fn any_child(&self, pass: &Pass<'_>, kind: &'static ApiResource) -> Flow<Option<Rc<Object>>> {
        let selector = format!("{OWNER_NAME}={}", names::label_value(&self.key.name));
        let named = pass.list(kind, &self.key.namespace, &selector)?;
        // A BackupJob and a RestoreJob may share a name, and both make batch Jobs.
        let is_of_another = |child: &Object| {
            child.metadata.owner_references.iter().any(|it| *it.uid != *self.object.metadata.uid)
        };
        Ok(named.into_iter().find(|it| {
            self.is_parent_of(it)
                && (it.metadata.labels.get(JOB_UID).is_some() || !is_of_another(it))
        }))
    }

    pub(super) fn child(
        &self,
        pass: &Pass<'_>,
        kind: &'static ApiResource,
    ) -> Flow<Option<Rc<Object>>> {
        Ok(self.any_child(pass, kind)?.filter(|it| it.metadata.labels.get(JOB_UID).is_some()))
    }

    /// To be asked before a driver is, which records the child's name.
    pub(super) fn look_for_one_to_adopt(
        &self,
        pass: &Pass<'_>,
        kind: &'static ApiResource,
    ) -> Flow<()> {
        if let Some(foreign) = self.any_child(pass, kind)? {
            self.adopted.get_or_init(|| foreign.metadata.name.to_string());
        }
        Ok(())
    }

    /// The child first and the status after it, so a job that says Running has had a child.
    pub(super) fn launch(
        &self,
        pass: &Pass<'_>,
        driver: &dyn Driver,
        kind: &'static ApiResource,
        child: Child,
        annotations: &Value,
    ) -> Flow<Halt> {
        let marks = json!({"metadata": {"labels": self.labels(), "annotations": annotations}});
        let name = if let Some(foreign) = self.any_child(pass, kind)? {
            pass.write(patch(
                kind,
                &foreign,
                merged(json!({}), &marks),
                "it was started before the hand-over",
            ));
            foreign.metadata.name.clone()
        } else {
            let key = Key::new(self.key.namespace.clone(), child.name);
            let body = manifest(kind, &key, &merged(child.body, &marks));
            pass.write(create(
                kind,
                key.clone(),
                body,
                &format!("the {} of {}", self.mode.name(), self.key.name),
            ));
            key.name
        };
        self.mark_started(pass, driver, kind, &name);
        // Not a wait that may time out: only the next pass knows how to stop the child.
        Ok(Halt::Busy(
            Reason::InProgress.because(format!("the {} {name} has been made", kind.kind)),
        ))
    }

    pub(super) fn mark_started(
        &self,
        pass: &Pass<'_>,
        driver: &dyn Driver,
        kind: &ApiResource,
        name: &str,
    ) {
        self.mark(pass, STARTED, driver.name(), &format!("{}.{}/{name}", kind.kind, kind.group));
    }

    /// Returns once the child is done.
    pub(super) fn follow(
        &self,
        pass: &Pass<'_>,
        driver: &dyn Driver,
        kind: &'static ApiResource,
        child: &Object,
        progress: Progress,
    ) -> Flow<()> {
        self.mark_started(pass, driver, kind, &child.metadata.name);
        let it = format!("the {} {}", kind.kind, child.metadata.name);
        match progress {
            Progress::Done => Ok(()),
            Progress::Failed(cause) => {
                let trouble = pods::trouble(pass, driver, child)?.map(|it| format!("; {it}"));
                let (cause, trouble) = (quoted(&cause), trouble.unwrap_or_default());
                Err(Reason::ChildFailed.fail(format!("{it} failed: {cause}{trouble}")))
            }
            Progress::Running(state) => {
                self.stop.replace(Some(driver.stop(kind, child)));
                let hint = match pods::trouble(pass, driver, child)? {
                    Some(trouble) => format!("; {trouble}"),
                    None if self.is_late(pass) => {
                        format!(
                            ". Check that the network lets {} reach the backup store",
                            driver.uploader().name
                        )
                    }
                    None => String::new(),
                };
                Err(Reason::InProgress.wait(format!("{it} {}{hint}", quoted(&state))))
            }
        }
    }
}

pub(super) fn lost(kind: &ApiResource) -> Halt {
    Reason::ChildLost
        .fail(format!("the job's {} was deleted before its result had been read", kind.kind))
}
