//! The endpoints that Cozystack's default BackupClass sends every tenant to.

use std::collections::{BTreeMap, BTreeSet};

use tenantry_backup::findings::{Destination, destinations};
use tenantry_controller::Object;
use tenantry_findings::Report;
use tenantry_paths::check::Demand;
use tenantry_paths::{Consumers, Endpoint, Service, SharedServiceSpec};
use tenantry_reach::Cluster;

use crate::list::{ListedKinds, skip};

pub(crate) const DEFAULT_CLASS: &str = "cozy-default";
/// It runs the object store and the ingress before it.
const ROOT_TENANT: &str = "tenant-root";
/// Every other tenant's namespace has such a label for itself and for some of its ancestors.
const TENANT_LABELS: &str = "tenant.cozystack.io/";

pub(crate) struct DefaultClass {
    pub class: Object,
    pub strategies: ListedKinds,
}

/// Who is sent to one URL, and by which kinds of strategy.
#[derive(Default)]
struct Uses {
    tenants: BTreeSet<String>,
    strategies: BTreeSet<String>,
}

impl DefaultClass {
    /// One for each URL, which all the tenants that are sent there must reach.
    pub(crate) fn demands(&self, world: &Cluster, report: &mut Report) -> Vec<Demand> {
        let what = format!("BackupClass {DEFAULT_CLASS}");
        let strategies = self.strategies.or_skip(&what, report);
        let mut by_url: BTreeMap<_, Uses> = BTreeMap::new();
        for tenant in tenants(world) {
            for Destination { strategy, url } in destinations(&self.class, strategies, tenant) {
                let uses = by_url.entry(url).or_default();
                uses.tenants.insert(tenant.to_owned());
                uses.strategies.insert(strategy);
            }
        }
        if by_url.is_empty() {
            skip(&what, "none of its strategies names an endpoint for a tenant".to_owned(), report);
        }

        let mut demands = Vec::new();
        for (url, Uses { tenants, strategies }) in by_url {
            let kinds: BTreeSet<_> =
                strategies.iter().filter_map(|strategy| strategy.split('/').next()).collect();
            let title = format!("{what} ({})", Vec::from_iter(kinds).join(", "));
            let url = url.ok_or("the endpoint cannot be told without an application".to_owned());
            match url.and_then(|url| service(world, url, tenants)) {
                Ok(service) => demands.push(Demand::implied(title, service)),
                Err(reason) => skip(&title, reason, report),
            }
        }
        demands
    }
}

fn tenants(world: &Cluster) -> impl Iterator<Item = &str> {
    world.namespace_labels().filter_map(|(name, labels)| {
        let is_marked = labels?.keys().any(|key| key.starts_with(TENANT_LABELS));
        (is_marked || name == ROOT_TENANT).then_some(name)
    })
}

fn service(world: &Cluster, url: String, tenants: BTreeSet<String>) -> Result<Service, String> {
    // A host is the cluster's only if the root tenant claims it, so no other tenant steers a fix.
    let is_claimed_by_root = world.route_within(&url.parse()?, &[]).is_ok_and(|route| {
        route.ignored_claims().iter().any(|claim| claim.namespace.as_deref() == Some(ROOT_TENANT))
    });
    let namespace = is_claimed_by_root.then(|| ROOT_TENANT.to_owned());
    let spec = SharedServiceSpec {
        consumers: Consumers { namespace_selector: None, namespaces: Vec::from_iter(tenants) },
        endpoints: vec![Endpoint { url, namespace, controller_namespace: None, ca: None }],
        open: false,
        probe: None,
    };
    Service::new(DEFAULT_CLASS, spec).map_err(|error| error.to_string())
}
