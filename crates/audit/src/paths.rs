//! Each tenant's path to every SharedService.

use tenantry_findings::Report;
use tenantry_manifests::Object;
use tenantry_paths::check::{Demand, account_for};
use tenantry_paths::{Network, Snapshot};
use tenantry_reach::Settings;

use crate::listing::{Listed, or_skip};

pub(crate) fn check(
    services: Listed<Vec<Object>>,
    snapshot: Option<Listed<Snapshot>>,
    settings: Settings,
    report: &mut Report,
) {
    let services = or_skip(services, "SharedServices", report);
    let demands = services.map(|it| Demand::read_all(it, report)).unwrap_or_default();
    // A verdict without one kind of policy would be a guess.
    let Some(snapshot) = snapshot.and_then(|it| or_skip(it, "tenants' paths", report)) else {
        return;
    };
    let network = Network::new(snapshot.resources, settings);
    for demand in &demands {
        demand.check(&network, report);
    }
    account_for(&network, &snapshot.unreadable, |_| None, report);
}
