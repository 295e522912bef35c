//! A token's name in Grafana says for which Secret it was minted, and against which version of it.
//!
//! A token is stored only by a write that fails unless the Secret still has that version. So once
//! the Secret has moved on without a token, no run, however slow, can store it, and revoking it
//! is safe with no lock and no clock.

use std::fmt;

use jiff::Timestamp;
use tenantry_controller::names;

use crate::SecretKey;

const PREFIX: &str = "tenantry-";

/// `tenantry-<owner>-<version>-<nanoseconds>`. Tokens are found by it, so it must never change.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TokenName {
    pub owner: String,
    pub version: String,
    pub minted: Timestamp,
}

/// The namespace's uid tells apart clusters that apply the same manifests against one Grafana.
pub(crate) fn owner(secret: &SecretKey, namespace_uid: &str) -> String {
    names::hash(&format!("{namespace_uid}/{}/{}", secret.object, secret.key))
}

impl TokenName {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (owner, rest) = name.strip_prefix(PREFIX)?.split_once('-')?;
        let (version, nanoseconds) = rest.split_once('-')?;
        let minted = Timestamp::from_nanosecond(nanoseconds.parse::<i64>().ok()?.into()).ok()?;
        Some(Self { owner: owner.to_owned(), version: version.to_owned(), minted })
    }
}

impl fmt::Display for TokenName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { owner, version, minted } = self;
        write!(formatter, "{PREFIX}{owner}-{version}-{}", minted.as_nanosecond())
    }
}
