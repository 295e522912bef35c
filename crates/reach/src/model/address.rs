//! CIDR blocks, and the address ranges that they cannot tell apart.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Block {
    pub cidr: IpNet,
    pub except: Vec<IpNet>,
}

impl Block {
    pub(crate) fn contains(&self, address: IpAddr) -> bool {
        self.cidr.contains(&address) && !self.except.iter().any(|hole| hole.contains(&address))
    }

    /// The addresses that are inside while their predecessor is outside, or the reverse.
    fn edges(&self) -> impl Iterator<Item = IpAddr> {
        std::iter::once(&self.cidr)
            .chain(&self.except)
            .flat_map(|net| [Some(net.network()), step(net.broadcast(), 1)])
            .flatten()
            .filter(|&edge| {
                step(edge, -1).is_some_and(|before| self.contains(before) != self.contains(edge))
            })
    }
}

impl From<IpAddr> for Block {
    fn from(address: IpAddr) -> Self {
        Self { cidr: address.into(), except: Vec::new() }
    }
}

fn step(address: IpAddr, by: i8) -> Option<IpAddr> {
    Some(match address {
        IpAddr::V4(v4) => Ipv4Addr::from_bits(v4.to_bits().checked_add_signed(by.into())?).into(),
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits().checked_add_signed(by.into())?).into(),
    })
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AddressRange {
    pub first: IpAddr,
    pub last: IpAddr,
}

impl AddressRange {
    pub(crate) const IPV4: Self =
        Self { first: IpAddr::V4(Ipv4Addr::UNSPECIFIED), last: IpAddr::V4(Ipv4Addr::BROADCAST) };
    pub(crate) const IPV6: Self = Self {
        first: IpAddr::V6(Ipv6Addr::UNSPECIFIED),
        last: IpAddr::V6(Ipv6Addr::from_bits(u128::MAX)),
    };

    /// The pieces of this range, in order, within which no block starts or ends.
    pub(crate) fn cut<'a>(self, blocks: impl IntoIterator<Item = &'a Block>) -> Vec<Self> {
        let inside = |edge: &IpAddr| self.first < *edge && *edge <= self.last;
        let edges: BTreeSet<_> = blocks.into_iter().flat_map(Block::edges).filter(inside).collect();
        let firsts = std::iter::once(self.first).chain(edges.iter().copied());
        let lasts = edges.iter().filter_map(|&edge| step(edge, -1)).chain([self.last]);
        firsts.zip(lasts).map(|(first, last)| Self { first, last }).collect()
    }

    /// Whether a server with a name could be here: the range is more than link-local addresses.
    pub(crate) fn can_hold_a_server(self) -> bool {
        [self.first, self.last].iter().any(|end| match end {
            IpAddr::V4(v4) => !v4.is_link_local(),
            IpAddr::V6(v6) => !v6.is_unicast_link_local(),
        })
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}
