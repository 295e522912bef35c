//! A price list, as its file gives it.

use std::collections::BTreeMap;
use std::path::Path;

use tenantry_manifests::{Input, Node};

use crate::decimal::{Decimal, Rounding};
use crate::resource::Resource;

const KEYS: [&str; 6] =
    ["currency", "provider", "rounding", "resources", "storageClasses", "addressPools"];
/// The name of the price for the classes or pools that have none of their own.
const OTHERS: &str = "*";
const MAX_DECIMALS: u32 = 12;
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_ERRORS_SHOWN: usize = 20;

type Table = BTreeMap<String, Decimal>;

/// Each price is for one of the resource's units, such as a core-hour.
#[derive(Clone, Debug)]
pub struct Prices {
    pub(crate) currency: String,
    pub(crate) provider: Option<String>,
    pub(crate) decimals: u32,
    pub(crate) rounding: Rounding,
    resources: Table,
    storage_classes: Table,
    address_pools: Table,
}

impl Prices {
    /// The error has a line for each mistake, with its place.
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.display().to_string();
        let text =
            tenantry_text::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        Self::parse(&name, &text)
    }

    pub(crate) fn parse(name: &str, text: &str) -> Result<Self, String> {
        if text.len() > MAX_FILE_BYTES {
            return Err(format!("{name}: it is larger than the limit of 1 MiB"));
        }
        let input = Input::from_text(name, text);
        if let Some(skipped) = input.skipped.first() {
            return Err(skipped.to_string());
        }
        let mut documents = input.documents().filter(|document| !document.is_null());
        let root = documents.next().ok_or_else(|| format!("{name}: it is empty"))?;
        let mut reader = Reader::default();
        if let Some(second) = documents.next() {
            reader.fault(second, "a second document; the prices must be in one");
        }
        let prices = reader.prices(root);
        reader.errors.sort();
        let shown = reader.errors.iter().take(MAX_ERRORS_SHOWN);
        let lines: Vec<_> = shown.map(|(line, what)| format!("{name}:{line}: {what}")).collect();
        if lines.is_empty() { Ok(prices) } else { Err(lines.join("\n")) }
    }

    pub(crate) fn of(&self, key: &str) -> Option<&Decimal> {
        let (table, name) = match Resource::of(key) {
            Resource::Volume { class } => (&self.storage_classes, class),
            Resource::Address { pool } => (&self.address_pools, pool),
            _ => return self.resources.get(key),
        };
        table.get(name).or_else(|| table.get(OTHERS))
    }
}

/// Goes on after a mistake, so that all are named at once.
#[derive(Default)]
struct Reader {
    errors: Vec<(usize, String)>,
}

impl Reader {
    fn fault(&mut self, node: &Node, what: impl Into<String>) {
        self.errors.push((node.location().map_or(1, |place| place.line), what.into()));
    }

    fn prices(&mut self, root: &Node) -> Prices {
        self.known_keys(root, &KEYS);
        if root.is_mapping() && root.entry("currency").is_none() {
            self.fault(root, "`currency` is missing, as in `currency: EUR`");
        }
        let code = |text: &str| {
            (text.len() == 3 && text.bytes().all(|byte| byte.is_ascii_alphabetic()))
                .then(|| text.to_ascii_uppercase())
        };
        let name = |text: &str| Some(text.to_owned()).filter(|name| !name.is_empty());
        let (mut decimals, mut mode) = (None, None);
        if let Some(rounding) = root.get("rounding") {
            self.known_keys(rounding, &["decimals", "mode"]);
            let places = |text: &str| text.parse().ok().filter(|places| *places <= MAX_DECIMALS);
            decimals = self.field(rounding, "decimals", "a whole number from 0 to 12", places);
            let named = |text: &str| text.parse().ok();
            mode = self.field(rounding, "mode", "half-up, half-even, up or down", named);
        }
        for (key, _) in root.get("resources").map_or(&[][..], Node::entries) {
            match key.as_str().map(|name| (name, Resource::of(name))) {
                Some(("storage", _) | (_, Resource::Volume { .. })) => {
                    self.fault(key, "volumes are priced under `storageClasses`");
                }
                Some((_, Resource::Address { .. })) => {
                    self.fault(key, "addresses are priced under `addressPools`");
                }
                Some((OTHERS, _)) => {
                    self.fault(key, "resources differ in their units, so each needs its own price");
                }
                _ => {}
            }
        }
        Prices {
            currency: self
                .field(root, "currency", "an ISO 4217 code such as EUR", code)
                .unwrap_or_default(),
            provider: self.field(root, "provider", "a name", name),
            decimals: decimals.unwrap_or(2),
            rounding: mode.unwrap_or(Rounding::HalfUp),
            resources: self.table(root, "resources"),
            storage_classes: self.table(root, "storageClasses"),
            address_pools: self.table(root, "addressPools"),
        }
    }

