//! What the parts of the input that were not read may add to a cluster.

use std::collections::BTreeMap;

use super::Cluster;
use crate::model::error::Error;
use crate::model::lists::{distinct, some_of};
use crate::model::objects::ObjectRef;
use crate::model::policy::{Dialect, Policy};
use crate::model::resource::Content;
use crate::model::selector::Selector;
use crate::model::settings::Cni;
use crate::model::unread::{Unread, UnreadPolicies};

impl Cluster {
    pub(crate) fn unread_parts(&self) -> impl Iterator<Item = (&ObjectRef, &Unread)> {
        self.unread.iter().filter_map(|resource| match &resource.0.content {
            Content::Unread(unread) => Some((&resource.0.object, unread)),
            _ => None,
        })
    }

    /// Names the unread parts that pass a test, if there are any.
    pub(crate) fn unread_that(&self, test: impl Fn(&Unread) -> bool) -> Option<String> {
        let parts = self.unread_parts().filter(|(_, unread)| test(unread));
        let names = distinct(parts.map(|(object, _)| &object.name));
        (!names.is_empty()).then(|| some_of(&names, names.len()))
    }

    /// Names the unread parts that may put pods, Services or routes into a namespace.
    pub(crate) fn unread_in(&self, namespace: &str) -> Option<String> {
        self.unread_that(|unread| {
            unread.has_workloads && unread.namespace.as_deref().is_none_or(|own| own == namespace)
        })
    }

    /// An object that a namespace lacks is no mistake if an unread part may make it.
    pub(crate) fn or_unread(&self, namespace: &str, error: Error) -> Error {
        match (self.unread_in(namespace), error) {
            (Some(unread), Error::Unknown { missing, .. } | Error::NoBackend(missing)) => {
                Error::Unread { missing, unread }
            }
            (_, error) => error,
        }
    }

    /// One policy for each namespace that may have unread ones, and one for the whole cluster.
    pub(super) fn unread_policies(&self) -> Vec<Policy> {
        let mut by_namespace: BTreeMap<_, (Vec<_>, bool)> = BTreeMap::new();
        for (object, unread) in self.unread_parts() {
            let may_deny = match unread.policies {
                UnreadPolicies::None => continue,
                UnreadPolicies::Kubernetes => false,
                UnreadPolicies::Any => self.cni == Cni::Cilium,
                UnreadPolicies::Denying => true,
            };
            let (objects, any_may_deny) = by_namespace.entry(&unread.namespace).or_default();
            objects.push(object);
            *any_may_deny |= may_deny;
        }
        let policy =
            |(namespace, (objects, may_deny)): (&Option<String>, (Vec<&ObjectRef>, bool))| {
                let names = distinct(objects.iter().map(|object| &object.name));
                let object = ObjectRef { name: some_of(&names, names.len()), ..objects[0].clone() };
                let pods = namespace.iter().fold(Selector::default(), |all, name| all.within(name));
                Policy::stand_in(object, Dialect::Unread { may_deny }, pods)
            };
        by_namespace.into_iter().map(policy).collect()
    }
}
