//! An S3 endpoint that confines each tenant to its prefix of the platform's bucket.
