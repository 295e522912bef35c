//! Clients for the services outside Kubernetes that tenantry talks to, and what they share.
//!
//! A [`BaseUrl`] never holds a password, so it may be logged. [`http_client`] follows no redirect,
//! so credentials go to one host only. [`excerpt`] takes secrets out of a server's error message.
//! [`s3`] is the one S3 client, and [`prometheus`] the one client for metrics stores.
//! [`server`] is the listener for what tenantry itself serves to tenants.

pub mod prometheus;
pub mod s3;
pub mod server;

mod digest;
mod http;
mod redact;
mod tls;
mod url;

pub use self::digest::{Digest, Hasher};
pub use self::http::{ClientError, MAX_BODY_BYTES, http_client, http_client_builder, read_body};
pub use self::redact::{excerpt, redact_secrets, redact_userinfo, with_causes};
pub use self::tls::{
    CaFileError, Certificate, NoCertificate, install_tls_provider, parse_ca, read_ca,
};
pub use self::url::{BaseUrl, Login, UrlError};
