//! What is read of a cluster.

use tenantry_backup::findings as backup;
use tenantry_controller::connect::Client;
use tenantry_controller::{Key, ListError, Object};
use tenantry_meter::BucketSize;
use tenantry_paths::Snapshot;

use crate::backups::BackupObjects;
use crate::list::{Listed, ListedKinds, list};
use crate::paths::Paths;
use crate::rules::{PROMETHEUS_RULES, RuleObject, VM_RULES};
use crate::settings::Settings;
use crate::strategies::{DEFAULT_CLASS, DefaultClass};

/// What a cluster held. `charts/tenantry/rbac/check.yaml` must allow every list.
pub struct Listing {
    pub(crate) prometheus_rules: Listed<Vec<RuleObject>>,
    pub(crate) vm_rules: Listed<Vec<RuleObject>>,
    pub(crate) paths: Paths,
    pub(crate) backups: BackupObjects,
    pub(crate) buckets: Listed<Vec<(Key, BucketSize)>>,
}

impl Listing {
    /// An error only if the server is down or does not know the account.
    pub async fn take(client: &Client, settings: &Settings) -> Result<Self, ListError> {
        let all = Box::pin(async {
            futures::join!(
                list(client, &PROMETHEUS_RULES, |object| Some(RuleObject::new(
                    &PROMETHEUS_RULES,
                    object
                ))),
                list(client, &VM_RULES, |object| Some(RuleObject::new(&VM_RULES, object))),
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
            Err(error) if is_unreachable(&prometheus_rules) && is_unreachable(&buckets) => {
                return Err(error);
            }
            services => services,
        };
        let has_paths = services.as_ref().is_ok_and(|services| !services.is_empty())
            || default_class.as_ref().is_ok_and(Option::is_some);
        let has_network =
            has_paths || settings.isolation.is_some() || Snapshot::may_have_policies(client).await;
        let snapshot = if has_network { Some(Snapshot::take(client).await) } else { None };
        let paths = Paths { services, default_class, snapshot };
        Ok(Self { prometheus_rules, vm_rules, paths, backups, buckets })
    }
}

fn is_unreachable<T>(listed: &Listed<T>) -> bool {
    listed.as_ref().is_err_and(|error| !error.is_forbidden())
}

async fn default_class(client: &Client) -> Listed<Option<DefaultClass>> {
    let is_default = |class: &Object| *class.metadata.name == *DEFAULT_CLASS;
    let classes = list(client, backup::classes(), Some).await?;
    let Some(class) = classes.into_iter().find(is_default) else { return Ok(None) };
    Ok(Some(DefaultClass {
        class,
        strategies: ListedKinds::take(client, backup::strategies()).await,
    }))
}

async fn backups(client: &Client) -> BackupObjects {
    let (classes, policies, plans, jobs, backups, children) = futures::join!(
        list(client, backup::classes(), Some),
        list(client, backup::policies(), Some),
        list(client, backup::plans(), Some),
        list(client, backup::backup_jobs(), Some),
        list(client, backup::backups(), Some),
        ListedKinds::take(client, backup::operators_backups()),
    );
    BackupObjects { classes, policies, plans, jobs, backups, children }
}
