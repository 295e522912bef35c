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
