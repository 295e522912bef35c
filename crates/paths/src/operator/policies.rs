//! The write, if any, that makes one policy what the plan wants.

use serde_json::json;
use tenantry_controller::{Action, Write};

use super::observed::{Id, Observed, OwnPolicy};
use super::plan::Plan;
use crate::ownership::owned;

const CONTENT: [&str; 2] = ["spec", "specs"];

pub(super) fn decide(observed: &Observed, plan: &Plan, id: &Id) -> Option<Write> {
    let (present, wanted) = (observed.own_policies.get(id), plan.wanted.get(id));
    let service =
        present.map(|policy| policy.service.as_str()).or(wanted.map(|(service, _)| &**service))?;
    let write = |action, why: &str| {
        let summary = format!("{why} (SharedService {service})");
        Some(Write { resource: id.resource(), key: id.key.clone(), action, summary })
    };
    let delete = |OwnPolicy { uid, resource_version, .. }: &OwnPolicy| Action::Delete {
        uid: uid.clone(),
        resource_version: resource_version.clone(),
    };
    if !observed.services.contains_key(service) {
        return write(delete(present?), "its service is gone");
    }

    // While a spec is invalid its policies stay: a typing error must not cut tenants off.
    let surveyed = plan.still_valid(service, observed)?;
    let is_held = surveyed.survey.as_ref().ok()?.held.contains(&*id.key.namespace);
    let owner = &surveyed.declared.subject;
    match (present, wanted) {
        (None, Some((_, wanted))) if !observed.has(id) => {
            write(Action::Create(owned(wanted.clone(), owner)), "opens the path")
        }
        (None, _) => None,
        (Some(_), _) if is_held => None,
        (Some(_), None) if awaits_successor(observed, plan, service, id) => None,
        (Some(present), None) => write(delete(present), "it is not needed"),
        (Some(present), Some((_, wanted))) => {
            // Others' labels, annotations and finalizers are kept.
            let mut manifest = wanted.clone();
            manifest["metadata"] = present.manifest["metadata"].clone();
            let mut manifest = owned(manifest, owner);
            if CONTENT
                .iter()
                .chain(&["metadata"])
                .all(|field| manifest[field] == present.manifest[field])
            {
                return None;
            }
            manifest["metadata"]["resourceVersion"] = json!(present.resource_version);
            write(Action::Replace(manifest), "it differs from what is needed")
        }
    }
}

/// After a change of CNI, the old kind's policy is all that opens the path until the new one is stored.
fn awaits_successor(observed: &Observed, plan: &Plan, service: &str, old: &Id) -> bool {
    plan.wanted.iter().any(|(id, (of, _))| {
        id.kind != old.kind
            && id.key.namespace == old.key.namespace
            && **of == *service
            && !observed.own_policies.contains_key(id)
    })
}
