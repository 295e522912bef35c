//! A COSI BucketClaim holds the bucket that its status names.

use std::sync::Arc;

use serde::Deserialize;
use tenantry_controller::{DecodeError, Object};

use super::{Holding, Usage};

/// S3 allows 63. The limit keeps one name from making a whole batch's query too long.
const MAX_NAME_BYTES: usize = 255;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    bucket_name: Option<Arc<str>>,
    bucket_ready: bool,
}

pub(super) fn usage(claim: &Object) -> Result<Usage, DecodeError> {
    let status: Status = claim.decode("status")?;
    let name = status.bucket_name.filter(|name| !name.is_empty());
    if name
        .as_ref()
        .is_some_and(|name| name.len() > MAX_NAME_BYTES || name.contains(char::is_control))
    {
        return Err(DecodeError("status.bucketName: not a possible bucket name".into()));
    }
    Ok(Usage { operational: status.bucket_ready, holding: Holding::Bucket(name) })
}
