//! Lists the applications, with their Plans and Backups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use kube::Client;
use kube::core::ApiResource;
use tenantry_controller::{ApiError, Need, Object, WatchSpec, list_in};

use super::judge::{Application, Found, Plan, Presence, Sight, Taken};
use crate::api::fields::Fields;
use crate::api::kinds::{APPLICATION_GROUP, BACKUPS, CLASSES, PLANS};
use crate::api::reader::{application_kind, discover};
use crate::api::{PlanSpec, Record, Reference, class};

/// On an application that needs no backups. Any value but `false` counts, so it can say why.
const NO_BACKUP: &str = "tenantry.io/no-backup";

/// Cozystack's applications that hold data, and so need backups even if no class has a strategy.
const DATA_KINDS: &str = "ClickHouse Elasticsearch Etcd FerretDB FoundationDB Kafka MariaDB MongoDB \
    MySQL NATS NFS OpenBAO OpenSearch Postgres Qdrant RabbitMQ Redis Valkey VirtualMachine VMDisk VMInstance";
/// Those that hold none, or are the platform's own stores and clusters.
const EXEMPT_KINDS: &str = "BootBox Bucket ExternalDNS Gateway HTTPCache Info Ingress Kubernetes \
    Monitoring SeaweedFS SiteRouter TCPBalancer Tenant VirtualPrivateCloud VMImport VPN";

#[derive(Default)]
pub struct Applications {
    pub by_namespace: BTreeMap<Arc<str>, Vec<Application>>,
    /// By namespace, the Plans and Backups that cannot be decoded, as `Kind name`.
    pub malformed: BTreeMap<Arc<str>, Vec<String>>,
    /// Any namespace may have more than was found.
    pub unlisted: Vec<Unlisted>,
}

pub struct Unlisted {
    pub what: String,
    pub error: ApiError,
}

/// A group, as references have it, and a kind.
type KindName = (String, String);
type Named = (Arc<str>, Reference);

impl Applications {
    /// In one namespace, or in all.
    pub async fn read(client: &Client, namespace: Option<&str>, now: Timestamp) -> Self {
        let (classes, plans, backups) = futures::join!(
            list(client, &CLASSES, None, |class| class),
            list(client, &PLANS, namespace, |plan| {
                let spec = plan.decode::<PlanSpec>("spec").ok();
                let kept = spec.map(|spec| (spec.application_ref.clone(), Plan::of(&plan, spec)));
                (plan.metadata.key(), kept)
            }),
            list(client, &BACKUPS, namespace, |stored| {
                let backup = Record::of(&stored).ok();
                let kept =
                    backup.map(|it| (it.spec.application_ref.clone(), Taken::of(&stored, &it)));
                (stored.metadata.key(), kept)
            }),
        );
        let mut all = Self::default();
        let classes = all.or_note(&CLASSES.plural, classes);
        let (plans, backups) =
            (all.or_note(&PLANS.plural, plans), all.or_note(&BACKUPS.plural, backups));
        let (has_plans, has_backups) = (plans.is_some(), backups.is_some());

        let mut found = BTreeMap::<Named, Found>::new();
        let mut malformed = BTreeMap::<_, Vec<_>>::new();
        for (key, plan) in plans.into_iter().flatten() {
            match plan {
                Some((of, plan)) => {
                    found.entry((key.namespace, of.with_group())).or_default().plans.push(plan);
                }
                None => {
                    malformed.entry(key.namespace).or_default().push(format!("Plan {}", key.name));
                }
            }
        }
        // A tenant's Plan must not decide what is listed of all the others.
        let backed_up: BTreeSet<KindName> = match (&classes, namespace) {
            (Some(classes), _) => (classes.iter().flat_map(class::entries))
                .map(|entry| (entry.application.group().to_owned(), entry.application.kind))
                .collect(),
            (None, Some(_)) => found.keys().map(|(_, of)| kind_name(of)).collect(),
            (None, None) => BTreeSet::new(),
        };
        for (key, backup) in backups.into_iter().flatten() {
            match backup {
                Some((of, taken)) => {
                    found.entry((key.namespace, of.with_group())).or_default().backups.push(taken);
                }
                None => {
                    malformed
                        .entry(key.namespace)
                        .or_default()
                        .push(format!("Backup {}", key.name));
                }
            }
        }
        let seen = all.find(client, namespace, &backed_up, &mut found).await;

        for ((namespace, of), mut found) in found {
            // A kind that no class names is not listed, unless it is Cozystack's.
            let name = kind_name(&of);
            let has_no_class = classes.is_some() && !backed_up.contains(&name);
            if has_no_class && name.0 != APPLICATION_GROUP {
                found.presence = Presence::NotLookedFor;
            }
            let has_kind = seen.contains(&name) || has_no_class;
            let sight = Sight { classes: classes.as_deref(), has_plans, has_backups, has_kind };
            all.by_namespace.entry(namespace).or_default().push(found.judge(&of, sight, now));
        }
        Self { malformed, ..all }
    }

