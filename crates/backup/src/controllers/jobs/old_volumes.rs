//! The way back from a rebuild: the old cluster's PersistentVolumes outlive their claims.

use serde_json::json;
use tenantry_controller::{Object, Write, names};

use super::job::Job;
use crate::api::fields::Fields;
use crate::api::job::RestoreOptions;
use crate::api::kinds::{self, Kind};
use crate::api::writes::patch;
use crate::api::{RestoreJobSpec, Result};
use crate::controllers::reconciler::Reconciler;

const RETAINED: &str = "VolumesRetained";
/// A label for finding the volumes. Its value is the tenant's namespace.
const RETAINED_FOR: &str = "tenantry.io/retained-for";
const RETAINED_BY: &str = "tenantry.io/retained-by";
const POLICY_BEFORE: &str = "tenantry.io/reclaim-policy-before";

static VOLUMES: Kind = Kind::new(|| kinds::kind("v1", "PersistentVolume", "persistentvolumes"));

/// Returns once no volume of these claims would be deleted with its claim.
pub(super) async fn retain(
    cx: &Reconciler<'_>,
    job: &mut Job<'_>,
    claims: &[Object],
) -> Result<()> {
    let options = job.spec::<RestoreJobSpec>().and_then(|spec| RestoreOptions::of(&spec));
    if options.is_ok_and(|options| !options.keeps_way_back()) {
        return Ok(());
    }
    let mut retained = Vec::new();
    for claim in claims {
        let Some(name) = claim.text("/spec/volumeName") else { continue };
        let volume = cx.api.get(&VOLUMES, "", name).await?;
        // A tenant can write any volume's name into a claim. Only the volume knows whose it is.
        let is_bound = |volume: &Object| volume.at("/spec/claimRef/uid") == &*claim.metadata.uid;
        if let Some(volume) = volume.filter(is_bound) {
            cx.write_all(Vec::from_iter(retain_write(&volume, job.namespace(), job.name())))
                .await?;
            retained.push(format!("{name} (claim {})", claim.metadata.name));
        }
    }
    // Later reconciles see fewer claims, so the first list stays.
    if !retained.is_empty() && job.conditions.get(RETAINED).is_none() {
        let message =
            format!("the old data stays on the PersistentVolumes {}", retained.join(", "));
        job.set_condition(RETAINED, "Retained", &message);
    }
    Ok(())
}

fn retain_write(volume: &Object, namespace: &str, job: &str) -> Option<Write> {
    let policy = volume.at("/spec/persistentVolumeReclaimPolicy");
    let change = json!({
        "metadata": {
            "labels": {RETAINED_FOR: names::label_value(namespace)},
            "annotations": {RETAINED_BY: job, POLICY_BEFORE: policy},
        },
        "spec": {"persistentVolumeReclaimPolicy": "Retain"},
    });
    (policy != "Retain")
        .then(|| patch(&VOLUMES, volume, change, "keep the data from before the restore"))
}
