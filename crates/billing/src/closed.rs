//! A closed month, as the ledger stores it: JSON with a version, under its digest. It holds exact
//! sums and the price file, so `statement::figures` must go on making the same figures of them.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tenantry_ledger::{ClosedMonth, NamespaceRecord, Snapshot, Workload};

use crate::error::Error;
use crate::period::Period;
use crate::prices::Prices;
use crate::usage::{Coverage, Part, Share};

pub(crate) const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Frozen {
    pub version: u32,
    pub terms: Terms,
    pub closed_at: i64,
    pub coverage: Coverage,
    /// Of the namespaces in `parts`, so that corrections go to whoever was billed.
    pub namespaces: Vec<NamespaceRecord>,
    pub parts: Vec<Part>,
    pub revisions: Vec<Revision>,
    /// By namespace: the number and the digest of each page of its workloads.
    pub pages: BTreeMap<String, Vec<(i64, String)>>,
}

/// What a month was closed with.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub month: String,
    pub during: std::ops::Range<i64>,
    pub zone: String,
    pub prices: String,
}

/// An earlier closed month, as it has been billed so far and as the ledger has it now.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub terms: Terms,
    pub billed: Vec<Part>,
    pub revised: Vec<Part>,
}

pub(crate) type Page = Vec<(Workload, Vec<Share>)>;

pub(crate) fn digest(text: &str) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(text)))
}

impl Frozen {
    pub(crate) fn read(snapshot: &Snapshot, closed: &ClosedMonth) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = snapshot.closed_statement(&closed.month)?;
        let Versioned { version } = parse(&closed.month, &text, &closed.digest)?;
        if version > FORMAT_VERSION {
            let fault = format!(
                "has format {version} and this tenantry knows up to {FORMAT_VERSION}; use a newer tenantry"
            );
            return Err(unreadable(&closed.month, fault));
        }
        let frozen: Self = decode(&closed.month, &text)?;
        let Terms { month, during, zone, .. } = &frozen.terms;
        if (month, during, zone) != (&closed.month, &closed.during, &closed.zone) {
            return Err(changed(&closed.month));
        }
        Ok(frozen)
    }
}

pub(crate) fn page(
    snapshot: &Snapshot,
    month: &str,
    (number, digest): &(i64, String),
) -> Result<Page, Error> {
    parse(month, &snapshot.closed_workloads(month, *number)?, digest)
}

impl Terms {
    pub(crate) fn read(&self) -> Result<(Period, Prices), Error> {
        let Self { month, during, zone, prices } = self.clone();
        let period = Period::of_closed(&ClosedMonth { month, during, zone, digest: String::new() });
        let both = period.and_then(|period| Ok((period, Prices::parse("its prices", &prices)?)));
        both.map_err(|fault| unreadable(&self.month, format!("cannot be read: {fault}")))
    }
}

fn parse<T: DeserializeOwned>(month: &str, text: &str, expected_digest: &str) -> Result<T, Error> {
    if digest(text) != expected_digest {
        return Err(changed(month));
    }
    decode(month, text)
}

fn decode<T: DeserializeOwned>(month: &str, text: &str) -> Result<T, Error> {
    serde_json::from_str(text)
        .map_err(|error| unreadable(month, format!("cannot be read: {error}")))
}

fn changed(month: &str) -> Error {
    unreadable(month, "does not match its digest: it was changed after it was closed".to_owned())
}

fn unreadable(month: &str, fault: String) -> Error {
    Error::Unreadable { month: month.to_owned(), fault }
}
