//! The data types: objects, policies, selectors, ports and addresses.

pub(crate) mod address;
pub(crate) mod dns_name;
pub(crate) mod error;
pub(crate) mod gateway;
pub(crate) mod identity;
pub(crate) mod lists;
pub(crate) mod objects;
pub(crate) mod policy;
pub(crate) mod ports;
pub(crate) mod resource;
pub(crate) mod selector;
pub(crate) mod settings;
pub(crate) mod unread;
pub(crate) mod verdict;
