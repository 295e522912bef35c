//! What a controller asks of a watch, and what it gets back.

use kube::core::ApiResource;

use crate::object::{Key, Object};

/// What a cache keeps of an object. A type that can meet malformed objects holds the error.
pub trait Reduce: Send + 'static {
    fn reduce(object: Object) -> Self;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change<T> {
    Applied(Key, T),
    Deleted(Key),
    /// The changes so far add up to what the cluster holds.
    Synced,
    /// The watch is down. Until the next `Synced`, an object that the cache lacks may exist.
    Stale,
}

#[derive(Clone, Debug, PartialEq)]
pub enum IfServed<T> {
    Change(Change<T>),
    /// In place of `Synced`: the API server has no such kind.
    NotServed,
}

impl<T> Change<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Change<U> {
        match self {
            Self::Applied(key, value) => Change::Applied(key, convert(value)),
            Self::Deleted(key) => Change::Deleted(key),
            Self::Synced => Change::Synced,
            Self::Stale => Change::Stale,
        }
    }

    /// The key of the object that changed, and the object unless it was deleted.
    pub fn object(self) -> Option<(Key, Option<T>)> {
        self.unpack(&mut false)
    }

    /// Like [`Self::object`]. `Synced` and `Stale` are recorded in `is_synced`.
    pub fn unpack(self, is_synced: &mut bool) -> Option<(Key, Option<T>)> {
        match self {
            Self::Applied(key, value) => return Some((key, Some(value))),
            Self::Deleted(key) => return Some((key, None)),
            Self::Synced => *is_synced = true,
            Self::Stale => *is_synced = false,
        }
        None
    }
}

/// How much the operator's readiness depends on a watch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Required,
    /// A kind whose CRD is not installed counts as having no objects, until it appears.
    IfInstalled,
    /// Like `IfInstalled`, and readiness does not wait for it: the controller reports what it lacks.
    BestEffort,
}

pub struct WatchSpec {
    pub resource: &'static ApiResource,
    pub need: Need,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
}

impl WatchSpec {
    /// Every object of a kind, in all namespaces.
    pub fn all(resource: &'static ApiResource, need: Need) -> Self {
        Self { resource, need, label_selector: None, field_selector: None }
    }
}
