//! Velero passes over a claim that exists, and completes with the old data. So in place, the machine
//! is stopped and its claims are deleted first. In another namespace, nothing is deleted.

use async_trait::async_trait;
use serde_json::{Map, Value, json};
use tenantry_controller::kinds::{CONFIG_MAPS, NAMESPACES};
use tenantry_controller::{Key, Object, Write};

use super::{
    ADDRESSES, BACKUPS, NAMESPACE, VERSION, Velero, child_name, claims, own_backup, release,
    with_disks,
};
use crate::api::fields::{Fields, merged, owner};
use crate::api::kinds::{self, HELM_RELEASES, Kind, PODS, VOLUME_CLAIMS};
use crate::api::writes::{create, delete, patch};
use crate::api::{Reader, Reason, Record, Result};
use crate::drivers::driver::{Child, Clearing, Driver, Progress, RestoreByChild};
use crate::drivers::inputs::JobInputs;

/// On a namespace: those whose Backups may be restored into it, separated by commas.
const ACCEPTS_FROM: &str = "tenantry.io/accept-restores-from";

static RESTORES: Kind = Kind::new(|| kinds::kind(VERSION, "Restore", "restores"));
static MACHINES: Kind =
    Kind::new(|| kinds::kind("kubevirt.io/v1", "VirtualMachine", "virtualmachines"));
static INSTANCES: Kind = Kind::new(|| {
    kinds::kind("kubevirt.io/v1", "VirtualMachineInstance", "virtualmachineinstances")
});
static DATA_VOLUMES: Kind =
    Kind::new(|| kinds::kind("cdi.kubevirt.io/v1beta1", "DataVolume", "datavolumes"));

#[async_trait(?Send)]
impl RestoreByChild for Velero {
    fn restore_kind(&self) -> &'static Kind {
        &RESTORES
    }

    async fn restore(
        &self,
        api: Reader<'_>,
        job: &JobInputs<'_>,
        backup: &Record,
    ) -> Result<Child> {
        if !job.target.is_same(&backup.spec.application_ref) {
            return Err(
                Reason::InvalidSpec.fail("Velero restores an application under its own name only")
            );
        }
        let (source, name) = (completed_backup(api, backup).await?, child_name(job));
        let other = job.options.other_namespace(job.namespace());
        if let Some(other) = other {
            require_room(api, job, backup, other).await?;
        }
        let additions = json!({
            "backupName": source.metadata.name,
            "resourceModifier": {"kind": "ConfigMap", "name": name},
            "namespaceMapping": other.map(|other| json!({job.namespace(): other})),
        });
        let spec = merged(
            with_disks(job.template.at("/restoreSpec"), job.namespace(), backup),
            &additions,
        );
        Ok(Child { name, body: json!({"spec": spec}) })
    }

    async fn clearing(
        &self,
        api: Reader<'_>,
        job: &JobInputs<'_>,
        backup: &Record,
    ) -> Result<Clearing> {
        let mut clearing = match job.options.other_namespace(job.namespace()) {
            Some(_) => Clearing::default(),
            None => clear_in_place(api, job, backup).await?,
        };
        if api.get(&CONFIG_MAPS, NAMESPACE, &child_name(job)).await?.is_none() {
            clearing
                .writes
                .insert(0, modifiers(job, backup, &completed_backup(api, backup).await?));
        }
        Ok(clearing)
    }

    fn restore_progress(&self, child: &Object) -> Progress {
        self.backup_progress(child)
    }
}

async fn completed_backup(api: Reader<'_>, backup: &Record) -> Result<Object> {
    let child =
        own_backup(api, backup).await?.filter(|child| child.at("/status/phase") == "Completed");
    // In a new cluster, Velero makes its objects again from the bucket within minutes.
    child.ok_or_else(|| Reason::BackupNotReady.wait("Velero has no Completed Backup of that name"))
}

/// A RestoreJob does not say who made it, so the other namespace must have agreed beforehand.
async fn require_room(
    api: Reader<'_>,
    job: &JobInputs<'_>,
    backup: &Record,
    other: &str,
) -> Result<()> {
    let namespace = api.get(&NAMESPACES, "", other).await?.unwrap_or_default();
    let accepted = namespace.metadata.annotation(ACCEPTS_FROM).unwrap_or_default();
    if !accepted.split(',').any(|name| name.trim() == job.namespace()) {
        return Err(Reason::NotAuthorised.fail(format!(
            "the namespace {other} must exist, and name {} in its annotation {ACCEPTS_FROM}",
            job.namespace()
        )));
    }
    let release = release(&job.target).filter(|_| job.options.fail_if_target_exists != Some(false));
    let claims = claims(backup).into_iter().map(|name| (&VOLUME_CLAIMS, name));
    for (kind, name) in claims.chain(release.map(|name| (&HELM_RELEASES, name))) {
        if api.get(kind, other, &name).await?.is_some() {
            return Err(
                Reason::TargetIncompatible.fail(format!("the {} {other}/{name} exists", kind.kind))
            );
        }
    }
    Ok(())
}

