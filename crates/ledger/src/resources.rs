//! The keys of the resources that tenantry names itself. All others come from the cluster.

pub const BUCKET_SIZE: &str = "s3-storage-bytes";
/// With every replica.
pub const BUCKET_PHYSICAL_SIZE: &str = "s3-physical-storage-bytes";
pub const BACKUP_SIZE: &str = "backup-storage-bytes";

// A count is stored as an amount that lasts one second.
pub const RECEIVED_BYTES: &str = "s3-received-bytes";
pub const SENT_BYTES: &str = "s3-sent-bytes";
pub const REQUESTS: &str = "s3-requests";

/// 1 for each pod that requests nothing.
pub const PODS_WITHOUT_REQUESTS: &str = "pods-without-requests";
/// Always unknown: what a pod has claimed while ResourceClaims cannot be read.
pub const UNKNOWN_DEVICES: &str = "claimed-devices";

// Each follows the name of a class or a pool.
pub const VOLUME_SUFFIX: &str = ".storageclass.storage.k8s.io/requests.storage";
pub const ADDRESS_SUFFIX: &str = ".ipaddresspool.metallb.io/requests.ipaddresses";
pub const DEVICE_SUFFIX: &str = ".deviceclass.resource.k8s.io/devices";
