//! Which tenants can reach which, and which namespaces no policy protects.

mod leaks;
mod summary;
mod tenancy;

pub use self::leaks::{Isolation, Leak, Passage, Unprotected};
pub use self::summary::Summary;
pub use self::tenancy::{Exception, SharedPath, Tenancy};
