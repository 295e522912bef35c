//! An administrator's commands about who may use a prefix. They read the platform's Secret.

use serde_json::json;
use tenantry_controller::{Write, Writer};
use tenantry_gateway::keys::TenantKey;
use tenantry_gateway::prefixes;

use super::Error;
use crate::api::kinds::SECRETS;
use crate::api::writes::patch;
use crate::api::{Reader, Stop};
use crate::settings::Settings;
use crate::storage::gateway_keys::GatewayKeys;
use crate::storage::own_source::{self, OwnSource};
use crate::storage::owner::{Owner, Ownership};
use crate::storage::source::Source;
use crate::storage::{Access, Platform, catalogue, ownership};

#[derive(Clone, Copy)]
pub struct Administrator<'a> {
    pub writer: &'a Writer,
    pub settings: &'a Settings,
    pub namespace: &'a str,
    /// In place of the one that the platform's Secret names.
    pub bucket: Option<&'a str>,
}

/// What an earlier namespace of this name has left.
pub struct Leftovers {
    /// The key and size of each object.
    pub objects: Vec<(String, u64)>,
    /// The Secret that was its own source.
    pub source: Option<String>,
    has_prefixes: bool,
}

impl Administrator<'_> {
    /// Gives the namespace what belongs to an earlier one of its name. Returns what that was.
    pub async fn hand_over(&self) -> Result<Vec<String>, Error> {
        let (namespace, live) = (self.namespace, self.live().await?);
        let live =
            live.ok_or_else(|| Error::Usage(format!("there is no namespace {namespace}")))?;
        let (access, mut given) = (self.access().await?, Vec::new());
        let recorded = ownership::read(&access, namespace, &live).await.map_err(Stop::Fail)?;
        if recorded != Ownership::Own {
            ownership::record(&access, namespace, &live).await.map_err(Stop::Fail)?;
        }
        if matches!(recorded, Ownership::EarlierNamespace | Ownership::OtherCluster) {
            given.push(format!("the prefix {namespace}/ in the bucket {}", access.bucket));
        }
        given.extend(self.hand_over_source().await?.map(|name| format!("the source {name}")));
        Ok(given)
    }

    /// Returns the name of the Secret, if an earlier namespace had a source of its own.
    async fn hand_over_source(&self) -> Result<Option<String>, Error> {
        let Some(own) = self.earlier_source().await? else { return Ok(None) };
        self.send(own.bind()).await?;
        Ok(Some(own.secret.metadata.key().to_string()))
    }

    /// Fails if there is nothing but what belongs to the namespace that exists now.
    pub async fn leftovers(&self) -> Result<Leftovers, Error> {
        let (namespace, access) = (self.namespace, self.access().await?);
        let folders = prefixes::of(namespace).map_err(|_| {
            Error::Usage(format!("{namespace}/ in the bucket holds other tenants' backups"))
        })?;
        let is_earlier = match self.live().await? {
            None => true,
            Some(live) if self.key(&live).await?.is_some_and(|key| self.opens(&key)) => false,
            Some(live) => matches!(
                ownership::read(&access, namespace, &live).await.map_err(Stop::Fail)?,
                Ownership::EarlierNamespace | Ownership::OtherCluster
            ),
        };
        let source = self.earlier_source().await?.map(|own| own.secret.metadata.key().to_string());
        if !is_earlier && source.is_none() {
            return Err(Error::Usage(format!(
                "the prefix {namespace}/ belongs to the namespace that exists now, so it is not cleared"
            )));
        }
        let mut objects = Vec::new();
        // The catalogue first, so that an interrupted run leaves no entry without its data.
        for folder in [catalogue::folder(namespace)].iter().chain(&folders).filter(|_| is_earlier) {
            objects.extend(access.objects(folder).await.map_err(Stop::Fail)?);
        }
        Ok(Leftovers { objects, source, has_prefixes: is_earlier })
    }

    /// Deletes the objects, and takes the label off the source, whose bucket stays as it is.
    pub async fn clear(&self, leftovers: &Leftovers) -> Result<(), Error> {
        if leftovers.has_prefixes {
            let access = self.access().await?;
            let keys: Vec<_> = leftovers.objects.iter().map(|(key, _)| key.clone()).collect();
            // The record last: until it goes, no other namespace gets what is still there.
            for keys in [keys, vec![Owner::key(self.namespace)]] {
                access.delete(&keys).await.map_err(Stop::Fail)?;
            }
        }
        let unlabelled = json!({"metadata": {"labels": {own_source::LABEL: null}}});
        let own = self.earlier_source().await?;
        self.send(own.map(|own| patch(&SECRETS, &own.secret, unlabelled, "clear"))).await
    }

    /// Replaces the namespace's key to the gateway with one that opens the same.
    pub async fn rotate_key(&self) -> Result<(), Error> {
        let namespace = self.namespace;
        let none = || Error::Usage(format!("the namespace {namespace} has no key to the gateway"));
        let live = self.live().await?.ok_or_else(none)?;
        let keys = GatewayKeys::read(self.platform()).await?.ok_or_else(none)?;
        let old = keys.of(namespace, &live.namespace_uid)?.ok_or_else(none)?;
        let new = TenantKey::generate(namespace, &live.namespace_uid, old.access);
        self.send(Some(keys.save(&new.map_err(|error| Error::Usage(error.to_string()))?)?)).await
    }

    pub(super) fn platform(&self) -> Platform<'_> {
        Platform { api: Reader::new(self.writer), settings: self.settings, surveys: None }
    }

    pub(super) async fn live(&self) -> Result<Option<Owner>, Error> {
        Ok(Owner::live(self.platform().api, self.namespace).await?)
    }

    async fn key(&self, live: &Owner) -> Result<Option<TenantKey>, Error> {
        let Some(keys) = GatewayKeys::read(self.platform()).await? else { return Ok(None) };
        Ok(keys.of(self.namespace, &live.namespace_uid)?)
    }

    fn opens(&self, key: &TenantKey) -> bool {
        let rights = &key.access;
        rights.owns_prefixes && self.bucket.is_none_or(|name| rights.other_buckets.contains(name))
    }

    async fn earlier_source(&self) -> Result<Option<OwnSource>, Error> {
        let own = OwnSource::find(self.platform(), self.namespace).await?;
        Ok(own.filter(OwnSource::is_earlier_tenants))
    }

    pub(super) async fn access(&self) -> Result<Access, Error> {
        let lacks = |what: &str| Error::Usage(format!("the platform's Secret names no {what}"));
        let store = Source::of_platform(self.platform()).await?;
        let store = store.ok_or_else(|| Error::Usage("give --backup-credentials".to_owned()))?;
        let bucket = self.bucket.or(store.bucket.as_deref());
        let bucket = bucket.ok_or_else(|| lacks("bucket: give --bucket"))?;
        Access::to(&store, bucket).ok_or_else(|| lacks("endpoint: give --backup-endpoint"))
    }

    async fn send(&self, write: Option<Write>) -> Result<(), Error> {
        match write {
            Some(write) => Ok(self.writer.send(&write).await?),
            None => Ok(()),
        }
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        Self::Usage(stop.into_cause().message)
    }
}
