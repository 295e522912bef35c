//! Reads the cluster and the ledger. What cannot be read becomes a reason, and ends nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use moka::future::Cache;
use tenantry_backup::applications::Applications;
use tenantry_billing::Viewer;
use tenantry_check::RuleListing;
use tenantry_controller::kinds::{DRILL_OF, NAMESPACES};
use tenantry_controller::{ApiError, Need, WatchSpec, list, list_in};
use tenantry_meter::{BucketSize, WORKLOADS};
use tenantry_paths::Standings;
use tokio::sync::Semaphore;

use super::ledger::{Ledger, Month};
use super::reason::{Part, Reason, State};
use super::tenant::{Metering, Overview, Tenant};

const DEADLINE: Duration = Duration::from_secs(20);
/// A survey reads every pod, whichever tenant asks.
const SURVEY_LIFETIME: Duration = Duration::from_secs(5);
/// Each is a thread, and a connection to the ledger's database.
const MAX_BLOCKING_READS: usize = 4;

pub struct Reader {
    pub(crate) client: Client,
    pub(crate) ledger: Option<Ledger>,
    network: tenantry_reach::Settings,
    standings: Cache<(), Arc<Result<Standings, ApiError>>>,
    blocking_reads: Arc<Semaphore>,
}

/// What was read, before it is dealt out to the tenants.
struct Facts {
    /// `None` if they may not be read.
    namespaces: Option<BTreeMap<String, Viewer>>,
    standings: Arc<Result<Standings, ApiError>>,
    applications: Applications,
    workloads: Result<BTreeMap<Arc<str>, Workloads>, ApiError>,
    rules: Result<RuleListing, ApiError>,
    month: Month,
}

#[derive(Default)]
struct Workloads {
    count: usize,
    /// The resources that `reasons` are about.
    in_doubt: BTreeSet<&'static str>,
    reasons: Vec<Reason>,
}

impl Reader {
    pub fn new(client: Client, ledger: Option<Ledger>, network: tenantry_reach::Settings) -> Self {
        let standings = Cache::builder().time_to_live(SURVEY_LIFETIME).build();
        let blocking_reads = Arc::new(Semaphore::new(MAX_BLOCKING_READS));
        Self { client, ledger, network, standings, blocking_reads }
    }

    /// Of one namespace, or of all. With `has_days`, usage is also summed by day. It fails
    /// only if the API server is away, or does not know the account.
    pub async fn overview(&self, only: Option<&str>, has_days: bool) -> Result<Overview, ApiError> {
        let (client, now) = (&self.client, Timestamp::now());
        let namespaces = match self.namespaces(only).await {
            Err(error) if error.code != Some(403) => return Err(error),
            namespaces => namespaces.ok(),
        };
        let viewer = only.zip(namespaces.as_ref()).and_then(|(name, all)| all.get(name).cloned());
        let (ledger, tenant) = (self.ledger.clone(), only.map(|name| (name.to_owned(), viewer)));
        let survey = async {
            Arc::new(Standings::read(client, &self.network).await.map_err(ApiError::from))
        };
        let (standings, applications, workloads, rules, month) = futures::join!(
            Box::pin(self.standings.get_with((), survey)),
            Box::pin(Applications::read(client, only, now)),
            Box::pin(self.workloads(only)),
            Box::pin(RuleListing::take(client, only, now)),
            self.blocking(move || ledger
                .map(|it| it.month(tenant, has_days, now))
                .unwrap_or_default()),
        );
        let rules = rules.map_err(ApiError::from);
        let facts = Facts { namespaces, standings, applications, workloads, rules, month };
        let only = only.map(str::to_owned);
        Ok(self.blocking(move || facts.overview(only.as_deref(), now)).await)
    }

    /// Runs work that blocks, a few at a time. It goes on if its caller leaves, and still counts.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let permit = Arc::clone(&self.blocking_reads).acquire_owned().await;
        let task = tokio::task::spawn_blocking(move || (work(), permit).0);
        match task.await {
            Ok(result) => result,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The process is ending.
            Err(_) => std::future::pending().await,
        }
    }

    /// Those that exist, and are no drill's.
    pub(crate) async fn namespaces(
        &self,
        only: Option<&str>,
    ) -> Result<BTreeMap<String, Viewer>, ApiError> {
        let mut all = BTreeMap::new();
        let mut add = |name: &str, uid: &str, created: Option<Timestamp>| {
            let created = created.unwrap_or_default().as_second();
            all.insert(name.to_owned(), Viewer { uid: uid.to_owned(), created });
        };
        if let Some(name) = only {
            // A tenant's role may get its own namespace, and list none.
            let api = Api::<Namespace>::all(self.client.clone());
            let found = tokio::time::timeout(DEADLINE, api.get_opt(name)).await;
            if let Some(Namespace { metadata, .. }) = found.map_err(|_| ApiError::timed_out())?? {
                add(
                    name,
                    &metadata.uid.unwrap_or_default(),
                    metadata.creation_timestamp.map(|it| it.0),
                );
            }
        } else {
            let label_selector = Some(format!("!{DRILL_OF}"));
            let spec = WatchSpec { label_selector, ..WatchSpec::all(&NAMESPACES, Need::Required) };
            list(&self.client, &spec, |found| {
                add(&found.metadata.name, &found.metadata.uid, found.metadata.creation_timestamp);
            })
            .await?;
        }
        Ok(all)
    }

    async fn workloads(
        &self,
        only: Option<&str>,
    ) -> Result<BTreeMap<Arc<str>, Workloads>, ApiError> {
        let (spec, mut all) =
            (WatchSpec::all(&WORKLOADS, Need::IfInstalled), BTreeMap::<_, Workloads>::new());
        list_in(&self.client, &spec, only, |workload| {
            let own = all.entry(workload.metadata.namespace.clone()).or_default();
            own.count += 1;
            if let Some(BucketSize::InDoubt { resource, held, why }) = BucketSize::on(&workload) {
                let state = held.map_or("unknown".to_owned(), |size| format!("held at {size}"));
                let why = why.map_or(String::new(), |(reason, _)| format!(" ({reason})"));
                own.in_doubt.extend([resource, tenantry_ledger::resources::BUCKET_PHYSICAL_SIZE]);
                let name = &workload.metadata.name;
                own.reasons.push(unmeasured(format!("{resource} of {name} is {state}{why}.")));
            }
        })
        .await?;
        Ok(all)
    }
}

