//! What a unit costs: by resource, by date and by tenant.

mod read;

use std::collections::BTreeMap;

use jiff::civil::Date;

use crate::decimal::{Decimal, Rounding};
use crate::resource::Resource;

/// The name of the price for the classes or pools that have none of their own.
const OTHERS: &str = "*";

/// Each price is for one of the resource's units, such as a core-hour.
#[derive(Clone, Debug)]
pub struct Prices {
    pub(crate) currency: String,
    pub(crate) provider: Option<String>,
    pub(crate) decimals: u32,
    pub(crate) rounding: Rounding,
    /// The file, which a closed month keeps.
    pub(crate) text: String,
    list: Terms,
    /// In order. Each holds only what it changes.
    changes: Vec<(Date, Terms)>,
    tenants: BTreeMap<String, Terms>,
}

#[derive(Clone, Debug, Default)]
struct Terms {
    prices: Table,
    /// The units that are free in each month.
    included: Table,
}

/// By resource key. The classes or pools without an entry have that of the name `*`.
type Table = BTreeMap<String, Decimal>;

impl Prices {
    pub(crate) fn of(&self, tenant: &str, key: &str, day: Date) -> Option<Decimal> {
        let free =
            || (Resource::of(key) == Resource::PodsWithoutRequests).then(|| Decimal(0.into()));
        self.find(tenant, key, day, |terms| &terms.prices).cloned().or_else(free)
    }

    pub(crate) fn included(&self, tenant: &str, key: &str, day: Date) -> Option<&Decimal> {
        self.find(tenant, key, day, |terms| &terms.included)
    }

    /// Those with terms of their own.
    pub(crate) fn tenants(&self) -> impl Iterator<Item = &str> {
        self.tenants.keys().map(String::as_str)
    }

    pub(crate) fn change_dates(&self) -> impl Iterator<Item = Date> {
        self.changes.iter().map(|(date, _)| *date)
    }

    pub(crate) fn includes_any(&self) -> bool {
        let changes = self.changes.iter().map(|(_, terms)| terms);
        changes
            .chain(self.tenants.values())
            .chain([&self.list])
            .any(|terms| !terms.included.is_empty())
    }

    fn find(
        &self,
        tenant: &str,
        key: &str,
        day: Date,
        table: fn(&Terms) -> &Table,
    ) -> Option<&Decimal> {
        let others = Resource::of(key).suffix().map(|suffix| format!("{OTHERS}{suffix}"));
        let keys = || [key].into_iter().chain(others.as_deref());
        let own =
            self.tenants.get(tenant).and_then(|own| keys().find_map(|key| table(own).get(key)));
        let listed = |key| {
            let in_force = self.changes.iter().rev().filter(|(from, _)| *from <= day);
            in_force
                .map(|(_, terms)| terms)
                .chain([&self.list])
                .find_map(|terms| table(terms).get(key))
        };
        own.or_else(|| keys().find_map(listed))
    }
}
