//! `tenantry backup import`: makes Backups again from the catalogue in the bucket.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::json;
use tenantry_controller::{Key, names};

use super::access::Administrator;
use super::{Error, Row, Scope, State, state_of, transfer};
use crate::api::Reader;
use crate::api::fields::merged;
use crate::api::kinds::BACKUPS;
use crate::api::record::{READY, VERIFIED};
use crate::api::writes::create;
use crate::api::{Cause, Reason, Record, Reference, Result, Stop};
use crate::backup_data::{self, BackupData};
use crate::drivers::{self, Driver};
use crate::storage::catalogue::{self, Catalogue, Entry};
use crate::storage::owner::{Owner, Ownership};
use crate::storage::source::Source;
use crate::storage::{Access, Bucket, ChecksumRead, Depth, Verification, ownership};

/// On an imported Backup: the application as the catalogue has it.
const APPLICATION: &str = "tenantry.io/application";
/// An object's annotations may hold 256 KiB in all.
const MAX_APPLICATION_BYTES: usize = 200 << 10;

pub struct Import<'a> {
    pub scope: &'a Scope,
    /// The namespace whose Backups are copied, if it is not the one that they are imported into.
    pub from: Option<&'a str>,
    /// With none, all.
    pub backups: &'a [String],
    /// It then changes nothing, and checks sizes in place of checksums.
    pub is_dry_run: bool,
    /// Called with each row once it is settled.
    pub progress: &'a dyn Fn(&[Row]),
}

