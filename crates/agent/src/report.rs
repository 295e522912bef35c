//! What the agent tells the operator.

use serde::{Deserialize, Serialize};
use tenantry_net::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Report {
    Stored(Stored),
    Restored(Stored),
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Stored {
    pub uri: String,
    #[serde(flatten)]
    pub digest: Digest,
}
