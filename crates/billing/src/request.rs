//! Which statement is wanted.

use strum::{EnumString, VariantNames};

use crate::period::Period;
use crate::prices::Prices;

#[derive(Clone)]
pub struct Request {
    pub period: Period,
    pub grouping: Grouping,
    /// Without any, all.
    pub tenants: Vec<String>,
    /// The tenants that their descendants count as. `NAME/*` stands for each child of one.
    pub roll_up: Vec<String>,
    pub prices: Option<Prices>,
    /// Of quantities.
    pub decimals: u32,
    pub format: Format,
    pub now: i64,
    /// Set if the statement is for the one tenant in `tenants`.
    pub viewer: Option<Viewer>,
}

impl Request {
    /// Of all tenants, as JSON.
    pub fn new(period: Period, prices: Option<Prices>, now: i64) -> Self {
        Self {
            period,
            grouping: Grouping::Tenant,
            tenants: Vec::new(),
            roll_up: Vec::new(),
            prices,
            decimals: 6,
            format: Format::Json,
            now,
            viewer: None,
        }
    }
}

/// A namespace that exists. It is shown nothing of an earlier one of its name.
#[derive(Clone)]
pub struct Viewer {
    pub uid: String,
    pub created: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Grouping {
    Tenant,
    Workload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Table,
    Json,
    Csv,
    Focus,
    Html,
}
