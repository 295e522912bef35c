//! A price file. Every mistake in it is named, with its line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::civil::Date;
use tenantry_ledger::resources::{self as keys, ADDRESS_SUFFIX, DEVICE_SUFFIX, VOLUME_SUFFIX};
use tenantry_manifests::{Input, Node, nearest};

use super::{OTHERS, Prices, Table, Terms};
use crate::decimal::{Decimal, Rounding};
use crate::resource::Resource;

const KEYS_OF_THE_FILE: [&str; 5] = ["currency", "provider", "rounding", "changes", "tenants"];
const KEYS_OF_TERMS: [&str; 5] =
    ["resources", "storageClasses", "addressPools", "deviceClasses", "included"];
/// The keys under which names are listed, and what makes a resource's key of such a name.
const GROUPS: [(&str, &str); 4] = [
    ("resources", ""),
    ("storageClasses", VOLUME_SUFFIX),
    ("addressPools", ADDRESS_SUFFIX),
    ("deviceClasses", DEVICE_SUFFIX),
];
const USUAL_RESOURCES: [&str; 10] = [
    "cpu",
    "memory",
    "ephemeral-storage",
    keys::BUCKET_SIZE,
    keys::BUCKET_PHYSICAL_SIZE,
    keys::BACKUP_SIZE,
    keys::RECEIVED_BYTES,
    keys::SENT_BYTES,
    keys::REQUESTS,
    keys::PODS_WITHOUT_REQUESTS,
];
const PRICE: &str = "a price of 0 or more, written like 0.03";
const UNITS: &str = "a number of units, written like 100";
const MAX_DECIMALS: u32 = 12;
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_CHANGES: usize = 1000;
const MAX_ERRORS_SHOWN: usize = 20;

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
        let prices = reader.prices(root, text);
        reader.errors.sort();
        let shown = reader.errors.iter().take(MAX_ERRORS_SHOWN);
        let lines: Vec<_> = shown.map(|(line, what)| format!("{name}:{line}: {what}")).collect();
        if lines.is_empty() { Ok(prices) } else { Err(lines.join("\n")) }
    }
}

/// Goes on after a mistake, so that all are named at once.
#[derive(Default)]
struct Reader {
    errors: Vec<(usize, String)>,
    /// The keys that the list prices.
    listed: BTreeSet<String>,
}

impl Reader {
    fn fault(&mut self, node: &Node, what: impl Into<String>) {
        self.errors.push((node.location().map_or(1, |place| place.line), what.into()));
    }

    fn prices(&mut self, root: &Node, text: &str) -> Prices {
        self.known_keys(root, &[KEYS_OF_THE_FILE, KEYS_OF_TERMS].concat());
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
        self.listed = Self::default().groups(root, PRICE).into_keys().collect();
        Prices {
            currency: self
                .field(root, "currency", "an ISO 4217 code such as EUR", code)
                .unwrap_or_default(),
            provider: self.field(root, "provider", "a name", name),
            decimals: decimals.unwrap_or(2),
            rounding: mode.unwrap_or(Rounding::HalfUp),
            text: text.to_owned(),
            list: self.terms(root),
            changes: root.get("changes").map(|changes| self.changes(changes)).unwrap_or_default(),
            tenants: root.get("tenants").map(|tenants| self.tenants(tenants)).unwrap_or_default(),
        }
    }

    fn changes(&mut self, list: &Node) -> Vec<(Date, Terms)> {
        if !list.is_list() {
            self.fault(list, "`changes` is a list, with items such as `- {from: 2026-03-16, resources: {cpu: 0.03}}`");
        } else if list.items().len() > MAX_CHANGES {
            self.fault(list, format!("there are more changes than the limit of {MAX_CHANGES}"));
            return Vec::new();
        }
        let mut changes = BTreeMap::new();
        for change in list.items() {
            self.known_keys(change, &[&["from"][..], &KEYS_OF_TERMS].concat());
            if change.is_mapping() && change.entry("from").is_none() {
                self.fault(change, "`from` is missing, as in `from: 2026-03-16`");
            }
            // Tools that rewrite YAML add a time to a date. Any other time would be passed over.
            let date = |text: &str| {
                let (date, time) = text.split_at_checked("2026-03-16".len())?;
                ["", "T00:00:00Z", " 00:00:00"].contains(&time).then(|| date.parse().ok())?
            };
            self.check_spelling(change.get("resources"));
            let (from, terms) =
                (self.field(change, "from", "a date such as 2026-03-16", date), self.terms(change));
            if let Some(from) = from
                && changes.insert(from, terms).is_some()
            {
                self.fault(change, format!("another change is from {from} too; make them one"));
            }
        }
        changes.into_iter().collect()
    }

    fn tenants(&mut self, tenants: &Node) -> BTreeMap<String, Terms> {
        let mut all = BTreeMap::new();
        for (key, entry) in self.mapping(tenants, "tenant-acme: {resources: {cpu: 0.02}}") {
            let name = key.as_str().unwrap_or_default().trim();
            let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            if name.is_empty() || !name.chars().all(is_plain) {
                self.fault(key, format!("{} is not a namespace's name", quoted(key)));
            }
            if !entry.is_null() {
                self.known_keys(entry, &KEYS_OF_TERMS);
            }
            self.check_spelling(entry.get("resources"));
            all.insert(name.to_owned(), self.terms(entry));
        }
        all
    }