async fn clear_in_place(api: Reader<'_>, job: &JobInputs<'_>, backup: &Record) -> Result<Clearing> {
    let (namespace, names) = (job.namespace(), claims(backup));
    let summary = format!("it is restored by {}", job.parent.metadata.name);
    // A disk's HelmRelease has the name of its claim.
    let disks = names.iter().filter(|name| name.starts_with("vm-disk-")).cloned();
    let mut clearing = Clearing {
        releases: release(&job.target).into_iter().chain(disks).collect(),
        ..Clearing::default()
    };

    let machine =
        release(&job.target).filter(|_| job.target.kind == "VMInstance").unwrap_or_default();
    let running = api.get(&MACHINES, namespace, &machine).await?;
    let halt =
        running.filter(|machine| machine.at("/spec/runStrategy") != "Halted").map(|machine| {
            patch(
                &MACHINES,
                &machine,
                json!({"spec": {"runStrategy": "Halted", "running": null}}),
                &summary,
            )
        });
    if halt.is_some() || api.get(&INSTANCES, namespace, &machine).await?.is_some() {
        let wait = Some(Reason::Purging.because("the virtual machine is being stopped"));
        return Ok(Clearing { writes: Vec::from_iter(halt), wait, ..clearing });
    }
    // The deletion of a claim cannot be taken back, and would wait for such a pod.
    let uses_a_claim = |pod: Object| {
        let mut used = pod
            .items("/spec/volumes")
            .iter()
            .filter_map(|volume| volume.text("/persistentVolumeClaim/claimName"));
        let has_ended = matches!(pod.text("/status/phase"), Some("Succeeded" | "Failed"));
        (!has_ended && used.any(|claim| names.contains(claim))).then(|| pod.metadata.name.clone())
    };
    if let Some(pod) = api.list_some(&PODS, namespace, "", uses_a_claim).await?.first() {
        return Err(Reason::ApplicationNotReady
            .wait(format!("the pod {pod} uses a volume that is to be replaced: stop it")));
    }

    let mut is_clear = true;
    for name in &names {
        for kind in [&DATA_VOLUMES, &VOLUME_CLAIMS] {
            let Some(object) = api.get(kind, namespace, name).await? else { continue };
            is_clear = false;
            let is_live = object.metadata.deletion_timestamp.is_none();
            clearing.writes.extend(is_live.then(|| delete(kind, &object, &summary)));
            clearing.claims.extend((kind.kind == VOLUME_CLAIMS.kind).then_some(object));
        }
    }
    clearing.wait =
        (!is_clear).then(|| Reason::Purging.because("the old volumes' claims are being deleted"));
    Ok(clearing)
}

/// The ConfigMap with what Velero changes in the objects that it restores. It goes with `source`.
fn modifiers(job: &JobInputs<'_>, backup: &Record, source: &Object) -> Write {
    let other = job.options.other_namespace(job.namespace());
    let rule = |resource: &str, change: Value| {
        let namespaces = [other.unwrap_or(job.namespace())];
        json!({
            "conditions": {"groupResource": resource, "resourceNameRegex": ".*", "namespaces": namespaces},
            "mergePatches": [{"patchData": change.to_string()}],
        })
    };
    // The chart's DataVolume then takes the restored claim, and does not import its image again.
    let mut claim =
        json!({"metadata": {"annotations": {"cdi.kubevirt.io/allowClaimAdoption": "true"}}});
    if other.is_some() {
        claim["spec"] = json!({"selector": null, "volumeName": null});
    }
    let mut rules = vec![rule("persistentvolumeclaims", claim)];
    let saved = |(field, annotation): (&str, &str)| {
        Some((annotation.to_owned(), backup.saved().get(field)?.clone()))
    };
    let addresses: Map<_, _> = ADDRESSES.into_iter().filter_map(saved).collect();
    if job.options.keep_original_ip_and_mac != Some(false) && !addresses.is_empty() {
        let change = json!({"spec": {"template": {"metadata": {"annotations": addresses}}}});
        rules.push(rule("virtualmachines.kubevirt.io", change));
    }
    let body = json!({
        "metadata": {"labels": job.parent.labels(), "ownerReferences": owner(&BACKUPS, &source.metadata)},
        "data": {"rules.yaml": json!({"version": "v1", "resourceModifierRules": rules}).to_string()},
    });
    create(&CONFIG_MAPS, &Key::new(NAMESPACE, child_name(job)), &body, "what the restore changes")
}
