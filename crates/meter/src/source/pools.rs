//! MetalLB's address pools. A Service's annotation names its pool too, but its owner can write that.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use jiff::Timestamp;
use tenantry_controller::{Change, IfServed, Key, Object, Reduce};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pool {
    created: Option<Timestamp>,
    ranges: Vec<RangeInclusive<IpAddr>>,
}

impl Reduce for Pool {
    fn reduce(pool: Object) -> Self {
        let entries = pool.fields.get("spec").and_then(|spec| spec["addresses"].as_array());
        let ranges = entries.into_iter().flatten().filter_map(|entry| range(entry.as_str()?));
        Self { created: pool.metadata.creation_timestamp, ranges: ranges.collect() }
    }
}

/// A CIDR prefix, or two addresses with a dash between them.
fn range(text: &str) -> Option<RangeInclusive<IpAddr>> {
    let Some((first, last)) = text.split_once('-') else {
        let prefix: IpNet = text.trim().parse().ok()?;
        return Some(prefix.network()..=prefix.broadcast());
    };
    Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
}

#[derive(Default)]
pub(crate) struct Pools {
    pools: BTreeMap<Key, Pool>,
    /// `None` while the watch is not current.
    are_served: Option<bool>,
}

impl Pools {
    /// Returns whether an address may now be in another pool.
    pub(crate) fn apply(&mut self, seen: IfServed<Pool>) -> bool {
        match seen {
            IfServed::Change(Change::Applied(key, pool)) => {
                return self.pools.insert(key, pool.clone()) != Some(pool);
            }
            IfServed::Change(Change::Deleted(key)) => drop(self.pools.remove(&key)),
            IfServed::Change(Change::Synced) => self.are_served = Some(true),
            IfServed::Change(Change::Stale) => self.are_served = None,
            IfServed::NotServed => self.are_served = Some(false),
        }
        true
    }

    pub(crate) fn are_known(&self) -> bool {
        self.are_served.is_some()
    }

    pub(crate) fn are_served(&self) -> bool {
        self.are_served == Some(true)
    }

    /// MetalLB reads the pools of its own namespace alone, and refuses those that overlap. So of
    /// several, one in the Service's namespace or a younger one is somebody's imitation.
    pub(crate) fn of(&self, address: IpAddr, namespace: &str) -> Option<&str> {
        let holders = self
            .pools
            .iter()
            .filter(|(_, pool)| pool.ranges.iter().any(|range| range.contains(&address)));
        holders
            .min_by_key(|(key, pool)| (&*key.namespace == namespace, pool.created))
            .map(|(key, _)| &*key.name)
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::fixtures::minute;

    #[test]
    fn an_address_is_in_the_platform_s_pool() {
        let mut pools = Pools::default();
        for (namespace, name, created, addresses) in [
            ("metallb", "public", 1, json!(["192.0.2.0/25", "2001:db8::/120", "nonsense"])),
            ("metallb", "private", 1, json!(["10.0.0.5 - 10.0.1.5"])),
            ("shop", "older", 0, json!(["0.0.0.0/0"])),
            ("other", "younger", 2, json!(["192.0.2.0/24"])),
        ] {
            let pool = json!({"metadata": {"creationTimestamp": minute(created)}, "spec": {"addresses": addresses}});
            let pool = Pool::reduce(Object::deserialize(pool).unwrap());
            pools.apply(IfServed::Change(Change::Applied(Key::new(namespace, name), pool)));
        }
        let of = |address: &str| pools.of(address.parse().unwrap(), "shop");
        assert_eq!(["192.0.2.0", "192.0.2.127", "2001:db8::ff"].map(of), [Some("public"); 3]);
        assert_eq!(["10.0.0.5", "10.0.0.200", "10.0.1.5"].map(of), [Some("private"); 3]);
        assert_eq!(of("2001:db8::100"), None);
    }
}
