//! Which tenant a namespace's usage counts as.

use std::collections::HashMap;

use tenantry_ledger::{Series, Snapshot};

use crate::error::Error;
use crate::request::Request;

pub(super) struct Owners<'a> {
    ancestors: HashMap<String, Vec<String>>,
    roll_up: &'a [String],
}

impl<'a> Owners<'a> {
    /// Fails on a name that the ledger does not know: a slip must not read as no usage.
    pub(super) fn read(
        snapshot: &Snapshot,
        series: &[Series],
        request: &'a Request,
    ) -> Result<Self, Error> {
        let mut owners = Self { ancestors: HashMap::new(), roll_up: &request.roll_up };
        if request.tenants.is_empty() && request.roll_up.is_empty() {
            return Ok(owners);
        }
        owners.ancestors.extend(series.iter().map(|series| (series.namespace.clone(), Vec::new())));
        owners.ancestors.extend(snapshot.ancestors()?);

        let parents = request.roll_up.iter().map(|name| name.strip_suffix("/*").unwrap_or(name));
        for name in parents.chain(request.tenants.iter().map(String::as_str)) {
            let is_ancestor = || owners.ancestors.values().flatten().any(|other| other == name);
            if !owners.ancestors.contains_key(name) && !is_ancestor() {
                return Err(Error::NoSuchTenant(name.to_owned()));
            }
        }
        match request.tenants.iter().find(|name| owners.of(name) != *name) {
            Some(name) => {
                Err(Error::RolledUp { tenant: name.clone(), into: owners.of(name).to_owned() })
            }
            None => Ok(owners),
        }
    }

    /// The nearest of itself and its ancestors that is rolled up, or else itself.
    pub(super) fn of<'b>(&'b self, namespace: &'b str) -> &'b str {
        let mut line: Vec<_> =
            self.ancestors.get(namespace).into_iter().flatten().map(String::as_str).collect();
        // The nearer an ancestor is, the more ancestors it has itself.
        line.sort_by_key(|name| (self.ancestors.get(*name).map_or(0, Vec::len), name.len()));
        line.push(namespace);
        let is_rolled_up = |&depth: &usize| {
            let parent = depth.checked_sub(1).map(|above| line[above]);
            self.roll_up.iter().any(|name| {
                name == line[depth] || parent.is_some() && name.strip_suffix("/*") == parent
            })
        };
        (0..line.len()).rfind(is_rolled_up).map_or(namespace, |depth| line[depth])
    }
}