    fn terms(&mut self, parent: &Node) -> Terms {
        for (key, _) in parent.get("resources").map_or(&[][..], Node::entries) {
            match key.as_str().map(Resource::of) {
                Some(Resource::Volume { .. }) => {
                    self.fault(key, "volumes are priced under `storageClasses`");
                }
                Some(Resource::Address { .. }) => {
                    self.fault(key, "addresses are priced under `addressPools`");
                }
                _ => {}
            }
        }
        let mut terms = Terms { prices: self.groups(parent, PRICE), included: Table::new() };
        if let Some(included) = parent.get("included") {
            self.check_spelling(Some(included));
            self.check_spelling(included.get("resources"));
            let entries = self.mapping(included, "cpu: 100").iter();
            let is_group = |key: &Node| GROUPS.iter().any(|(group, _)| key.as_str() == Some(group));
            terms.included = self.table(entries.filter(|(key, _)| !is_group(key)), "", UNITS);
            terms.included.append(&mut self.groups(included, UNITS));
        }
        terms
    }

    /// A slip in the list leaves a resource unpriced, which shows. Anywhere else it would only leave
    /// the list's price in force.
    fn check_spelling(&mut self, resources: Option<&Node>) {
        for (key, _) in resources.map_or(&[][..], Node::entries) {
            let name = key.as_str().unwrap_or_default().trim();
            let is_known =
                USUAL_RESOURCES.contains(&name) || GROUPS.iter().any(|(group, _)| *group == name);
            let group = GROUPS[1..]
                .iter()
                .find(|(_, suffix)| self.listed.contains(&format!("{name}{suffix}")));
            if is_known || self.listed.contains(name) {
                continue;
            }
            if let Some((group, _)) = group {
                self.fault(key, format!("{} belongs under `{group}`", quoted(key)));
            } else if let Some(meant) =
                nearest(name, USUAL_RESOURCES).filter(|_| !["gpu", "tpu", "npu"].contains(&name))
            {
                self.fault(
                    key,
                    format!("there is no resource {}; did you mean `{meant}`?", quoted(key)),
                );
            }
        }
    }

    fn groups(&mut self, parent: &Node, expected: &str) -> Table {
        let mut table = Table::new();
        for (group, suffix) in GROUPS {
            let entries =
                parent.get(group).map_or(&[][..], |node| self.mapping(node, "NAME: 0.03"));
            table.append(&mut self.table(entries.iter(), suffix, expected));
        }
        table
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

    fn table<'a>(
        &mut self,
        entries: impl Iterator<Item = &'a (Node, Node)>,
        suffix: &str,
        expected: &str,
    ) -> Table {
        let read = |entry: &(Node, Node)| {
            let key = format!("{}{suffix}", entry.0.as_str().unwrap_or_default().trim());
            match &*key {
                "storage" => self.fault(&entry.0, "volumes are priced under `storageClasses`"),
                OTHERS => self.fault(
                    &entry.0,
                    "resources differ in their units, so each needs its own entry",
                ),
                _ => {}
            }
            Some((key, self.value(entry, expected, Decimal::parse)?))
        };
        entries.filter_map(read).collect()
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
            let price = |key: &str| {
                prices.of("", key, Date::MAX).map_or("none".to_owned(), |price| price.to_string())
            };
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
            ("currency:\u{a0}EUR\nprovider: Us\n", "no-break space"),
            ("currency: EUR\n---\ncurrency: USD\n", "p.yaml:3: a second document"),
            ("currency: EUR\nchanges: {from: 2026-03-16}\n", "p.yaml:2: `changes` is a list"),
            ("currency: EUR\nchanges:\n- resources: {}\n", "p.yaml:3: `from` is missing"),
            ("currency: EUR\nchanges:\n- from: 16.03.2026\n", "p.yaml:3: `from` needs a date"),
            (
                "currency: EUR\nchanges:\n- from: 2026-03-16T12:00\n",
                "p.yaml:3: `from` needs a date",
            ),
            (
                "currency: EUR\nchanges:\n- from: 2026-03-16\n- from: 2026-03-16\n",
                "p.yaml:4: another change",
            ),
            ("currency: EUR\ntenants:\n  a: {cpu: 1}\n", "p.yaml:3: unknown key `cpu`"),
            (
                "currency: EUR\ntenants:\n  Acme Inc: {}\n",
                "p.yaml:3: `Acme Inc` is not a namespace",
            ),
            (
                "currency: EUR\ntenants:\n  a: {included: {memory: 4Gi}}\n",
                "p.yaml:3: `memory` needs a number",
            ),
            (
                "currency: EUR\nchanges:\n- {from: 2026-03-16, resources: {CPU: 1}}\n",
                "p.yaml:3: there is no resource `CPU`; did you mean `cpu`?",
            ),
            ("currency: EUR\ntenants:\n  a: {included: {cpus: 1}}\n", "did you mean `cpu`?"),
            (
                "currency: EUR\nstorageClasses: {fast: 1}\nincluded: {fast: 50}\n",
                "p.yaml:3: `fast` belongs under `storageClasses`",
            ),
            // In braces, a decimal comma ends the price.
            ("currency: EUR\nresources: {cpu: 0,03}\n", "p.yaml:2: `03` needs a price"),
        ] {
            let error = read(text.as_bytes()).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
