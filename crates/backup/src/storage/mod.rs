//! The bucket: where it is, which key opens it, and what it holds of a Backup.
//!
//! A Backup only says which object. The endpoint, the bucket and the key come from what
//! administrators write: flags, strategies, the SharedService and the source Secret.

pub(crate) mod catalogue;
pub(crate) mod encoding;
pub(crate) mod endpoint;
pub(crate) mod gateway_keys;
pub(crate) mod own_source;
pub(crate) mod owner;
pub(crate) mod ownership;
pub(crate) mod route;
pub(crate) mod source;

mod access;
mod bucket;
mod destination;
mod platform;
mod verify;
mod versioned;

pub(crate) use self::access::Access;
pub(crate) use self::bucket::{Bucket, ChecksumRead};
pub(crate) use self::destination::{Destination, SecretKey};
pub(crate) use self::platform::Platform;
pub(crate) use self::verify::{Depth, Layout, Location, Verification, presence, verify};