impl Administrator<'_> {
    /// Its own `namespace` is not used: the scope names them.
    pub async fn import(&self, import: &Import<'_>) -> Result<Vec<Row>, Error> {
        let catalogue = Catalogue(self.access().await?);
        let mut rows = Vec::new();
        for (namespace, keys) in entry_keys(&catalogue, import).await? {
            let tenant = Administrator { namespace: &namespace, ..*self };
            let (entries, unusable) = read(&catalogue, &keys, import.backups).await;
            rows.extend(unusable.iter().map(|cause| failure(&namespace, cause)));
            let refusal = tenant.take_over(&catalogue.0, import, &entries).await?;
            if entries.is_empty() && matches!(import.scope, Scope::Named(_)) {
                // A misspelt namespace must not pass for one that has been recovered.
                let source = import.from.unwrap_or(&namespace);
                let message = format!("the catalogue has no usable entry of {source}");
                rows.push(failure(&namespace, &Reason::BackupNotFound.because(message)));
            }
            for entry in &entries {
                let key = Key::new(&*namespace, &*entry.name);
                let mut row = Row::new(&key, &entry.spec.application_ref);
                match &refusal {
                    Some((reason, message)) => row.set(State::Skipped, reason, message),
                    None => tenant.import_entry(&catalogue.0, import, entry, &mut row).await,
                }
                rows.push(row);
                (import.progress)(&rows);
            }
        }
        let absent = import.backups.iter().filter(|name| rows.iter().all(|row| row.name != **name));
        let mut absent: Vec<_> =
            absent.map(|name| format!("the catalogue has no Backup {name}")).collect();
        if rows.is_empty() && absent.is_empty() {
            absent.push(format!("the bucket {} has no catalogue", catalogue.0.bucket));
        }
        rows.extend(
            absent.iter().map(|message| failure("*", &Reason::BackupNotFound.because(message))),
        );
        Ok(rows)
    }

    /// Gives the namespace its prefix, or says why its entries are passed over.
    async fn take_over(
        &self,
        store: &Access,
        import: &Import<'_>,
        entries: &[Entry],
    ) -> Result<Option<(&'static str, String)>, Error> {
        let namespace = self.namespace;
        let Some(live) = self.live().await? else {
            let message = format!("there is no namespace {namespace}: create it, and import again");
            return Ok(Some(("NoNamespace", message)));
        };
        let recorded = ownership::read(store, namespace, &live).await.map_err(Stop::Fail)?;
        if import.from.is_some() {
            let refusal = ownership::require(recorded, namespace).err();
            return Ok(
                refusal.map(|stop| (Reason::EarlierTenant.name(), stop.into_cause().message))
            );
        }
        // A tenant with a source of its own has no record, so its entries say whose they are.
        let is_earlier =
            |entry: &Entry| live.ownership(Some(&entry.owner)) == Ownership::EarlierNamespace;
        let was_in_this_cluster = recorded == Ownership::EarlierNamespace
            || (recorded == Ownership::Unrecorded && entries.iter().any(is_earlier));
        if was_in_this_cluster && matches!(import.scope, Scope::All) {
            let message = format!(
                "it belongs to an earlier namespace {namespace} in this cluster. If that was the \
                 same tenant, import it with -n {namespace}"
            );
            return Ok(Some((Reason::EarlierTenant.name(), message)));
        }
        if !import.is_dry_run {
            self.hand_over().await?;
        }
        Ok(None)
    }

    async fn import_entry(
        &self,
        store: &Access,
        import: &Import<'_>,
        entry: &Entry,
        row: &mut Row,
    ) {
        match self.create(store, import, entry).await {
            Ok(None) => row.set(State::Present, "AlreadyThere", "the cluster has this Backup"),
            Ok(Some(Verification { is_intact, cause })) => {
                row.set(state_of(is_intact), cause.reason.name(), cause.message);
            }
            Err(stop) => {
                let cause = stop.into_cause();
                row.set(
                    State::Failed,
                    cause.reason.name(),
                    format!("{}: {}", entry.name, cause.message),
                );
            }
        }
    }

    /// `None` if the Backup exists.
    async fn create(
        &self,
        store: &Access,
        import: &Import<'_>,
        entry: &Entry,
    ) -> Result<Option<Verification>> {
        let (api, mut backup) = (self.platform().api, entry.record());
        if let Some(present) = api.get(&BACKUPS, self.namespace, &entry.name).await? {
            let present = Record::of(&present).unwrap_or_default().spec;
            let is_same = present.taken_at == backup.spec.taken_at
                && present.application_ref.is_same(&backup.spec.application_ref);
            let message =
                format!("another Backup has the name of that of {}", backup.spec.taken_at);
            return if is_same { Ok(None) } else { Err(Reason::BackupExists.fail(message)) };
        }
        let driver = drivers::of(&backup.spec.strategy_ref)?.ok_or_else(|| {
            Reason::UnsupportedStrategy.fail("its strategy is of another API group")
        })?;
        let mut data = self.data(store, driver, &backup).await?;
        data.find(api, &mut backup).await?;
        let mut verification = verify(api, &data, &backup, import.is_dry_run).await?;
        if import.is_dry_run {
            return Ok(Some(verification));
        }
        if import.from.is_some() {
            let elsewhere = Record { namespace: self.namespace.into(), ..backup.clone() };
            let target = self.data(store, driver, &elsewhere).await?;
            backup =
                transfer::copy(self.platform(), &backup, &data, self.namespace, &target).await?;
            data = target;
            verification = verify(api, &data, &backup, false).await?;
        }

        let Verification { is_intact, cause } = &verification;
        backup.status.phase = Some(READY.to_owned());
        backup.status.conditions.set(VERIFIED, *is_intact, cause, jiff::Timestamp::now());
        let application = Some(entry.application.to_string())
            .filter(|json| !entry.application.is_null() && json.len() <= MAX_APPLICATION_BYTES);
        let annotations = merged(json!(entry.annotations), &json!({APPLICATION: application}));
        let body = merged(backup.body(), &json!({"metadata": {"annotations": annotations}}));
        let write = create(&BACKUPS, &Key::new(self.namespace, &*entry.name), &body, "imported");
        self.writer.send(&write).await.map_err(|error| Reason::ApiError.fail(error.to_string()))?;
        Ok(Some(verification))
    }

    /// A new cluster may still lack the Backup's strategy. The namespace's source then has to do.
    async fn data(
        &self,
        store: &Access,
        driver: &'static dyn Driver,
        backup: &Record,
    ) -> Result<BackupData> {
        let access = match backup_data::access(self.platform(), driver, backup).await {
            Ok(Some(access)) => Some(access),
            Err(stop) if stop.is_api_error() => return Err(stop),
            _ => match Source::read(self.platform(), &backup.namespace).await? {
                Some(own) if own.is_own => {
                    Access::to(&own, own.bucket.as_ref().unwrap_or(&store.bucket))
                }
                _ => Some(store.clone()),
            },
        };
        Ok(BackupData { driver, bucket: Bucket::new(Ok(access))? })
    }
}

