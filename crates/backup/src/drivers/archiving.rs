//! Keeps PostgreSQL's WAL archiving going when a namespace's key or endpoint changes. It runs all
//! day, so it cannot wait for the next job to put it right.

use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_controller::{Object, Write};

use super::cnpg::{CLUSTERS, STORES, plugin};
use crate::api::fields::Fields;
use crate::api::keys::split_uri;
use crate::api::kinds::{self, APPLICATION_GROUP, Kind};
use crate::api::writes::{patch, patch_latest};
use crate::api::{Reader, Result};
use crate::storage::SecretKey;
use crate::storage::endpoint::{self, Address};
use crate::storage::source::{CA, COPY};

/// A new value on a Cluster has CloudNativePG replace each pod, the primary last.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
const BARMAN_SECRET: &str = "/s3Credentials/accessKeyId/name";

static APPLICATIONS: Kind =
    Kind::new(|| kinds::kind(&format!("{APPLICATION_GROUP}/v1alpha1"), "Postgres", "postgreses"));

pub(crate) fn object_stores() -> &'static ApiResource {
    &STORES
}

/// An object with the settings of an archive whose key is in the namespace's copy.
struct Archive {
    kind: &'static ApiResource,
    object: Object,
    /// The JSON pointer to those settings.
    place: &'static str,
}

impl Archive {
    fn settings(&self) -> &Value {
        self.object.at(self.place)
    }
}

pub(crate) struct Archives {
    archives: Vec<Archive>,
    /// Those whose sidecar writes to one of the ObjectStores.
    clusters: Vec<Object>,
}

impl Archives {
    pub(crate) async fn read(api: Reader<'_>, namespace: &str) -> Result<Self> {
        let mut clusters = api.list(&CLUSTERS, namespace, "").await?;
        let mut archives = Vec::new();
        let mut add = |kind: &'static ApiResource, objects: Vec<Object>, place, secret| {
            let all = objects.into_iter().map(|object| Archive { kind, object, place });
            archives.extend(all.filter(|archive| archive.settings().text(secret) == Some(COPY)));
        };
        add(&STORES, api.list(&STORES, namespace, "").await?, "/spec/configuration", BARMAN_SECRET);
        if !clusters.is_empty() {
            add(&CLUSTERS, clusters.clone(), "/spec/backup/barmanObjectStore", BARMAN_SECRET);
            // After a restore, the chart renders the ObjectStore from these values.
            let applications = api.list(&APPLICATIONS, namespace, "").await?;
            add(&APPLICATIONS, applications, "/spec/backup", "/s3CredentialsSecret/name");
        }
        clusters.retain(|cluster| {
            let store =
                plugin(cluster).and_then(|plugin| plugin.text("/parameters/barmanObjectName"));
            archives.iter().any(|archive| {
                archive.kind.kind == STORES.kind && Some(&*archive.object.metadata.name) == store
            })
        });
        Ok(Self { archives, clusters })
    }

    pub(crate) fn has_sidecars(&self) -> bool {
        !self.clusters.is_empty()
    }

    /// As the objects name them, which a tenant may have written.
    pub(crate) fn buckets(&self) -> Vec<String> {
        let paths =
            self.archives.iter().filter_map(|archive| archive.settings().text("/destinationPath"));
        paths.filter_map(split_uri).map(|(bucket, _)| bucket.to_owned()).collect()
    }

    /// The writes that send each archive to the first of these endpoints, unless it has one of them.
    pub(crate) fn point_at(&self, addresses: &[&Address]) -> Vec<Write> {
        let Some(first) = addresses.first() else { return Vec::new() };
        let is_right = |settings: &Value| {
            let url = settings.text("/endpointURL").and_then(|url| endpoint::url(url, true));
            let has_ca = settings.text("/endpointCA/name").is_some();
            addresses.iter().any(|address| {
                Some(&address.url) == url.as_ref() && (has_ca || address.ca.is_none())
            })
        };
        let ca = first.ca.as_ref().map(|_| SecretKey::new(COPY, CA));
        let settings = json!({"endpointURL": first.url.to_string(), "endpointCA": ca});
        let write = |archive: &Archive| {
            let fields = archive.place.rsplit('/').filter(|field| !field.is_empty());
            let change = fields.fold(settings.clone(), |inner, field| json!({field: inner}));
            patch(archive.kind, &archive.object, change, "the namespace's key is for this endpoint")
        };
        self.archives.iter().filter(|archive| !is_right(archive.settings())).map(write).collect()
    }

    /// The writes that restart the sidecars, once for each value of `changed`.
    pub(crate) fn restart(&self, changed: &str) -> Vec<Write> {
        let change = json!({"metadata": {"annotations": {RESTARTED_AT: changed}}});
        let is_due = |cluster: &&Object| cluster.metadata.annotation(RESTARTED_AT) != Some(changed);
        let write =
            |cluster| patch_latest(&CLUSTERS, cluster, change.clone(), "it must read the new key");
        self.clusters.iter().filter(is_due).map(|cluster| write(cluster.metadata.key())).collect()
    }
}
