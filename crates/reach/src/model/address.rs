//! CIDR blocks, and the address ranges that they cannot tell apart.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use ipnet::IpNet;

/// A CIDR, less its exceptions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Block {
    pub cidr: IpNet,
    /// What is left of it, in order.
    ranges: Arc<[AddressRange]>,
}

impl Block {
    pub(crate) fn new(cidr: IpNet, except: &[IpNet]) -> Self {
        let whole = AddressRange::from(cidr);
        let holes = except.iter().map(|&hole| AddressRange::from(hole));
        let mut holes: Vec<_> = holes.filter(|hole| hole.overlaps(whole)).collect();
        holes.sort_unstable();
        let (mut ranges, mut next) = (Vec::new(), Some(whole.first));
        for hole in holes {
            let Some(first) = next.filter(|&first| first <= hole.last) else { continue };
            let last = step(hole.first, -1).filter(|&last| first <= last);
            ranges.extend(last.map(|last| AddressRange { first, last }));
            next = step(hole.last, 1);
        }
        let rest = next.filter(|&first| first <= whole.last);
        ranges.extend(rest.map(|first| AddressRange { first, ..whole }));
        Self { cidr, ranges: ranges.into() }
    }

    pub(crate) fn ranges(&self) -> &[AddressRange] {
        &self.ranges
    }

    pub(crate) fn contains(&self, address: IpAddr) -> bool {
        self.overlaps(AddressRange { first: address, last: address })
    }

    pub(crate) fn overlaps(&self, other: AddressRange) -> bool {
        let next = self.ranges.partition_point(|range| range.last < other.first);
        self.ranges.get(next).is_some_and(|range| range.first <= other.last)
    }

    /// The addresses that are inside while their predecessor is outside, or the reverse.
    fn edges(&self) -> impl Iterator<Item = IpAddr> {
        self.ranges.iter().flat_map(|range| [Some(range.first), range.next()]).flatten()
    }
}

impl From<IpAddr> for Block {
    fn from(address: IpAddr) -> Self {
        Self::new(address.into(), &[])
    }
}

/// Where an address that the input does not give may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    Ipv4,
    Ipv6,
    /// Those of RFC 1918, which a pod is taken to have.
    Private,
}

impl Space {
    pub(crate) fn ranges(self) -> &'static [AddressRange] {
        const fn range(first: u32, last: u32) -> AddressRange {
            let (first, last) = (Ipv4Addr::from_bits(first), Ipv4Addr::from_bits(last));
            AddressRange { first: IpAddr::V4(first), last: IpAddr::V4(last) }
        }
        const PRIVATE: [AddressRange; 3] = [
            range(0x0a00_0000, 0x0aff_ffff),
            range(0xac10_0000, 0xac1f_ffff),
            range(0xc0a8_0000, 0xc0a8_ffff),
        ];
        match self {
            Self::Ipv4 => &[AddressRange::IPV4],
            Self::Ipv6 => &[AddressRange::IPV6],
            Self::Private => &PRIVATE,
        }
    }

    pub(crate) fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::Ipv4 } else { Self::Ipv6 }
    }

    pub(crate) fn overlaps(self, block: &Block) -> bool {
        self.ranges().iter().any(|&range| block.overlaps(range))
    }
}

pub(crate) fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => v4.is_link_local(),
        IpAddr::V6(v6) => v6.is_unicast_link_local(),
    }
}

fn step(address: IpAddr, by: i8) -> Option<IpAddr> {
    Some(match address {
        IpAddr::V4(v4) => Ipv4Addr::from_bits(v4.to_bits().checked_add_signed(by.into())?).into(),
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits().checked_add_signed(by.into())?).into(),
    })
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
        !is_link_local(self.first) || !is_link_local(self.last)
    }

    /// The address after it.
    pub(crate) fn next(self) -> Option<IpAddr> {
        step(self.last, 1)
    }

    fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

impl From<IpNet> for AddressRange {
    fn from(net: IpNet) -> Self {
        Self { first: net.network(), last: net.broadcast() }
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_may_touch_nest_and_cover_either_end() {
        let left = |cidr: &str, except: &[&str]| {
            let except: Vec<_> = except.iter().map(|net| net.parse().unwrap()).collect();
            let block = Block::new(cidr.parse().unwrap(), &except);
            block.ranges().iter().map(ToString::to_string).collect::<Vec<_>>()
        };
        let holes = ["10.0.0.64/26", "10.0.0.0/26", "10.0.0.8/29", "10.0.0.192/26", "::/0"];
        assert_eq!(left("10.0.0.0/24", &holes), ["10.0.0.128-10.0.0.191"]);
        assert_eq!(left("0.0.0.0/0", &["128.0.0.0/1", "255.0.0.0/8"]), ["0.0.0.0-127.255.255.255"]);
        assert!(left("10.0.0.0/24", &["10.0.0.0/8"]).is_empty());
    }
}
