//! Which tenant a namespace's usage counts as, and whether the statement is of that one.

use std::collections::BTreeSet;

use tenantry_manifests::nearest;

use crate::error::Error;
use crate::prices::Prices;
use crate::request::Request;
use crate::usage::{Part, Reader, Tenant};

/// The nearest in a lineage that is rolled up, or else its last.
pub(super) fn owner<'a>(lineage: &'a [Tenant], request: &Request) -> Option<&'a Tenant> {
    let is_rolled_up = |&depth: &usize| {
        let parent = depth.checked_sub(1).map(|above| &*lineage[above].name);
        (request.roll_up.iter()).any(|name| {
            *name == lineage[depth].name || parent.is_some() && name.strip_suffix("/*") == parent
        })
    };
    (0..lineage.len()).rfind(is_rolled_up).map(|depth| &lineage[depth]).or(lineage.last())
}

pub(super) fn is_wanted(part: &Part, request: &Request) -> bool {
    owner(&part.lineage, request).is_some_and(|Tenant { name, uid }| {
        let is_own = request.viewer.as_ref().is_none_or(|viewer| match uid {
            Some(uid) => *uid == viewer.uid,
            None => part.during.start >= viewer.created,
        });
        is_own && (request.tenants.is_empty() || request.tenants.contains(name))
    })
}

/// Fails on a name that the ledger does not know: a slip must not read as no usage.
pub(super) fn check_names(reader: &Reader, request: &Request) -> Result<(), Error> {
    let parents = request.roll_up.iter().map(|name| name.strip_suffix("/*").unwrap_or(name));
    let mut names = parents.chain(request.tenants.iter().map(String::as_str));
    if let Some(name) = names.find(|name| request.viewer.is_none() && !reader.knows(name)) {
        return Err(Error::NoSuchTenant(name.to_owned()));
    }
    for name in &request.tenants {
        let stretches = reader.ancestry.stretches(name, &request.period.during);
        let owners: Vec<_> =
            stretches.iter().filter_map(|(_, lineage)| owner(lineage, request)).collect();
        if let Some(last) = owners.last().filter(|_| owners.iter().all(|owner| owner.name != *name))
        {
            return Err(Error::RolledUp { tenant: name.clone(), into: last.name.clone() });
        }
    }
    Ok(())
}

/// A sentence for each tenant in the prices that the ledger knows only under a similar name, and
/// whether that is surely a slip. Any other may be a customer who is yet to come.
pub(super) fn misspelt_in_prices(
    reader: &Reader,
    request: &Request,
) -> impl Iterator<Item = (String, bool)> {
    let priced: BTreeSet<_> = request.prices.iter().flat_map(Prices::tenants).collect();
    let unknown: Vec<_> = priced.iter().copied().filter(|name| !reader.knows(name)).collect();
    unknown.into_iter().filter_map(move |name| {
        let others = || reader.names().filter(|other| !priced.contains(other));
        let prefixed = others().find(|other| other.strip_prefix("tenant-") == Some(name));
        let meant = prefixed.or_else(|| nearest(name, others()))?;
        let note = format!(
            "The prices have terms for `{name}`, which the ledger does not know; did you mean `{meant}`?"
        );
        Some((note, prefixed.is_some()))
    })
}
