//! Whether one pod's change can change a survey. Its cost does not grow with the cluster.

use tenantry_reach::{Cluster, Resource};

use super::decide::Network;
use crate::service::Service;

/// A pod that has come, changed or gone.
pub(crate) struct PodChange {
    pub before: Option<Resource>,
    pub after: Option<Resource>,
}

impl Network {
    /// False if the survey of a service stays as it is. The network need not have seen earlier
    /// changes of which that was true.
    pub(crate) fn is_changed_by(
        &self,
        change: &PodChange,
        service: &Service,
        is_consumer: impl Fn(&str) -> bool,
    ) -> bool {
        let pods = || change.before.iter().chain(&change.after);
        let is_client =
            pods().any(|pod| pod.object().namespace.as_deref().is_some_and(&is_consumer));
        service.destinations.iter().any(|destination| {
            let (target, trusted) = (&destination.target, destination.trusted());
            let fares_otherwise = |cluster: &Cluster| {
                let Ok(route) = cluster.route_within(target, &trusted) else { return false };
                let [before, after] = [&change.before, &change.after]
                    .map(|pod| pod.as_ref().map_or(Ok(None), |pod| route.influence(pod)));
                before.is_err() || before != after
            };
            pods().any(|pod| self.world().may_steer(pod, target, &trusted))
                || (is_client && self.clusters().any(fares_otherwise))
        })
    }
}
