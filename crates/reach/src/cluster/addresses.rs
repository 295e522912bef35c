//! The addresses that a set of policies cannot tell apart.
//!
//! A list of 10,000 exceptions cuts the addresses into 20,001 ranges, but into only two classes.
//! Whatever must try every address tries one of each class.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use super::Cluster;
use crate::model::address::{AddressRange, Space};
use crate::model::policy::{Direction, Peer};

pub(crate) struct AddressClasses {
    /// In order, each with its class.
    pub ranges: Vec<(AddressRange, usize)>,
    /// One address of each class.
    pub examples: Vec<IpAddr>,
    /// The classes that are more than link-local addresses, and words for each, as in `in a-b`.
    pub possible: (Vec<usize>, Arc<[String]>),
}

impl AddressClasses {
    pub(crate) fn class_of(&self, address: IpAddr) -> Option<usize> {
        let next = self.ranges.partition_point(|(range, _)| range.last < address);
        self.ranges.get(next).filter(|(range, _)| range.first <= address).map(|&(_, class)| class)
    }
}

impl Cluster {
    /// `policies` are indices into the cluster's list.
    pub(crate) fn address_classes(
        &self,
        policies: &[usize],
        direction: Direction,
        space: Space,
    ) -> &AddressClasses {
        let has_blocks = |&id: &usize| self.has_blocks[id][direction as usize];
        let key =
            (policies.iter().copied().filter(has_blocks).collect::<Vec<_>>(), direction, space);
        self.address_classes.get(&key).unwrap_or_else(|| {
            let classes = Box::new(self.classify(&key.0, direction, space));
            self.address_classes.insert(key, classes)
        })
    }

    /// Sweeps over the addresses. Two are alike if blocks with the same effects hold them.
    fn classify(&self, policies: &[usize], direction: Direction, space: Space) -> AddressClasses {
        let (mut effects, mut blocks, mut edges) = (HashMap::new(), Vec::new(), Vec::new());
        for &id in policies {
            for (number, rule) in self.policies[id].section(direction).rules.iter().enumerate() {
                for (peer, block) in
                    rule.peers.iter().filter_map(|peer| Some((peer, peer.block()?)))
                {
                    let conditional = matches!(peer, Peer::Provided(..)).then_some(number);
                    let next = effects.len();
                    let effect =
                        *effects.entry((id, rule.denies, &rule.ports, conditional)).or_insert(next);
                    blocks.push(block);
                    for range in block.ranges() {
                        edges.push((range.first, effect, 1));
                        edges.extend(range.next().map(|after| (after, effect, -1)));
                    }
                }
            }
        }
        let is_ipv6 = space == Space::Ipv6;
        edges.retain(|(address, ..)| address.is_ipv6() == is_ipv6);
        edges.sort_unstable();

        let (mut edges, mut depths) = (edges.into_iter().peekable(), BTreeMap::<usize, i64>::new());
        let (mut known, mut ranges, mut members) =
            (HashMap::new(), Vec::new(), Vec::<Vec<_>>::new());
        for range in space.ranges().iter().flat_map(|whole| whole.cut(blocks.iter().copied())) {
            while let Some((_, effect, change)) = edges.next_if(|edge| edge.0 <= range.first) {
                let depth = depths.remove(&effect).unwrap_or(0) + change;
                depths.extend((depth != 0).then_some((effect, depth)));
            }
            let class =
                *known.entry(depths.keys().copied().collect::<Vec<_>>()).or_insert_with(|| {
                    members.push(Vec::new());
                    members.len() - 1
                });
            members[class].push(range);
            ranges.push((range, class));
        }

        let examples = members.iter().map(|ranges| ranges[0].first).collect();
        let possible = members.into_iter().enumerate().filter_map(|(class, mut ranges)| {
            ranges.retain(|range| range.can_hold_a_server());
            (!ranges.is_empty()).then(|| (class, describe(&ranges)))
        });
        let (classes, words): (_, Vec<_>) = possible.unzip();
        AddressClasses { ranges, examples, possible: (classes, words.into()) }
    }
}

fn describe(ranges: &[AddressRange]) -> String {
    match ranges {
        [first, _, _, _, ..] => format!("in {first} or {} more ranges", ranges.len() - 1),
        _ => ranges.iter().map(|range| format!("in {range}")).collect::<Vec<_>>().join(" or "),
    }
}
