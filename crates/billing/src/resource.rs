//! What a resource's key means on a bill.

use tenantry_ledger::{Source, resources as keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource<'a> {
    Cpu,
    Memory,
    /// Another of a pod's resources that is counted in bytes.
    Bytes(&'a str),
    Gpu(&'a str),
    Device {
        class: &'a str,
    },
    Other(&'a str),
    PodsWithoutRequests,
    Volume {
        class: &'a str,
    },
    Bucket(&'a str),
    Traffic(&'a str),
    Requests,
    Backups,
    Address {
        pool: &'a str,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Unit {
    pub name: &'static str,
    pub focus_name: &'static str,
    /// In core-seconds, byte-seconds or unit-seconds. For traffic, in bytes or requests.
    pub size: u64,
}

impl<'a> Resource<'a> {
    pub(crate) fn of(key: &'a str) -> Self {
        if let Some(class) = key.strip_suffix(keys::VOLUME_SUFFIX) {
            return Self::Volume { class };
        }
        if let Some(pool) = key.strip_suffix(keys::ADDRESS_SUFFIX) {
            return Self::Address { pool };
        }
        if let Some(class) = key.strip_suffix(keys::DEVICE_SUFFIX) {
            return Self::Device { class };
        }
        match key {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            keys::PODS_WITHOUT_REQUESTS => Self::PodsWithoutRequests,
            keys::BUCKET_SIZE | keys::BUCKET_PHYSICAL_SIZE => Self::Bucket(key),
            keys::RECEIVED_BYTES | keys::SENT_BYTES => Self::Traffic(key),
            keys::REQUESTS => Self::Requests,
            keys::BACKUP_SIZE => Self::Backups,
            _ if key == "ephemeral-storage" || key.starts_with("hugepages-") => Self::Bytes(key),
            _ if key.ends_with("/gpu") => Self::Gpu(key),
            _ => Self::Other(key),
        }
    }

    /// What follows the name of its class or pool in its key.
    pub(crate) fn suffix(self) -> Option<&'static str> {
        match self {
            Self::Volume { .. } => Some(keys::VOLUME_SUFFIX),
            Self::Address { .. } => Some(keys::ADDRESS_SUFFIX),
            Self::Device { .. } => Some(keys::DEVICE_SUFFIX),
            _ => None,
        }
    }

    /// For administrators, who find it under this name in the price file.
    pub(crate) fn label(self) -> String {
        match self {
            Self::Cpu => "cpu".to_owned(),
            Self::Memory => "memory".to_owned(),
            Self::PodsWithoutRequests => keys::PODS_WITHOUT_REQUESTS.to_owned(),
            Self::Requests => keys::REQUESTS.to_owned(),
            Self::Backups => keys::BACKUP_SIZE.to_owned(),
            Self::Bytes(key)
            | Self::Gpu(key)
            | Self::Other(key)
            | Self::Bucket(key)
            | Self::Traffic(key) => key.to_owned(),
            Self::Volume { class } => format!("volumes ({class})"),
            Self::Device { class } => format!("devices ({class})"),
            Self::Address { pool } => format!("addresses ({pool})"),
        }
    }

    /// For customers.
    pub(crate) fn title(self) -> String {
        let fixed = match self {
            Self::Cpu => "CPU",
            Self::Memory => "Memory",
            Self::Bytes("ephemeral-storage") => "Temporary disk",
            Self::PodsWithoutRequests => "Pods without requests",
            Self::Bucket(keys::BUCKET_SIZE) => "Object storage",
            Self::Bucket(_) => "Object storage, with replicas",
            Self::Traffic(keys::RECEIVED_BYTES) => "Uploads to object storage",
            Self::Traffic(_) => "Downloads from object storage",
            Self::Requests => "Requests to object storage",
            Self::Backups => "Backup storage",
            Self::Other(key) => key,
            Self::Bytes(key) => {
                return format!("Huge pages ({})", key.trim_start_matches("hugepages-"));
            }
            Self::Gpu(key) => return format!("GPUs ({})", key.trim_end_matches("/gpu")),
            Self::Device { class } => return format!("Devices ({class})"),
            Self::Volume { class } => return format!("Volumes ({class})"),
            Self::Address { pool } => return format!("IP addresses ({pool})"),
        };
        fixed.to_owned()
    }

    pub(crate) fn unit(self) -> Unit {
        const HOUR: u64 = 3600;
        let (name, focus_name, size) = match self {
            Self::Cpu => ("core-hours", "Core-Hours", HOUR),
            Self::Memory
            | Self::Bytes(_)
            | Self::Volume { .. }
            | Self::Bucket(_)
            | Self::Backups => ("GiB-hours", "GiB-Hours", HOUR << 30),
            Self::Device { class } if !class.contains("gpu") => {
                ("device-hours", "Device-Hours", HOUR)
            }
            Self::Gpu(_) | Self::Device { .. } => ("GPU-hours", "GPU-Hours", HOUR),
            Self::Other(_) => ("unit-hours", "Unit-Hours", HOUR),
            Self::PodsWithoutRequests => ("pod-hours", "Pod-Hours", HOUR),
            Self::Address { .. } => ("address-hours", "Address-Hours", HOUR),
            Self::Traffic(_) => ("GiB", "GiB", 1 << 30),
            Self::Requests => ("requests", "Requests", 1),
        };
        Unit { name, focus_name, size }
    }

    pub(crate) fn source(self) -> Source {
        match self {
            Self::Volume { .. } => Source::Volumes,
            Self::Bucket(_) | Self::Traffic(_) | Self::Requests => Source::Buckets,
            Self::Backups => Source::Backups,
            Self::Address { .. } => Source::Addresses,
            _ => Source::Pods,
        }
    }
}
