//! Label selectors, in one form for Kubernetes and Cilium.

use std::collections::BTreeMap;
use std::fmt;

pub(crate) type Labels = BTreeMap<String, String>;

pub(crate) const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// As in `app=web,tier=front`.
pub(crate) fn list_labels(labels: &Labels) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

/// What a requirement looks at. Namespaces have keys of their own, so no pod label can forge one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {
    Namespace,
    NamespaceLabel(String),
    Label(String),
    /// Cilium's `reserved:` labels, which only nodes and the outside carry.
    Reserved(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
}

impl Test {
    pub(crate) fn passes(&self, value: Option<&str>) -> bool {
        let among = |values: &[String]| values.iter().any(|listed| Some(listed.as_str()) == value);
        match self {
            Self::In(values) => among(values),
            Self::NotIn(values) => !among(values),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
        }
    }

    pub(crate) fn only_value(&self) -> Option<&str> {
        match self {
            Self::In(values) if values.len() == 1 => Some(&values[0]),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Requirement {
    pub key: Key,
    pub test: Test,
    /// Not written in the selector: it follows from where the policy is.
    pub implied: bool,
}

impl Requirement {
    pub(crate) fn new(key: Key, test: Test) -> Self {
        Self { key, test, implied: false }
    }

    pub(crate) fn label(key: &str, value: &str) -> Self {
        Self::new(Key::Label(key.to_owned()), Test::In(vec![value.to_owned()]))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (noun, key) = match (&self.key, &self.test) {
            (Key::Namespace, Test::In(names)) => {
                return write!(f, "namespace {}", names.join(" or "));
            }
            (Key::Namespace, _) => ("", "namespace"),
            (Key::NamespaceLabel(key), _) => ("namespace label ", key.as_str()),
            (Key::Label(key), _) => ("label ", key.as_str()),
            (Key::Reserved(key), _) => ("label reserved:", key.as_str()),
        };
        match &self.test {
            Test::In(values) if values.len() == 1 => write!(f, "{noun}{key}={}", values[0]),
            Test::In(values) => write!(f, "{noun}{key} in ({})", values.join(", ")),
            Test::NotIn(values) => write!(f, "{noun}{key} not in ({})", values.join(", ")),
            Test::Exists => write!(f, "a {noun}{key}"),
            Test::DoesNotExist => write!(f, "no {noun}{key}"),
        }
    }
}

/// Every requirement must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Selector(pub Vec<Requirement>);

impl Selector {
    pub(crate) fn of_labels(labels: &Labels) -> Self {
        Self(labels.iter().map(|(key, value)| Requirement::label(key, value)).collect())
    }

    /// Confines the selector to the namespace of its policy.
    pub(crate) fn within(mut self, namespace: &str) -> Self {
        let test = Test::In(vec![namespace.to_owned()]);
        self.0.push(Requirement { key: Key::Namespace, test, implied: true });
        self
    }

    /// Confines the selector to pods: nothing else has a namespace.
    pub(crate) fn within_any_namespace(mut self) -> Self {
        self.0.push(Requirement { key: Key::Namespace, test: Test::Exists, implied: true });
        self
    }

    pub(crate) fn has_key(&self, wanted: impl Fn(&Key) -> bool) -> bool {
        self.0.iter().any(|requirement| wanted(&requirement.key))
    }

    /// For Services, nodes and other objects that have labels and nothing more.
    pub(crate) fn matches_labels(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Requirement { key, test, .. }| match key {
            Key::Label(key) => test.passes(labels.get(key).map(String::as_str)),
            _ => test.passes(None),
        })
    }

    /// Whether all that this selects is sure to meet a requirement.
    pub(crate) fn implies(&self, other: &Requirement) -> bool {
        self.0.iter().filter(|own| own.key == other.key).any(|own| {
            own.test == other.test
                || own.test.only_value().is_some_and(|value| other.test.passes(Some(value)))
        })
    }
}
