//! A cluster's network: its policies, and each tenant's path to every SharedService and to the
//! default backup store.

use tenantry_findings::Report;
use tenantry_manifests::Object;
use tenantry_paths::check::{Demand, Scope};
use tenantry_paths::{Network, Snapshot};

use crate::list::{Listed, or_skip, skip};
use crate::settings::Settings;
use crate::strategies::DefaultClass;

pub(crate) struct Paths {
    pub services: Listed<Vec<Object>>,
    pub default_class: Listed<Option<DefaultClass>>,
    /// `None` if there is no path or policy to judge, which spares a list of every pod.
    pub snapshot: Option<Listed<Snapshot>>,
}

impl Paths {
    pub(crate) fn check(self, settings: &Settings, report: &mut Report) {
        let backup_service = settings.backup_service.as_deref();
        let services = or_skip(self.services, "SharedServices", report);
        let default_class = match (backup_service, &services) {
            (None, _) => or_skip(self.default_class, "BackupClasses", report).flatten(),
            (Some(name), Some(all)) if all.iter().all(|service| service.name() != Some(name)) => {
                skip("the backup path", format!("there is no SharedService {name}"), report);
                None
            }
            (Some(_), _) => None,
        };
        let declared =
            services.clone().map(|objects| Demand::read_all(objects, report)).unwrap_or_default();
        // A verdict without one kind of policy would be a guess.
        let has_paths = !declared.is_empty() || default_class.is_some();
        let what = if has_paths { "tenants' paths" } else { "network policies" };
        let snapshot = self.snapshot.and_then(|listed| or_skip(listed, what, report));
        let Some(snapshot) = snapshot else { return };

        let network = Network::new(snapshot.resources, settings.network.clone());
        for demand in &declared {
            demand.check(&network, report);
        }
        let implied = default_class.map(|class| class.demands(network.world(), report));
        let first = report.findings.len();
        for demand in implied.iter().flatten() {
            demand.check(&network, report);
        }
        if !declared.is_empty() {
            for finding in &mut report.findings[first..] {
                let doubt =
                    "no SharedService replaces this endpoint; if one does, pass --backup-service";
                finding.assumptions.push(doubt.to_owned());
            }
        }
        let scope = Scope {
            services: &services.unwrap_or_default(),
            has_paths,
            isolation: settings.isolation.as_ref(),
            unreadable: &snapshot.unreadable,
        };
        scope.check_cluster(&network, report);
    }
}
