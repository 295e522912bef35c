//! Which namespace owns a prefix. A namespace that is made again under its name is another tenant,
//! so the owner is recorded by UID, and in the bucket, where the record outlives the cluster.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tenantry_controller::Object;
use tenantry_controller::kinds::NAMESPACES;
use tenantry_gateway::prefixes::OPERATOR_PREFIX;

use super::versioned;
use crate::api::{Cause, Reader, Reason, Result, Stop};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Owner {
    version: u32,
    pub namespace_uid: String,
    /// The UID of the namespace `kube-system`.
    pub cluster_uid: String,
}

/// Whose a prefix is, from the view of the namespace that has its name now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ownership {
    /// Nobody's yet, so it is this namespace's.
    Unrecorded,
    Own,
    EarlierNamespace,
    OtherCluster,
}

impl Owner {
    /// The key of a namespace's record in the bucket.
    pub(crate) fn key(namespace: &str) -> String {
        format!("{}{namespace}.json", Self::folder())
    }

    pub(crate) fn folder() -> String {
        format!("{OPERATOR_PREFIX}owners/")
    }

    /// The namespace that has this name now. `None` if there is none, or it is being deleted.
    pub(crate) async fn live(api: Reader<'_>, namespace: &str) -> Result<Option<Self>> {
        let found = api.get(&NAMESPACES, "", namespace).await?;
        let Some(found) = found.filter(|found| found.metadata.deletion_timestamp.is_none()) else {
            return Ok(None);
        };
        Self::of(api, &found).await.map(Some)
    }

    pub(crate) async fn of(api: Reader<'_>, namespace: &Object) -> Result<Self> {
        let cluster = api.get(&NAMESPACES, "", "kube-system").await?;
        let cluster = cluster.ok_or_else(|| Reason::ApiError.wait("there is no kube-system"))?;
        Ok(Self {
            version: FORMAT_VERSION,
            namespace_uid: namespace.metadata.uid.to_string(),
            cluster_uid: cluster.metadata.uid.to_string(),
        })
    }

    pub(crate) fn parse(record: &[u8]) -> Result<Self, Cause> {
        versioned::parse(record, FORMAT_VERSION).map_err(|fault| {
            Reason::StoreNotConfigured.because(format!("the record of the prefix's owner {fault}"))
        })
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        json!(self).to_string().into_bytes()
    }

    pub(crate) fn ownership(&self, recorded: Option<&Self>) -> Ownership {
        match recorded {
            None => Ownership::Unrecorded,
            Some(owner) if owner.namespace_uid == self.namespace_uid => Ownership::Own,
            Some(owner) if owner.cluster_uid == self.cluster_uid => Ownership::EarlierNamespace,
            Some(_) => Ownership::OtherCluster,
        }
    }
}

/// `what` was given to an earlier namespace of this name, in this cluster.
pub(super) fn earlier_tenants(what: &str, namespace: &str) -> Stop {
    Reason::EarlierTenant.fail(format!(
        "{what} belongs to an earlier namespace of this name. An administrator can give it to this \
         one (`tenantry backup hand-over -n {namespace}`), or start afresh \
         (`tenantry backup clear -n {namespace}`)"
    ))
}
