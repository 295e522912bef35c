//! The two ends of a question, as users write them.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use url::{Host, Url};

use crate::model::dns_name::canonical;
use crate::model::objects::PodChoice;
use crate::model::ports::{Port, PortChoice};

/// Who opens the connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// `namespace/name`, `namespace/*` or `namespace/key=value`.
    Pods {
        namespace: String,
        choice: PodChoice,
    },
    /// A bare namespace: a new pod in it, without labels.
    NewPod(String),
    /// A new pod, and every pod and template of the namespace that has a network of its own. The
    /// verdict is `allow` if all of them get through, `deny` if the new one does not, else `depends`.
    ///
    /// All are taken to ask the cluster's DNS, so that no pod can have a path opened to an address
    /// by naming it as its name server.
    EveryPod(String),
    Address(IpAddr),
}

impl Source {
    pub(crate) fn namespace(&self) -> Option<&str> {
        match self {
            Self::Pods { namespace, .. } | Self::NewPod(namespace) | Self::EveryPod(namespace) => {
                Some(namespace)
            }
            Self::Address(_) => None,
        }
    }
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(Self::Address(address.to_canonical()));
        }
        match (pods(text)?, parts(text).as_deref()) {
            (Some((namespace, choice)), _) => Ok(Self::Pods { namespace, choice }),
            (None, Some([namespace])) => Ok(Self::NewPod((*namespace).to_owned())),
            _ => Err(format!("{text:?} is not {POD_FORMS}, a namespace or an IP address")),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pods { namespace, choice } => write!(f, "{namespace}/{choice}"),
            Self::NewPod(namespace) | Self::EveryPod(namespace) => f.write_str(namespace),
            Self::Address(address) => address.fmt(f),
        }
    }
}

const POD_FORMS: &str = "NAMESPACE/NAME, NAMESPACE/*, NAMESPACE/KEY=VALUE";

/// `None` for text that has none of the [`POD_FORMS`].
fn pods(text: &str) -> Result<Option<(String, PodChoice)>, String> {
    let split = text.split_once('/').filter(|_| text.bytes().all(|byte| byte.is_ascii_graphic()));
    let is_namespace = |name: &str| !name.is_empty() && name.parse::<IpAddr>().is_err();
    let Some((namespace, rest)) = split.filter(|(name, _)| is_namespace(name)) else {
        return Ok(None);
    };
    let label = |pair: &str| {
        let is_label =
            |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        match pair.split_once('=') {
            Some((key, value)) if !key.is_empty() && is_label(key) && is_label(value) => {
                Ok((key.to_owned(), value.to_owned()))
            }
            _ => {
                Err(format!("{pair:?} is not a label: write KEY=VALUE, with commas between labels"))
            }
        }
    };
    let choice = match rest {
        // Without the star, a shell has nothing to expand.
        "*" | "" => PodChoice::All,
        _ if rest.contains('=') => {
            PodChoice::New(rest.split(',').map(label).collect::<Result<_, _>>()?)
        }
        _ if rest.contains('/') => return Ok(None),
        name => PodChoice::Named(name.to_owned()),
    };
    Ok(Some((namespace.to_owned(), choice)))
}

fn parts(text: &str) -> Option<Vec<&str>> {
    let parts: Vec<_> = text.split('/').collect();
    let is_name =
        |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_graphic());
    parts.iter().all(is_name).then_some(parts)
}

/// What the client connects to. Of a URL it keeps host, port and path, and never the userinfo.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub(crate) place: Place,
    pub(crate) port: Option<PortChoice>,
    /// What a URL's scheme implies, if no port is given.
    pub(crate) default_port: Option<Port>,
    pub(crate) path: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Pods {
        namespace: String,
        choice: PodChoice,
    },
    Service {
        namespace: String,
        name: String,
    },
    Address(IpAddr),
    /// An `absolute` name was written with its final dot, so no search domain is tried.
    Host {
        name: String,
        absolute: bool,
    },
}