fn unmeasured(message: String) -> Reason {
    let advice = "Have an administrator read the WorkloadMonitor's Events and the meter's log.";
    Part::Metering.unknown("Unmeasured", message, advice)
}

impl Facts {
    fn overview(mut self, only: Option<&str>, now: Timestamp) -> Overview {
        let unread = self.unread();
        let mut names = self.tenant_names();
        let is_empty = only.is_some_and(|name| names.insert(name.to_owned()));
        let mut tenants: Vec<_> =
            names.into_iter().map(|name| self.tenant(name, &unread)).collect();
        if let Some(tenant) = tenants.first_mut().filter(|_| is_empty) {
            tenant.reasons.push(self.nothing_in(&tenant.tenant));
        }
        let mut tenants: Vec<_> = tenants.into_iter().map(Tenant::judged).collect();
        tenants.sort_by_key(|tenant| tenant.state);
        Overview { at: now, tenants, unread }
    }

    fn unread(&self) -> Vec<Reason> {
        let mut unread = self.month.reasons.clone();
        let errors = [
            (Part::Paths, "sharedservices", self.standings.as_ref().as_ref().err()),
            (Part::Metering, "workloads", self.workloads.as_ref().err()),
            (Part::Alerts, "prometheusrules or vmrules", self.rules.as_ref().err()),
        ];
        let applications = self.applications.unlisted.iter();
        unread.extend(
            errors.into_iter().filter_map(|(part, what, error)| Some(part.unlisted(what, error?))),
        );
        unread.extend(applications.map(|it| Part::Applications.unlisted(&it.what, &it.error)));
        unread
    }

    fn tenant_names(&self) -> BTreeSet<String> {
        let Applications { by_namespace, malformed, .. } = &self.applications;
        let workloads = self.workloads.iter().flat_map(BTreeMap::keys);
        let in_cluster = by_namespace.keys().chain(malformed.keys()).chain(workloads);
        let in_ledger = self.month.summaries.values().filter(|summary| {
            let uid = self.uid(&summary.name);
            uid.zip(summary.uid.as_deref()).is_none_or(|(own, recorded)| own == recorded)
        });
        let all = in_cluster.map(ToString::to_string).chain(in_ledger.map(|it| it.name.clone()));
        all.filter(|name| self.namespaces.as_ref().is_none_or(|all| all.contains_key(name)))
            .collect()
    }

    fn uid(&self, namespace: &str) -> Option<&str> {
        Some(&self.namespaces.as_ref()?.get(namespace)?.uid)
    }

    /// A misspelt name must not pass for a healthy tenant.
    fn nothing_in(&self, namespace: &str) -> Reason {
        if self.namespaces.as_ref().is_some_and(|all| !all.contains_key(namespace)) {
            return Part::Namespace.unknown(
                "NoSuchNamespace",
                "There is no such namespace.",
                "Check its name.",
            );
        }
        Part::Namespace.unknown(
            "NothingFound",
            "No application, Plan, Backup or usage was found in it.",
            "Check its name. An application counts once a BackupClass names its kind.",
        )
    }

    fn tenant(&mut self, name: String, unread: &[Reason]) -> Tenant {
        let mut reasons = unread.to_vec();
        let malformed = self.applications.malformed.remove(&*name).into_iter().flatten();
        reasons.extend(malformed.map(|object| {
            Part::Applications.unknown(
                "Malformed",
                format!("The {object} is malformed."),
                "Correct or delete it.",
            )
        }));
        let workloads =
            self.workloads.as_mut().ok().map(|all| all.remove(&*name).unwrap_or_default());
        let is_told =
            |resource: &str| workloads.as_ref().is_some_and(|it| it.in_doubt.contains(resource));
        let in_ledger = self.month.unmeasured(&name).filter(|(resource, _)| !is_told(resource));
        reasons
            .extend(in_ledger.map(|(resource, state)| {
                unmeasured(format!("Some of its {resource} is {state}."))
            }));
        let metering = Metering {
            workloads: workloads.as_ref().map(|workloads| workloads.count),
            recorded_until: self.month.recorded_until,
        };
        reasons.extend(workloads.into_iter().flat_map(|workloads| workloads.reasons));

        let rules = self.rules.as_ref().ok();
        let alerts = rules.and_then(|rules| rules.check(&name));
        let events_error =
            rules.and_then(|rules| rules.events_error.as_ref()).filter(|_| alerts.is_some());
        reasons.extend(events_error.map(|error| Part::Alerts.unlisted("events", error)));
        let uid = self.uid(&name).map(str::to_owned);
        Tenant {
            state: State::Unknown,
            reasons,
            paths: self.standings.iter().flat_map(|standings| standings.of(&name)).collect(),
            applications: self.applications.by_namespace.remove(&*name).unwrap_or_default(),
            metering,
            alerts,
            usage: self.month.take_usage(&name, uid.as_deref()),
            tenant: name,
        }
    }
}