    /// Adds the applications themselves. Returns the kinds of which all are known.
    async fn find(
        &mut self,
        client: &Client,
        namespace: Option<&str>,
        backed_up: &BTreeSet<KindName>,
        found: &mut BTreeMap<Named, Found>,
    ) -> BTreeSet<KindName> {
        let (mut kinds, mut seen) = (BTreeMap::new(), BTreeSet::new());
        let of_cozystack = discover(client, APPLICATION_GROUP).await;
        for kind in self.or_note(APPLICATION_GROUP, of_cozystack).into_iter().flatten() {
            kinds.insert((APPLICATION_GROUP.to_owned(), kind.kind.clone()), kind);
        }
        for name in backed_up {
            if kinds.contains_key(name) {
                continue;
            }
            match self.or_note(&name.1, application_kind(client, &name.0, &name.1).await) {
                Some(Some(kind)) => drop(kinds.insert(name.clone(), kind)),
                Some(None) => drop(seen.insert(name.clone())),
                None => {}
            }
        }
        let lists = kinds.values().copied().map(|kind| list(client, kind, namespace, Listed::of));
        let lists = join_all(lists.collect::<Vec<_>>()).await;
        let disks: BTreeSet<_> = (lists.iter().flatten().flatten())
            .flat_map(|machine| {
                machine.disks.iter().map(|disk| (machine.namespace.clone(), disk.clone()))
            })
            .collect();

        for ((name, kind), listed) in kinds.into_iter().zip(lists) {
            let Some(listed) = self.or_note(&kind.plural, listed) else { continue };
            let is_among =
                |list: &str| list.split(' ').any(|one| one.eq_ignore_ascii_case(&kind.kind));
            let of_kind = if backed_up.contains(&name) || is_among(DATA_KINDS) {
                Presence::NeedsBackups
            } else if is_among(EXEMPT_KINDS) {
                Presence::Exempt
            } else {
                Presence::OfUnknownKind
            };
            for Listed { namespace, name: own, is_part, has_opted_out, .. } in listed {
                let is_disk =
                    kind.kind == "VMDisk" && disks.contains(&(namespace.clone(), own.clone()));
                let of =
                    Reference { api_group: Some(name.0.clone()), kind: name.1.clone(), name: own };
                let key = (namespace, of);
                if is_part && kind.group != APPLICATION_GROUP && !found.contains_key(&key) {
                    continue;
                }
                found.entry(key).or_default().presence =
                    if has_opted_out || is_disk { Presence::Exempt } else { of_kind };
            }
            seen.insert(name);
        }
        seen
    }

    fn or_note<T>(&mut self, what: &str, listed: Result<T, ApiError>) -> Option<T> {
        listed.map_err(|error| self.unlisted.push(Unlisted { what: what.to_owned(), error })).ok()
    }
}

/// What is kept of an application's own object.
struct Listed {
    namespace: Arc<str>,
    name: String,
    /// Of another object, or of Kubernetes. It counts only if a Plan or a Backup names it.
    is_part: bool,
    has_opted_out: bool,
    /// A virtual machine's, which are backed up with it.
    disks: Vec<String>,
}

impl Listed {
    #[expect(clippy::needless_pass_by_value, reason = "a list hands over its objects")]
    fn of(object: Object) -> Self {
        let metadata = &object.metadata;
        let is_owned = metadata.owner_references.iter().any(|owner| owner.controller == Some(true));
        let disks = object.items("/spec/disks").iter().filter_map(|disk| disk.text("/name"));
        Self {
            namespace: metadata.namespace.clone(),
            name: metadata.name.to_string(),
            is_part: is_owned
                || metadata.namespace.starts_with("kube-")
                || &*metadata.name == "kube-root-ca.crt",
            has_opted_out: metadata.annotation(NO_BACKUP).is_some_and(|value| value != "false"),
            disks: disks.map(str::to_owned).collect(),
        }
    }
}

fn kind_name(application: &Reference) -> KindName {
    (application.group().to_owned(), application.kind.clone())
}

async fn list<T>(
    client: &Client,
    kind: &'static ApiResource,
    namespace: Option<&str>,
    keep: impl Fn(Object) -> T,
) -> Result<Vec<T>, ApiError> {
    let (spec, mut kept) = (WatchSpec::all(kind, Need::IfInstalled), Vec::new());
    list_in(client, &spec, namespace, |object| kept.push(keep(object))).await?;
    Ok(kept)
}
