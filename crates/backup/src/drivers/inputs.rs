//! All that a driver is told about a job. It holds no client.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tenantry_controller::Object;

use crate::api::class::Parameters;
use crate::api::fields::merged;
use crate::api::job::{Parent, RestoreOptions};
use crate::api::keys::ObjectKey;
use crate::api::kinds::GROUP;
use crate::api::{Reason, Record, Reference, Result};
use crate::storage::Destination;
use crate::storage::encoding::ObjectEncoding;

pub(crate) struct JobInputs<'a> {
    pub parent: Parent<'a>,
    /// For a child whose kind has no naming rule of its own.
    pub child_name: String,
    /// The application that is backed up, or restored onto.
    pub target: Reference,
    pub application: Object,
    /// The database operator's object. For a driver that works on none, the application.
    pub cluster: Object,
    pub strategy: Object,
    /// The strategy's, rendered.
    pub template: Value,
    pub parameters: Parameters,
    pub options: RestoreOptions,
    /// With the tenant's endpoint and bucket. `None` for a strategy that uses no bucket.
    pub destination: Option<Destination>,
    /// Where the target's backups go.
    pub folder: ObjectKey,
    /// The one object that a pod is to write or read.
    pub key: Option<ObjectKey>,
    pub checksum: Option<String>,
    pub encoding: ObjectEncoding,
    /// Whether the tool may prune by its own setting. If not, tenantry keeps some Backups for longer.
    pub lets_tool_prune: bool,
    pub timeout: Duration,
    pub started: Timestamp,
    pub now: Timestamp,
}

impl JobInputs<'_> {
    pub(crate) fn namespace(&self) -> &str {
        &self.parent.metadata.namespace
    }

    /// The name of the Secret with the key to the object that is being restored.
    pub(crate) fn key_secret(&self) -> String {
        format!("{}-key", self.child_name)
    }

    pub(super) fn require_destination(&self) -> Result<&Destination> {
        let missing = || Reason::TemplateError.fail("the strategy names no bucket");
        self.destination.as_ref().ok_or_else(missing)
    }

    /// Saves these fields and the class's parameters with the Backup, in the form that Cozystack reads.
    pub(super) fn save(&self, backup: &mut Record, fields: &Value) {
        let head = json!({
            "apiVersion": format!("{GROUP}/v1alpha1"),
            "kind": format!("{}BackupSnapshot", backup.spec.strategy_ref.kind),
            "parameters": self.parameters,
        });
        backup.status.underlying_resources = Some(merged(head, fields));
    }
}
