//! The operator's own records in the bucket are JSON objects with a `version`.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// The error continues "the record ...".
pub(super) fn parse<T: DeserializeOwned>(record: &[u8], known_version: u32) -> Result<T, String> {
    let record: Value =
        serde_json::from_slice(record).map_err(|error| format!("is not JSON: {error}"))?;
    if let Some(version) = record["version"].as_u64().filter(|&found| found > known_version.into())
    {
        return Err(format!(
            "has format version {version}, which a later release of tenantry wrote"
        ));
    }
    serde_path_to_error::deserialize(record)
        .map_err(|error| format!("is not in tenantry's format: {error}"))
}