    fn mapping<'a>(&mut self, node: &'a Node, example: &str) -> &'a [(Node, Node)] {
        if !node.is_mapping() {
            self.fault(node, format!("expected a mapping, with lines such as `{example}`"));
        }
        for key in node.repeated_keys() {
            self.fault(key, format!("{} is given twice", quoted(key)));
        }
        node.entries()
    }

    fn known_keys(&mut self, node: &Node, known: &[&str]) {
        for (key, _) in self.mapping(node, &format!("{}: …", known[0])) {
            if !key.as_str().is_some_and(|key| known.contains(&key)) {
                self.fault(
                    key,
                    format!("unknown key {}; the keys are {}", quoted(key), known.join(", ")),
                );
            }
        }
    }

    fn field<T>(
        &mut self,
        parent: &Node,
        key: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        self.value(parent.entry(key)?, expected, parse)
    }

    fn value<T>(
        &mut self,
        (key, value): &(Node, Node),
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let parsed = value.as_str().map(str::trim).and_then(parse);
        if parsed.is_none() {
            let found =
                value.as_str().map(|_| format!(", not {}", quoted(value))).unwrap_or_default();
            self.fault(key, format!("{} needs {expected}{found}", quoted(key)));
        }
        parsed
    }

    fn table(&mut self, root: &Node, key: &str) -> Table {
        let entries = root.get(key).map_or(&[][..], |node| self.mapping(node, "NAME: 0.03"));
        let price = |entry| {
            let price =
                self.value(entry, "a price of 0 or more, written like 0.03", Decimal::parse)?;
            Some((entry.0.as_str().unwrap_or_default().trim().to_owned(), price))
        };
        entries.iter().filter_map(price).collect()
    }
}

fn quoted(node: &Node) -> String {
    format!("`{:.60}`", node.as_str().unwrap_or_default().escape_debug().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &[u8]) -> Result<Prices, String> {
        Prices::parse("p.yaml", &tenantry_text::decode(text).unwrap())
    }

    #[test]
    fn a_price_is_read_exactly_however_the_file_was_saved() {
        let text = "currency: eur\nresources: {cpu: 0.100000000000000001}\nstorageClasses:\n  fast: '2'\n  '*': 1e-4\n";
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes().to_vec(), windows.into_bytes(), wide] {
            let prices = read(&bytes).unwrap();
            let price = |key: &str| prices.of(key).map_or("none".to_owned(), Decimal::to_string);
            let volume =
                |class| price(&format!("{class}.storageclass.storage.k8s.io/requests.storage"));
            assert_eq!(prices.currency, "EUR");
            assert_eq!([price("cpu"), price("memory")], ["0.100000000000000001", "none"]);
            assert_eq!([volume("fast"), volume("slow")], ["2", "0.0001"]);
        }
    }

    #[test]
    fn every_mistake_is_named_with_its_line() {
        let text = "currency: euro
rounding: {mode: nearest}
resources:
  cpu: 0,03
  memory:
  gpu: -1
  storage: 1
addressPools:
  public: 1
  public: 2
storageClass: {fast: 1}
";
        let error = read(text.as_bytes()).unwrap_err();
        let expected = [
            "p.yaml:1: `currency` needs an ISO 4217 code such as EUR, not `euro`",
            "p.yaml:2: `mode` needs half-up",
            "p.yaml:4: `cpu` needs a price of 0 or more, written like 0.03, not `0,03`",
            "p.yaml:5: `memory` needs a price",
            "p.yaml:6: `gpu` needs a price",
            "p.yaml:7: volumes are priced under `storageClasses`",
            "p.yaml:10: `public` is given twice",
            "p.yaml:11: unknown key `storageClass`",
        ];
        assert_eq!(error.lines().count(), expected.len(), "{error}");
        assert!(
            error.lines().zip(expected).all(|(line, start)| line.starts_with(start)),
            "{error}"
        );
        for (text, expected) in [
            ("# nothing\n", "p.yaml: it is empty"),
            (&*"#".repeat(MAX_FILE_BYTES + 1), "limit of 1 MiB"),
            ("resources: {}\n", "p.yaml:1: `currency` is missing"),
            ("currency: EUR\nresources: [\n", "not valid YAML"),
            ("currency: EUR\n---\ncurrency: USD\n", "p.yaml:3: a second document"),
            // In braces, a decimal comma ends the price.
            ("currency: EUR\nresources: {cpu: 0,03}\n", "p.yaml:2: `03` needs a price"),
        ] {
            let error = read(text.as_bytes()).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
