//! The catalogue: a copy of each Backup in the platform's bucket, from which a new cluster makes
//! the Backups again. It is under the operator's prefix, which no tenant's key opens.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenantry_controller::{Object, names};
use tenantry_gateway::prefixes::OPERATOR_PREFIX;

use super::access::Access;
use super::owner::Owner;
use super::platform::Platform;
use super::source::Source;
use super::{ownership, versioned};
use crate::api::fields::{Fields, labels};
use crate::api::passwords::{self, Search};
use crate::api::record::VERIFIED;
use crate::api::{BackupSpec, BackupStatus, Cause, Reason, Record, Result};

const FORMAT_VERSION: u32 = 1;
/// A Backup and an application, each as large as the API server takes them.
const MAX_ENTRY_BYTES: usize = 4 << 20;
/// On a Backup: the [`fingerprint`] of what the catalogue has of it.
pub(crate) const CATALOGUED: &str = "tenantry.io/catalogued";

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    version: u32,
    pub namespace: String,
    pub name: String,
    /// The namespace and the cluster that the Backup was in.
    pub owner: Owner,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
    pub spec: BackupSpec,
    pub status: BackupStatus,
    /// As it was when the entry was first written. Null if it was gone by then.
    #[serde(default)]
    pub application: Value,
    /// JSON pointers to the fields that were left out, as they may hold a password.
    #[serde(default)]
    pub omitted: Vec<String>,
}

impl Entry {
    pub(crate) fn new(backup: &Record, owner: Owner) -> Result<Self, Cause> {
        let (mut body, mut omitted) = (backup.body(), Vec::new());
        passwords::remove(&mut body, "", Search::Fields, &mut omitted);
        let spec = BackupSpec::deserialize(&body["spec"]);
        let both = spec.and_then(|spec| Ok((spec, BackupStatus::deserialize(&body["status"])?)));
        let (spec, status) = both.map_err(|error| {
            Reason::NotCatalogued
                .because(format!("without its passwords, it is no Backup: {error}"))
        })?;
        Ok(Self {
            version: FORMAT_VERSION,
            namespace: backup.namespace.to_string(),
            name: backup.name.to_string(),
            owner,
            annotations: backup.annotations.clone(),
            spec,
            status,
            application: Value::Null,
            omitted,
        })
    }

    pub(crate) fn save_application(&mut self, application: &Object) {
        let mut annotations = application.metadata.annotations.clone();
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        self.application = json!({
            "apiVersion": application.at("/apiVersion"),
            "kind": application.at("/kind"),
            "metadata": {"name": application.metadata.name, "labels": labels(application), "annotations": annotations},
            "spec": application.at("/spec"),
        });
        let search = Search::FieldsAndText;
        passwords::remove(&mut self.application, "/application", search, &mut self.omitted);
    }

    /// The application may have changed since the backup was taken.
    pub(crate) fn keep_application_of(&mut self, earlier: Self) {
        self.application = earlier.application;
        let omitted = earlier.omitted.into_iter();
        self.omitted.extend(omitted.filter(|pointer| pointer.starts_with("/application/")));
    }

    pub(crate) fn record(&self) -> Record {
        Record {
            namespace: self.namespace.as_str().into(),
            name: self.name.as_str().into(),
            annotations: self.annotations.clone(),
            spec: self.spec.clone(),
            status: self.status.clone(),
            ..Record::default()
        }
    }
}

/// It changes when the entry must be written again. An import verifies for itself, so a
/// verification does not count.
pub(crate) fn fingerprint(backup: &Record) -> String {
    let mut status = BackupStatus { phase: None, ..backup.status.clone() };
    status.conditions.remove(VERIFIED);
    names::hash(&json!([backup.spec, status, backup.annotations]).to_string())
}

/// Whether a stored Backup says that the catalogue has it as it is now.
pub(crate) fn is_current(stored: &Object, backup: &Record) -> bool {
    stored.metadata.annotation(CATALOGUED) == Some(&fingerprint(backup))
}

/// With an empty namespace, the folder of all.
pub(crate) fn folder(namespace: &str) -> String {
    let slash = if namespace.is_empty() { "" } else { "/" };
    format!("{OPERATOR_PREFIX}catalogue/{namespace}{slash}")
}

/// With the time, as a Backup's name may be used again while the earlier one's data stays.
pub(crate) fn key(backup: &Record) -> String {
    format!(
        "{}{}.{}.json",
        folder(&backup.namespace),
        backup.name,
        backup.spec.taken_at.as_second()
    )
}

pub(crate) struct Catalogue(pub Access);

impl Catalogue {
    /// For writing a namespace's entries. `None` without `--backup-credentials`.
    pub(crate) async fn open(platform: Platform<'_>, namespace: &str) -> Result<Option<Self>> {
        let Some(store) = Source::of_platform(platform).await? else { return Ok(None) };
        let access = store.bucket.as_ref().and_then(|bucket| Access::to(&store, bucket));
        let access = access.ok_or_else(|| {
            Reason::StoreNotConfigured
                .fail("the platform's Secret must name the bucket and its endpoint")
        })?;
        // With a source of its own, a tenant has no use for the prefix, and does not own it.
        if !Source::read(platform, namespace).await?.is_some_and(|source| source.is_own) {
            ownership::require_for_backups(platform, &access, namespace).await?;
        }
        Ok(Some(Self(access)))
    }

    /// With an empty namespace, those of all.
    pub(crate) async fn keys(&self, namespace: &str) -> Result<Vec<String>, Cause> {
        Ok(self.0.objects(&folder(namespace)).await?.into_iter().map(|(key, _)| key).collect())
    }

    pub(crate) async fn read(&self, entry_key: &str) -> Result<Option<Entry>, Cause> {
        let Some(content) = self.0.get(entry_key, MAX_ENTRY_BYTES).await? else { return Ok(None) };
        let unusable = |fault: &str| Reason::UnusableEntry.because(format!("{entry_key} {fault}"));
        let entry: Entry =
            versioned::parse(&content, FORMAT_VERSION).map_err(|fault| unusable(&fault))?;
        if !names::is_object_name(&entry.name) || key(&entry.record()) != entry_key {
            return Err(unusable("describes another Backup than its key says"));
        }
        Ok(Some(entry))
    }

    pub(crate) async fn write(&self, entry: &Entry) -> Result<(), Cause> {
        self.0.put(&key(&entry.record()), format!("{:#}\n", json!(entry)).as_bytes()).await
    }

    pub(crate) async fn remove(&self, backup: &Record) -> Result<(), Cause> {
        self.0.delete(&[key(backup)]).await
    }
}
