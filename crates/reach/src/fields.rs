//! Reading one field at a time. A field of the wrong shape is a problem, never an empty value.

use std::net::IpAddr;

use ipnet::IpNet;
use tenantry_manifests::{Node, is_unknown_value};

use crate::model::error::Problem;
use crate::model::policy::Policy;
use crate::model::ports::Protocol;
use crate::model::resource::Content;
use crate::model::selector::{Key, Labels, Requirement, Selector, Test};

pub(crate) type Read<T> = Result<T, Problem>;

pub(crate) fn problem(node: &Node, message: impl Into<String>) -> Problem {
    Problem { location: node.location(), message: message.into() }
}

/// Every accessor takes a missing field and a null one alike.
pub(crate) trait Fields {
    fn mapping(&self, path: &[&str]) -> Read<Option<&Node>>;
    fn list(&self, key: &str) -> Read<&[Node]>;
    /// A list of mappings. A null item reads as an empty mapping.
    fn mappings(&self, key: &str) -> Read<&[Node]>;
    /// An empty text counts as missing.
    fn text(&self, key: &str) -> Read<Option<String>>;
    fn texts(&self, key: &str) -> Read<Vec<String>>;
    fn flag(&self, key: &str) -> Read<Option<bool>>;
    fn port(&self, key: &str) -> Read<Option<u16>>;
    fn protocol(&self) -> Read<Protocol>;
    fn labels(&self, key: &str) -> Read<Labels>;
}

impl Fields for Node {
    fn mapping(&self, path: &[&str]) -> Read<Option<&Node>> {
        let mut node = self;
        for key in path {
            match node.get(key) {
                None => return Ok(None),
                Some(next) if next.is_mapping() => node = next,
                Some(other) => return Err(problem(other, format!("{key} must be a mapping"))),
            }
        }
        Ok(Some(node))
    }

    fn list(&self, key: &str) -> Read<&[Node]> {
        match self.get(key) {
            Some(node) if !node.is_list() => Err(problem(node, format!("{key} must be a list"))),
            node => Ok(node.map_or(&[], Node::items)),
        }
    }

    fn mappings(&self, key: &str) -> Read<&[Node]> {
        let items = self.list(key)?;
        match items.iter().find(|item| !item.is_mapping() && !item.is_null()) {
            Some(item) => Err(problem(item, format!("each item of {key} must be a mapping"))),
            None => Ok(items),
        }
    }

