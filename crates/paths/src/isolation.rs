//! Who the tenants are, and which connections between them are meant to be open.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::core::{Expression, Selector, SelectorExt};
use serde::Deserialize;
use tenantry_controller::ancestry::{ancestor, with_all_ancestors};
use tenantry_manifests::{Located, Node, Object};
use tenantry_reach::{Cluster, Exception, PortRange, PortSet, Tenancy};

use crate::service::Service;

/// The config's `isolation`, and `--tenants`.
#[derive(Clone, Default)]
pub struct IsolationRules {
    /// `None` is every namespace but `kube-*`.
    tenants: Option<Selector>,
    exceptions: Vec<Exception>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct IsolationError(String);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    tenants: Option<Located<String>>,
    allow: Option<Vec<WrittenException>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenException {
    from: String,
    to: String,
    ports: Option<Vec<Located<String>>>,
}

impl IsolationRules {
    /// `tenants` takes the place of the config's.
    pub fn new(config: Option<&Node>, tenants: Option<&str>) -> Result<Self, IsolationError> {
        let written = config.map(Node::deserialize::<Written>).transpose();
        let written =
            written.map_err(|error| IsolationError(error.to_string()))?.unwrap_or_default();
        let at = |text: &Located<String>, why: String| {
            IsolationError(
                text.location.as_ref().map_or(why.clone(), |location| format!("{location}: {why}")),
            )
        };
        let tenants = match (tenants, &written.tenants) {
            (Some(text), _) => {
                Some(selector(text).map_err(|why| IsolationError(format!("--tenants: {why}")))?)
            }
            (None, Some(text)) => Some(selector(&text.value).map_err(|why| at(text, why))?),
            (None, None) => None,
        };
        let exception = |WrittenException { from, to, ports }| {
            let Some(listed) = ports else {
                return Ok(Exception { from, to, ports: PortSet::all() });
            };
            let mut ports = PortSet::default();
            for text in &listed {
                ports = ports
                    .union(&text.value.parse::<PortRange>().map_err(|why| at(text, why))?.into());
            }
            Ok(Exception { from, to, ports })
        };
        let exceptions =
            written.allow.into_iter().flatten().map(exception).collect::<Result<_, _>>()?;
        Ok(Self { tenants, exceptions })
    }

    /// An invalid SharedService excuses nothing.
    pub fn tenancy(&self, cluster: &Cluster, shared_services: &[Object]) -> Tenancy {
        let all: BTreeMap<_, _> = cluster.namespace_labels().collect();
        let mut tenancy = Tenancy { exceptions: self.exceptions.clone(), ..Tenancy::default() };
        for (&name, own) in &all {
            let mut labels = own
                .map(|own| with_all_ancestors(own, |name| all.get(name).copied()?).into_owned())
                .unwrap_or_default();
            labels.insert("kubernetes.io/metadata.name".to_owned(), name.to_owned());
            if self
                .tenants
                .as_ref()
                .map_or(!name.starts_with("kube-"), |selector| selector.matches(&labels))
            {
                let ancestors =
                    labels.keys().filter_map(|label| ancestor(label)).map(str::to_owned);
                tenancy.tenants.insert(name.to_owned(), ancestors.collect());
            } else if self.tenants.is_some() && own.is_none() {
                tenancy.unlabelled.push(name.to_owned());
            }
        }
        for service in shared_services.iter().filter_map(|object| Service::read(object).ok()) {
            let consumers = Arc::new(
                service.consumers(cluster).present.into_iter().map(str::to_owned).collect(),
            );
            let routes = service
                .destinations
                .iter()
                .filter_map(|to| cluster.route_within(&to.target, &to.trusted()).ok());
            tenancy.shared.extend(routes.flat_map(|route| route.shared_paths(&consumers)));
        }
        tenancy
    }
}

/// As `kubectl --selector` takes one.
fn selector(text: &str) -> Result<Selector, String> {
    let mut depth = 0;
    let terms = text.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    let read = |term: &str| {
        expression(term.trim()).ok_or_else(|| {
            format!("{term:?} is not KEY, !KEY, KEY=VALUE, KEY!=VALUE or KEY in (VALUE,...)")
        })
    };
    terms.map(read).collect()
}

fn expression(term: &str) -> Option<Expression> {
    let word = |text: &str| {
        let is_word = text.trim().chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        is_word.then(|| text.trim().to_owned())
    };
    let key = |text: &str| word(text).filter(|key| !key.is_empty());
    if let Some((head, values)) = term.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
        let values: BTreeSet<_> = values.split(',').map(word).collect::<Option<_>>()?;
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "in"] => Some(Expression::In(key(name)?, values)),
            [name, "notin"] => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    Some(if let Some((name, value)) = term.split_once("!=") {
        Expression::NotEqual(key(name)?, word(value)?)
    } else if let Some((name, value)) = term.split_once("==").or(term.split_once('=')) {
        Expression::Equal(key(name)?, word(value)?)
    } else if let Some(name) = term.strip_prefix('!') {
        Expression::DoesNotExist(key(name)?)
    } else {
        Expression::Exists(key(term)?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_read_as_for_kubectl() {
        let labels = BTreeMap::from(
            [("team", "a"), ("tier", "gold")]
                .map(|(key, value)| (key.to_owned(), value.to_owned())),
        );
        for (text, expected) in [
            ("team", Some(true)),
            ("!team", Some(false)),
            ("team=a, tier==gold", Some(true)),
            ("team!=a", Some(false)),
            ("team in (a, b),tier notin (free)", Some(true)),
            ("team in a", None),
            ("team=a,", None),
        ] {
            assert_eq!(
                selector(text).ok().map(|selector| selector.matches(&labels)),
                expected,
                "{text}"
            );
        }
    }
}
