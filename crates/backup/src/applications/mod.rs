//! Every application, and whether it is protected: the part of `tenantry status` about backups.

mod judge;
mod read;

#[cfg(test)]
mod tests;

pub use self::judge::{Application, Concern, Drill, Protection, Taken};
pub use self::read::{Applications, Unlisted};