/// The keys of the entries to import, by the namespace that they go into.
async fn entry_keys(
    catalogue: &Catalogue,
    import: &Import<'_>,
) -> Result<BTreeMap<String, Vec<String>>> {
    let mut keys = BTreeMap::<String, Vec<String>>::new();
    if let Scope::Named(namespaces) = import.scope {
        for namespace in namespaces {
            let source = import.from.unwrap_or(namespace);
            keys.insert(namespace.clone(), catalogue.keys(source).await.map_err(Stop::Fail)?);
        }
        return Ok(keys);
    }
    // A tenant that had a key and no Backup yet needs its prefix back too.
    for (key, _) in catalogue.0.objects(&Owner::folder()).await.map_err(Stop::Fail)? {
        let name = key.strip_prefix(&Owner::folder()).and_then(|name| name.strip_suffix(".json"));
        keys.extend(
            name.filter(|name| names::is_dns_label(name)).map(|name| (name.to_owned(), Vec::new())),
        );
    }
    for key in catalogue.keys("").await.map_err(Stop::Fail)? {
        let path = key.strip_prefix(&catalogue::folder("")).unwrap_or_default();
        keys.entry(path.split('/').next().unwrap_or_default().to_owned()).or_default().push(key);
    }
    Ok(keys)
}

/// The entries, newest first, and what is wrong with those that cannot be used.
async fn read(
    catalogue: &Catalogue,
    keys: &[String],
    names: &[String],
) -> (Vec<Entry>, Vec<Cause>) {
    let is_wanted = |key: &&String| {
        let name = key.rsplit('/').next().and_then(|file| file.rsplitn(3, '.').nth(2));
        names.is_empty() || names.iter().any(|wanted| Some(&**wanted) == name)
    };
    let (mut entries, mut unusable) = (Vec::new(), Vec::new());
    for key in keys.iter().filter(is_wanted) {
        match catalogue.read(key).await {
            Ok(entry) => entries.extend(entry),
            Err(cause) if cause.reason == Reason::UnusableEntry => unusable.push(cause),
            Err(cause) => unusable.push(cause.reason.because(format!("{key}: {}", cause.message))),
        }
    }
    entries.sort_by_key(|entry| Reverse(entry.spec.taken_at));
    (entries, unusable)
}

/// Fails for a Backup whose data is damaged or gone.
async fn verify(
    api: Reader<'_>,
    data: &BackupData,
    backup: &Record,
    is_quick: bool,
) -> Result<Verification> {
    let read = ChecksumRead::default();
    loop {
        match data
            .verify(api, backup, if is_quick { Depth::Presence } else { Depth::Content(&read) })
            .await
        {
            Err(Stop::Busy(_)) => {}
            Ok(Verification { is_intact: Some(false), cause }) => return Err(Stop::Fail(cause)),
            other => return other,
        }
    }
}

/// A row that is about no one Backup.
fn failure(namespace: &str, cause: &Cause) -> Row {
    let mut row = Row::new(&Key::new(namespace, ""), &Reference::default());
    "*".clone_into(&mut row.application);
    row.set(State::Failed, cause.reason.name(), &cause.message);
    row
}
