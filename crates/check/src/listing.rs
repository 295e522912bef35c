//! What is read of a cluster.

use std::sync::LazyLock;

use futures::future::join_all;
use kube::core::{ApiResource, GroupVersionKind};
use tenantry_backup::findings as backup;
use tenantry_controller::connect::Client;
use tenantry_controller::{Key, ListError, Need, Object, WatchSpec};
use tenantry_findings::{NotChecked, Place, Report};
use tenantry_meter::BucketSize;
use tenantry_net::with_causes;
use tenantry_paths::Snapshot;

use crate::backups::Protection;
use crate::paths::Paths;
use crate::strategies::{DEFAULT_CLASS, DefaultClass};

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

/// The objects of several kinds, each of which may have been refused.
#[derive(Default)]
pub(crate) struct Several {
    objects: Vec<Object>,
    errors: Vec<ListError>,
}

impl Several {
    async fn take(client: &Client, kinds: Vec<&'static ApiResource>) -> Self {
        let mut several = Self::default();
        for listed in join_all(kinds.into_iter().map(|kind| list(client, kind, Some))).await {
            match listed {
                Ok(objects) => several.objects.extend(objects),
                Err(error) => several.errors.push(error),
            }
        }
        several
    }

    /// What was listed. For each kind that was not, `what` is reported as not checked.
    pub(crate) fn or_skip(&self, what: &str, report: &mut Report) -> &[Object] {
        for error in &self.errors {
            skip(what, with_causes(error), report);
        }
        &self.objects
    }
}

/// What a cluster held. `charts/tenantry/rbac/check.yaml` must allow every list.
pub struct Listing {
    pub(crate) prometheus_rules: Listed<Vec<Object>>,
    pub(crate) vm_rules: Listed<Vec<Object>>,
    pub(crate) paths: Paths,
    pub(crate) backups: Protection,
    pub(crate) buckets: Listed<Vec<(Key, BucketSize)>>,
}

impl Listing {
    /// An error only if the server is down or does not know the account.
    pub async fn take(client: &Client) -> Result<Self, ListError> {
        let all = Box::pin(async {
            futures::join!(
                list(client, &PROMETHEUS_RULES, Some),
                list(client, &VM_RULES, Some),
                tenantry_paths::shared_services(client),
                default_class(client),
                backups(client),
                list(client, &tenantry_meter::WORKLOADS, |workload| {
                    Some((workload.metadata.key(), BucketSize::on(&workload)?))
                }),
            )
        });
        let (prometheus_rules, vm_rules, services, default_class, backups, buckets) = all.await;
        let services = match services {
            Err(error) if is_lost(&prometheus_rules) && is_lost(&buckets) => return Err(error),
            services => services,
        };
        let has_paths = services.as_ref().is_ok_and(|services| !services.is_empty())
            || default_class.as_ref().is_ok_and(Option::is_some);
        let snapshot = if has_paths { Some(Snapshot::take(client).await) } else { None };
        let paths = Paths { services, default_class, snapshot };
        Ok(Self { prometheus_rules, vm_rules, paths, backups, buckets })
    }
}

fn is_lost<T>(listed: &Listed<T>) -> bool {
    listed.as_ref().is_err_and(|error| !error.is_forbidden())
}

async fn default_class(client: &Client) -> Listed<Option<DefaultClass>> {
    let is_default = |class: &Object| *class.metadata.name == *DEFAULT_CLASS;
    let classes = list(client, backup::classes(), Some).await?;
    let Some(class) = classes.into_iter().find(is_default) else { return Ok(None) };
    Ok(Some(DefaultClass { class, strategies: Several::take(client, backup::strategies()).await }))
}

async fn backups(client: &Client) -> Protection {
    let (plans, jobs, backups, children) = futures::join!(
        list(client, backup::plans(), Some),
        list(client, backup::backup_jobs(), Some),
        list(client, backup::backups(), Some),
        Several::take(client, backup::operators_backups()),
    );
    Protection { plans, jobs, backups, children }
}

async fn list<T>(
    client: &Client,
    resource: &'static ApiResource,
    keep: impl Fn(Object) -> Option<T>,
) -> Listed<Vec<T>> {
    let (spec, mut kept) = (WatchSpec::all(resource, Need::IfInstalled), Vec::new());
    tenantry_controller::list(client, &spec, |object| kept.extend(keep(object))).await?;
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
