//! The environment variables that the operator gives the agent.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

pub const ENDPOINT: &str = "TENANTRY_S3_ENDPOINT";
pub const CA: &str = "TENANTRY_S3_CA";
pub const BUCKET: &str = "TENANTRY_S3_BUCKET";
pub const REGION: &str = "TENANTRY_S3_REGION";
pub const KEY: &str = "TENANTRY_S3_KEY";
pub const CHECKSUM: &str = "TENANTRY_S3_CHECKSUM";
pub const PART_MIB: &str = "TENANTRY_S3_PART_MIB";
pub const STALL_SECONDS: &str = "TENANTRY_S3_STALL_SECONDS";
pub const ACCESS_KEY: &str = "AWS_ACCESS_KEY_ID";
pub const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
pub const SESSION_TOKEN: &str = "AWS_SESSION_TOKEN";
pub const KEY_ENDPOINT: &str = "TENANTRY_S3_KEY_ENDPOINT";
pub const COMPRESSION: &str = "TENANTRY_COMPRESSION";
pub const AGE_RECIPIENTS: &str = "TENANTRY_AGE_RECIPIENTS";
pub const AGE_IDENTITY: &str = "TENANTRY_AGE_IDENTITY";
pub const DRILL_CHECK: &str = "TENANTRY_DRILL_CHECK";
pub const PROBE: &str = "TENANTRY_PROBE";

/// The variables that a database's programs do not inherit.
pub(crate) const SECRETS: [&str; 4] = [ACCESS_KEY, SECRET_KEY, SESSION_TOKEN, AGE_IDENTITY];

#[derive(Debug, thiserror::Error)]
#[error("{name}: {cause}")]
pub struct InvalidValue {
    name: String,
    cause: tenantry_text::NotText,
}

/// A variable's value, as [`decode`] gives it.
pub fn read(name: &str) -> Result<Option<String>, InvalidValue> {
    decode(name, std::env::var_os(name))
}

/// The value of a variable or flag, which may come from a Secret that was made from a file.
/// An empty value counts as none: a strategy cannot leave a flag out, but it can leave it empty.
pub fn decode(
    name: &str,
    value: Option<impl AsRef<OsStr>>,
) -> Result<Option<String>, InvalidValue> {
    let text =
        value.map(|value| tenantry_text::decode_value(value.as_ref().as_bytes())).transpose();
    let text = text.map_err(|cause| InvalidValue { name: name.to_owned(), cause })?;
    Ok(text.filter(|text| !text.is_empty()))
}
