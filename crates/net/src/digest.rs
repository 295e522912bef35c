//! An object's size and checksum, computed as it streams.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Digest {
    pub size_bytes: u64,
    /// `sha256:` and 64 hexadecimal digits.
    pub checksum: String,
}

#[derive(Default)]
pub struct Hasher {
    sha256: Sha256,
    size_bytes: u64,
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.sha256.update(bytes);
        self.size_bytes += bytes.len() as u64;
    }

    pub fn finish(self) -> Digest {
        let checksum = format!("sha256:{}", hex::encode(self.sha256.finalize()));
        Digest { size_bytes: self.size_bytes, checksum }
    }
}
