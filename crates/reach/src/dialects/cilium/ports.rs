//! The `toPorts` of a Cilium rule, with their L7 limits.

use tenantry_manifests::Node;

use super::Reader;
use crate::fields::{Fields, Read, problem};
use crate::model::policy::{Direction, Limit, PortRule, Ports};
use crate::model::ports::{PortRange, Protocol, is_port_name};

const PORT_RULE_FIELDS: &[&str] =
    &["ports", "rules", "serverNames", "listener", "terminatingTLS", "originatingTLS"];
const MAX_PORTS: usize = 40;

impl Reader<'_> {
    pub(super) fn port_rule(
        &mut self,
        node: &Node,
        direction: Direction,
        denies: bool,
    ) -> Read<Vec<PortRule>> {
        self.warnings.unknown_fields(node, if denies { &["ports"] } else { PORT_RULE_FIELDS });
        let limit = if denies { None } else { self.limit(node, direction)? };
        let listed = node.mappings("ports")?;
        if listed.len() > MAX_PORTS {
            return Err(problem(node, format!("a list of ports holds at most {MAX_PORTS}")));
        }
        let has_dns_rules = matches!(limit, Some(Limit::Lookups(_)));
        let has_l7_rules = limit.is_some() && node.get("rules").is_some();
        if has_dns_rules && listed.is_empty() {
            return Err(problem(node, "DNS rules need a port"));
        }

        let mut rules = Vec::new();
        for item in listed {
            for ports in self.ports(item)? {
                let (protocol, is_range, is_whole) = match ports {
                    Ports::Named(_, protocol) => (protocol, false, false),
                    Ports::Range(range) => {
                        (range.protocol, range.first != range.last, item.port("port")? == Some(0))
                    }
                };
                if has_l7_rules && is_whole {
                    return Err(problem(item, "L7 rules cannot apply to port 0"));
                } else if has_dns_rules && is_range {
                    return Err(problem(item, "DNS rules cannot apply to a range of ports"));
                } else if has_l7_rules && !has_dns_rules && protocol != Protocol::Tcp {
                    return Err(problem(item, "L7 rules other than DNS need protocol: TCP"));
                }
                rules.push(PortRule { ports, limit: limit.clone() });
            }
        }
        Ok(rules)
    }

    /// One item for each protocol that is meant.
    fn ports(&mut self, node: &Node) -> Read<Vec<Ports>> {
        self.warnings.unknown_fields(node, &["port", "endPort", "protocol"]);
        let protocols = match node.text("protocol")?.map(|name| name.to_uppercase()).as_deref() {
            None | Some("ANY") => Protocol::ALL.to_vec(),
            Some("VRRP" | "IGMP") => return Ok(Vec::new()),
            Some(_) => vec![node.protocol()?],
        };
        let text = node.text("port")?.ok_or_else(|| problem(node, "a port must be given"))?;
        if is_port_name(&text) {
            let named = |protocol| Ports::Named(text.to_lowercase(), protocol);
            return Ok(protocols.into_iter().map(named).collect());
        }
        if node.get("port").and_then(Node::as_i64).is_some() {
            let message =
                format!("the API server refuses port: {text}; judged as port: \"{text}\"");
            self.warnings.0.push(problem(node, message));
        }
        let (first, last) = match node.port("port")?.unwrap_or(0) {
            0 => (1, u16::MAX),
            first => (first, node.port("endPort")?.unwrap_or(0).max(first)),
        };
        let range = |protocol| Ports::Range(PortRange { protocol, first, last });
        Ok(protocols.into_iter().map(range).collect())
    }

    fn limit(&mut self, port_rule: &Node, direction: Direction) -> Read<Option<Limit>> {
        let mut limits = Vec::new();
        if let Some(rules) = port_rule.mapping(&["rules"])? {
            self.warnings.unknown_fields(rules, &["dns", "http", "kafka", "l7", "l7proto"]);
            let names = rules.mappings("dns")?.iter().map(|name| self.name_pattern(name));
            let names: Vec<_> = names.collect::<Read<_>>()?;
            if !names.is_empty() {
                if direction == Direction::Ingress {
                    return Err(problem(rules, "DNS rules are not allowed on ingress"));
                }
                limits.push(Limit::Lookups(names));
            }
            let kinds =
                [("http", "HTTP requests"), ("kafka", "Kafka requests"), ("l7", "requests")];
            for (field, what) in kinds {
                if !rules.list(field)?.is_empty() {
                    limits.push(Limit::Other(what));
                }
            }
            if limits.len() > 1 {
                return Err(problem(rules, "rules holds more than one L7 protocol"));
            }
        }
        let has_server_names = !port_rule.list("serverNames")?.is_empty();
        Ok(limits.pop().or(has_server_names.then_some(Limit::Other("TLS server names"))))
    }
}
