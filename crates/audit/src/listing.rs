//! What is read of a cluster.

use std::sync::LazyLock;

use kube::core::{ApiResource, GroupVersionKind};
use tenantry_cluster::connect::Client;
use tenantry_cluster::{Key, ListError, Need, Object, WatchSpec, with_causes};
use tenantry_findings::{NotChecked, Place, Report};
use tenantry_meter::BucketSize;
use tenantry_paths::Snapshot;

type Kind = LazyLock<ApiResource>;

pub(crate) static PROMETHEUS_RULES: Kind =
    Kind::new(|| kind("monitoring.coreos.com", "v1", "PrometheusRule"));
pub(crate) static VM_RULES: Kind =
    Kind::new(|| kind("operator.victoriametrics.com", "v1beta1", "VMRule"));

fn kind(group: &str, version: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// A kind that is not installed has no objects. One that cannot be listed may have any.
pub(crate) type Listed<T> = Result<T, ListError>;

/// What a cluster held. `deploy/rbac/check.yaml` must allow every list.
pub struct Listing {
    pub(crate) prometheus_rules: Listed<Vec<Object>>,
    pub(crate) vm_rules: Listed<Vec<Object>>,
    pub(crate) services: Listed<Vec<tenantry_manifests::Object>>,
    /// `None` if there is no path to judge, which spares a list of every pod.
    pub(crate) network: Option<Listed<Snapshot>>,
    pub(crate) buckets: Listed<Vec<(Key, BucketSize)>>,
}

impl Listing {
    /// An error only if nothing at all is answered, as when the server is down or the login is bad.
    pub async fn take(client: &Client) -> Result<Self, ListError> {
        let (prometheus_rules, vm_rules, services, buckets) = futures::join!(
            list(client, &PROMETHEUS_RULES, Some),
            list(client, &VM_RULES, Some),
            tenantry_paths::shared_services(client),
            list(client, &tenantry_meter::WORKLOADS, |workload| {
                Some((workload.metadata.key(), BucketSize::on(&workload)?))
            }),
        );
        let are_others_lost =
            [prometheus_rules.as_ref().err(), vm_rules.as_ref().err(), buckets.as_ref().err()]
                .iter()
                .all(|error| error.is_some_and(|error| !error.is_forbidden()));
        let services = match services {
            Err(error) if are_others_lost => return Err(error),
            services => services,
        };
        let has_paths = services.as_ref().is_ok_and(|services| !services.is_empty());
        let network = if has_paths { Some(Snapshot::take(client).await) } else { None };
        Ok(Self { prometheus_rules, vm_rules, services, network, buckets })
    }
}

async fn list<T>(
    client: &Client,
    resource: &'static ApiResource,
    keep: impl Fn(Object) -> Option<T>,
) -> Listed<Vec<T>> {
    let (spec, mut kept) = (WatchSpec::all(resource, Need::IfInstalled), Vec::new());
    tenantry_cluster::list(client, &spec, |object| kept.extend(keep(object))).await?;
    Ok(kept)
}

/// What was listed. If it could not be, `what` is reported as not checked.
pub(crate) fn or_skip<T, E: std::borrow::Borrow<ListError>>(
    listed: Result<T, E>,
    what: &str,
    report: &mut Report,
) -> Option<T> {
    listed.map_err(|error| skip(what, with_causes(error.borrow()), report)).ok()
}

pub(crate) fn skip(what: &str, reason: String, report: &mut Report) {
    report.coverage.skipped.push(NotChecked { place: Place::Named(what.to_owned()), reason });
}