impl Target {
    pub(crate) fn at_port(place: Place, port: Port) -> Self {
        Self { place, port: Some(PortChoice::Number(port)), default_port: None, path: None }
    }

    /// The port, if the target gives its number.
    pub(crate) fn port_number(&self) -> Option<Port> {
        match &self.port {
            Some(PortChoice::Number(port)) => Some(*port),
            Some(PortChoice::Name(..)) => None,
            None => self.default_port,
        }
    }

    /// The namespace in a name of the form `service.namespace.svc`, with or without a domain.
    pub fn namespace(&self) -> Option<&str> {
        match &self.place {
            Place::Pods { namespace, .. } | Place::Service { namespace, .. } => Some(namespace),
            Place::Host { name, .. } => match name.split('.').collect::<Vec<_>>()[..] {
                [_, namespace, "svc", ..] | [_, _, namespace, "svc", ..] => Some(namespace),
                _ => None,
            },
            Place::Address(_) => None,
        }
    }

    /// An error if the target already names another port.
    pub fn with_port(self, port: PortChoice) -> Result<Self, String> {
        match (&self.port, &port) {
            (Some(PortChoice::Number(own)), PortChoice::Number(given))
                if own.number == given.number => {}
            (Some(own), given) if own != given => {
                return Err(format!("{} is given two ports, {own} and {given}", self.place));
            }
            _ => {}
        }
        Ok(Self { port: Some(port), ..self })
    }

    /// Its errors do not repeat the text, which may hold a password.
    fn from_url(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).map_err(|error| format!("the URL is not valid: {error}"))?;
        let place = match url.host().ok_or("the URL has no host")? {
            Host::Domain(name) => host(name)?,
            Host::Ipv4(address) => Place::Address(address.into()),
            Host::Ipv6(address) => Place::Address(address.to_canonical()),
        };
        Ok(Self {
            place,
            port: url.port().map(|number| number.to_string().parse()).transpose()?,
            default_port: url.port_or_known_default().map(Port::tcp),
            path: Some(url.path().to_owned()),
        })
    }
}

fn host(text: &str) -> Result<Place, String> {
    if let Ok(address) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(Place::Address(address.to_canonical()));
    }
    let name = canonical(text);
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    // No top-level domain is a number, so this is a mistyped address.
    let ends_in_number = name.rsplit('.').next().is_some_and(|last| last.parse::<u64>().is_ok());
    if !name.split('.').all(is_label) || ends_in_number {
        return Err(format!("{text:?} is neither a host name nor an IP address"));
    }
    Ok(Place::Host { name, absolute: text.ends_with('.') })
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains("://") {
            return Self::from_url(text);
        } else if text.contains('@') {
            return Err("a target with userinfo must be a whole URL".to_owned());
        }
        let (text, port) = match text.rsplit_once(':') {
            Some((rest, port)) if !rest.contains(':') || rest.ends_with(']') => {
                (rest, Some(port.parse()?))
            }
            _ => (text, None),
        };
        let place = match (pods(text)?, &*parts(text).unwrap_or_default()) {
            (Some((namespace, choice)), _) => Place::Pods { namespace, choice },
            (None, [name]) => host(name)?,
            (None, &["svc" | "service", namespace, name]) => {
                Place::Service { namespace: namespace.to_owned(), name: name.to_owned() }
            }
            _ => {
                return Err(format!(
                    "{text:?} is not {POD_FORMS}, svc/NAMESPACE/NAME, an IP address, a host name or a URL"
                ));
            }
        };
        Ok(Self { place, port, default_port: None, path: None })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pods { namespace, choice } => write!(f, "{namespace}/{choice}"),
            Self::Service { namespace, name } => write!(f, "svc/{namespace}/{name}"),
            Self::Address(address) => address.fmt(f),
            Self::Host { name, .. } => f.write_str(name),
        }
    }
}
