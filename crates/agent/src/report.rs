//! What the agent tells the operator.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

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

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Digest {
    pub size_bytes: u64,
    /// `sha256:` and 64 hexadecimal digits.
    pub checksum: String,
}

#[derive(Default)]
pub(crate) struct Hasher {
    sha256: Sha256,
    size_bytes: u64,
}

impl Hasher {
    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.sha256.update(bytes);
        self.size_bytes += bytes.len() as u64;
    }

    pub(crate) fn finish(self) -> Digest {
        let checksum = format!("sha256:{:x}", self.sha256.finalize());
        Digest { size_bytes: self.size_bytes, checksum }
    }
}
