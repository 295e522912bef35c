/// The caller names the ledger.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Ledger(#[from] tenantry_ledger::Error),
    #[error("it has no tenant `{0}`")]
    NoSuchTenant(String),
    #[error("its tenant `{tenant}` is rolled up into `{into}`, and so has no statement of its own")]
    RolledUp { tenant: String, into: String },
    #[error(transparent)]
    Output(#[from] std::io::Error),
}
