//! Where to listen.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use tokio::net::TcpListener;

/// An address in the forms that Kubernetes controllers take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BindAddress {
    /// `0`
    Off,
    /// `:8080`
    Everywhere(u16),
    /// `127.0.0.1:8080`, `[::1]:8080` or `localhost:8080`
    Host(String, u16),
}

impl FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected HOST:PORT, :PORT, or 0 for off";
        if text == "0" {
            return Ok(Self::Off);
        }
        let (host, port) = text.rsplit_once(':').ok_or(EXPECTED)?;
        let port = port.parse().map_err(|_| EXPECTED)?;
        Ok(match host.trim_matches(['[', ']']) {
            "" => Self::Everywhere(port),
            host => Self::Host(host.to_owned(), port),
        })
    }
}

impl BindAddress {
    /// Whether another machine could connect.
    pub fn is_exposed(&self) -> bool {
        match self {
            Self::Off => false,
            Self::Everywhere(_) => true,
            Self::Host(host, _) => {
                host != "localhost" && !host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
        }
    }

    /// Listens, and logs where the named server does. `None` if it is off.
    pub async fn bind(&self, server: &str) -> io::Result<Option<TcpListener>> {
        let listener = match self {
            Self::Off => return Ok(None),
            Self::Host(host, port) => TcpListener::bind((host.as_str(), *port)).await?,
            Self::Everywhere(port) => {
                // The IPv6 socket takes IPv4 too; the second address is for hosts without IPv6.
                let both =
                    [(Ipv6Addr::UNSPECIFIED, *port).into(), (Ipv4Addr::UNSPECIFIED, *port).into()];
                TcpListener::bind::<&[SocketAddr]>(&both).await?
            }
        };
        tracing::info!(server, address = %listener.local_addr()?, "listening");
        Ok(Some(listener))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bind_addresses() {
        assert_eq!("0".parse(), Ok(BindAddress::Off));
        assert_eq!(":8080".parse(), Ok(BindAddress::Everywhere(8080)));
        assert_eq!("[::1]:0".parse(), Ok(BindAddress::Host("::1".into(), 0)));
        assert!("8080".parse::<BindAddress>().is_err());
        assert!(":http".parse::<BindAddress>().is_err());
    }

    #[test]
    fn only_loopback_is_not_exposed() {
        let is_exposed = |text: &str| text.parse::<BindAddress>().unwrap().is_exposed();
        assert!(
            [":1", "0.0.0.0:1", "[::]:1", "192.0.2.1:1", "a.example:1"].into_iter().all(is_exposed)
        );
        assert!(!["0", "127.0.0.2:1", "[::1]:1", "localhost:1"].into_iter().any(is_exposed));
    }
}
