//! Ports, one at a time and as sets.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

/// In the order that connection lists print them.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
#[strum(parse_err_ty = String, parse_err_fn = unknown_protocol)]
pub enum Protocol {
    Sctp,
    #[default]
    Tcp,
    Udp,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Sctp, Self::Tcp, Self::Udp];
}

fn unknown_protocol(text: &str) -> String {
    format!("{text:?} is not a protocol: use TCP, UDP or SCTP")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Port {
    #[serde(rename = "port")]
    pub number: u16,
    pub protocol: Protocol,
}

impl Port {
    pub const fn tcp(number: u16) -> Self {
        Self { number, protocol: Protocol::Tcp }
    }

    pub const fn udp(number: u16) -> Self {
        Self { number, protocol: Protocol::Udp }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.protocol)
    }
}

/// A port as a user names it: `8080`, `53/UDP` or `http`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PortChoice {
    Number(Port),
    Name(String, Option<Protocol>),
}

impl FromStr for PortChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (port, protocol) = match text.split_once('/') {
            Some((port, protocol)) => (port, Some(protocol.parse()?)),
            None => (text, None),
        };
        if is_port_name(port) {
            return Ok(Self::Name(port.to_owned(), protocol));
        }
        match port.parse() {
            Ok(number @ 1..) => {
                Ok(Self::Number(Port { number, protocol: protocol.unwrap_or_default() }))
            }
            _ => Err(format!("{port:?} is not a port: use a number from 1 to 65535, or a name")),
        }
    }
}

impl fmt::Display for PortChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(port) => port.fmt(f),
            Self::Name(name, None) => f.write_str(name),
            Self::Name(name, Some(protocol)) => write!(f, "{name}/{protocol}"),
        }
    }
}

pub(crate) fn is_port_name(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct PortRange {
    pub protocol: Protocol,
    pub first: u16,
    pub last: u16,
}

impl PortRange {
    pub(crate) fn whole(protocol: Protocol) -> Self {
        Self { protocol, first: 1, last: u16::MAX }
    }

    pub(crate) fn contains(self, port: Port) -> bool {
        self.protocol == port.protocol && (self.first..=self.last).contains(&port.number)
    }
}

/// `8080`, `8000-8100` or `53/UDP`.
impl FromStr for PortRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (numbers, protocol) = text.split_once('/').unwrap_or((text, "TCP"));
        let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => {
                Ok(Self { protocol: protocol.trim().parse()?, first, last })
            }
            _ => {
                Err(format!("{text:?} is not a port or a range, such as 8080, 8000-8100 or 53/UDP"))
            }
        }
    }
}

impl From<Port> for PortRange {
    fn from(port: Port) -> Self {
        Self { protocol: port.protocol, first: port.number, last: port.number }
    }
}

/// A set of ports, of every protocol.
///
/// The protocols lie end to end on one line, and the set is the sorted points at which it starts
/// and stops. Port 0 is in no set, so no range runs from one protocol into the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PortSet(Vec<u32>);

const PER_PROTOCOL: u32 = 1 << 16;
const EVERY_PORT: [u32; 6] =
    [1, PER_PROTOCOL, PER_PROTOCOL + 1, 2 * PER_PROTOCOL, 2 * PER_PROTOCOL + 1, 3 * PER_PROTOCOL];

fn point(protocol: Protocol, number: u16) -> u32 {
    protocol as u32 * PER_PROTOCOL + u32::from(number)
}

impl PortSet {
    pub fn all() -> Self {
        Self(EVERY_PORT.to_vec())
    }

    pub fn is_all(&self) -> bool {
        self.0 == EVERY_PORT
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, port: Port) -> bool {
        self.holds(point(port.protocol, port.number))
    }

    #[expect(clippy::cast_possible_truncation, reason = "the low 16 bits are the port")]
    pub fn ranges(&self) -> impl Iterator<Item = PortRange> {
        self.0.chunks_exact(2).map(|ends| PortRange {
            protocol: Protocol::ALL[(ends[0] / PER_PROTOCOL) as usize],
            first: ends[0] as u16,
            last: (ends[1] - 1) as u16,
        })
    }

    pub fn union(self, other: &Self) -> Self {
        if other.is_empty() || self == *other {
            return self;
        }
        self.combine(other, |left, right| left || right)
    }

    pub(crate) fn intersection(self, other: &Self) -> Self {
        if other.is_all() { self } else { self.combine(other, |left, right| left && right) }
    }

    pub(crate) fn without(self, other: &Self) -> Self {
        if other.is_empty() { self } else { self.combine(other, |left, right| left && !right) }
    }

    fn holds(&self, point: u32) -> bool {
        self.0.partition_point(|&edge| edge <= point) % 2 == 1
    }

    fn combine(&self, other: &Self, keep: impl Fn(bool, bool) -> bool) -> Self {
        let mut edges = [self.0.as_slice(), &other.0].concat();
        edges.sort_unstable();
        let mut inside = false;
        edges.retain(|&edge| {
            let now = keep(self.holds(edge), other.holds(edge));
            std::mem::replace(&mut inside, now) != now
        });
        Self(edges)
    }
}

impl From<PortRange> for PortSet {
    fn from(range: PortRange) -> Self {
        Self(vec![point(range.protocol, range.first), point(range.protocol, range.last) + 1])
    }
}

/// As netpol-analyzer writes it: `All Connections`, or `TCP 8080-8081,9090,UDP 53`.
impl fmt::Display for PortSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_all() {
            return f.write_str("All Connections");
        }
        let mut current = None;
        for PortRange { protocol, first, last } in self.ranges() {
            if current.is_some() {
                f.write_str(",")?;
            }
            if current.replace(protocol) != Some(protocol) {
                write!(f, "{protocol} ")?;
            }
            write!(f, "{first}")?;
            if last != first {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

impl Serialize for PortSet {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.ranges())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tcp(first: u16, last: u16) -> PortSet {
        PortRange { protocol: Protocol::Tcp, first, last }.into()
    }

    #[test]
    fn adjacent_ranges_merge_within_one_protocol() {
        let udp = PortRange::from(Port::udp(1)).into();
        let set = tcp(80, 80).union(&tcp(81, 90)).union(&tcp(65535, 65535)).union(&udp);
        assert_eq!(set.to_string(), "TCP 80-90,65535,UDP 1");
    }

    #[test]
    fn a_hole_in_everything_is_spelt_out() {
        let set = PortSet::all().without(&tcp(25, 25));
        assert_eq!(set.to_string(), "SCTP 1-65535,TCP 1-24,26-65535,UDP 1-65535");
        assert!(set.union(&tcp(20, 30)).is_all());
    }
}
