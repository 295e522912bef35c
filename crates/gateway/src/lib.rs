//! An S3 endpoint that confines each tenant to its prefix of the platform's bucket.

pub mod keys;
pub mod prefixes;
pub mod source;
