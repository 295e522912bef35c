//! Selectors that pick the right pods now, and go on picking them after a rollout.

use std::collections::BTreeSet;

use crate::cluster::Cluster;
use crate::engine::matching::Side;
use crate::model::identity::{Endpoint, cilium_drops};
use crate::model::objects::{Origin, Pod, Service, VALUE_NOT_YET_KNOWN};
use crate::model::policy::Subject;
use crate::model::selector::{Key, Requirement, Selector, Test};
use crate::model::settings::Cni;

/// Labels that change with every revision, and those that Cilium adds by itself.
fn is_incidental(key: &str) -> bool {
    cilium_drops(key) || ["app.kubernetes.io/version", "helm.sh/chart", "chart"].contains(&key)
}

/// The Deployment behind a ReplicaSet's pod, else the pod's own workload.
fn family(pod: &Pod) -> &str {
    let hash = pod.labels.get("pod-template-hash").filter(|_| pod.workload_kind == "ReplicaSet");
    hash.and_then(|hash| pod.workload.strip_suffix(hash.as_str())?.strip_suffix('-'))
        .unwrap_or(&pod.workload)
}

/// `None` if policy cannot see all that the Service selects by.
pub(super) fn of_service(service: &Service, cni: Cni) -> Option<Selector> {
    let hidden = cni == Cni::Cilium && service.selector.keys().any(|key| cilium_drops(key));
    (!hidden && !service.selector.is_empty()).then(|| Selector::of_labels(&service.selector))
}

/// The pod's lasting labels, and whatever else it takes to leave out the other pods of its namespace.
pub(super) fn exactly(endpoint: &Endpoint, cluster: &Cluster) -> Selector {
    let pod = &*endpoint.pod;
    let lasting = endpoint
        .labels
        .iter()
        .filter(|(key, value)| !is_incidental(key) && *value != VALUE_NOT_YET_KNOWN);
    let mut selector =
        Selector(lasting.map(|(key, value)| Requirement::label(key, value)).collect());

    for other in
        cluster.pods_in(&pod.namespace).filter(|other| cluster.party(other).endpoint().is_some())
    {
        let related = family(pod) == family(&other.pod);
        // Live pods have labels that their template lacks, and are the very pods that are meant.
        let same_pods = related && (pod.origin, other.pod.origin) != (Origin::Live, Origin::Live);
        if same_pods || !other.is_selected_by(&selector) {
            continue;
        }
        let keys: BTreeSet<_> = endpoint.labels.keys().chain(other.labels.keys()).collect();
        let usable = keys.into_iter().filter(|&key| {
            let own = endpoint.labels.get(key);
            own != other.labels.get(key)
                && own.is_none_or(|value| value != VALUE_NOT_YET_KNOWN)
                && (!is_incidental(key)
                    || (!related && (own.is_some() || pod.origin == Origin::Live)))
        });
        selector.0.extend(usable.min_by_key(|key| is_incidental(key)).map(|key| {
            match endpoint.labels.get(key) {
                Some(value) => Requirement::label(key, value),
                None => Requirement::new(Key::Label(key.clone()), Test::DoesNotExist),
            }
        }));
    }
    selector
}

/// A NetworkPolicy isolates all that it selects. Narrowed to the pods of a policy that isolates
/// them already, it cannot cut off any pod, now or later.
pub(super) fn already_isolated(mut wanted: Selector, side: &Side<'_, '_>) -> Selector {
    let isolating = side.possible_policies().filter(|policy| side.is_isolated_by(policy));
    let extras = isolating.filter_map(|policy| match &policy.subject {
        Subject::Pods(selector) => {
            let extra = selector.0.iter().filter(|requirement| {
                requirement.key != Key::Namespace && !wanted.implies(requirement)
            });
            Some(extra.cloned().collect::<Vec<_>>())
        }
        Subject::Nodes(_) => None,
    });
    // Ties are broken by content, so that the order of the input changes nothing.
    let fewest = extras.min_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
    wanted.0.extend(fewest.unwrap_or_default());
    wanted
}
