/// The caller names the ledger.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Ledger(#[from] tenantry_ledger::Error),
    #[error("it has no tenant `{0}`")]
    NoSuchTenant(String),
    #[error("its tenant `{tenant}` is rolled up into `{into}`, and so has no statement of its own")]
    RolledUp { tenant: String, into: String },
    #[error("its closed month {month} {fault}")]
    Unreadable { month: String, fault: String },
    #[error("{0}")]
    Period(String),
    #[error("{0} is not over yet")]
    NotOver(String),
    #[error("{month} was closed at {at}, with the digest {digest}, and stays as it is")]
    AlreadyClosed { month: String, at: jiff::Timestamp, digest: String },
    #[error("the statement of {month} is incomplete, and the month stays open:\n  {}\nTo close it as it is, pass --accept-incomplete", caveats.join("\n  "))]
    Incomplete { month: String, caveats: Vec<String> },
    #[error(transparent)]
    Output(#[from] std::io::Error),
}