    fn text(&self, key: &str) -> Read<Option<String>> {
        let text = self.get(key).map(|node| scalar(node, key)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    fn texts(&self, key: &str) -> Read<Vec<String>> {
        self.list(key)?.iter().map(|item| scalar(item, key)).collect()
    }

    fn flag(&self, key: &str) -> Read<Option<bool>> {
        let read = |node: &Node| {
            node.as_bool().ok_or_else(|| problem(node, format!("{key} must be true or false")))
        };
        self.get(key).map(read).transpose()
    }

    fn port(&self, key: &str) -> Read<Option<u16>> {
        let read = |node: &Node| {
            let number = node.as_str().and_then(|text| text.parse().ok());
            number.ok_or_else(|| problem(node, format!("{key} must be a number up to 65535")))
        };
        self.get(key).map(read).transpose()
    }

    fn protocol(&self) -> Read<Protocol> {
        let Some(text) = self.text("protocol")? else { return Ok(Protocol::Tcp) };
        text.parse().map_err(|message: String| problem(self, message))
    }

    fn labels(&self, key: &str) -> Read<Labels> {
        let entries = self.mapping(&[key])?.map_or(&[][..], Node::entries);
        let read = |(name, value): &(Node, Node)| {
            let name = scalar(name, key)?;
            let value = scalar(value, &name)?;
            Ok((name, value))
        };
        entries.iter().map(read).collect()
    }
}

/// No name or label may hold a control character, so none can reach a terminal or break a line.
fn scalar(node: &Node, key: &str) -> Read<String> {
    match node.as_str() {
        Some(text) if text.contains(char::is_control) => {
            Err(problem(node, format!("{key} holds a control character: {text:?}")))
        }
        Some(text) if node.span().is_some() && is_unknown_value(text) => {
            Err(problem(node, format!("{key} has a value that the input does not give")))
        }
        Some(text) => Ok(text.to_owned()),
        None if node.is_null() => Ok(String::new()),
        None => Err(problem(node, format!("{key} must be text"))),
    }
}

/// Leaves out what is no address: `None`, host names, and the placeholders of redacted dumps.
pub(crate) fn addresses(texts: impl IntoIterator<Item = String>) -> Vec<IpAddr> {
    let mut addresses: Vec<_> = texts.into_iter().filter_map(|text| text.parse().ok()).collect();
    addresses.dedup();
    addresses
}

/// One field of each item of a list.
pub(crate) fn texts_of(items: &[Node], key: &str) -> Read<Vec<String>> {
    items.iter().filter_map(|item| item.text(key).transpose()).collect()
}

pub(crate) fn cidr(node: &Node, text: &str) -> Read<IpNet> {
    let net: Result<IpNet, _> = text.parse();
    net.map(|net| net.trunc()).map_err(|_| problem(node, format!("{text:?} is not a CIDR")))
}

/// The `except` list of a block, each of which must lie inside it.
pub(crate) fn exceptions(node: &Node, outer: Option<IpNet>) -> Read<Vec<IpNet>> {
    let read = |text: &String| match (cidr(node, text)?, outer) {
        (hole, Some(outer)) if !outer.contains(&hole) => {
            Err(problem(node, format!("the exception {hole} is not inside {outer}")))
        }
        (hole, _) => Ok(hole),
    };
    node.texts("except")?.iter().map(read).collect()
}

/// Collects what is doubtful in a policy that can still be evaluated.
#[derive(Default)]
pub(crate) struct Warnings(pub Vec<Problem>);

impl Warnings {
    /// A misspelt field is dangerous here: without it, a rule or selector often means "everything".
    pub(crate) fn unknown_fields(&mut self, node: &Node, known: &[&str]) {
        for (key, _) in node.entries() {
            let name = key.as_str().unwrap_or_default();
            if !known.contains(&name) {
                let near = tenantry_manifests::nearest(name, known.iter().copied());
                let hint = near.map_or(String::new(), |near| format!(" (is it {near}?)"));
                let message = format!(
                    "unknown field {name:?}{hint}; judged without it, as the API server would store it"
                );
                self.0.push(problem(key, message));
            }
        }
    }

    /// A label selector, with `key` saying what each written key means.
    pub(crate) fn selector(&mut self, node: &Node, key: impl Fn(String) -> Key) -> Read<Selector> {
        self.unknown_fields(node, &["matchLabels", "matchExpressions"]);
        let mut requirements = Vec::new();
        for (name, value) in node.labels("matchLabels")? {
            requirements.push(Requirement::new(key(name), Test::In(vec![value])));
        }
        for expression in node.mappings("matchExpressions")? {
            let name = expression.text("key")?;
            let name = name.ok_or_else(|| problem(expression, "an expression needs a key"))?;
            let values = expression.texts("values")?;
            let operator = expression.text("operator")?.unwrap_or_default();
            let test = match (operator.as_str(), values.is_empty()) {
                ("In", false) => Test::In(values),
                ("NotIn", false) => Test::NotIn(values),
                ("Exists", true) => Test::Exists,
                ("DoesNotExist", true) => Test::DoesNotExist,
                (operator, _) => {
                    let fault = match operator {
                        "In" | "NotIn" => "needs values",
                        "Exists" | "DoesNotExist" => "takes no values",
                        _ => "is not In, NotIn, Exists or DoesNotExist",
                    };
                    return Err(problem(expression, format!("the operator {operator:?} {fault}")));
                }
            };
            requirements.push(Requirement::new(key(name), test));
        }
        Ok(Selector(requirements))
    }
}

/// One invalid part voids a whole policy object.
pub(crate) fn drop_if_invalid(
    read: Read<Vec<Policy>>,
    consequence: &str,
    warnings: &mut Warnings,
) -> Content {
    Content::Policies(read.unwrap_or_else(|fault| {
        let message = format!("invalid, so {consequence} and it has no effect: {}", fault.message);
        warnings.0 = vec![Problem { message, ..fault }];
        Vec::new()
    }))
}
