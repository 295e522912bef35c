//! What a Workload's resource key means on a bill.

use tenantry_ledger::Source;

const VOLUME_SUFFIX: &str = ".storageclass.storage.k8s.io/requests.storage";
const ADDRESS_SUFFIX: &str = ".ipaddresspool.metallb.io/requests.ipaddresses";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource<'a> {
    Cpu,
    Memory,
    /// Another of a pod's resources that is counted in bytes.
    Bytes(&'a str),
    Gpu(&'a str),
    Other(&'a str),
    Volume {
        class: &'a str,
    },
    Bucket(&'a str),
    Address {
        pool: &'a str,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Unit {
    pub name: &'static str,
    pub focus_name: &'static str,
    /// In core-seconds, byte-seconds or unit-seconds.
    pub size: u64,
}

impl<'a> Resource<'a> {
    pub(crate) fn of(key: &'a str) -> Self {
        if let Some(class) = key.strip_suffix(VOLUME_SUFFIX) {
            return Self::Volume { class };
        }
        if let Some(pool) = key.strip_suffix(ADDRESS_SUFFIX) {
            return Self::Address { pool };
        }
        match key {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            "s3-storage-bytes" | "s3-physical-storage-bytes" => Self::Bucket(key),
            _ if key == "ephemeral-storage" || key.starts_with("hugepages-") => Self::Bytes(key),
            _ if key.ends_with("/gpu") => Self::Gpu(key),
            _ => Self::Other(key),
        }
    }

    /// For people.
    pub(crate) fn label(self) -> String {
        match self {
            Self::Cpu => "cpu".to_owned(),
            Self::Memory => "memory".to_owned(),
            Self::Bytes(key) | Self::Gpu(key) | Self::Other(key) | Self::Bucket(key) => {
                key.to_owned()
            }
            Self::Volume { class } => format!("volumes ({class})"),
            Self::Address { pool } => format!("addresses ({pool})"),
        }
    }

    pub(crate) fn unit(self) -> Unit {
        let (name, focus_name, amount) = match self {
            Self::Cpu => ("core-hours", "Core-Hours", 1),
            Self::Memory | Self::Bytes(_) | Self::Volume { .. } | Self::Bucket(_) => {
                ("GiB-hours", "GiB-Hours", 1 << 30)
            }
            Self::Gpu(_) => ("GPU-hours", "GPU-Hours", 1),
            Self::Other(_) => ("unit-hours", "Unit-Hours", 1),
            Self::Address { .. } => ("address-hours", "Address-Hours", 1),
        };
        Unit { name, focus_name, size: amount * 3600 }
    }

    pub(crate) fn source(self) -> Source {
        match self {
            Self::Volume { .. } => Source::Volumes,
            Self::Bucket(_) => Source::Buckets,
            Self::Address { .. } => Source::Addresses,
            _ => Source::Pods,
        }
    }
}
